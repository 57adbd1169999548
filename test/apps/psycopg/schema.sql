CREATE EXTENSION IF NOT EXISTS vector;

CREATE TABLE clauses (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  tenant_id uuid NOT NULL,
  wording text NOT NULL,
  embedding vector(40) NOT NULL
);
CREATE INDEX clauses_embedding_idx ON clauses USING hnsw (embedding vector_cosine_ops);

-- A role belongs to the server, so another database may have created this one already.
DO $$
BEGIN
  CREATE ROLE contracts_app NOLOGIN;
EXCEPTION WHEN duplicate_object THEN
  NULL;
END
$$;
GRANT contracts_app TO CURRENT_USER;
GRANT SELECT, INSERT ON clauses TO contracts_app;

ALTER TABLE clauses ENABLE ROW LEVEL SECURITY;
CREATE POLICY tenant_isolation ON clauses TO contracts_app
  USING (tenant_id = current_setting('app.tenant_id')::uuid);
