// Compares each tenant's verdict, and the recommended fix, with plain SQL on queries that are not among the rows.
import { mean } from '../../dist/core/statistics.js';
import { connected, productionUrl, Searches, statementSql } from '../full-size/production.js';
import { LAYOUTS } from '../full-size/vectors.js';
import { flags, printTable } from '../support.js';
import { deploy, runAudit } from './application.js';

const [LAYOUT] = LAYOUTS;
const BARS = { recall: 0.9, fill: 0.99 };
/** A tenant whose deciding figure is this close to its bar may get either verdict. */
const CLOSE = 0.03;
/** A tenant that is far under a bar on the first queries gets no more. */
const QUERIES = { ifExact: 2, first: 30, all: 400, farUnder: 0.25 };
const ITERATIVE = { 'hnsw.iterative_scan': 'relaxed_order' };

const SETUPS = [
  { name: 'Defaults' },
  { name: 'A btree', hasBtree: true },
  { name: 'A btree, iterative scans', hasBtree: true, settings: { ...ITERATIVE, 'hnsw.ef_search': 100 } },
  { name: 'Iterative scans', settings: { ...ITERATIVE, 'hnsw.ef_search': 100 } },
];
const HEALTHY = {
  hasBtree: true,
  settings: { ...ITERATIVE, 'hnsw.ef_search': 600, 'hnsw.max_scan_tuples': 200_000 },
};

export async function measureAgreement(set) {
  const rows = [];
  for (const setup of SETUPS) {
    await withSetup(set, setup, async () => {
      const { report } = await runAudit(set);
      const truth = await measureByPlainSql(set, setup.settings);
      const pairs = report.scopes.map((scope) => ({ ...scope, truth: truth.get(scope.scope.tenant) }));
      const clear = pairs.filter((each) => !isClose(each.truth));
      const differing = clear.filter(({ verdict, truth }) => verdict !== (holds(truth) ? 'pass' : 'fail'));
      for (const { scope, verdict, recall, fill, probes, truth } of differing.slice(0, 20)) {
        console.error(setup.name, scope.tenant, verdict, { recall, fill, probes }, truth);
      }
      const { candidate, settings, fallback, application, proven } = report.recommendation;
      const statement = application.find(({ kind }) => kind === 'statement')?.sql;
      const fixed = candidate && [
        ...(
          await measureByPlainSql(set, { ...setup.settings, ...settings }, { statement, fallback })
        ).values(),
      ];
      rows.push([
        setup.name,
        pairs.filter((each) => !holds(each.truth)).length,
        `${clear.length - differing.length} of ${clear.length}`,
        differing.filter(({ verdict }) => verdict === 'unproven').length,
        differing.filter(({ verdict }) => verdict !== 'unproven').length,
        `${candidate}${proven ? '' : ', unproven'}`,
        ...Object.keys(BARS).map((score) =>
          fixed ? Math.min(...fixed.map((each) => each[score])).toFixed(2) : '',
        ),
        Math.round(report.timings.wallMs / 1000),
      ]);
      console.error(rows.at(-1).join(' | '));
    });
  }
  printTable(
    ['Setup', 'Fail by plain SQL', 'Agree', 'Unproven', 'Wrong', 'Fix', 'Its recall', 'Its fill', 'Seconds'],
    rows,
  );
}

export async function measureHealthy(set) {
  await withSetup(set, HEALTHY, async () => {
    const truth = [...(await measureByPlainSql(set, HEALTHY.settings)).values()];
    const runs = [];
    while (runs.length < Number(flags.runs ?? 20)) runs.push(await runAudit(set));
    const countRuns = (isCounted) => runs.filter(isCounted).length;
    printTable(
      [
        'Tenants on the index',
        'Least true recall',
        'Runs',
        'Exit 0',
        'With a failing scope',
        'With an error or a warning',
        'Mean seconds',
      ],
      [
        [
          truth.filter(({ usesIndex }) => usesIndex).length,
          Math.min(...truth.map(({ recall }) => recall)).toFixed(2),
          runs.length,
          countRuns(({ status }) => status === 0),
          countRuns(({ report }) => report.scopes.some(({ verdict }) => verdict === 'fail')),
          countRuns(({ report }) => report.findings.some(({ severity }) => severity !== 'note')),
          mean(runs.map(({ report }) => report.timings.wallMs / 1000)).toFixed(0),
        ],
      ],
    );
    console.error(new Set(runs.flatMap(({ report }) => report.findings.map(({ message }) => message))));
  });
}

const holds = (truth) => Object.keys(BARS).every((score) => truth[score] >= BARS[score] - 1e-9);

/** A fill cannot be 0.03 above its bar, so a tenant whose every result is full counts as clear of it. */
function isClose({ recall, fill }) {
  if (recall < BARS.recall - CLOSE || fill < BARS.fill - CLOSE) return false;
  return recall < BARS.recall + CLOSE || fill < 1;
}

async function withSetup(set, { hasBtree, settings }, work) {
  const run = (sql) => connected(productionUrl(set), (client) => client.query(sql));
  if (hasBtree) await run('CREATE INDEX IF NOT EXISTS items_tenant ON items (tenant)');
  await deploy(set, { table: 'items', statement: statementSql(set, LAYOUT), settings });
  await work().finally(() => run('DROP INDEX IF EXISTS items_tenant'));
}

/** Returns each tenant's recall and fill for its worse kind of query. `statement` is in the audit's own numbering. */
function measureByPlainSql(set, settings = {}, { statement, fallback = false } = {}) {
  const text = statement?.replaceAll('$3', '10') ?? statementSql(set, LAYOUT);
  return connected(productionUrl(set), async (client) => {
    for (const [name, value] of Object.entries(settings)) await client.query(`SET ${name} = '${value}'`);
    await client.query('SET max_parallel_workers = 0; SET jit = off');
    const searches = await Searches.open(client, set, LAYOUT);
    const results = new Map();
    for (const tenant of searches.tenants) {
      const plan = await client.query(`EXPLAIN ${text}`, [searches.queries[0].embedding, tenant.name]);
      const usesIndex = plan.rows.some((row) => row['QUERY PLAN'].includes('Order By:'));
      const run = (count) =>
        inTurn(['near', 'far'], (kind) =>
          searches.runGroup({ tenant, kind, usesIndex, text, candidate: { fallback } }, 0, count),
        );
      const worst = (groups) => ({
        recall: Math.min(...groups.map(({ recall }) => recall)),
        fill: Math.min(...groups.map(({ fill }) => fill)),
      });
      let figures = worst(await run(usesIndex ? QUERIES.first : QUERIES.ifExact));
      const isSettled = figures.recall < BARS.recall - QUERIES.farUnder || (fallback && figures.recall === 1);
      if (usesIndex && !isSettled) figures = worst(await run(QUERIES.all));
      results.set(tenant.name, { ...figures, usesIndex });
    }
    return results;
  });
}

async function inTurn(items, work) {
  const results = [];
  for (const item of items) results.push(await work(item));
  return results;
}
