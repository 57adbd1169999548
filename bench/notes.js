const WIDTH = 64;

/** A project that searches generated notes through one HNSW index. `more` is more of its config. */
export function notesProject({ rows, scopes, where = 'tenant = $2', schema = '', more = '' }) {
  return {
    'schema.sql': `
      CREATE EXTENSION vector;
      CREATE TABLE notes (
        id bigserial PRIMARY KEY, tenant text NOT NULL, project text NOT NULL, meta jsonb NOT NULL, embedding vector(${WIDTH})
      );
      CREATE INDEX notes_hnsw ON notes USING hnsw (embedding vector_cosine_ops); ${schema}`,
    'recall.sql': `SELECT id FROM notes WHERE ${where} ORDER BY embedding <=> $1 LIMIT 10`,
    'advisor.yaml': `
      schema: { file: schema.sql }
      queries: { recall: { sql: recall.sql } }
      corpora: { typical: { kind: realistic, rows: ${rows}, scopes: ${scopes} } }
      postgres: { settings: { random_page_cost: 1.1 } }
      ${more}`,
  };
}
