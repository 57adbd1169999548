// Compares each tenant's verdict, and the recommended fix, with plain SQL on queries that are not among the rows.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { range } from '../../dist/core/collections.js';
import { mean, sum } from '../../dist/core/statistics.js';
import { connected, productionUrl, Searches, statementSql } from '../full-size/production.js';
import { LAYOUTS } from '../full-size/vectors.js';
import { flags, printTable } from '../support.js';
import { deploy, runAudit } from './application.js';

const [LAYOUT] = LAYOUTS;
const BARS = { recall: 0.9, fill: 0.99 };
/** A tenant whose deciding figure is this close to its bar may get either verdict. */
const CLOSE = 0.03;
/** A tenant gets more queries of each kind only while its figures are within `margin` of a bar. */
const STAGES = [
  { queries: 20, margin: 0.15 },
  { queries: 80, margin: 0.06 },
  { queries: 300, margin: 0 },
];
const QUERIES_IF_EXACT = 2;
const ITERATIVE = { 'hnsw.iterative_scan': 'relaxed_order' };

const SETUPS = [
  { name: 'Defaults' },
  { name: 'A btree', hasBtree: true },
  { name: 'A btree, iterative scans', hasBtree: true, settings: { ...ITERATIVE, 'hnsw.ef_search': 100 } },
  // Each of these searches is slow, so plain SQL measures only every fifth tenant.
  { name: 'Iterative scans', every: 5, settings: { ...ITERATIVE, 'hnsw.ef_search': 100 } },
];
/** The ten largest tenants have graphs of their own, and the others are sorted exactly. */
const HEALTHY = { table: 'tiered', settings: { 'hnsw.ef_search': 64 } };
const TIERED = `CREATE TABLE IF NOT EXISTS tiered AS TABLE items;
  CREATE UNIQUE INDEX IF NOT EXISTS tiered_id ON tiered (id); ALTER TABLE tiered ALTER id SET NOT NULL;
  CREATE INDEX IF NOT EXISTS tiered_tenant ON tiered (tenant);
  ${range(10)
    .map(
      (rank) =>
        `CREATE INDEX IF NOT EXISTS tiered_${rank + 1} ON tiered USING hnsw (embedding vector_cosine_ops) WHERE tenant = 't${rank + 1}';`,
    )
    .join('')}
  ANALYZE tiered`;

export async function measureAgreement(set) {
  const rows = [];
  for (const setup of SETUPS) {
    await withSetup(set, setup, async () => {
      const { report } = await runAudit(set);
      const truth = await readTruth(set, setup);
      const pairs = report.scopes
        .map((scope) => ({ ...scope, truth: truth.get(scope.scope.tenant) }))
        .filter((each) => each.truth);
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
      const probed = pairs.filter(({ plan, probes }) => plan === 'index' && probes > 0);
      rows.push([
        setup.name,
        pairs.filter((each) => !holds(each.truth)).length,
        `${clear.length - differing.length} of ${clear.length}`,
        differing.filter(({ verdict }) => verdict === 'unproven').length,
        differing.filter(({ verdict }) => verdict !== 'unproven').length,
        Number(mean(probed.map(({ recall, truth }) => recall - truth.recall)).toFixed(3)),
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
    [
      'Setup',
      'Fail by plain SQL',
      'Agree',
      'Unproven',
      'Wrong',
      'Mean error',
      'Fix',
      'Its recall',
      'Its fill',
      'Seconds',
    ],
    rows,
  );
}

export async function measureHealthy(set) {
  await connected(productionUrl(set), (client) => client.query(TIERED));
  await withSetup(set, HEALTHY, async () => {
    const truth = [...(await readTruth(set, HEALTHY)).values()];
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

const searchOf = (set, table) => statementSql(set, LAYOUT).replace('items', table);
const holds = (truth) => Object.keys(BARS).every((score) => truth[score] >= BARS[score] - 1e-9);

/** A fill cannot be 0.03 above its bar, so a tenant whose every result is full counts as clear of it. */
function isClose({ recall, fill }) {
  if (recall < BARS.recall - CLOSE || fill < BARS.fill - CLOSE) return false;
  return recall < BARS.recall + CLOSE || fill < 1;
}

async function withSetup(set, { table = 'items', hasBtree, settings }, work) {
  const run = (sql) => connected(productionUrl(set), (client) => client.query(sql));
  await run('DROP INDEX IF EXISTS items_tenant');
  if (hasBtree) await run('CREATE INDEX items_tenant ON items (tenant)');
  await deploy(set, { table, statement: searchOf(set, table), settings });
  await work().finally(() => run('DROP INDEX IF EXISTS items_tenant'));
}

/** Measures a setup by plain SQL, unless an earlier run has. */
async function readTruth(set, { table = 'items', hasBtree, settings, every }) {
  const name = createHash('sha256')
    .update(JSON.stringify([hasBtree, settings]))
    .digest('hex')
    .slice(0, 12);
  const path = join(flags.data, 'results', `audit-${name}.json`);
  mkdirSync(join(flags.data, 'results'), { recursive: true });
  if (!existsSync(path)) {
    writeFileSync(
      path,
      JSON.stringify([
        ...(await measureByPlainSql(set, settings, { statement: searchOf(set, table), every })),
      ]),
    );
  }
  return new Map(JSON.parse(readFileSync(path, 'utf8')));
}

/** Returns each tenant's recall and fill for its worse kind of query. `statement` is in the audit's own numbering. */
function measureByPlainSql(set, settings = {}, { statement, fallback = false, every = 1 } = {}) {
  const text = statement?.replaceAll('$3', '10') ?? statementSql(set, LAYOUT);
  return connected(productionUrl(set), async (client) => {
    for (const [name, value] of Object.entries(settings)) await client.query(`SET ${name} = '${value}'`);
    await client.query('SET max_parallel_workers = 0; SET jit = off');
    const searches = await Searches.open(client, set, LAYOUT);
    const results = new Map();
    for (const tenant of searches.tenants.filter((_, index) => index % every === 0)) {
      const plan = await client.query(`EXPLAIN ${text}`, [searches.queries[0].embedding, tenant.name]);
      const usesIndex = plan.rows.some((row) => row['QUERY PLAN'].includes('Order By:'));
      const groups = { near: [], far: [] };
      let done = 0;
      let figures;
      for (const { queries, margin } of usesIndex ? STAGES : [{ queries: QUERIES_IF_EXACT, margin: 0 }]) {
        for (const [kind, own] of Object.entries(groups)) {
          const group = { tenant, kind, usesIndex, text, candidate: { fallback } };
          own.push({ ...(await searches.runGroup(group, done, queries - done)), count: queries - done });
        }
        done = queries;
        const worst = (score) =>
          Math.min(
            ...Object.values(groups).map((own) => sum(own.map((each) => each[score] * each.count)) / queries),
          );
        figures = { recall: worst('recall'), fill: worst('fill') };
        const isUnder = figures.recall < BARS.recall - margin || figures.fill < BARS.fill - margin;
        if (isUnder || (figures.fill === 1 && figures.recall >= Math.min(1, BARS.recall + margin))) break;
      }
      results.set(tenant.name, { ...figures, usesIndex });
    }
    return results;
  });
}
