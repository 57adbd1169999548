// What the jobs of all commands share: their common options, and the opening and closing of their sandboxes.
import { availableParallelism } from 'node:os';
import {
  AdvisorError,
  at,
  formatInteger,
  SandboxError,
  sum,
  type Profile,
  type Report,
} from '../core/index.js';
import { prepareProject, type PreparedProject } from '../corpus/index.js';
import { rethrowWithServer } from '../measure/index.js';
import {
  MAX_TIMEOUT_SECONDS,
  openSandbox,
  PostgresError,
  removeOrphanedCacheFiles,
  removeOrphanedFiles,
  SERVER_FAILURE_CODES,
  TimingGate,
  type Sandbox,
} from '../postgres/index.js';
import { BUILDS_BY_PROFILE, parseProfile, type Project } from '../project/index.js';

/** The options that every command takes. */
export interface RunOptions {
  /** The config file. Default: `advisor.yaml`. */
  readonly config?: string;
  /**
   * A server on which to make throwaway databases. With neither this nor `pgBin`, Postgres is embedded.
   * Given several, `evaluate` and `suggest` spread their builds over them, and the others use the last.
   */
  readonly server?: string | readonly string[];
  /** A folder of Postgres binaries from which to start a throwaway cluster. */
  readonly pgBin?: string;
  /** The longest that any one statement may run. Default: 600, or more for a large corpus. */
  readonly timeoutSeconds?: number;
  /** Show the values that are read from a live database, and not their stand-ins. */
  readonly names?: boolean;
  /** Aborting this ends the run and removes its databases. */
  readonly signal?: AbortSignal;
  /** Is called with each step as it begins. `done` is the fraction of the run that is over, from 0 to 1, if it is known. */
  readonly onProgress?: (message: string, done?: number) => void;
  /** Is called with anything that the user should know before the run ends, such as how long it will take. */
  readonly onNotice?: (message: string) => void;
}

/** The options of the commands that make builds. */
export interface EffortOptions {
  /** How large the corpora are, and how many builds they get. Default: `standard`. */
  readonly profile?: Profile;
  /** Fresh index builds for each corpus. Default: 1, 3 or 5, by the profile. */
  readonly builds?: number;
  /** Builds to run side by side, on each server. Default: one for each core, up to 4. */
  readonly jobs?: number;
  /** Fixes the rows and the probes. Index builds stay random. Default: 1. */
  readonly seed?: number;
}

export type Effort = Required<Omit<EffortOptions, 'profile'>>;

/** Checks the options of a command that makes builds, and fills in their defaults. */
export function resolveRunOptions(options: RunOptions & EffortOptions) {
  const { config = 'advisor.yaml', onProgress = () => undefined, onNotice = () => undefined } = options;
  const profile = parseProfile(options.profile);
  const effort: Effort = {
    builds: checkWholeNumber('builds', options.builds ?? BUILDS_BY_PROFILE[profile], 1, 1000),
    jobs: checkWholeNumber('jobs', options.jobs ?? Math.min(4, availableParallelism()), 1, 64),
    seed: checkWholeNumber('seed', options.seed ?? 1, 0, Number.MAX_SAFE_INTEGER),
  };
  return { config, profile, effort, runnerOptions: { ...effort, progress: onProgress, notice: onNotice } };
}

/** Applies the project's schema in a sandbox, and runs `work` on the result. */
export function withPreparedProject<T>(
  options: RunOptions,
  project: Project,
  seed: number,
  work: (prepared: PreparedProject) => Promise<T>,
): Promise<T> {
  return withSandbox(options, async ({ empty }) => {
    options.onProgress?.('applying the schema');
    return work(await empty.withCopy((database) => prepareProject(database, project, seed)));
  });
}

/** Runs `work` in a sandbox that is removed afterwards, or as soon as the run is aborted. */
export function withSandbox<T>(options: RunOptions, work: (sandbox: Sandbox) => Promise<T>): Promise<T> {
  const server = [options.server ?? []].flat().slice(-1);
  return withSandboxes({ ...options, server }, (sandboxes) => work(at(sandboxes, 0)));
}

/** Like `withSandbox`, but with a sandbox on each of the servers. */
export async function withSandboxes<T>(
  options: RunOptions,
  work: (sandboxes: readonly Sandbox[]) => Promise<T>,
): Promise<T> {
  const { pgBin, signal, timeoutSeconds, onProgress } = options;
  const servers = [options.server ?? []].flat();
  const timeoutMs =
    timeoutSeconds === undefined
      ? undefined
      : 1000 * checkWholeNumber('timeout', timeoutSeconds, 1, MAX_TIMEOUT_SECONDS);

  onProgress?.('starting Postgres');
  await removeOrphanedFiles();
  removeOrphanedCacheFiles();
  signal?.throwIfAborted();
  // The sandboxes share one gate, because work in any of them disturbs a timing: they all keep this process busy,
  // and their servers may be on one machine.
  const gate = new TimingGate();
  const sandboxes: Sandbox[] = [];
  const close = async () => {
    const closing = sandboxes.map((sandbox) => sandbox.close());
    // Every sandbox gets to finish closing before the first failure is thrown.
    await Promise.allSettled(closing);
    await Promise.all(closing);
  };
  // A failure to close is ignored here, because the second call of `close`, in `finally`, gets it again.
  const abort = () => void close().catch(() => undefined);
  signal?.addEventListener('abort', abort);
  try {
    for (const [index, server] of (servers.length > 0 ? servers : [undefined]).entries()) {
      const opening = openSandbox({ server, pgBin, timeoutMs, signal, gate });
      sandboxes.push(await opening.catch(rethrowWithServer(index, servers)));
      signal?.throwIfAborted();
    }
    return await work(sandboxes);
  } catch (error) {
    signal?.throwIfAborted();
    throw explainFailure(error);
  } finally {
    signal?.removeEventListener('abort', abort);
    // Databases that could not be dropped are only a notice, so that the run's result or its own error is not lost.
    await close().catch((error: unknown) => {
      if (!(error instanceof SandboxError)) throw error;
      options.onNotice?.(`${error.message}: ${error.help}.`);
    });
  }
}

/** Explains a stack overflow or a failure of the server. Either can happen almost anywhere, and is no bug in advisor. */
function explainFailure(error: unknown): unknown {
  // The depth of the user's statements is checked, so an overflow comes from a definition read from the catalog.
  if (error instanceof RangeError && error.message.includes('call stack')) {
    const message = 'a policy, constraint, view or function of the schema is nested too deeply to follow';
    return new AdvisorError(message, { help: 'flatten its longest chain of operators or subqueries' });
  }
  if (!(error instanceof PostgresError && SERVER_FAILURE_CODES.test(error.code ?? ''))) return error;
  return new SandboxError(`Postgres gave up on a statement: ${error.message}`, {
    help: 'see its log; if it is short of memory, use fewer --jobs or a smaller corpus',
  });
}

export function collectTimings(started: number, sandboxes: readonly Sandbox[]): Report['timings'] {
  return {
    wallMs: Math.round(performance.now() - started),
    postgresMs: Math.round(sum(sandboxes.map((sandbox) => sandbox.postgresMs()))),
  };
}

/** Returns the value of an option, after checking its range. */
export function checkWholeNumber(name: string, value: number, least: number, most: number): number {
  if (Number.isInteger(value) && value >= least && value <= most) return value;
  throw new AdvisorError(`${name} cannot be ${value}`, {
    help: `give a whole number from ${least} to ${formatInteger(most)}`,
  });
}
