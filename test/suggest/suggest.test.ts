// @module-tag integration
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { evaluate, formatReport, writeReport } from '../../src/index.js';
import { advisor, flagsFor } from '../support/cli.js';
import { onFastestEngine } from '../support/engines.js';
import { generateIn, migratedProject } from '../support/production.js';
import {
  candidateOf,
  containing,
  failureOf,
  inFolder,
  insertRows,
  RECALL,
  schemaSql,
} from '../support/project.js';
import { anyEngine } from '../support/schema.js';
import {
  growthOf,
  realistic,
  starving,
  suggestFor,
  suggestIn,
  winnerOf,
  withRows,
} from '../support/suggest.js';

const UNFILTERED = 'SELECT id FROM notes WHERE embedding IS NOT NULL ORDER BY embedding <=> $1 LIMIT 10';
const namesOf = ({ search }) => search.steps.map(({ name }) => name);

onFastestEngine('suggest', (engine) => {
  test('finds a fix that evaluate and generate accept', () =>
    inFolder(migratedProject({ candidates: { mine: 'not even SQL' } }), async (root) => {
      const report = await suggestIn(root, {}, engine);
      expect(candidateOf(report, 'baseline').verdict).toBe('fail');
      expect(winnerOf(report)).toMatchObject({ verdict: 'pass', fill: 1, file: containing('suggested/') });
      expect(candidateOf(report, 'mine')).toBeUndefined();
      expect(report.search.steps.length).toBeLessThan(report.search.space / 3);

      const folder = join(root, 'candidates/suggested');
      expect(readdirSync(folder).map((name) => `candidates/suggested/${name}`)).toEqual(
        report.files.toSorted(),
      );
      await writeReport(report, join(root, 'reports', report.id));
      const generated = await generateIn(root, { dryRun: true }, engine);
      expect(generated.candidate).toBe(report.recommendation.candidate);
      expect(['dry-run', 'no-migration']).toContain(generated.outcome);

      const again = await evaluate({
        ...engine,
        config: join(root, 'advisor.yaml'),
        candidates: folder,
        builds: 1,
      });
      expect(again.candidates.filter(({ verdict }) => verdict === 'invalid')).toEqual([]);
      expect(candidateOf(again, report.recommendation.candidate).verdict).toBe('pass');
    }));
});

test('a healthy project is left as it is', async () => {
  const report = await suggestFor({
    config: { corpora: realistic(2000, 1) },
    files: { 'recall.sql': UNFILTERED },
  });
  expect(report.recommendation).toMatchObject({ candidate: 'baseline', changes: [] });
  expect(formatReport(report, 'text')).toContain('Recommended: no change');
});

test('a baseline that passes in the search, and then does not, gets a second search', async () => {
  // Under the search's seed all rows are in one scope, and under the run's they are in ten.
  const tenant = `(SELECT CASE WHEN random() > 0.8 THEN 1 ELSE 10 END)`;
  const files = { 'seed.sql': insertRows(1000, `g % ${tenant}`) };
  const config = {
    corpora: { own: { kind: 'sql', file: 'seed.sql' } },
    allow: ['setting'],
  };
  const steps = [];
  const report = await suggestFor(
    { config, files, query: { settings: { enable_sort: 'off' } } },
    { onProgress: (step) => steps.push(step) },
  );
  expect(steps.filter((step) => step === 'searching: baseline')).toHaveLength(2);
  expect(winnerOf(report).changes).toEqual(['setting']);
});

test('a budget that runs out while a fix is confirmed gives the builds that were finished', async () => {
  const timers = vi.spyOn(globalThis, 'setTimeout');
  const endBudget = () => timers.mock.calls.find(([, ms]) => ms === 7_200_000)[0]();
  const report = await suggestFor(
    { config: { allow: ['statement', 'setting'] } },
    { builds: 3, budgetSeconds: 7200, onProgress: (step) => step.includes('build 2 of 3') && endBudget() },
  ).finally(() => timers.mockRestore());
  expect([report.provenance.builds, winnerOf(report).verdict]).toEqual([1, 'pass']);
  expect(report.caveats).toContainEqual(containing('ran out after 1 of the 3 index builds'));
});

test('without leave for DDL, none is tried or written', async () => {
  const report = await suggestFor({ config: { allow: ['setting', 'statement'] } });
  expect(winnerOf(report).verdict).toBe('pass');
  expect(namesOf(report).join()).not.toMatch(/btree|hnsw|tiered|partitions|reindex/);
  for (const { sql } of report.candidates.slice(1)) expect(sql).not.toMatch(/CREATE|DROP|ALTER/);
});

test('5,000 scopes do not get 5,000 indexes', async () => {
  const config = { productionRows: 7000, allow: ['index', 'per-scope-index'] };
  const report = await suggestFor(withRows([1500, 502, ...Array(4998).fill(1)], { config }));
  expect(report.corpora[0].scopes).toBe(5000);
  expect(winnerOf(report).verdict).toBe('pass');
  expect(namesOf(report).join()).toContain('tiered');
  for (const { price, sql, changes } of report.candidates) {
    expect(price.indexes).toBeLessThan(20);
    if (changes.includes('per-scope-index')) expect(sql).toContain('max-scopes=100');
  }
});

test('it names the scopes that get a graph, within the cap on indexes', async () => {
  const config = {
    productionRows: 1_000_000,
    caps: { indexes: 4 },
    allow: ['index', 'per-scope-index'],
  };
  const report = await suggestFor(withRows([1500, 1400, 1300, 20, 10, 10], { config }));
  const winner = winnerOf(report);
  expect(winner.sql).toContain('max-scopes=2');
  expect(winner.price.indexes).toBeLessThanOrEqual(4);
  const [{ column, scopes, otherScopes }] = report.search.ownIndexes;
  expect(column).toBe('tenant');
  expect(scopes[0]).toEqual({ value: 't0', rows: 1500 });
  expect(scopes.length + otherScopes).toBe(6);
  expect(scopes.length).toBe(winner.price.indexes - 2);
});

test('partitioning is measured and described, and generate leaves it to the user', () =>
  inFolder(
    migratedProject({
      config: { corpora: realistic(2000, 4), allow: ['index', 'partition'], productionRows: 2000 },
    }),
    async (root) => {
      const report = await suggestIn(root);
      const partitioned = report.candidates.find(({ changes }) => changes.includes('partition'));
      expect(partitioned.verdict).not.toBe('invalid');
      expect(partitioned.sql).toContain('Copy the old rows in batches');
      await writeReport(report, join(root, 'reports', report.id));
      const refusal = await failureOf(generateIn(root, { candidate: partitioned.name, force: true }));
      expect(refusal.message).toContain('no safe migration');
    },
  ));

test('partitions are tried where the planner ignores the graphs of a tiered plan, and push out no index', async () => {
  const report = await suggestFor({
    config: { corpora: realistic(1200, 3), productionRows: 1200 },
    files: { 'schema.sql': schemaSql(784) },
  });
  const { steps } = report.search;
  expect(steps).toContainEqual(expect.objectContaining({ name: containing('tiered'), outcome: 'passed' }));
  expect(namesOf(report).join()).toContain('partitions');
  expect(report.files.join()).toContain('tiered');
});

test('a statement is mended to use its index, though the table is so small that an exact search ties', async () => {
  const report = await suggestFor({
    config: { corpora: realistic(100, 1), allow: ['statement'] },
    files: {
      'schema.sql': schemaSql(784),
      'recall.sql': UNFILTERED.replace('embedding <=> $1', '1 - (embedding <=> $1) DESC'),
    },
  });
  expect(report.search.steps).toContainEqual(expect.objectContaining({ name: 'exact', outcome: 'passed' }));
  expect(candidateOf(report, 'exact')).toBeUndefined();
  expect(report.recommendation.candidate).toBe('lint-fixes');
});

test('a healthy statement keeps its own settings', () => {
  const queries = {
    recall: { sql: 'recall.sql', settings: { enable_sort: 'off' } },
    wide: { sql: 'wide.sql', settings: { 'hnsw.ef_search': 200, 'hnsw.iterative_scan': 'off' } },
  };
  const config = { queries, allow: ['setting'], corpora: realistic(1000, 4), productionRows: 1000 };
  return inFolder(migratedProject({ config, files: { 'wide.sql': UNFILTERED } }), async (root) => {
    const report = await suggestIn(root);
    const workOf = ({ slices }) => slices.filter(({ query }) => query === 'wide').map(({ work }) => work);
    for (const each of report.candidates) expect(workOf(each)).toEqual(workOf(report.candidates[0]));
    expect(report.search.ruledOut).toBeGreaterThan(0);

    await writeReport(report, join(root, 'reports', report.id));
    const { outcome, application } = await generateIn(root);
    expect([outcome, application]).toMatchObject(['no-migration', [{ query: 'recall', kind: 'setting' }]]);
  });
});

test('statements on one table share the cap on indexes', async () => {
  const queries = { recall: { sql: 'recall.sql' }, other: { sql: 'other.sql' } };
  const files = { 'other.sql': RECALL.replace('WHERE', "WHERE content <> '' AND").replace('50', '20') };
  const config = { queries, caps: { indexes: 6 }, allow: ['index', 'per-scope-index'], productionRows: 2100 };
  const report = await suggestFor(withRows([1000, 1000, 100], { config, files }));
  expect(report.search.steps.filter(({ outcome }) => outcome === 'capped')).toEqual([]);
  const tiered = report.candidates.find(({ name }) => name.startsWith('tiered'));
  expect(tiered.sql.match(/max-scopes=\d+/g)).toEqual(['max-scopes=2', 'max-scopes=2']);
});

describe('what lint knows is mended', () => {
  const unfiltered = { config: { corpora: realistic(4000, 1), productionRows: 4000 } };

  test('in the statement', async () => {
    const sql = UNFILTERED.replace('embedding <=> $1', '1 - (embedding <=> $1) DESC');
    const report = await suggestFor({ ...unfiltered, files: { 'recall.sql': sql } });
    expect(winnerOf(report)).toMatchObject({
      name: 'lint-fixes',
      sql: containing('ORDER BY embedding <=> $1 LIMIT'),
    });
  });

  test('in the index', async () => {
    const files = { 'recall.sql': UNFILTERED, 'schema.sql': schemaSql().replace('cosine', 'l2') };
    const report = await suggestFor({ ...unfiltered, files });
    expect(winnerOf(report).sql).toContain('USING hnsw (embedding vector_cosine_ops)');
  });
});

test('vectors too wide for HNSW get a halfvec or a binary graph', async () => {
  const schema = schemaSql(2048).replace(/CREATE INDEX.*/, '');
  const config = { corpora: realistic(300, 1), productionRows: 300 };
  const report = await suggestFor({ config, files: { 'schema.sql': schema, 'recall.sql': UNFILTERED } });
  const graphs = report.search.steps.filter(({ name }) => name.includes('hnsw'));
  expect(new Set(graphs.map(({ name }) => name.split('-')[0]))).toEqual(new Set(['halfvec', 'binary']));
  expect(graphs.filter(({ work }) => work === null)).toEqual([]);
});

test('the size sweep runs under both page costs, unless the project sets one', async () => {
  const allow = ['setting'];
  const costsIn = (report) => growthOf(report, 'baseline').map(({ randomPageCost }) => randomPageCost);
  const [unset, set] = [
    await suggestFor({ config: { allow, postgres: {} } }),
    await suggestFor({ config: { allow } }),
  ];
  expect([costsIn(unset), costsIn(set)]).toEqual([[4, 1.1], [null]]);
  const [{ measured, projected }] = growthOf(set, 'baseline');
  expect(measured.rungs.map(({ rows }) => rows / measured.rungs[0].rows)).toEqual([
    1,
    expect.closeTo(2, 0),
    expect.closeTo(4, 0),
  ]);
  expect(projected.horizonRows).toBe(100 * measured.rungs[2].rows);
});

test('productionRows changes the winner', async () => {
  const allow = ['statement', 'index', 'per-scope-index'];
  // Today, all searches go to small scopes.
  const [sizes, traffic] = [[3000, 100, 100, 100], { sizes: { medium: 1 } }];
  const [small, large] = [
    await suggestFor(withRows(sizes, { config: { allow, traffic } })),
    await suggestFor(withRows(sizes, { config: { allow, traffic, productionRows: 1_000_000 } })),
  ];
  expect(winnerOf(small).name).toMatch(/^btree/);
  expect([winnerOf(large).name, large.judgedRows]).toEqual([containing('tiered'), 1_000_000]);
  expect(growthOf(large, 'btree-exact')[0].projected).toMatchObject({ rows: 1_000_000 });

  for (const format of ['text', 'markdown']) {
    const [, measured, projected] = formatReport(large, format, { verbose: true }).split(
      /As the table grows: (?:measured|projected)/,
    );
    expect(measured).not.toContain('~');
    expect(projected).toMatch(/^, not measured[^]*work at 1,000,000 rows[^]*~/);
  }
});

describe('the command', () => {
  const run = (files, args) =>
    inFolder(files, async (cwd) => {
      const result = await advisor(['suggest', '--builds', '1', ...flagsFor(anyEngine), ...args], { cwd });
      const read = (path) => existsSync(join(cwd, path)) && readFileSync(join(cwd, path), 'utf8');
      return { ...result, stored: read('out/report.json'), hasFolder: existsSync(join(cwd, 'candidates')) };
    });

  test('prints and stores one report, and names the files that it wrote', async () => {
    const project = starving({ config: { allow: ['statement'] } });
    const { status, stdout, stderr, stored, hasFolder } = await run(project, [
      'fixes',
      '--format',
      'json',
      '--out',
      'out',
      '--budget',
      '1H',
    ]);
    expect([status, stored, hasFolder]).toEqual([0, stdout, false]);
    const { version, files, timings } = JSON.parse(stdout);
    expect({ version, timings }).toEqual({
      version: 1,
      timings: { wallMs: expect.any(Number), postgresMs: expect.any(Number) },
    });
    expect(stderr).toMatch(/Wrote \d+ candidate files? to fixes\n/);
    expect(files[0]).toMatch(/^fixes\/.*\.sql$/);
  });

  test('exits 1 when nothing that is allowed passes', async () => {
    const { status, stdout } = await run(
      starving({ config: { allow: [] }, query: { settings: { enable_sort: 'off' } } }),
      [],
    );
    expect([status, stdout]).toEqual([1, containing('No fix was found')]);
  });

  test('exits 2, and writes nothing, when the budget is too short', async () => {
    const project = starving({ config: { corpora: realistic(200_000, 10) } });
    const { status, stderr, hasFolder } = await run(project, ['--budget', '2s']);
    expect([status, hasFolder]).toEqual([2, false]);
    expect(stderr).toMatch(/a budget of 2 seconds was too short[^]*raise --budget/);
  });

  test.each(['soon', '5 weeks', '0', '-1'])('refuses a budget of %s', async (budget) => {
    const { status, stderr } = await run(starving(), [`--budget=${budget}`]);
    expect([status, stderr]).toEqual([2, containing('budget')]);
  });
});
