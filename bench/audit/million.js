// Audits 1,000,000 rows in 1,000 tenants, with no btree on the tenant, and measures what that costs the server.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { mean, percentile, sum } from '../../dist/core/statistics.js';
import { connected, productionUrl } from '../full-size/production.js';
import { printTable } from '../support.js';
import { applicationUrl, deploy, runAudit } from './application.js';

const searchSql = (suffix = '') =>
  `SELECT id, body FROM million WHERE tenant = $2 ORDER BY (embedding <=> $1)${suffix} LIMIT 10`;
/** The workload is one connection that searches at about this interval. */
const INTERVAL_MS = 20;
const QUIET_MS = 30_000;

export async function measureMillion(set) {
  const queries = await connected(productionUrl(set), async (client) => {
    const { rows } = await client.query("SELECT to_regclass('million') AS name");
    if (rows[0].name === null) {
      await client.query(readFileSync(join(import.meta.dirname, 'million.sql'), 'utf8'));
      await client.query('VACUUM ANALYZE million');
    }
    return (await client.query('SELECT embedding FROM truth.queries')).rows.map(({ embedding }) => embedding);
  });
  const values = (number) => [queries[number % queries.length], `t${1 + ((number * 37) % 1000)}`];
  await deploy(set, { table: 'million', statement: searchSql() });

  // The survey is all that the audit does until it starts on fixes. Its server time is read at that moment.
  let surveyMs;
  const started = performance.now();
  const { report, peakMegabytes } = await runAudit(set, (text) => {
    if (text.includes('trying fixes')) {
      surveyMs = { wall: performance.now() - started, server: readServerCost(set) };
    }
  });
  const { ms, probes } = await surveyMs.server;
  const exactMs = await connected(applicationUrl(set), async (client) => {
    await client.query('SET max_parallel_workers = 0');
    const times = [];
    for (let number = 0; number < 50; number++) {
      times.push(await timed(() => client.query(searchSql(' + 0'), values(number))));
    }
    return mean(times);
  });
  const exposed = report.scopes.toSorted((a, b) => a.rows - b.rows).slice(0, 100);
  const isJudged = ({ verdict, probes }) => verdict !== 'unproven' && probes > 0;

  const quiet = await runWorkload(set, values, sleep(QUIET_MS));
  const busy = await runWorkload(set, values, runAudit(set));
  printTable(
    ['Figure', 'Value'],
    Object.entries({
      'Tenants with a plan': `${report.scopes.filter(({ plan }) => plan).length} of ${report.scopes.length}`,
      'Tenants with a measured verdict': report.scopes.filter(isJudged).length,
      'Of the 100 most exposed': exposed.filter(isJudged).length,
      'Probes in the report': sum(report.scopes.map((each) => each.probes)),
      Fix: `${report.recommendation.candidate}, ${report.recommendation.proven ? 'proven' : 'unproven'}`,
      'Wall time, s': (report.timings.wallMs / 1000).toFixed(0),
      "Node's peak, MB": peakMegabytes.toFixed(0),
      'Server time for each probe of the survey, ms': (ms / probes).toFixed(1),
      'Wall time for each probe of the survey, ms': (surveyMs.wall / probes).toFixed(1),
      'One exact query, ms': exactMs.toFixed(1),
      "Workload's p50 and p95 alone, ms": quiet,
      "Workload's p50 and p95 during an audit, ms": busy,
    }),
  );
}

/** Reads the time of all that the audit has run, and how many searches were among it. */
function readServerCost(set) {
  return connected(productionUrl(set), async (client) => {
    const { rows } = await client.query(`
      SELECT sum(total_exec_time) AS ms, sum(calls) FILTER (WHERE query LIKE '%(SELECT id, body%AS advisor_probe' AND query NOT LIKE 'EXPLAIN%')::int AS probes
      FROM pg_stat_statements WHERE userid = 'bench_application'::regrole`);
    return rows[0];
  });
}

/** Searches until `running` is done, and returns the median and the 95th percentile of the times. */
function runWorkload(set, values, running) {
  let isDone = false;
  running.finally(() => (isDone = true));
  return connected(productionUrl(set), async (client) => {
    const times = [];
    while (!isDone) {
      times.push(await timed(() => client.query(searchSql(), values(times.length))));
      await sleep(INTERVAL_MS);
    }
    return [50, 95].map((percent) => percentile(times, percent).toFixed(1)).join(' and ');
  });
}

async function timed(work) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}
