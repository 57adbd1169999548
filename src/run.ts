import { availableParallelism } from 'node:os';
import { AdvisorError } from './errors.js';
import { openSandbox, type Sandbox } from './sandbox/sandbox.js';
import { integer } from './words.js';

/** What every command takes. */
export interface RunOptions {
  /** The config file. Default: `advisor.yaml`. */
  readonly config?: string;
  /** A server on which to make throwaway databases. With neither this nor `pgBin`, Postgres is embedded. */
  readonly server?: string;
  /** A folder of Postgres binaries from which to start a throwaway cluster. */
  readonly pgBin?: string;
  /** The longest that any one statement may run. Default: 600. */
  readonly timeoutSeconds?: number;
  /** Ends the run and removes its databases. */
  readonly signal?: AbortSignal;
  readonly onProgress?: (message: string) => void;
}

/** Runs `work` in a sandbox that is removed afterwards, or as soon as the run is aborted. */
export async function withSandbox<T>(
  options: RunOptions,
  work: (sandbox: Sandbox) => Promise<T>,
): Promise<T> {
  const { server, pgBin, signal, onProgress } = options;
  const timeoutMs = 1000 * wholeNumber('timeout', options.timeoutSeconds ?? 600, 1, 86_400);

  onProgress?.('starting Postgres');
  let sandbox: Sandbox | undefined;
  // A failure to close is reported by the call in `finally`, which gets the same promise.
  const abort = () => void sandbox?.close().catch(() => undefined);
  signal?.addEventListener('abort', abort);
  try {
    sandbox = await openSandbox({ server, pgBin, timeoutMs, signal });
    signal?.throwIfAborted();
    return await work(sandbox);
  } catch (error) {
    signal?.throwIfAborted();
    throw error;
  } finally {
    signal?.removeEventListener('abort', abort);
    await sandbox?.close();
  }
}

/** How much is measured, and how. */
export interface Effort {
  readonly builds: number;
  readonly jobs: number;
  readonly seed: number;
}

export function effortOf(given: Partial<Effort>, defaults: Omit<Effort, 'jobs'>): Effort {
  return {
    builds: wholeNumber('builds', given.builds ?? defaults.builds, 1, 1000),
    jobs: wholeNumber('jobs', given.jobs ?? Math.min(4, availableParallelism()), 1, 64),
    seed: wholeNumber('seed', given.seed ?? defaults.seed, 0, Number.MAX_SAFE_INTEGER),
  };
}

export function wholeNumber(name: string, value: number, least: number, most: number): number {
  if (Number.isInteger(value) && value >= least && value <= most) return value;
  throw new AdvisorError(`${name} cannot be ${value}`, {
    help: `give a whole number from ${least} to ${integer(most)}`,
  });
}
