-- Up Migration

CREATE EXTENSION IF NOT EXISTS vector;

CREATE TABLE memories (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  namespace text NOT NULL,
  scope text,
  status text NOT NULL DEFAULT 'active' CHECK (status IN ('active', 'retired')),
  content text NOT NULL,
  embedding vector(384),
  created_at timestamptz NOT NULL DEFAULT now()
);

-- Down Migration

DROP TABLE memories;
