import { availableParallelism } from 'node:os';
import { corporaOf, type Groundwork } from './corpus/corpus.js';
import { AdvisorError } from './errors.js';
import { measure } from './measure/schedule.js';
import { loadProject, type Project } from './project/project.js';
import { prepareQuery } from './query/prepare.js';
import { assembleReport } from './report/assemble.js';
import { readProvenance } from './report/provenance.js';
import type { Provenance, Report } from './report/report.js';
import { openSandbox, type Sandbox } from './sandbox/sandbox.js';
import { applySchema } from './sandbox/schema.js';
import { integer } from './words.js';

export interface EvaluateOptions {
  /** The config file. Default: `advisor.yaml`. */
  readonly config?: string;
  /** The folder of candidate files. Default: `candidates` beside the config file, if it is there. */
  readonly candidates?: string;
  /** A server on which to make throwaway databases. With neither this nor `pgBin`, Postgres is embedded. */
  readonly server?: string;
  /** A folder of Postgres binaries from which to start a throwaway cluster. */
  readonly pgBin?: string;
  /** Fresh index builds for each corpus. Default: 3. */
  readonly builds?: number;
  /** Builds to run side by side. Default: one for each core, up to 4. */
  readonly jobs?: number;
  /** Fixes the rows and the probes. Index builds stay random. Default: 1. */
  readonly seed?: number;
  /** The longest that any one statement may run. Default: 600. */
  readonly timeoutSeconds?: number;
  /** Ends the run and removes its databases. */
  readonly signal?: AbortSignal;
  readonly onProgress?: (message: string) => void;
}

/**
 * Measures the project as it stands and each candidate, and recommends one. It writes no files.
 *
 * @throws AdvisorError when it cannot measure.
 */
export async function evaluate(options: EvaluateOptions = {}): Promise<Report> {
  const started = performance.now();
  const { config = 'advisor.yaml', server, pgBin, signal, onProgress: progress = () => undefined } = options;
  const builds = wholeNumber('builds', options.builds ?? 3, 1, 1000);
  const jobs = wholeNumber('jobs', options.jobs ?? Math.min(4, availableParallelism()), 1, 64);
  const seed = wholeNumber('seed', options.seed ?? 1, 0, Number.MAX_SAFE_INTEGER);
  const timeoutMs = 1000 * wholeNumber('timeout', options.timeoutSeconds ?? 600, 1, 86_400);
  const project = await loadProject(config, options.candidates);

  progress('starting Postgres');
  let sandbox: Sandbox | undefined;
  // A failure to close is reported by the call in `finally`, which gets the same promise.
  const abort = () => void sandbox?.close().catch(() => undefined);
  signal?.addEventListener('abort', abort);
  try {
    sandbox = await openSandbox({ server, pgBin, timeoutMs, signal });
    signal?.throwIfAborted();
    progress('applying the schema');
    const { groundwork, provenance } = await prepare(sandbox, project, {
      engine: sandbox.engine,
      seed,
      builds,
      jobs,
    });
    const measurements = await measure(groundwork, await corporaOf(groundwork), { builds, jobs, progress });
    const timings = {
      wallMs: Math.round(performance.now() - started),
      postgresMs: Math.round(sandbox.postgresMs()),
    };
    return assembleReport(groundwork, measurements, provenance, timings);
  } catch (error) {
    signal?.throwIfAborted();
    throw error;
  } finally {
    signal?.removeEventListener('abort', abort);
    await sandbox?.close();
  }
}

function prepare(
  sandbox: Sandbox,
  project: Project,
  run: Pick<Provenance, 'engine' | 'seed' | 'builds' | 'jobs'>,
) {
  return sandbox.empty.withCopy(async (database) => {
    const schema = await applySchema(database, project.schema);
    const queries = [];
    for (const query of project.queries) queries.push(await prepareQuery(database, query, project, schema));
    const provenance = await readProvenance(database, project, run);
    const groundwork: Groundwork = {
      project,
      schema,
      queries,
      seed: run.seed,
      empty: await database.snapshot(),
    };
    return { groundwork, provenance };
  });
}

function wholeNumber(name: string, value: number, least: number, most: number): number {
  if (Number.isInteger(value) && value >= least && value <= most) return value;
  throw new AdvisorError(`${name} cannot be ${value}`, {
    help: `give a whole number from ${least} to ${integer(most)}`,
  });
}
