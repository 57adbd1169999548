// @module-tag integration
import { expect, test } from 'vitest';
import { onFastestEngine } from '../support/engines.js';
import { candidateOf, containing, run, schemaSql } from '../support/project.js';
import { nearest, useSeeding } from '../support/seeding.js';
import { csv, errorOf, jsonLines, npy, vectors } from './support.js';

const seed = useSeeding();
const [ROWS, QUERIES] = [vectors(300, 'rows'), vectors(40, 'queries')];
const TABLE =
  'CREATE TABLE chunks (id bigserial PRIMARY KEY, tenant int, kind varchar(3), meta jsonb, embedding vector(4));';
/** Tenant 7 is large, and tenant 8 of medium size. */
const tenantOf = (index) => (index % 15 === 0 ? 8 : 7);
const rows = (more = () => ({}), all = ROWS) =>
  jsonLines(all.map((embedding, index) => ({ tenant: tenantOf(index), embedding, ...more(index) })));
const asked = (header, ...values) =>
  csv(
    `${header},embedding`,
    QUERIES.map((vector) => [...values, vector]),
  );

/** The slices of real queries by name, and the caveats. */
async function realOf(
  queries,
  { schema = TABLE, sql = nearest('tenant = $2'), data = rows(), ...rest } = {},
) {
  const corpora = { own: { kind: 'file', path: 'rows', queries: 'asked' } };
  let found;
  await seed(
    { schema, sql, corpora, files: { rows: data, asked: queries }, ...rest },
    ({ slices, caveats }) => {
      const real = slices.filter(({ name }) => name.endsWith('real queries'));
      found = { caveats, ...Object.fromEntries(real.map(({ group, probes }) => [group, probes])) };
    },
  );
  return found;
}
const scopesOf = (probes) => [...new Set(probes.map(({ scope }) => Object.values(scope).join()))].sort();

onFastestEngine('real queries', (engine) => {
  test('are scored in slices of their own', async () => {
    const report = await run(engine, {
      config: { corpora: { own: { kind: 'file', path: 'rows', queries: 'asked' } } },
      files: { 'schema.sql': schemaSql(4), rows: rows(), asked: asked('Tenant,question', 8, 'why') },
    });
    const { slices } = candidateOf(report, 'baseline');
    const real = slices.filter(({ name }) => name.endsWith('real queries'));
    expect(real).toMatchObject([
      { name: 'medium scopes, real queries', builds: [{ chosen: { trueRows: 20 } }] },
    ]);
    expect(report.caveats).toContainEqual(
      containing('not scored for large tenants (your real query vectors) on the own test rows'),
    );
  });
});

test('a query is asked as it was given, in its scope as Postgres prints that', async () => {
  const { large } = await realOf(asked('tenant', '+007'));
  expect(scopesOf(large)).toEqual(['7']);
  expect(large.map(({ vector }) => vector).sort()).toEqual(QUERIES.map((each) => `[${each}]`).sort());
});

test('queries without a scope are asked in scopes of each size', async () => {
  const { large, medium, caveats } = await realOf(npy(QUERIES));
  expect([scopesOf(large), scopesOf(medium)]).toEqual([['7'], ['8']]);
  expect(caveats).toEqual([containing('asked gives no tenant')]);
});

test('a scope that is given in part is completed from the rows', async () => {
  const data = rows((index) => ({ kind: index % 2 ? 'a' : 'b' }));
  const { large } = await realOf(asked('tenant', 7), { data, sql: nearest('tenant = $2 AND kind = $3') });
  expect(scopesOf(large)).toEqual(['7,a', '7,b']);
});

test('a NULL scope turns an optional filter off', async () => {
  const { large } = await realOf(asked('tenant', ''), { sql: nearest('($2::int IS NULL OR tenant = $2)') });
  expect(large[0].truth.eligible.size).toBe(300);
});

test.each([
  ['the column that it reads', asked('meta', '"{""team"": 8}"')],
  ['its key', asked('team', 8)],
  ['its expression', asked("meta->>'team'", 8)],
])('a scope in JSON is given by %s', async (_, queries) => {
  const data = rows((index) => ({ meta: { team: tenantOf(index) } }));
  const { medium } = await realOf(queries, { data, sql: nearest("meta->>'team' = $2") });
  expect(scopesOf(medium)).toEqual(['8']);
});

test("a joined table's scope is given by its name", async () => {
  const { medium } = await realOf(asked('org', '080'), {
    schema: `CREATE TABLE teams (id int PRIMARY KEY, org int NOT NULL); ${TABLE.replace('tenant int', 'tenant int REFERENCES teams')}`,
    sql: nearest('t.org = $2', 'JOIN teams t ON t.id = c.tenant'),
    columns: { 'teams.org': 'id * 10' },
  });
  expect(scopesOf(medium)).toEqual(['80']);
});

test('a scope is classed as its drawn probes are, by the rows that the filters leave', async () => {
  const data = rows((index) => ({ kind: index < 25 ? 'a' : 'b' }));
  const { medium } = await realOf(asked('tenant', 7), { data, sql: nearest("tenant = $2 AND kind = 'a'") });
  expect(scopesOf(medium)).toEqual(['7']);
});

test('a query that is one of the rows does not count that row, though halfvec rounded it', async () => {
  const thirds = ROWS.map((vector) => vector.map((value) => value / 3));
  const schema = TABLE.replace('vector(4)', 'halfvec(4)');
  const { large } = await realOf(rows(undefined, thirds), { schema, data: rows(undefined, thirds) });
  expect(large.filter(({ origin }) => origin.own)).toHaveLength(120);
});

test('a query is given for the column that the searched one is made from', async () => {
  const { large } = await realOf(asked('tenant', 7), {
    schema: TABLE.replace(');', ', head vector(2) GENERATED ALWAYS AS (subvector(embedding, 1, 2)) STORED);'),
    sql: nearest('tenant = $2').replace('embedding', 'head'),
  });
  expect(large.map(({ vector }) => vector).sort()).toEqual(
    QUERIES.map((each) => `[${each.slice(0, 2)}]`).sort(),
  );
});

test('2,000 are taken from all through the file, and what is left out is said', async () => {
  const odd = [
    [9, QUERIES[0]],
    [7, [0, 0, 0, 0]],
    [7, ''],
  ].flatMap((row) => [row, row]);
  const many = vectors(3994, 'many').map((vector, index) => [index < 3800 ? 7 : 8, vector]);
  const { large, medium, caveats } = await realOf(csv('tenant,embedding', [...odd, ...many]));
  expect([large.length, medium.length]).toEqual([120, 97]);
  expect(caveats).toEqual([
    containing('4,000 queries, of which advisor used 2,000'),
    containing('1 query without a vector'),
    containing('1 real query whose vector is all zeros'),
    containing('1 real query whose tenant is not in'),
  ]);
});

test.each([
  [/^asked:2 Postgres cannot read this query.*"seven"/, asked('tenant', 'seven')],
  [
    /^asked:2 .*too long/,
    asked('kind', 'abcd'),
    { sql: nearest('kind = $2'), data: rows(() => ({ kind: 'abc' })) },
  ],
  [/^asked:1 the statement has no scope named tenat; did you mean tenant/, asked('tenat', 7)],
  [/^asked:1 the header lacks embedding/, 'tenant,vector\n7,"[1,2,3,4]"'],
  [/^asked:1 no query has a vector/, 'tenant,embedding\n7,'],
  [/^asked row 1: this vector has 2 dimensions, and 4/, npy([[1, 2]])],
  [/^asked:2 this vector has 1 dimension, and 4/, 'embedding\n[1]', { schema: TABLE.replace('(4)', '') }],
])('real queries are refused with %s', async (expected, queries, project) => {
  expect(await errorOf(realOf(queries, project))).toMatch(expected);
});
