// @module-tag integration
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { withSandbox } from '../../src/commands/run.js';
import { openCorpora } from '../../src/corpus/corpus.js';
import { prepareProject } from '../../src/corpus/prepare.js';
import { runSizeSweep } from '../../src/measure/growth/size-sweep.js';
import { loadProject } from '../../src/project/project.js';
import { PER_SCOPE } from '../support/production.js';
import { containing, inFolder, insertRows, schemaSql } from '../support/project.js';
import { anyEngine } from '../support/schema.js';
import { growthOf, realistic, starving, withRows } from '../support/suggest.js';

/** The sweep of the baseline and some candidates, for a corpus of `rows` rows. */
function sweepOf(project, rows) {
  return inFolder(starving(project), (root) =>
    withSandbox(anyEngine, async (sandbox) => {
      const loaded = await loadProject(join(root, 'advisor.yaml'));
      const prepared = await sandbox.empty.withCopy((database) => prepareProject(database, loaded, 1));
      return runSizeSweep(prepared, {
        candidates: loaded.candidates,
        corpora: await openCorpora(prepared),
        measured: [{ name: loaded.corpora[0].name, query: 'recall', rows, dimensions: 32, scopes: 3 }],
        engine: 'server',
        jobs: 2,
        progress: () => undefined,
        isOutOfTime: () => false,
      });
    }),
  );
}

const turnsOf = (sweep, name, basis, kind) =>
  growthOf(sweep, name)[0][basis].turns.filter((turn) => turn.kind === kind);
const rowsOf = (sweep) => growthOf(sweep, 'baseline')[0].measured.rungs.map(({ rows }) => rows);

test('a flip is projected to where a larger sweep finds it', async () => {
  const files = { 'schema.sql': `${schemaSql()} CREATE INDEX ON notes (tenant);` };
  const upTo = (productionRows) =>
    sweepOf({ files, config: { corpora: realistic(500, 8), productionRows } }, 500);
  const [foreseen] = turnsOf(await upTo(200), 'baseline', 'projected', 'plan-flips');
  expect(foreseen).toMatchObject({ scope: 'tenant = tenant-1', breaks: true });

  // Its sizes lie at 0.75, 1.5 and 3 times the projected size.
  const larger = await upTo(3 * foreseen.rows);
  expect(turnsOf(larger, 'baseline', 'measured', 'plan-flips')[0]).toMatchObject({
    scope: foreseen.scope,
    rows: rowsOf(larger)[1],
  });
});

test("a scan's budget is seen to run out, or projected to", async () => {
  const scan = (tuples) => `SET hnsw.iterative_scan = relaxed_order; SET hnsw.max_scan_tuples = ${tuples};`;
  const candidates = {
    tight: scan(100),
    usual: scan(20_000),
    ample: `${scan(10_000_000)} SET hnsw.scan_mem_multiplier = 1000;`,
  };
  const sweep = await sweepOf(
    {
      candidates,
      query: { settings: { enable_sort: 'off' } },
      config: { corpora: { tiny: { kind: 'adversarial', inScope: 200, decoys: 300 } }, productionRows: 2000 },
    },
    500,
  );
  const budget = (name, basis) => turnsOf(sweep, name, basis, 'budget-runs-out');

  expect([budget('tight', 'measured').length, budget('tight', 'projected')]).toEqual([1, []]);
  // A probe must pass the decoys on its own axis, which are 15% of the table.
  const [{ rows }] = budget('usual', 'projected');
  expect(rows).toBeGreaterThan(100_000);
  expect(rows).toBeLessThan(170_000);
  expect([
    ...budget('usual', 'measured'),
    ...budget('ample', 'measured'),
    ...budget('ample', 'projected'),
  ]).toEqual([]);
});

test('an exact search grows with the table, until it is too slow', async () => {
  const files = { 'schema.sql': schemaSql().replace(/CREATE INDEX.*/, '') };
  const under = (p95Ms) =>
    sweepOf(withRows([300, 200], { files, config: { bars: { p95Ms }, productionRows: 1e12 } }), 500);
  const slow = await under(60_000);
  const { measured, projected } = growthOf(slow, 'baseline')[0];
  const top = measured.rungs.at(-1);
  expect(projected.work / top.work / (1e12 / top.rows)).toBeCloseTo(1, 0);
  expect(turnsOf(slow, 'baseline', 'projected', 'exact-too-slow')).toMatchObject([{ breaks: true }]);
  expect(turnsOf(await under(0.001), 'baseline', 'measured', 'exact-too-slow')).toMatchObject([
    { rows: measured.rungs[0].rows },
  ]);
});

test("a fallback's second pass counts as an exact search", async () => {
  const project = withRows([900, 100], { config: { bars: { p95Ms: 60_000 }, productionRows: 1e12 } });
  const candidates = { fallback: '-- advisor: fallback exact' };
  const sweep = await sweepOf({ ...project, candidates, query: { settings: { enable_sort: 'off' } } }, 1000);
  expect(turnsOf(sweep, 'baseline', 'projected', 'exact-too-slow')).toEqual([]);
  expect(turnsOf(sweep, 'fallback', 'projected', 'exact-too-slow')).toHaveLength(1);
});

test.each([
  ['a plain table', schemaSql()],
  [
    'a partitioned table',
    schemaSql()
      .replace(' PRIMARY KEY', '')
      .replace(
        '\n);',
        ', PRIMARY KEY (id, tenant)) PARTITION BY HASH (tenant);\nCREATE TABLE part PARTITION OF notes FOR VALUES WITH (MODULUS 1, REMAINDER 0);',
      ),
  ],
])('in %s, scopes that grow get graphs, and their bytes count', async (_, schema) => {
  const config = { productionRows: 1e6, caps: { indexBytes: '100 MB' } };
  const project = withRows([1600, 400, 400, 400, 400], { config, files: { 'schema.sql': schema } });
  const candidates = { tiered: PER_SCOPE.replace('min-rows=100', 'min-rows=401') };
  const sweep = await sweepOf({ ...project, candidates, query: { settings: { enable_sort: 'off' } } }, 3200);
  const { measured, projected } = growthOf(sweep, 'tiered')[0];
  expect(projected.work).toBeLessThan(10 * measured.rungs.at(-1).work);
  // A row takes about 450 bytes of a graph. At the largest size, only half of the rows are in one.
  const [{ rows }] = turnsOf(sweep, 'tiered', 'projected', 'bytes-pass-cap');
  expect(rows).toBeGreaterThan(150_000);
  expect(rows).toBeLessThan(250_000);
});

test("a file's rows are thinned", async () => {
  const sweep = await sweepOf(withRows([300, 100]), 400);
  expect(rowsOf(sweep)).toEqual([expect.closeTo(100, -1), expect.closeTo(200, -1), 400]);
});

test("a script's sweep is of generated rows, and says so", async () => {
  const project = {
    files: { 'seed.sql': insertRows(200, `'a'`) },
    config: { corpora: { own: { kind: 'sql', file: 'seed.sql' } } },
  };
  const sweep = await sweepOf(project, 200);
  expect([rowsOf(sweep), sweep.caveats]).toEqual([
    [200, 400, 800],
    [containing('at other sizes on generated rows')],
  ]);

  project.files['schema.sql'] = schemaSql().replace(
    'content text NOT NULL',
    "content text NOT NULL CHECK (md5(content) = 'x')",
  );
  expect(await sweepOf(project, 200)).toMatchObject({
    growth: [],
    caveats: [containing('at any other table sizes: ')],
  });
});
