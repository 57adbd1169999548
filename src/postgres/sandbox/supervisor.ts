// What all the databases of one sandbox share: their limits, and the gate that pauses them during a timing.
import pLimit from 'p-limit';
import { SandboxClosedError, TimeoutError } from '../errors.js';
import type { Connection, Engine, SandboxOptions } from './sandbox.js';

/** Where a sandbox runs, and within what limits. */
export interface SandboxHost {
  readonly engine: Engine['kind'];
  /** Whether the sandbox is on the user's server, which others may use too and whose roles outlast the run. */
  readonly isShared: boolean;
  /** The time limit of one statement. */
  readonly timeoutMs: number;
  /** The maintenance_work_mem of an index build. */
  readonly buildMemoryBytes: number;
  /** The shared_buffers of an embedded database. A server keeps its own. */
  readonly bufferBytes: number;
  /** Aborts when the sandbox closes. */
  readonly closed: AbortSignal;
  /** Raises the limits of later statements and sessions. It never changes a time limit that the user gave. */
  raiseLimits(needs: Partial<Pick<SandboxHost, 'timeoutMs' | 'buildMemoryBytes' | 'bufferBytes'>>): void;
}

export const MAX_TIMEOUT_SECONDS = 86_400;
const DEFAULT_TIMEOUT_MS = 600_000;
/**
 * A build allocates only what it needs, so the limits are generous. Postgres on Windows refuses 2 GiB or more, and
 * the embedded engine has only 2 GiB in all.
 */
const BUILD_MEMORY_BYTES = { server: 2000 * 2 ** 20, embedded: 2 ** 30 };
/** PGlite clears all of its buffers when it starts, so a database gets only as many as its rows need. */
const BUFFER_BYTES = { least: 8 * 2 ** 20, most: 128 * 2 ** 20 };

/** Keeps track of a sandbox's connections, and times and limits each call to them. */
export class Supervisor implements SandboxHost {
  /** The connections that are open. */
  readonly connections = new Set<Connection>();
  readonly isShared: boolean;
  timeoutMs: number;
  buildMemoryBytes: number;
  bufferBytes = BUFFER_BYTES.least;
  /** Time spent waiting for Postgres so far, summed over all sessions. */
  postgresMs = 0;

  constructor(
    readonly engine: Engine['kind'],
    readonly gate: TimingGate,
    readonly closed: AbortSignal,
    private readonly options: SandboxOptions,
  ) {
    this.isShared = options.server !== undefined;
    this.timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    this.buildMemoryBytes = BUILD_MEMORY_BYTES[engine];
  }

  raiseLimits(needs: Parameters<SandboxHost['raiseLimits']>[0]): void {
    const { timeoutMs = 0, buildMemoryBytes = 0, bufferBytes = 0 } = needs;
    this.bufferBytes = Math.max(this.bufferBytes, Math.min(BUFFER_BYTES.most, bufferBytes));
    const seconds = Math.min(MAX_TIMEOUT_SECONDS, Math.ceil(timeoutMs / 1000));
    this.timeoutMs = this.options.timeoutMs ?? Math.max(this.timeoutMs, 1000 * seconds);
    if (this.engine === 'server') this.buildMemoryBytes = Math.max(this.buildMemoryBytes, buildMemoryBytes);
  }

  /** Makes one call to Postgres once the gate lets it pass, and adds its time to `postgresMs`. */
  run<T>(caller: object, call: () => Promise<T>): Promise<T> {
    return this.gate.pass(caller, async () => {
      const started = performance.now();
      try {
        return await call();
      } finally {
        this.postgresMs += performance.now() - started;
      }
    });
  }

  /** Like `run`, but rejects when the time limit passes. The caller must then stop the statement. */
  runWithTimeout<T>(caller: object, call: () => Promise<T>): Promise<T> {
    return this.run(caller, async () => {
      if (this.closed.aborted) throw new SandboxClosedError();
      const { timeoutMs } = this;
      let timer: NodeJS.Timeout | undefined;
      const timeout = new Promise<never>((_, reject) => {
        timer = setTimeout(() => reject(new TimeoutError(timeoutMs)), timeoutMs);
      });
      return Promise.race([call(), timeout]).finally(() => clearTimeout(timer));
    });
  }
}

/** A lock that lets sessions work concurrently, except while one of them is being timed. */
export class TimingGate {
  private holder: { readonly session: object; readonly released: Promise<unknown> } | undefined;
  private readonly running = new Set<Promise<unknown>>();
  private readonly oneAtATime = pLimit(1);

  isHeldBy(session: object): boolean {
    return this.holder?.session === session;
  }

  /**
   * Makes one call for a session, as soon as no other session holds the gate. If another takes the gate meanwhile,
   * the result is held back too, because processing it would use CPU during the timing.
   */
  async pass<T>(session: object, call: () => Promise<T>): Promise<T> {
    while (this.holder && !this.isHeldBy(session)) await this.holder.released;
    const running = call();
    this.running.add(running);
    try {
      return await running;
    } finally {
      this.running.delete(running);
      if (!this.isHeldBy(session)) await this.holder?.released;
    }
  }

  /** Runs `work` once the other sessions have finished their calls, and lets them start no more until it ends. */
  alone<T>(session: object, work: () => Promise<T>): Promise<T> {
    if (this.isHeldBy(session)) return work();
    return this.oneAtATime(async () => {
      const result = Promise.allSettled(this.running).then(work);
      const released = Promise.allSettled([result]).then(() => (this.holder = undefined));
      this.holder = { session, released };
      await released;
      return result;
    });
  }
}
