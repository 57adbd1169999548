// What a run will take, before any row is seeded. The rates are fitted to `npm run bench`.
import { totalmem } from 'node:os';
import {
  AdvisorError,
  count,
  formatBytes,
  formatInteger,
  groupBy,
  isGraphMethod,
  minBy,
  sum,
} from '../core/index.js';
import type { SandboxHost } from '../postgres/index.js';
import { ddlKey, type Candidate } from '../project/index.js';
import { findNodes } from '../sql/index.js';
import type { Corpus } from './corpus.js';
import type { Extent } from './import.js';
import type { PreparedProject } from './prepare.js';

interface Needs extends Extent {
  readonly name: string;
  readonly seedMs: number;
  /** Of one graph over all rows. */
  readonly graphMs: number;
  readonly graphBytes: number;
  /** Of one candidate's probes. */
  readonly probeMs: number;
  /** Of the table with that graph. */
  readonly bytes: number;
  readonly tableBytes: number;
}

export interface ForecastOptions {
  readonly builds: number;
  /** How many builds run at once, on each of how many servers. */
  readonly jobs: number;
  readonly servers?: number;
}

const EMBEDDED_BYTES = 2e9;
/** Its files are in memory, and each copy passes through an archive of them. */
const EMBEDDED_COPIES = 6;
const EMBEDDED_SLOWDOWN = 2;
/** A machine may be this many times slower than the rates say before a build runs into the time limit. */
const TIME_MARGIN = 10;
const LONG_RUN_MS = 120_000;

/** Refuses a corpus that the engine cannot hold, and gives the builds of a large one the time that they need. */
export async function ensureCapacity(
  corpora: readonly Corpus[],
  { project, empty: { host } }: PreparedProject,
): Promise<void> {
  const held = Math.min(EMBEDDED_BYTES, totalmem() / EMBEDDED_COPIES);
  for (const { name, rows, dimensions, bytes, graphMs } of await needsOf(corpora, host)) {
    host.allow({ timeoutMs: TIME_MARGIN * graphMs });
    if (host.engine === 'server' || bytes <= held) continue;
    const { message, position, excerpt } = project.configError(
      ['corpora', name],
      `${count(rows, 'row')} of ${formatInteger(dimensions)} dimensions take about ${formatBytes(bytes)} with their index, and the embedded engine holds ${formatBytes(held)}${held < EMBEDDED_BYTES ? " in this machine's memory" : ''}`,
      '',
    );
    throw new AdvisorError(message, {
      position,
      excerpt,
      help: 'run it on a real Postgres, with --server or --pg-bin, or use --profile smoke',
    });
  }
}

/** What to tell the user before a long run. Nothing for a short one. */
export async function forecastRun(
  corpora: readonly Corpus[],
  prepared: PreparedProject,
  plan: ForecastOptions,
): Promise<string[]> {
  const { host } = prepared.empty;
  const { builds, jobs, servers = 1 } = plan;
  const needs = await needsOf(corpora, host);
  if (needs.length === 0) return [];
  const { candidates } = prepared.project;
  const graphs = 1 + groupBy(candidates.filter(buildsGraph), ddlKey).length;
  const buildMs = ({ graphMs, probeMs }: Needs) => graphs * graphMs + candidates.length * probeMs;
  const largest = minBy(needs, ({ bytes }) => -bytes);
  const lanes = Math.min(jobs * servers, builds * needs.length);
  const ms =
    sum(needs.map(({ seedMs }) => seedMs)) +
    Math.max((builds * sum(needs.map(buildMs))) / lanes, buildMs(largest));
  if (ms < LONG_RUN_MS) return [];

  // The seeded rows are kept, and each build has a spare copy beside the one that is being measured.
  const copies = host.engine === 'embedded' ? EMBEDDED_COPIES - 1 : 2;
  const bytes =
    sum(needs.map(({ tableBytes }) => tableBytes)) + Math.ceil(lanes / servers) * copies * largest.bytes;
  const where = host.engine === 'embedded' ? 'memory' : `disk${servers > 1 ? ' on each server' : ''}`;
  const time = ms < 90 * 60_000 ? count(ms / 60_000, 'minute') : count(ms / 3_600_000, 'hour');
  const wanted = `${Math.ceil((1.25 * largest.graphBytes) / 2 ** 30)}GB`;
  return [
    `Estimate: about ${time} and ${formatBytes(bytes)} of ${where}, for ${count(builds, 'build')} of up to ${count(largest.rows, 'row')}.`,
    ...(largest.graphBytes > host.buildMemoryBytes
      ? [
          `The graph of ${largest.name} outgrows the ${formatBytes(host.buildMemoryBytes)} that a build gets, which makes it many times slower than that. If the server has the memory for each job, put maintenance_work_mem: ${wanted} under postgres.settings.`,
        ]
      : []),
  ];
}

async function needsOf(corpora: readonly Corpus[], { engine }: SandboxHost): Promise<Needs[]> {
  const slowdown = engine === 'embedded' ? EMBEDDED_SLOWDOWN : 1;
  const needs = [];
  for (const { name, extent } of corpora) {
    const known = await extent();
    if (!known) continue;
    const { rows, dimensions } = known;
    const vectorBytes = 4 * dimensions;
    const tableBytes = rows * (1.33 * vectorBytes + 400);
    needs.push({
      ...{ name, rows, dimensions, tableBytes },
      seedMs: slowdown * rows * (0.2 + dimensions / 4000),
      // A larger graph takes more steps for each row, and more of them miss the processor's cache.
      graphMs: slowdown * rows * (0.27 + dimensions / 4000) * Math.max(1, rows / 4000) ** 0.25,
      probeMs: slowdown * (1500 + rows * (0.03 + dimensions / 8000)),
      graphBytes: rows * (vectorBytes + 750),
      bytes: tableBytes + rows * (1.25 * vectorBytes + 300),
    });
  }
  return needs;
}

function buildsGraph({ ddl }: Candidate): boolean {
  const indexes = findNodes(
    ddl.map(({ node }) => node),
    'IndexStmt',
  );
  return indexes.some(({ accessMethod }) => isGraphMethod(accessMethod));
}
