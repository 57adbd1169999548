// @module-tag integration
import { beforeAll, describe, expect, test } from 'vitest';
import { pgBin } from '../support/engines.js';
import {
  expectMeasured,
  GRANT,
  HNSW,
  NEAREST,
  plainRecall,
  quickAudit,
  record,
  RICH_CHUNKS,
  searching,
  TENANT,
} from './application.js';
import {
  HEALTHY,
  RANDOM_VECTOR,
  randomVector,
  SEARCH,
  STARVED,
  useAuditServer,
  verdicts,
} from './support.js';

const MATCH = `SELECT c.id FROM chunks AS c WHERE tenant = wanted AND 1 - (embedding <=> query) > threshold
  ORDER BY embedding <=> query LIMIT most`;
const MATCH_SIGNATURE = '(wanted text, query vector(8), threshold float, most int) RETURNS TABLE (id bigint)';
const OBJECTS = `
  CREATE TABLE tags AS SELECT id AS document, tag FROM documents, unnest(ARRAY['a', 'b']) AS tag;
  CREATE VIEW live_chunks AS SELECT * FROM chunks WHERE NOT deleted;
  CREATE FUNCTION match_sql ${MATCH_SIGNATURE} LANGUAGE sql STABLE AS $$ ${MATCH} $$;
  CREATE FUNCTION match_plpgsql ${MATCH_SIGNATURE} LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY ${MATCH}; END $$;
  CREATE FUNCTION match_definer ${MATCH_SIGNATURE} LANGUAGE sql SECURITY DEFINER AS $$ ${MATCH} $$;
  ${GRANT}`;
const HYBRID = `
  WITH semantic AS (
    SELECT id, rank() OVER (ORDER BY embedding <=> $2) AS place FROM chunks WHERE tenant = $1 ${NEAREST}
  ), keyword AS (
    SELECT id, rank() OVER (ORDER BY id) AS place FROM chunks WHERE tenant = $1 AND body LIKE 'y%' ORDER BY id LIMIT 10
  )
  SELECT coalesce(semantic.id, keyword.id) AS id FROM semantic FULL JOIN keyword USING (id)
  ORDER BY coalesce(1.0 / (60 + semantic.place), 0) + coalesce(1.0 / (60 + keyword.place), 0) DESC LIMIT 10`;

/** Makes `chunks` with the usual shares of tenants. It has no primary key. */
function chunks({ tenant = TENANT, vector = RANDOM_VECTOR, index = HNSW } = {}) {
  return `CREATE TABLE chunks AS SELECT g AS id, ${tenant} AS tenant, repeat('x', 400) AS body, (${vector})::vector(8) AS embedding
    FROM generate_series(1, 6000) AS g; ${index}; ${GRANT}`;
}

/** Expects the largest of four scopes to pass, and the others to fail, whatever their values are. */
function expectStarved(report) {
  expectMeasured(report);
  const bySize = report.scopes.toSorted((a, b) => b.rows - a.rows).map(({ verdict }) => verdict);
  expect(bySize).toEqual(['pass', 'fail', 'fail', 'fail']);
}

describe.skipIf(!pgBin)('an audit measures', () => {
  const { server, database } = useAuditServer();
  let rich;
  beforeAll(async () => {
    rich = await database(RICH_CHUNKS + OBJECTS);
  });
  const auditLog = async (live, work, options = {}) =>
    quickAudit(live, { log: await record(server(), live, work), ...options });

  test.each([
    ['no key in the select list', `SELECT md5(id::text) FROM chunks WHERE tenant = $1 ${NEAREST}`],
    [
      'a parent that holds the tenant',
      `SELECT c.id FROM chunks c JOIN documents d ON d.id = c.document WHERE d.tenant = $1 ${NEAREST}`,
    ],
    [
      'a parent in EXISTS',
      `SELECT id FROM chunks WHERE EXISTS (SELECT 1 FROM documents d WHERE d.id = document AND d.tenant = $1) ${NEAREST}`,
    ],
    [
      'a join that repeats rows',
      `SELECT id, tag FROM chunks JOIN tags USING (document) WHERE tenant = $1 ${NEAREST}`,
    ],
    ['a SQL function', 'SELECT * FROM match_sql($1, $2, 0.1, 10)'],
    ['a PL/pgSQL function', 'SELECT * FROM match_plpgsql($1, $2, 0.1, 10)'],
    ['a SECURITY DEFINER function', 'SELECT * FROM match_definer($1, $2, 0.1, 10)'],
    ['a view', `SELECT id FROM live_chunks WHERE tenant = $1 ${NEAREST}`],
    ['a hybrid search', HYBRID],
  ])('%s, from pg_stat_statements', async (_, text) => {
    expect(await plainRecall(rich, text, (vector) => ['whale', vector])).toBeGreaterThan(0.95);
    expect(await plainRecall(rich, text, (vector) => ['acme', vector])).toBeLessThan(0.5);
    await record(server(), rich, searching(text));
    expectStarved(await quickAudit(rich));
  });

  test.each([
    ['a JSON key', searching(`SELECT id FROM chunks WHERE metadata ->> 'tenant' = $1 ${NEAREST}`)],
    [
      'JSON containment',
      searching(`SELECT id FROM chunks WHERE metadata @> $1 ${NEAREST}`, { tenants: [{ tenant: 'whale' }] }),
    ],
    [
      'more like this',
      (client) =>
        client.query(
          `SELECT id FROM chunks WHERE tenant = $1 AND id <> $2
           ORDER BY embedding <=> (SELECT embedding FROM chunks WHERE id = $2) LIMIT 10`,
          ['acme', 50],
        ),
    ],
  ])('%s, from a log', async (_, work) => {
    expectStarved(await auditLog(rich, work));
  });

  test.each([
    ['', 'healthy', 10],
    ['OFFSET 10', 'healthy', 10],
    ['OFFSET 40', 'unhealthy', 0],
  ])('a statement with no scope: LIMIT 10 %s is %s', async (offset, outcome, returnedRows) => {
    const text = `SELECT id FROM chunks ORDER BY embedding <=> $1 LIMIT 10 ${offset}`;
    const report = await auditLog(rich, (client) => client.query(text, [randomVector()]));
    expect(report).toMatchObject({
      outcome,
      scopes: [{ scope: {}, rows: 6000, returnedRows, trueRows: 10 }],
    });
  });

  test('a halfvec expression index, on a table with no primary key', async () => {
    const live = await database(
      chunks({ index: 'CREATE INDEX ON chunks USING hnsw ((embedding::halfvec(8)) halfvec_cosine_ops)' }),
    );
    const text = 'SELECT id FROM chunks WHERE tenant = $1 ORDER BY embedding::halfvec(8) <=> $2 LIMIT 10';
    expectStarved(await auditLog(live, searching(text)));
  });

  test('IVFFlat, with one probe and with nearly all', async () => {
    const live = await database(
      chunks({
        index: 'CREATE INDEX ON chunks USING ivfflat (embedding vector_cosine_ops) WITH (lists = 60)',
      }),
    );
    expect(await plainRecall(live, SEARCH, (vector) => ['whale', vector])).toBeLessThan(0.85);
    expect(verdicts(await auditLog(live, searching(SEARCH)))).toEqual({ ...STARVED, whale: 'fail' });
    expect(verdicts(await quickAudit(live, { set: { 'ivfflat.probes': '55' } }))).toEqual(HEALTHY);
  });

  test('partitions', async () => {
    const live = await database(`${chunks({ index: 'ALTER TABLE chunks RENAME TO loaded' })};
      CREATE TABLE chunks (LIKE loaded) PARTITION BY LIST (tenant);
      CREATE TABLE chunks_acme PARTITION OF chunks FOR VALUES IN ('acme');
      CREATE TABLE chunks_rest PARTITION OF chunks DEFAULT;
      INSERT INTO chunks TABLE loaded; ${HNSW}; GRANT SELECT ON chunks TO app, reader; ANALYZE`);
    expect(verdicts(await auditLog(live, searching(SEARCH)))).toEqual({ ...STARVED, acme: 'pass' });
  });

  test("a tenant's partial index", async () => {
    const live = await database(chunks({ index: `${HNSW}; ${HNSW} WHERE tenant = 'acme'` }));
    expect(verdicts(await auditLog(live, searching(SEARCH)))).toEqual({ ...STARVED, acme: 'pass' });
  });

  test.each([
    ['duplicate vectors', 'ARRAY[sin(g % 40), cos(g % 40), sin(g % 40 * 3), 1, 0, 0, 0, 0]'],
    [
      'NULL and zero vectors',
      `CASE WHEN g % 7 < 3 THEN NULL WHEN g % 7 < 6 THEN '[0,0,0,0,0,0,0,0]' ELSE ${RANDOM_VECTOR} END`,
    ],
  ])('an exact search over %s as perfect', async (_, vector) => {
    const live = await database(chunks({ vector, index: 'CREATE INDEX ON chunks (tenant)' }));
    const report = await auditLog(
      live,
      searching('SELECT body FROM chunks WHERE tenant = $1 ORDER BY embedding <=> $2 LIMIT 30'),
    );
    expect(report.outcome).toBe('healthy');
    expect(report.scopes).toMatchObject(Array(4).fill({ plan: 'exact', recall: 1, fill: 1 }));
  });

  test('an index that leaves out NULL and zero vectors', async () => {
    const vector = `CASE g % 7 WHEN 0 THEN NULL WHEN 1 THEN '[0,0,0,0,0,0,0,0]' ELSE ${RANDOM_VECTOR} END`;
    expectStarved(await auditLog(await database(chunks({ vector })), searching(SEARCH)));
  });

  test('uuid tenants', async () => {
    const live = await database(chunks({ tenant: `md5(${TENANT})::uuid` }));
    const tenants = ['00000000-0000-0000-0000-000000000000'];
    expectStarved(await auditLog(live, searching(SEARCH, { tenants })));
  });

  test.each(['= $1', '= ANY ($1)'])('awkward names and values, compared with %s', async (comparison) => {
    const tenants = [`o'brien"; --\\ $1`, '{a,b}', '', 'NULL'];
    const quoted = tenants.map((tenant) => `$q$${tenant}$q$`);
    const live = await database(`${chunks({ tenant: `(ARRAY[${quoted.join()}])[least(g % 50, 3) + 1]` })};
      ALTER TABLE chunks RENAME tenant TO "Tenant ""id"""; ALTER TABLE chunks RENAME embedding TO "order";
      ALTER TABLE chunks RENAME TO "My $1 chunks"`);
    const text = `SELECT id FROM "My $1 chunks" WHERE "Tenant ""id""" ${comparison} ORDER BY "order" <=> $2 LIMIT 10`;
    const sent = tenants.map((tenant) => (comparison.includes('ANY') ? [tenant] : tenant));
    const report = await auditLog(live, searching(text, { tenants: sent }));
    expectStarved(report);
    expect(Object.keys(verdicts(report)).sort()).toEqual(tenants.toSorted());
  });
});
