// Estimates the time, memory and disk that a run will take, before any row is seeded. The rates in the formulas are
// fitted to the results of `npm run bench`.
import { totalmem } from 'node:os';
import { count, formatBytes, formatInteger, groupBy, isGraphMethod, minBy, sum } from '../core/index.js';
import type { SandboxHost } from '../postgres/index.js';
import { ddlKey, type Candidate } from '../project/index.js';
import { findNodes } from '../sql/index.js';
import type { Corpus } from './corpus.js';
import type { Extent } from './import.js';
import type { PreparedProject } from './prepare.js';

/** The estimated cost of one corpus. */
interface CorpusCost extends Extent {
  readonly name: string;
  readonly seedMs: number;
  /** The time to build one HNSW graph over all rows. */
  readonly graphMs: number;
  readonly graphBytes: number;
  /** The time to run one candidate's probes. */
  readonly probeMs: number;
  /** The size of the table together with one graph. */
  readonly bytes: number;
  readonly tableBytes: number;
}

interface ForecastOptions {
  readonly builds: number;
  /** How many builds run at once on each server. */
  readonly jobs: number;
  readonly servers?: number;
}

const EMBEDDED_BYTES = 2e9;
/** The embedded engine keeps its files in memory and copies them as archives, which takes this many times their size. */
const EMBEDDED_COPIES = 6;
const EMBEDDED_SLOWDOWN = 2;
/** A build times out only if it takes this many times its estimate. */
const TIME_MARGIN = 10;
/** The buffers leave room for the indexes that candidates add. */
const BUFFER_MARGIN = 2;
const LONG_RUN_MS = 120_000;

/** Refuses a corpus that is too large for the embedded engine, and raises the timeout and the buffers to fit. */
export async function ensureCapacity(
  corpora: readonly Corpus[],
  { project, empty: { host } }: PreparedProject,
): Promise<void> {
  const capacity = Math.min(EMBEDDED_BYTES, totalmem() / EMBEDDED_COPIES);
  // A script may insert any number of rows.
  if (corpora.some(({ kind }) => kind === 'sql')) host.raiseLimits({ bufferBytes: Infinity });
  for (const { name, rows, dimensions, bytes, graphMs } of await estimateCosts(corpora, host)) {
    host.raiseLimits({ timeoutMs: TIME_MARGIN * graphMs, bufferBytes: BUFFER_MARGIN * bytes });
    if (host.engine === 'server' || bytes <= capacity) continue;
    throw project.configError(
      ['corpora', name],
      `${count(rows, 'row')} of ${formatInteger(dimensions)} dimensions take about ${formatBytes(bytes)} with their index, and the embedded engine holds ${formatBytes(capacity)}${capacity < EMBEDDED_BYTES ? " in this machine's memory" : ''}`,
      'run it on a real Postgres, with --server or --pg-bin, or use --profile smoke',
    );
  }
}

/** Returns the estimate to print before a long run, with a warning if a graph outgrows the build memory. */
export async function forecastRun(
  corpora: readonly Corpus[],
  prepared: PreparedProject,
  { builds, jobs, servers = 1 }: ForecastOptions,
): Promise<string[]> {
  const { host } = prepared.empty;
  const costs = await estimateCosts(corpora, host);
  if (costs.length === 0) return [];
  const { candidates } = prepared.project;
  const graphs = 1 + groupBy(candidates.filter(buildsGraph), ddlKey).length;
  const buildMs = ({ graphMs, probeMs }: CorpusCost) => graphs * graphMs + candidates.length * probeMs;
  const largest = minBy(costs, ({ bytes }) => -bytes);
  const parallelBuilds = Math.min(jobs * servers, builds * costs.length);
  const hardCosts = await estimateCosts(
    corpora.flatMap(({ hard }) => hard ?? []),
    host,
  );
  const allBuildsMs = builds * sum(costs.map(buildMs)) + sum(hardCosts.map(buildMs));
  const ms =
    sum([...costs, ...hardCosts].map(({ seedMs }) => seedMs)) +
    Math.max(allBuildsMs / parallelBuilds, buildMs(largest));
  if (ms < LONG_RUN_MS) return [];

  // The seeded rows are kept throughout, and each running build has a spare copy beside the one being measured.
  const copies = host.engine === 'embedded' ? EMBEDDED_COPIES - 1 : 2;
  const bytes =
    sum(costs.map(({ tableBytes }) => tableBytes)) +
    Math.ceil(parallelBuilds / servers) * copies * largest.bytes;
  const where = host.engine === 'embedded' ? 'memory' : `disk${servers > 1 ? ' on each server' : ''}`;
  const time = ms < 90 * 60_000 ? count(ms / 60_000, 'minute') : count(ms / 3_600_000, 'hour');
  const wanted = `${Math.ceil((1.25 * largest.graphBytes) / 2 ** 30)}GB`;
  const estimate = `Estimate: about ${time} and ${formatBytes(bytes)} of ${where}, for ${count(builds, 'build')} of up to ${count(largest.rows, 'row')}.`;
  if (largest.graphBytes <= host.buildMemoryBytes) return [estimate];
  const warning = `The graph of ${largest.name} outgrows the ${formatBytes(host.buildMemoryBytes)} that a build gets, which makes it many times slower than that. If the server has the memory for each job, put maintenance_work_mem: ${wanted} under postgres.settings.`;
  return [estimate, warning];
}

async function estimateCosts(corpora: readonly Corpus[], { engine }: SandboxHost): Promise<CorpusCost[]> {
  const slowdown = engine === 'embedded' ? EMBEDDED_SLOWDOWN : 1;
  const costs = [];
  for (const { name, extent } of corpora) {
    const known = await extent();
    if (!known) continue;
    const { rows, dimensions } = known;
    const vectorBytes = 4 * dimensions;
    const tableBytes = rows * (1.33 * vectorBytes + 400);
    costs.push({
      name,
      rows,
      dimensions,
      tableBytes,
      seedMs: slowdown * rows * (0.2 + dimensions / 4000),
      // In a larger graph each insert takes more steps, and more of the steps miss the CPU cache.
      graphMs: slowdown * rows * (0.27 + dimensions / 4000) * Math.max(1, rows / 4000) ** 0.25,
      probeMs: slowdown * (1500 + rows * (0.03 + dimensions / 8000)),
      graphBytes: rows * (vectorBytes + 750),
      bytes: tableBytes + rows * (1.25 * vectorBytes + 300),
    });
  }
  return costs;
}

function buildsGraph({ ddl }: Candidate): boolean {
  return findNodes(ddl, 'IndexStmt').some(({ accessMethod }) => isGraphMethod(accessMethod));
}
