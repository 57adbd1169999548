// Statements that only the exact plan can score, over one schema. Each searches within a tenant.
import { VECTOR } from '../sampling/live.js';

export const SCHEMA = `CREATE EXTENSION IF NOT EXISTS vector;
CREATE TABLE docs (id bigint PRIMARY KEY, deleted_at timestamptz);
CREATE TABLE notes (
  id bigserial PRIMARY KEY, doc_id bigint NOT NULL REFERENCES docs, tenant text NOT NULL,
  kind text NOT NULL CHECK (kind IN ('idea', 'quote')), embedding vector(8), title_embedding vector(8)
);
CREATE TABLE mails (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), owner text NOT NULL, embedding vector(8));
CREATE TABLE readers (id bigserial PRIMARY KEY, name text UNIQUE NOT NULL, tenant text NOT NULL, taste vector(8));
CREATE TABLE tags (note_id bigint REFERENCES notes, tag text NOT NULL);
CREATE INDEX notes_hnsw ON notes USING hnsw (embedding vector_cosine_ops);
CREATE INDEX titles_hnsw ON notes USING hnsw (title_embedding vector_cosine_ops);
CREATE INDEX mails_hnsw ON mails USING hnsw (embedding vector_cosine_ops);
CREATE VIEW everything AS
  SELECT id::text, tenant, embedding FROM notes UNION ALL SELECT id::text, owner, embedding FROM mails;
CREATE VIEW live_docs AS SELECT id FROM docs WHERE deleted_at IS NULL;`;

/** Twenty tenants that are mixed evenly, so that a scan of 40 rows has about 2 of each. */
export const ROWS = `SELECT setseed(0.5);
INSERT INTO docs SELECT g, CASE WHEN g % 7 = 0 THEN now() END FROM generate_series(0, 400) g;
INSERT INTO notes (doc_id, tenant, kind, embedding, title_embedding)
  SELECT g / 3, 't' || g % 20, CASE WHEN g % 3 = 0 THEN 'quote' ELSE 'idea' END, ${VECTOR}, ${VECTOR} FROM generate_series(1, 1200) g;
INSERT INTO mails (owner, embedding) SELECT 't' || g % 20, ${VECTOR} FROM generate_series(1, 1200) g;
INSERT INTO readers (name, tenant, taste) SELECT 'zebra-' || g, 't' || g % 20, ${VECTOR} FROM generate_series(1, 200) g;
INSERT INTO tags SELECT id, 'tag' || g FROM notes, generate_series(1, 2) g WHERE g = 1 OR id % 7 < 3;`;

const nearest = (from = 'notes', where = 'tenant = $2', column = 'embedding') =>
  `SELECT id::text, ${column} <=> $1 AS d FROM ${from} WHERE ${where} ORDER BY ${column} <=> $1 LIMIT 10`;
const ranked = (column) =>
  `SELECT id, row_number() OVER (ORDER BY ${column} <=> $1) AS place FROM notes WHERE tenant = $2 ORDER BY ${column} <=> $1 LIMIT 10`;

const BODY =
  'SELECT n.id, n.embedding <=> probe FROM notes n WHERE n.tenant = who ORDER BY n.embedding <=> probe LIMIT 10';
const inFunction = (body, { returns = 'TABLE (note bigint, d float8)', clauses = '' } = {}) => ({
  schema: `CREATE FUNCTION near(probe vector, who text) RETURNS ${returns} LANGUAGE plpgsql ${clauses} AS $$
    DECLARE r record; BEGIN ${body}; END $$;`,
  sql: 'SELECT * FROM near($1, $2)',
  query: { params: { 2: { scope: 'tenant' } } },
});
const BRANCHING = `IF who = 'nobody' THEN RETURN QUERY ${BODY.replace('10', '1')}; ELSE RETURN QUERY ${BODY}; END IF`;

export const SHAPES = {
  'more like this, by a subquery': {
    sql: 'SELECT id FROM notes WHERE tenant = $2 AND id <> $1 ORDER BY embedding <=> (SELECT embedding FROM notes WHERE id = $1) LIMIT 10',
  },
  "more like this, within the row's own tenant": {
    sql: `WITH source AS (SELECT tenant, embedding FROM notes WHERE id = $1)
      SELECT id FROM notes WHERE tenant = (SELECT tenant FROM source) ORDER BY (SELECT embedding FROM source) <=> embedding LIMIT 10`,
  },
  'a query vector from another table': {
    sql: `SELECT n.id FROM readers r, LATERAL (
      SELECT id FROM notes WHERE tenant = r.tenant ORDER BY r.taste <=> embedding LIMIT 10) n WHERE r.name = $1`,
  },
  'a LATERAL search for many rows': {
    sql: `SELECT a.id, b.id FROM (SELECT * FROM notes WHERE tenant = $1 ORDER BY id LIMIT 5) a, LATERAL (
      SELECT id FROM notes WHERE tenant = a.tenant AND id <> a.id ORDER BY embedding <=> a.embedding LIMIT 10) b`,
  },
  'the neighbours of each row, as an array': {
    sql: `SELECT a.id, ARRAY(SELECT id FROM notes WHERE tenant = a.tenant ORDER BY embedding <=> a.embedding LIMIT 10)
      FROM (SELECT * FROM notes WHERE tenant = $1 ORDER BY id LIMIT 5) a`,
  },
  'more like this, packed beside a key': {
    sql: `SELECT tenant, string_agg(id::text, ',') FROM (
      SELECT id, tenant FROM notes WHERE tenant = (SELECT tenant FROM notes WHERE id = $1)
      ORDER BY (SELECT embedding FROM notes WHERE id = $1) <=> embedding LIMIT 10) s GROUP BY tenant`,
  },
  'an array of query vectors': {
    sql: `SELECT q.n, s.id FROM unnest($1::vector[]) WITH ORDINALITY AS q (v, n), LATERAL (
      SELECT id FROM notes WHERE tenant = $2 ORDER BY embedding <=> q.v LIMIT 10) s`,
  },
  'two searches of one table': {
    sql: `(${nearest('notes', "tenant = $2 AND kind = 'idea'")}) UNION ALL (${nearest('notes', "tenant = $2 AND kind = 'quote'")})`,
  },
  'searches of two tables': {
    sql: `(${nearest()}) UNION ALL (${nearest('mails', 'owner = $2')}) ORDER BY d LIMIT 15`,
  },
  'a view over two tables': { sql: nearest('everything') },
  'a fusion of two columns': {
    sql: `SELECT id, sum(1.0 / (60 + place)) AS score FROM ((${ranked('embedding')}) UNION ALL (${ranked('title_embedding')})) s
      GROUP BY id ORDER BY score DESC LIMIT 10`,
  },
  'a filter on row_number()': { sql: `SELECT id FROM (${ranked('embedding')}) s WHERE place <= 8` },
  'WITH TIES': { sql: nearest().replace('LIMIT 10', 'FETCH FIRST 10 ROWS WITH TIES') },
  'a function that cannot be followed': inFunction(BRANCHING),
  'a function that forces its index': inFunction(BRANCHING, {
    clauses: 'SET enable_indexscan = on SET enable_sort = off',
  }),
  'a function that picks its rows in a loop': inFunction(
    `FOR r IN ${BODY.replace('n.id,', 'n.id, 1 AS one,')} LOOP IF r.one = 1 THEN note := r.id; d := 0.5; RETURN NEXT; END IF; END LOOP`,
  ),
  'a function that packs its rows as JSON': {
    ...inFunction(
      `IF who = 'nobody' THEN RETURN (SELECT json_agg(s) FROM (${BODY.replace('10', '1')}) s); END IF; RETURN (SELECT json_agg(s) FROM (${BODY}) s)`,
      { returns: 'json' },
    ),
    sql: 'SELECT near($1, $2)',
  },
};

/** A project of one shape, on whose small tables the planner is made to take the index. */
export function projectOf({ schema = '', sql, query }, config, more = {}) {
  return {
    config: { bars: { recall: 0.5 }, ...config },
    query: { ...query, settings: { enable_sort: 'off', ...query?.settings } },
    ...more,
    files: { 'schema.sql': SCHEMA + schema, 'recall.sql': sql, 'seed.sql': ROWS, ...more.files },
  };
}

export const SCRIPT = { corpora: { own: { kind: 'sql', file: 'seed.sql' } } };
