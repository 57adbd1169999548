import { expect, test } from 'vitest';
import { onFastestEngine } from '../support/engines.js';
import { HNSW, lintOf, NEAREST } from '../support/lint.js';

const WIDE = NEAREST.replace('10', '100');
const inFunction = (clause, before = '') => ({
  migrations: [
    HNSW,
    `CREATE FUNCTION near(probe vector, wanted int DEFAULT 100) RETURNS SETOF notes LANGUAGE plpgsql ${clause} AS $$
     BEGIN ${before} RETURN QUERY SELECT * FROM notes ORDER BY embedding <=> probe LIMIT wanted; END $$`,
  ],
  sql: 'SELECT id FROM near($1)',
});
const PARTITIONED = `CREATE EXTENSION vector;
  CREATE TABLE notes (id bigint, tenant text, embedding vector(8)) PARTITION BY LIST (tenant);
  CREATE TABLE notes_a PARTITION OF notes FOR VALUES IN ('a');
  CREATE TABLE notes_b PARTITION OF notes FOR VALUES IN ('b')`;
const SCOPED = 'SELECT id FROM notes WHERE tenant = $2 ORDER BY embedding <=> $1 LIMIT 5';

const USES_ITS_INDEX = {
  'a tie-breaker and swapped operands': {
    sql: 'SELECT id FROM notes ORDER BY $1 <=> embedding, id DESC LIMIT 5',
  },
  'a join and an optional filter': {
    sql: 'SELECT id FROM notes LEFT JOIN owners o USING (id) WHERE ($2::text IS NULL OR notes.tenant = $2) ORDER BY embedding <=> $1 LIMIT 5',
  },
  'a policy': {
    migrations: [
      HNSW,
      `CREATE ROLE lint_reader; GRANT SELECT ON notes TO lint_reader; ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
       CREATE POLICY own ON notes USING (id = current_setting('app.id')::bigint)`,
    ],
    query: { role: 'lint_reader', settings: { 'app.id': { scope: 'id' } } },
  },
  'a cast that changes nothing': {
    sql: 'SELECT id FROM notes ORDER BY embedding::vector <=> $1::vector(8) LIMIT 5',
  },
  'a query vector from a CTE': {
    sql: 'WITH q AS (SELECT $1::vector AS v) SELECT id FROM notes, q ORDER BY embedding <=> q.v LIMIT 5',
  },
  'a floor and a gap after the LIMIT': {
    sql: `WITH s AS (${NEAREST}) SELECT * FROM s WHERE 1 - d > $2 AND d < (SELECT min(d) FROM s) + $3`,
  },
  'details joined on after the LIMIT': { sql: `SELECT o.* FROM (${NEAREST}) s JOIN owners o ON o.id = s.id` },
  'a filter both before and after the LIMIT': {
    sql: `SELECT * FROM (${SCOPED.replace('id', 'tenant')}) s WHERE tenant = $2`,
  },
  'that filter, with two placeholders for one scope': {
    sql: 'SELECT * FROM (SELECT tenant FROM notes WHERE tenant = %s ORDER BY embedding <=> %s LIMIT 5) s WHERE tenant = %s',
  },
  'a filter on the rows that drive a LATERAL search': {
    sql: `SELECT s.* FROM owners o, LATERAL (${SCOPED.replace('$2', 'o.tenant')}) s WHERE o.live AND o.tenant = $2`,
  },
  "a volatile call as a function's argument, and an alias with the name of another": {
    migrations: [
      HNSW,
      `CREATE FUNCTION embed() RETURNS vector LANGUAGE plpgsql AS $$ BEGIN RETURN array_fill(1, ARRAY[8]); END $$;
       CREATE FUNCTION near(probe text, gap float8) RETURNS SETOF float8 RETURN 1::float8;
       CREATE FUNCTION near(probe vector, gap float8) RETURNS SETOF float8 LANGUAGE plpgsql AS $$
       BEGIN RETURN QUERY SELECT embedding <=> probe AS gap FROM notes ORDER BY gap LIMIT 5; END $$`,
    ],
    sql: 'SELECT * FROM near(embed()::vector, 1)',
  },
  'a sort by rank': {
    sql: 'SELECT id, row_number() OVER (ORDER BY embedding <=> $1) AS place FROM notes ORDER BY place LIMIT 5',
  },
  'a wide LIMIT with an iterative scan': {
    sql: WIDE,
    query: { settings: { 'hnsw.iterative_scan': 'strict_order' } },
  },
  'a wide LIMIT with a fallback': { sql: WIDE, query: { fallback: 'exact' } },
  "a wide LIMIT with a function's SET clause": inFunction('SET hnsw.ef_search = 100'),
  'a wide LIMIT with SET LOCAL in a function': inFunction('', 'SET LOCAL hnsw.ef_search = 100;'),
  'a wide LIMIT with a setting that a function computes': inFunction(
    '',
    "PERFORM set_config('hnsw.ef_search', wanted::text, true);",
  ),
  'relaxed order that is sorted again': {
    sql: `WITH s AS MATERIALIZED (${NEAREST}) SELECT * FROM s ORDER BY d + 0`,
    query: { settings: { 'hnsw.iterative_scan': 'relaxed_order' } },
  },
  'other indexes beside the right one': {
    migrations: [HNSW, 'CREATE INDEX ON notes USING hnsw (embedding vector_l2_ops) WHERE live'],
  },
  'an index that was replaced': { migrations: [HNSW, 'DROP INDEX notes_hnsw', HNSW] },
  'IVFFlat that was added later': { migrations: [HNSW.replace('USING hnsw', 'USING ivfflat')], sql: WIDE },
  'a partitioned index': { tables: PARTITIONED, sql: SCOPED },
  "one partition's own index": {
    tables: PARTITIONED,
    migrations: [HNSW.replace('ON notes', 'ON notes_b')],
    sql: SCOPED,
  },
};

const IS_EXACT = {
  'distance + 0': { sql: 'SELECT id FROM notes ORDER BY (embedding <=> $1) + 0 LIMIT 99' },
  'a fence': {
    sql: 'SELECT id FROM (SELECT * FROM notes WHERE live OFFSET 0) s ORDER BY embedding <=> $1 LIMIT 99',
  },
  'a materialised filter': {
    sql: 'WITH s AS MATERIALIZED (SELECT * FROM notes WHERE live) SELECT id FROM s ORDER BY embedding <-> $1',
  },
  'no index, ever': { migrations: [], sql: 'SELECT id FROM notes ORDER BY 1 - (embedding <=> $1) DESC' },
  'a dropped index that it could not have used': {
    migrations: [HNSW.replace('cosine', 'l2'), 'DROP INDEX notes_hnsw'],
  },
  "another scope's index": { migrations: [`${HNSW} WHERE tenant = 'a'`], sql: SCOPED.replace('$2', "'b'") },
};

onFastestEngine('lint raises nothing', (engine) => {
  test.each(Object.entries(USES_ITS_INDEX))('for %s', async (_, project) => {
    const { findings, queries } = await lintOf(engine, project);
    expect(findings).toEqual([]);
    expect(queries[0].indexes).toEqual(['notes_hnsw']);
  });

  test.each(Object.entries(IS_EXACT))('for an exact search with %s', async (_, project) => {
    const { findings, queries } = await lintOf(engine, project);
    expect(findings).toEqual([]);
    expect(queries[0].indexes).toEqual([]);
  });
});
