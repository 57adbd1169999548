-- A graph of its own for each large namespace, and a btree for the rest.
-- advisor: for-each namespace min-rows=400
CREATE INDEX ON memories USING hnsw (embedding vector_cosine_ops)
  WHERE namespace = :'namespace' AND status = 'active' AND embedding IS NOT NULL;

CREATE INDEX memories_namespace ON memories (namespace);
DROP INDEX memories_embedding_hnsw;

-- The optional scope is still filtered after the scan.
SET LOCAL hnsw.iterative_scan = strict_order;

-- The default of 40 is enough on a few thousand rows, and may not be on 100,000.
SET LOCAL hnsw.ef_search = 200;
