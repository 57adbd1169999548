import { AdvisorError } from '../../core/index.js';
import { SandboxClosedError } from '../errors.js';
import type { Connection, Engine } from '../protocol.js';
import type { TimingGate } from './gate.js';

/** Where a sandbox runs, and within what limits. */
export interface SandboxHost {
  readonly engine: Engine['kind'];
  /** Others use the same server, and its roles outlast the run. */
  readonly isShared: boolean;
  readonly pgBin?: string;
  readonly timeoutMs: number;
  /** What one index build may take. */
  readonly buildMemoryBytes: number;
  /** Aborted when the sandbox closes. */
  readonly closed: AbortSignal;
  /** Raises the limits for the statements and sessions to come. A time limit that the user gave stays. */
  allow(needs: { readonly timeoutMs?: number; readonly buildMemoryBytes?: number }): void;
}

/** With more time, disk or memory, the same statement may succeed. */
export class TransientError extends AdvisorError {}

/** A statement ran past the time limit. Its database was ended with it. */
export class TimeoutError extends TransientError {
  constructor(timeoutMs: number) {
    super(`a statement ran past the limit of ${timeoutMs / 1000} s`, {
      help: 'raise --timeout, or use a smaller corpus',
    });
  }
}

export const MAX_TIMEOUT_SECONDS = 86_400;
const DEFAULT_TIMEOUT_MS = 600_000;
/** Only what a graph needs of it is used. Windows takes no more than 2 GiB, and WebAssembly has that in all. */
const BUILD_MEMORY_BYTES = { server: 2000 * 2 ** 20, embedded: 2 ** 30 };

/** Watches over all the databases of one sandbox. */
export class Supervisor implements SandboxHost {
  readonly open = new Set<Connection>();
  readonly isShared: boolean;
  readonly pgBin: string | undefined;
  timeoutMs: number;
  buildMemoryBytes: number;
  /** Time spent waiting for Postgres so far, summed over all sessions. */
  postgresMs = 0;

  constructor(
    readonly engine: Engine['kind'],
    readonly gate: TimingGate,
    readonly closed: AbortSignal,
    private readonly given: {
      readonly server?: string;
      readonly pgBin?: string;
      readonly timeoutMs?: number;
    },
  ) {
    this.isShared = given.server !== undefined;
    this.pgBin = given.pgBin;
    this.timeoutMs = given.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    this.buildMemoryBytes = BUILD_MEMORY_BYTES[engine];
  }

  allow({ timeoutMs = 0, buildMemoryBytes = 0 }: Parameters<SandboxHost['allow']>[0]): void {
    const seconds = Math.min(MAX_TIMEOUT_SECONDS, Math.ceil(timeoutMs / 1000));
    this.timeoutMs = this.given.timeoutMs ?? Math.max(this.timeoutMs, 1000 * seconds);
    if (this.engine === 'server') this.buildMemoryBytes = Math.max(this.buildMemoryBytes, buildMemoryBytes);
  }

  /** Runs one step of Postgres's in its turn, and counts the time. */
  counted<T>(session: object, step: () => Promise<T>): Promise<T> {
    return this.gate.pass(session, async () => {
      const started = performance.now();
      try {
        return await step();
      } finally {
        this.postgresMs += performance.now() - started;
      }
    });
  }

  /** The same, within the time limit. */
  limited<T>(session: object, step: () => Promise<T>): Promise<T> {
    return this.counted(session, async () => {
      if (this.closed.aborted) throw new SandboxClosedError();
      const { timeoutMs } = this;
      let timer: NodeJS.Timeout | undefined;
      const timeout = new Promise<never>((_, reject) => {
        timer = setTimeout(() => reject(new TimeoutError(timeoutMs)), timeoutMs);
      });
      return Promise.race([step(), timeout]).finally(() => clearTimeout(timer));
    });
  }
}
