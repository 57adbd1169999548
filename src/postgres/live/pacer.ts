// Paces the work on a live database: short transactions with pauses between them, within a budget of time.
import { setTimeout as sleep } from 'node:timers/promises';
import { SandboxError } from '../../core/index.js';
import { LiveSession } from './session.js';

/** A live database did not answer, for a reason that says nothing about the statement. */
export class LiveFailure extends SandboxError {
  constructor(
    /** Which timeout expired. It is undefined if the connection failed, or a standby cancelled the statement. */
    readonly timeout: 'lock' | 'duration' | undefined,
    message: string,
    help: string,
  ) {
    super(message, { help });
  }
}

/** After each transaction, the server is left alone for this share of the time that it took. */
const PAUSE_SHARE = 0.25;
/** How long to wait before each further attempt at a step that was interrupted. */
const RETRY_DELAYS_MS = [100, 500, 1500, 3000];

export class Pacer {
  private started = performance.now();
  private owedPauseMs = 0;

  /** The session's failures must be `LiveFailure`s. It is ended when the budget runs out. */
  constructor(
    readonly session: LiveSession,
    readonly budgetMs: number,
    private readonly signal?: AbortSignal,
  ) {
    session.endAfter(budgetMs);
  }

  /** The share of the budget that has been spent. */
  get spent(): number {
    return (performance.now() - this.started) / this.budgetMs;
  }

  /** Runs work that does not touch the database, and so is not charged to the budget. */
  async offTheClock<T>(work: () => Promise<T>): Promise<T> {
    const { spent } = this;
    this.session.endAfter(undefined);
    const result = await work();
    this.started = performance.now() - spent * this.budgetMs;
    this.session.endAfter((1 - spent) * this.budgetMs);
    return result;
  }

  /** Runs `work` in one transaction, as a paced step. */
  inSnapshot<T>(work: () => Promise<T>): Promise<T> {
    return this.step(() => this.session.inSnapshot(work));
  }

  /** Runs `work`, and then pauses. After a lost connection, a lock or a conflict on a standby, it is run again. */
  async step<T>(work: () => Promise<T>): Promise<T> {
    for (let attempt = 0; ; attempt++) {
      const before = this.session.postgresMs;
      try {
        const result = await work();
        this.owedPauseMs += PAUSE_SHARE * (this.session.postgresMs - before);
        await this.payPause();
        return result;
      } catch (error) {
        const delay = RETRY_DELAYS_MS[attempt];
        if (!(error instanceof LiveFailure) || error.timeout === 'duration' || delay === undefined) {
          throw error;
        }
        if (this.spent + delay / this.budgetMs >= 1) throw error;
        await this.wait(delay);
      }
    }
  }

  /** A timer cannot wait for less than a millisecond, so shorter pauses add up. */
  private async payPause(): Promise<void> {
    const ms = Math.floor(Math.min(this.owedPauseMs, (1 - this.spent) * this.budgetMs));
    if (ms < 1) return;
    this.owedPauseMs -= ms;
    await this.wait(ms);
  }

  private async wait(ms: number): Promise<void> {
    await sleep(ms, undefined, { signal: this.signal }).catch(() => this.signal?.throwIfAborted());
  }
}
