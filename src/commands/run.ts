import { availableParallelism } from 'node:os';
import { AdvisorError, at, formatInteger, SandboxError, sum, type Report } from '../core/index.js';
import { rethrowWithServer } from '../measure/index.js';
import {
  MAX_TIMEOUT_SECONDS,
  openSandbox,
  PostgresError,
  removeOrphanedFiles,
  SERVER_FAILURE_CODES,
  TimingGate,
  type Sandbox,
} from '../postgres/index.js';

/** What every command takes. */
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
  /** Ends the run and removes its databases. */
  readonly signal?: AbortSignal;
  /** Gets each step as it begins. */
  readonly onProgress?: (message: string) => void;
  /** Gets what is worth knowing before the run ends, such as how long it will take. */
  readonly onNotice?: (message: string) => void;
}

/** Runs `work` in a sandbox that is removed afterwards, or as soon as the run is aborted. */
export function withSandbox<T>(options: RunOptions, work: (sandbox: Sandbox) => Promise<T>): Promise<T> {
  const server = [options.server ?? []].flat().slice(-1);
  return withSandboxes({ ...options, server }, (sandboxes) => work(at(sandboxes, 0)));
}

/** The same, with a sandbox on each server. */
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
  signal?.throwIfAborted();
  // Several servers may be on one machine, and all of them keep this process busy, so they share a gate.
  const [sandboxes, gate] = [[] as Sandbox[], new TimingGate()];
  const close = async () => {
    const closing = sandboxes.map((sandbox) => sandbox.close());
    await Promise.allSettled(closing).then(() => Promise.all(closing));
  };
  // A failure to close is reported by the call in `finally`, which gets the same promises.
  const abort = () => void close().catch(() => undefined);
  signal?.addEventListener('abort', abort);
  try {
    for (const [index, server] of (servers.length > 0 ? servers : [undefined]).entries()) {
      sandboxes.push(
        await openSandbox({ server, pgBin, timeoutMs, signal, gate }).catch(
          rethrowWithServer(index, servers),
        ),
      );
      signal?.throwIfAborted();
    }
    return await work(sandboxes);
  } catch (error) {
    signal?.throwIfAborted();
    throw explained(error);
  } finally {
    signal?.removeEventListener('abort', abort);
    // What is left on a server is worth telling, but not worth the result, or the error that led to it.
    await close().catch((error: unknown) => {
      if (!(error instanceof SandboxError)) throw error;
      options.onNotice?.(`${error.message}: ${error.help}.`);
    });
  }
}

/** Two failures can come from almost anywhere, and are no fault in advisor. */
function explained(error: unknown): unknown {
  // Statements have a limit of depth. What Postgres prints of the schema has none but the stack's.
  if (error instanceof RangeError && error.message.includes('call stack')) {
    return new AdvisorError(
      'a policy, constraint, view or function of the schema is nested too deeply to follow',
      {
        help: 'flatten its longest chain of operators or subqueries',
      },
    );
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

/** How much is measured, and how. */
export interface Effort {
  readonly builds: number;
  readonly jobs: number;
  readonly seed: number;
}

export function resolveEffort(given: Partial<Effort>, defaults: Omit<Effort, 'jobs'>): Effort {
  return {
    builds: checkWholeNumber('builds', given.builds ?? defaults.builds, 1, 1000),
    jobs: checkWholeNumber('jobs', given.jobs ?? Math.min(4, availableParallelism()), 1, 64),
    seed: checkWholeNumber('seed', given.seed ?? defaults.seed, 0, Number.MAX_SAFE_INTEGER),
  };
}

export function checkWholeNumber(name: string, value: number, least: number, most: number): number {
  if (Number.isInteger(value) && value >= least && value <= most) return value;
  throw new AdvisorError(`${name} cannot be ${value}`, {
    help: `give a whole number from ${least} to ${formatInteger(most)}`,
  });
}
