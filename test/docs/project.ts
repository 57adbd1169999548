// The project that the manual's examples speak of. It has every file, column and role that they name.
import { parse, stringify } from 'yaml';
import { csv, jsonLines, npy, vectors } from '../files/support.js';
import { blocksOf } from './manual.js';

/** As wide as the manual's real query. */
const WIDTH = 3;
export const ROWS = 300;

export const SCHEMA = `CREATE EXTENSION IF NOT EXISTS vector;
CREATE TABLE documents (id serial PRIMARY KEY, isbn text NOT NULL UNIQUE CHECK (isbn ~ '^978[0-9]{10}$'));
CREATE TABLE notes (
  id serial PRIMARY KEY,
  document_id int NOT NULL REFERENCES documents,
  tenant_id text NOT NULL,
  user_id uuid,
  status text NOT NULL,
  content text,
  bits bit(${WIDTH}),
  embedding vector(${WIDTH})
);
CREATE INDEX notes_hnsw ON notes USING hnsw (embedding vector_cosine_ops);
`;

const ROLES = `CREATE ROLE app;
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO app;`;

const POLICY = `ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON notes USING (user_id = auth.uid());`;

export const SEED = `INSERT INTO documents (isbn) VALUES ('9780000000001');
INSERT INTO notes (document_id, tenant_id, status, embedding)
SELECT (SELECT min(id) FROM documents), (ARRAY['acme', 'globex'])[g % 2 + 1], 'active', ARRAY[sin(g), cos(g), sin(g * 0.37)]
FROM generate_series(1, ${ROWS}) AS g;`;

const RECALL = `SELECT id, content FROM notes
WHERE tenant_id = $2 AND status = 'active'
ORDER BY embedding <=> $1
LIMIT $3`;

const BASE = {
  schema: { migrations: 'db/migrations', before: ['db/roles.sql'] },
  queries: { recall: { sql: 'queries/recall.sql' } },
  corpora: { tiny: { kind: 'adversarial', inScope: 150, decoys: 150 } },
};

/** The project, with the top-level keys of `example` in place of its own. */
export function projectWith(example = '', files = {}) {
  const rows = vectors(ROWS, 'rows', WIDTH).map((vector, row) => [
    row % 2 ? 'acme' : 'globex',
    'active',
    vector,
  ]);
  const [realQuery] = blocksOf('realQuery');
  const asked = vectors(30, 'asked', WIDTH).map((embedding) => ({
    ...JSON.parse(realQuery.text),
    embedding,
  }));
  const kept = Object.entries(BASE).filter(([key]) => !(key in (parse(example) ?? {})));
  return {
    // The example goes in as text, so that it is the manual's own YAML that is read.
    'advisor.yaml': example + kept.map(([key, value]) => stringify({ [key]: value })).join(''),
    'db/roles.sql': ROLES,
    'db/migrations/1_notes.sql': SCHEMA,
    'prisma/migrations/1_notes/migration.sql': SCHEMA,
    'supabase/migrations/1_notes.sql': SCHEMA + POLICY,
    'queries/recall.sql': RECALL,
    'src/store.py': blocksOf('source')[0].text,
    'seed.sql': SEED,
    'rows.csv': csv(['tenant_id', 'status', 'embedding'], rows),
    'vectors.npy': npy(rows.map((row) => row.at(-1))),
    'columns.csv': csv(
      ['tenant_id', 'status'],
      rows.map((row) => row.slice(0, -1)),
    ),
    'asked.jsonl': realQuery.text + jsonLines(asked),
    ...files,
  };
}
