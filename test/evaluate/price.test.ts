// @module-tag integration
import { beforeAll, expect, test } from 'vitest';
import { formatReport } from '../../src/index.js';
import { onFastestEngine } from '../support/engines.js';
import { ITERATIVE } from '../support/production.js';
import { candidateOf, containing, failureOf, RECALL, run, schemaSql, sliceOf } from '../support/project.js';
import { anyEngine } from '../support/schema.js';
import { realistic } from '../support/suggest.js';

const perScope = (options = '') => `-- advisor: for-each tenant ${options}
CREATE INDEX ON notes USING hnsw (embedding vector_cosine_ops) WHERE tenant = :'tenant' AND embedding IS NOT NULL;`;
const EXACT = `-- advisor: replaces recall\n${RECALL.replace('<=> $1', '<=> $1) + 0').replace('BY embedding', 'BY (embedding')};`;
const BTREE = 'CREATE INDEX ON notes (tenant);';
const measure = (config, candidates, more) =>
  run(anyEngine, {
    config: { corpora: realistic(1000, 8), bars: { recall: 0.5 }, ...config },
    candidates,
    ...more,
  });

onFastestEngine('the price of a candidate', (engine) => {
  let report;
  const priceOf = (name) => candidateOf(report, name).price;
  beforeAll(async () => {
    const candidates = {
      setting: ITERATIVE,
      each: perScope(),
      largest: perScope('min-rows=1 max-scopes=3'),
      none: `DROP INDEX notes_hnsw;\n${EXACT}`,
      broken: 'CREATE INDEX ON nothing (a);',
    };
    report = await run(engine, { config: { corpora: realistic(1000, 8) }, candidates });
  });

  test('counts indexes, and a lock for each and for the table', () => {
    const names = ['baseline', 'setting', 'each', 'largest', 'none'];
    expect(names.map((name) => priceOf(name).indexes)).toEqual([2, 2, 10, 5, 1]);
    expect(names.map((name) => priceOf(name).locks)).toEqual([3, 3, 11, 6, 2]);
    expect(priceOf('each').planningMs).toBeGreaterThan(0);
    expect(priceOf('broken')).toBeNull();
  });

  test("sets a write against the baseline's", () => {
    expect([priceOf('baseline').insertCost, priceOf('setting').insertCost]).toEqual([1, 1]);
    expect(priceOf('each').insertCost).toBeGreaterThan(1.1);
    expect(priceOf('none').insertCost).toBeLessThan(0.2);
  });

  test('says how many scopes can have an index, where any has', () => {
    expect(priceOf('baseline').safeScopes).toBeNull();
    expect(priceOf('each').safeScopes.scopes).toBeLessThanOrEqual(317);
    expect(formatReport(report, 'markdown')).toMatch(
      /\| each \| 10 \| [\d.]+x \| [\d.]+ ms \| 11 \| \\~\d+ scopes? \|/,
    );
  });
});

test('a table that refuses writes has no insert cost, and is still measured', async () => {
  const schema = `${schemaSql()}
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'append only'; END $$;
    CREATE TRIGGER refuse BEFORE UPDATE ON notes FOR EACH ROW EXECUTE FUNCTION refuse();`;
  const report = await measure({}, { exact: EXACT }, { files: { 'schema.sql': schema } });
  expect(candidateOf(report, 'exact')).toMatchObject({
    verdict: 'pass',
    price: { insertCost: null, locks: 3 },
  });
});

test("an index for each of today's scopes does not serve a new one", async () => {
  const candidates = { each: perScope(), fallback: `${perScope()}\n-- advisor: fallback exact` };
  const query = { settings: { enable_sort: 'off' } };
  const files = { 'recall.sql': RECALL.replace('LIMIT 50', 'LIMIT 20') };
  const report = await run(anyEngine, { candidates, query, files, config: { bars: { recall: 0.5 } } });
  expect(sliceOf(report, 'each', 'crowded scope').fill).toBe(1);
  expect(sliceOf(report, 'each', 'crowded scope, as a new scope')).toMatchObject({
    fill: 0,
    plans: [{ vectorIndexes: ['notes_hnsw'] }],
  });
  expect(['each', 'fallback'].map((name) => candidateOf(report, name).verdict)).toEqual(['fail', 'pass']);

  const listed = schemaSql().replace(
    'tenant text NOT NULL',
    "tenant text NOT NULL CHECK (tenant IN ('a', 'b'))",
  );
  const closed = await run(anyEngine, { candidates, query, files: { ...files, 'schema.sql': listed } });
  expect(sliceOf(closed, 'each', 'crowded scope, as a new scope')).toBeUndefined();
});

test.each([
  [{ caps: { indexes: 3 } }, 'pass', ''],
  [{ caps: { indexes: 2 } }, 'ineligible', 'it leaves 3 indexes, and the cap is 2'],
  [{ caps: { indexBytes: '0.1 MB' } }, 'ineligible', 'and the cap is 100 kB'],
  [{ caps: { indexBytes: '20gb' } }, 'pass', ''],
  [{ caps: { indexBytes: '20gb' }, productionRows: 1e9 }, 'ineligible', 'are projected to take'],
])('under %j an index is %s', async (config, verdict, reason) => {
  const report = await measure(config, { index: `${BTREE}\n${EXACT}`, exact: EXACT });
  expect(candidateOf(report, 'index')).toMatchObject({ verdict, reason: containing(reason) });
  expect(candidateOf(report, 'exact').verdict).toBe('pass');
});

test('work goes by the shares of the traffic', async () => {
  const traffic = { sizes: { large: 0.25 }, scopes: { tenant: { 'tenant-8': 0.75, nobody: 0 } } };
  const report = await measure({ traffic }, { exact: `${BTREE}\n${EXACT}` });
  const workOf = (group) =>
    (sliceOf(report, 'exact', `${group}, near`).work + sliceOf(report, 'exact', `${group}, far`).work) / 2;
  expect(candidateOf(report, 'exact').work).toBeCloseTo(
    0.25 * workOf('large scopes') + 0.75 * workOf('tenant = tenant-8'),
    2,
  );
  expect(report.caveats).toContainEqual(containing('measured have no tenant = nobody'));
});

test.each([
  [{ traffic: { queries: { recal: 1 } } }, 'no query named recal', 'did you mean recall?'],
  [{ traffic: { sizes: { large: 0.6 }, scopes: { tenant: { a: 0.6 } } } }, 'add up to 1.2', 'lower them'],
  [{ caps: { indexBytes: 'lots' } }, 'a size such as 20 GB', ''],
  [{ productionRows: '2M' }, 'such as 2000000', ''],
])('%j is refused', async (config, message, help) => {
  expect(await failureOf(measure(config, {}))).toMatchObject({
    file: 'advisor.yaml',
    message: containing(message),
    help: containing(help),
  });
});
