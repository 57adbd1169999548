-- A graph of recent memories only. The statement never asks for those, so it cannot use it.
CREATE INDEX memories_recent_hnsw ON memories USING hnsw (embedding vector_cosine_ops)
  WHERE status = 'active' AND created_at >= '2025-01-01';
