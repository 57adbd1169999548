import { expect, test } from 'vitest';
import { onFastestEngine } from '../support/engines.js';
import { fixed, HNSW, lintOf, NEAREST, TABLES } from '../support/lint.js';

const by = (key, rest = 'LIMIT 10') => `SELECT id FROM notes\nORDER BY ${key} ${rest}`;
const indexOn = (key) => [`CREATE INDEX notes_ann ON notes USING hnsw (${key})`];
const plpgsql = (signature, body) =>
  `CREATE FUNCTION ${signature} LANGUAGE plpgsql AS $$\nBEGIN ${body}; END $$`;
const ROWS = 'RETURNS TABLE (note bigint, owner text)';
const IVFFLAT = 'CREATE INDEX notes_ivf ON notes USING ivfflat (embedding vector_cosine_ops)';

// Each case raises one finding. If the rule offers no fix for it, `mended` is the project after following the help.
const CASES_BY_RULE = {
  'predicate-not-restated': [
    { migrations: [`${HNSW} WHERE live AND tenant <> ''`], says: "add AND live AND tenant <> ''" },
    {
      migrations: [`${HNSW} WHERE live OR id > 5`],
      sql: `SELECT n.id FROM notes n JOIN owners o USING (id) WHERE o.live OR o.id = 1 ORDER BY embedding <=> :probe LIMIT 5`,
      says: '(live OR id > 5)',
    },
  ],
  'predicate-needs-custom-plan': [
    {
      migrations: [`${HNSW} WHERE tenant = 'a'`],
      sql: 'SELECT id FROM notes WHERE tenant = $2 ORDER BY embedding <=> $1 LIMIT 5',
      query: { prepared: true },
      severity: 'warning',
      says: 'sixth run',
    },
  ],
  'order-not-indexable': [
    { sql: by('1 - (embedding <=> $1) DESC'), at: 'recall.sql:2', says: 'write ORDER BY embedding <=> $1' },
    { sql: by('cosine_distance(embedding, %(probe)s::vector), id'), says: 'function of the distance' },
    {
      sql: 'SELECT id, 1 - (embedding <=> $1) AS score FROM notes ORDER BY score DESC LIMIT 5',
      says: 'the distance itself',
    },
    { sql: by('embedding <=> $1 NULLS FIRST'), says: 'NULLS FIRST' },
    { sql: by('embedding <=> $1 DESC'), says: 'descending', mended: { sql: NEAREST } },
    {
      sql: by('live DESC, embedding <=> $1'),
      says: 'something else',
      mended: { sql: `SELECT * FROM (${NEAREST}) s ORDER BY tenant, d` },
    },
    { sql: by('(embedding <=> $1) * id'), says: 'something else', mended: { sql: NEAREST } },
    {
      sql: 'SELECT id FROM notes WHERE embedding <=> $1 < 0.2 LIMIT 5',
      says: 'does not sort',
      mended: { sql: NEAREST },
    },
    {
      sql: 'SELECT tenant FROM notes GROUP BY tenant ORDER BY min(embedding <=> $1) LIMIT 5',
      says: 'something else',
      mended: { sql: `SELECT tenant FROM (${NEAREST}) s GROUP BY tenant ORDER BY min(d)` },
    },
    {
      sql: 'SELECT n.id FROM notes n, notes m WHERE m.id = 1 ORDER BY n.embedding <=> m.embedding LIMIT 5',
      says: 'a column of another row',
      mended: { sql: by('embedding <=> (SELECT embedding FROM notes WHERE id = 1)') },
    },
    {
      migrations: [
        HNSW,
        plpgsql(
          `near(probe vector) ${ROWS}`,
          'RETURN QUERY SELECT id, tenant FROM notes\nORDER BY 1 - (embedding <=> probe) DESC LIMIT 5',
        ),
      ],
      sql: 'SELECT * FROM near($1)',
      at: 'migrations/003_step.sql:3',
      says: 'function of the distance',
      mended: { sql: NEAREST },
    },
    {
      migrations: [HNSW, plpgsql('gap(a vector, b vector) RETURNS float8 IMMUTABLE', 'RETURN a <=> b')],
      sql: by('gap(embedding, $1)'),
      says: 'function of the distance',
      mended: { sql: NEAREST },
    },
    {
      migrations: [HNSW, 'CREATE VIEW own WITH (security_barrier) AS SELECT * FROM notes WHERE live'],
      sql: NEAREST.replace('notes', 'own'),
      says: 'security barrier',
      mended: { sql: NEAREST },
    },
    {
      sql: 'SELECT DISTINCT id, 1 - (embedding <=> $1) FROM notes ORDER BY 2 DESC LIMIT 5',
      says: 'function of the distance',
      mended: { sql: NEAREST },
    },
  ],
  'operator-class-mismatch': [
    { sql: by('embedding <#> $1'), says: 'vector_ip_ops' },
    {
      migrations: [`${indexOn('(embedding::halfvec(8)) halfvec_l2_ops')} WHERE id > 0`],
      sql: 'SELECT id FROM notes WHERE id > 0 ORDER BY embedding::halfvec(8) <+> $1 LIMIT 5',
      says: 'halfvec_l1_ops',
    },
  ],
  'index-expression-mismatch': [
    {
      migrations: indexOn('(embedding::halfvec(8)) halfvec_cosine_ops'),
      says: 'embedding::halfvec(8) <=> $1::halfvec(8)',
    },
    { sql: by('embedding::halfvec(8) <=> $1'), says: 'write ORDER BY embedding <=> $1' },
    {
      migrations: indexOn('(binary_quantize(embedding)::bit(8)) bit_hamming_ops'),
      says: 'ORDER BY binary_quantize(embedding)::bit(8) <~> binary_quantize($1)::bit(8)',
      mended: {
        sql: `SELECT id FROM (SELECT * FROM notes ORDER BY binary_quantize(embedding)::bit(8) <~> binary_quantize($1::vector)::bit(8) LIMIT 40) s
          ORDER BY embedding <=> $1 LIMIT 10`,
      },
    },
  ],
  'volatile-query-vector': [
    {
      migrations: [HNSW, plpgsql('embed(words text) RETURNS vector', 'RETURN array_fill(1, ARRAY[8])')],
      sql: by('embedding <=> embed($1)'),
      query: { params: { 1: { value: 'cats' } } },
      says: 'embed()',
    },
  ],
  'limit-exceeds-ef-search': [
    { sql: by('embedding <=> $1', '\nLIMIT 30 OFFSET 11'), at: 'recall.sql:3', says: 'hnsw.ef_search = 41' },
    {
      sql: by('embedding <=> $1', 'LIMIT least($2, 600) * 2'),
      query: { params: { 2: { value: 999 } } },
      says: 'iterative_scan',
    },
    { sql: `SELECT * FROM (${NEAREST.replace('10', '99')}) s ORDER BY d + 0 LIMIT 5`, says: '99 rows' },
    { migrations: [HNSW, 'ALTER DATABASE app SET hnsw.ef_search = 5'], says: 'after 5' },
    { sql: `(${NEAREST}) UNION ALL (${NEAREST.replace('10', '77')})`, says: '77 rows' },
    {
      migrations: [
        HNSW,
        plpgsql(
          `near(probe vector, ef int = 7) ${ROWS}`,
          `PERFORM set_config('hnsw.ef_search', ef::text, true); RETURN QUERY SELECT id, tenant FROM notes ORDER BY embedding <=> probe LIMIT 10`,
        ),
      ],
      sql: 'SELECT * FROM near($1)',
      says: 'have the function set',
      mended: { sql: 'SELECT * FROM near($1, 10)' },
    },
  ],
  'unbounded-distance-sort': [
    {
      sql: by('embedding <=> $1', ''),
      severity: 'warning',
      says: 'add a LIMIT',
      mended: { sql: by('(embedding <=> $1) + 0', '') },
    },
  ],
  'filter-after-limit': [
    {
      sql: `WITH s AS (${NEAREST})\nSELECT * FROM s WHERE d < 0.5 AND tenant = :tenant`.replace(
        '$1',
        ':probe',
      ),
      at: 'recall.sql:2',
      says: 'tenant = :tenant',
    },
    {
      sql: `SELECT s.id FROM (${NEAREST}) s JOIN owners o ON o.id = s.id AND o.live`,
      says: 'live',
      mended: {
        sql: 'SELECT id FROM notes JOIN owners o USING (id) WHERE o.live ORDER BY embedding <=> $1 LIMIT 10',
      },
    },
    {
      sql: `SELECT * FROM notes WHERE live AND id IN (${by('embedding <=> $1')})`,
      says: 'live',
      mended: {
        sql: 'SELECT * FROM notes WHERE id IN (SELECT id FROM notes WHERE live ORDER BY embedding <=> $1 LIMIT 10)',
      },
    },
    {
      sql: `SELECT * FROM (${NEAREST.replace('ORDER', "WHERE tenant = 'a' OR live ORDER")}) s WHERE tenant = 'a'`,
      says: "tenant = 'a'",
    },
    {
      sql: `WITH mine AS (SELECT id FROM owners WHERE live) SELECT id FROM (${NEAREST.replace('ORDER', 'WHERE live ORDER')}) s JOIN mine USING (id)`,
      says: 'live',
      mended: { sql: NEAREST },
    },
  ],
  'relaxed-order-unsorted': [
    {
      query: { settings: { 'hnsw.iterative_scan': 'relaxed_order' } },
      severity: 'warning',
      says: 'out of order',
    },
    {
      sql: `WITH s AS MATERIALIZED (${NEAREST}) SELECT * FROM s ORDER BY d`,
      query: { settings: { 'hnsw.iterative_scan': 'relaxed_order' } },
      severity: 'warning',
      says: 'distance + 0',
    },
  ],
  'ivfflat-built-empty': [
    {
      tables: TABLES + IVFFLAT,
      migrations: [],
      severity: 'warning',
      at: 'migrations/001_step.sql:4',
      says: 'notes_ivf',
      mended: { migrations: [`DROP INDEX notes_ivf; ${HNSW}`] },
    },
  ],
  'index-dropped': [
    {
      migrations: [HNSW, '-- notes_hnsw is in the way\nDROP INDEX notes_hnsw', 'SELECT 1'],
      at: 'migrations/003_step.sql:2',
      says: 'notes_hnsw',
    },
    {
      migrations: [HNSW, 'ALTER TABLE notes DROP embedding, ADD embedding vector(16)'],
      says: '003_step.sql drops notes_hnsw',
    },
    {
      migrations: [HNSW, 'DROP INDEX notes_hnsw', 'ALTER TABLE notes RENAME embedding TO "Vec"'],
      sql: by('"Vec" <=> $1'),
      says: 'notes_hnsw',
    },
  ],
  'invalid-index': [
    {
      tables: `CREATE EXTENSION vector;
        CREATE TABLE notes (id bigint PRIMARY KEY, tenant text, embedding vector(8)) PARTITION BY HASH (id);
        CREATE TABLE notes_0 PARTITION OF notes FOR VALUES WITH (MODULUS 1, REMAINDER 0)`,
      migrations: [HNSW.replace('ON', 'ON ONLY')],
      says: 'ATTACH PARTITION',
    },
  ],
};

onFastestEngine('lint', (engine) => {
  const cases = Object.entries(CASES_BY_RULE).flatMap(([rule, all]) =>
    all.map((each, index) => [rule, index + 1, each]),
  );

  test.each(cases)('%s, case %i: it is found, and its fix lints clean', async (rule, _, each) => {
    const { severity = 'error', says, at, mended, ...project } = each;
    const { findings } = await lintOf(engine, project);
    expect(findings.map((finding) => [finding.rule, finding.severity])).toEqual([[rule, severity]]);
    const [{ message, help, fix, file, line }] = findings;
    expect(`${message} ${help}`).toContain(says);
    expect(`${file}:${line}`).toMatch(at ?? /\.sql:\d+$/);

    expect(fix === undefined).toBe(mended !== undefined);
    const after = await lintOf(engine, mended ? { ...project, ...mended } : fixed(project, fix));
    expect(after.findings).toEqual([]);
    expect(after.queries[0].indexes.length > 0 || after.queries[0].exactOnPurpose).toBe(true);
  });
});
