// Each test takes the advice of a finding, and measures again.
import { expect, test } from 'vitest';
import { VECTOR } from '../sampling/live.js';
import { onFastestEngine } from '../support/engines.js';
import { candidateOf, containing, findingsOf, run } from '../support/project.js';

const SCHEMA = `CREATE EXTENSION vector;
CREATE TABLE pages (id bigint PRIMARY KEY, edited int NOT NULL, embedded int NOT NULL, meta jsonb NOT NULL);
CREATE TABLE notes (id bigserial PRIMARY KEY, page_id bigint NOT NULL, tenant text NOT NULL, body text, embedding vector(8) NOT NULL);
CREATE INDEX ON notes (page_id);
CREATE INDEX notes_hnsw ON notes USING hnsw (embedding vector_cosine_ops);`;
const SEED = `INSERT INTO pages SELECT g, g % 9, g % 9, '{"state": "live"}' FROM generate_series(1, 1000) g;
INSERT INTO notes (page_id, tenant, body, embedding)
SELECT 1 + g % 1000, 't' || g % 10, repeat('x', 300), ${VECTOR} FROM generate_series(1, 3000) g;`;

const search = (where, from = 'notes n') =>
  `SELECT n.id FROM ${from} WHERE ${where} ORDER BY embedding <=> $1 LIMIT 10`;
const onPages = (where) => search(where, 'notes n JOIN pages p ON p.id = n.page_id');
const STRICT = { 'hnsw.iterative_scan': 'strict_order' };
const RELAXED = { 'hnsw.iterative_scan': 'relaxed_order' };
const FORCED = { enable_sort: 'off' };
const PER_TENANT =
  'SELECT id, row_number() OVER (PARTITION BY tenant ORDER BY embedding <=> $1) AS place FROM notes';

// `taken` is the project once the help has been followed, for a finding that has no fix.
const CASES = {
  'a comparison of two columns': {
    sql: onPages('p.edited = p.embedded'),
    finding: { rule: 'index-not-chosen', message: containing('p.edited = p.embedded') },
    saves: 2,
  },
  'a test of a JSON key': {
    sql: onPages("p.meta ->> 'state' = 'live'"),
    finding: { rule: 'index-not-chosen', message: containing("p.meta ->> 'state'") },
    saves: 2,
  },
  'a threshold inside an iterative scan': {
    sql: search('embedding <=> $1 < $2'),
    params: { 2: { value: 0.08 } },
    settings: { ...STRICT, ...FORCED },
    finding: { rule: 'threshold-inside-scan', message: containing('embedding <=> $1 < $2') },
    saves: 4,
  },
  'a count of all rows': {
    sql: 'SELECT id, count(*) OVER () FROM notes ORDER BY embedding <=> $1 LIMIT 10',
    finding: { rule: 'unbounded-distance-sort', help: containing('outside the LIMIT') },
    taken: { sql: `SELECT id, count(*) OVER () FROM (${search('true')}) s` },
  },
  'a partitioned window': {
    sql: `SELECT id FROM (${PER_TENANT}) s WHERE place <= 3`,
    finding: { rule: 'order-not-indexable', help: containing('LATERAL') },
    taken: {
      sql: `SELECT s.id FROM unnest(ARRAY['t1', 't2']) AS t (name), LATERAL (
        SELECT id FROM notes WHERE tenant = t.name ORDER BY embedding <=> $1 LIMIT 3) s`,
      settings: STRICT,
    },
  },
  'a filter that starves the scan': {
    sql: search('tenant = $2'),
    settings: FORCED,
    finding: { rule: 'starvation', help: containing('relaxed_order') },
    taken: {
      sql: `WITH s AS MATERIALIZED (${search('tenant = $2').replace('n.id', 'id, embedding <=> $1 AS d')}) SELECT id FROM s ORDER BY d + 0`,
      settings: RELAXED,
    },
  },
  'a cursor past the end of the scan': {
    sql: search('embedding <=> $1 > $2'),
    params: { 2: { value: 0.35 } },
    settings: FORCED,
    finding: { rule: 'starvation', help: containing('= strict_order') },
    taken: { settings: STRICT },
  },
  'a cursor under relaxed order, although the rows are sorted again': {
    sql: 'WITH s AS MATERIALIZED (SELECT id, embedding <=> $1 AS d FROM notes WHERE (embedding <=> $1, id) > ($2, $3) ORDER BY d LIMIT 10) SELECT * FROM s ORDER BY d + 0',
    params: { 2: { value: 0.35 }, 3: { value: 0 } },
    settings: { ...RELAXED, ...FORCED },
    finding: { rule: 'relaxed-order-unsorted', message: containing('Pages can skip rows') },
  },
};

onFastestEngine('the advice works for', (engine) => {
  const measure = ({ sql, params, settings, migration = '' }) =>
    run(engine, {
      files: { 'schema.sql': SCHEMA + migration, 'recall.sql': sql, 'seed.sql': SEED },
      query: { params, settings },
      config: { corpora: { own: { kind: 'sql', file: 'seed.sql' } }, bars: { recall: 0.5 } },
    });

  test.each(Object.entries(CASES))('%s', async (_, { finding, taken, saves, ...project }) => {
    const before = await measure(project);
    expect(findingsOf(before, 'baseline')).toMatchObject([finding]);
    const { statement, migration, settings } = findingsOf(before, 'baseline')[0].fix ?? {};
    const change = taken ?? { sql: statement ?? project.sql, migration, settings };

    const after = await measure({
      ...project,
      ...change,
      settings: { ...project.settings, ...change.settings },
    });
    expect(findingsOf(after, 'baseline')).toEqual([]);
    const { verdict, slices, work } = candidateOf(after, 'baseline');
    expect(verdict).toBe('pass');
    expect(slices[0].plans[0]).toMatchObject({ kind: 'chosen', vectorIndexes: ['notes_hnsw'] });
    if (saves) expect(saves * work).toBeLessThan(candidateOf(before, 'baseline').work);
  });
});
