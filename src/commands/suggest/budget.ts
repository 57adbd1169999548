// The time that `suggest` may take, and how it is shared between the search and the steps after it.
import { AdvisorError, count } from '../../core/index.js';
import { checkWholeNumber } from '../run.js';

/** The share of the budget that the search may use. The remainder is for confirming the finalists, and for the size sweep. */
const SEARCH_SHARE = 0.35;
/** The default is a multiple of the time taken to build and measure the baseline, so it fits the table and the machine. */
const DEFAULT = { timesSetup: 9, leastMs: 60_000 };
/** A size sweep up to its usual size takes about this many times as long as that setup. */
const SWEEP_TIMES_SETUP = 7;
const MAX_BUDGET_SECONDS = 86_400;

/**
 * A budget starts to run when it is created. One that the user gave ends the run. The default only shortens the search and
 * the size sweep, so there is always an answer.
 */
export class TimeBudget {
  /** Fires when the user's budget is used up, or the run is aborted. */
  readonly signal: AbortSignal | undefined;
  private readonly started = performance.now();
  private readonly timer = new AbortController();
  private totalMs: number | undefined;
  private setupMs = 0;

  constructor(
    private readonly seconds: number | undefined,
    private readonly runSignal: AbortSignal | undefined,
  ) {
    this.signal = runSignal;
    if (seconds === undefined) return;
    this.totalMs = 1000 * checkWholeNumber('budget', seconds, 1, MAX_BUDGET_SECONDS);
    setTimeout(() => this.timer.abort(this.tooShortError()), this.totalMs).unref();
    this.signal = AbortSignal.any([this.timer.signal, ...(runSignal ? [runSignal] : [])]);
  }

  /** Call this once the baseline has been measured. */
  noteSetupDone(): void {
    this.setupMs ||= this.elapsedMs;
    this.totalMs ??= Math.max(DEFAULT.leastMs, DEFAULT.timesSetup * this.setupMs);
  }

  /** How much of the search's share has been used. It is 1 or more once that share is gone. */
  get searchUsed(): number {
    return this.elapsedMs / (SEARCH_SHARE * (this.totalMs ?? Infinity));
  }

  get hasTimeForFullSweep(): boolean {
    return (this.totalMs ?? Infinity) - this.elapsedMs >= SWEEP_TIMES_SETUP * this.setupMs;
  }

  /** Whether the user's budget is used up, and the run was not also aborted. */
  get isSpent(): boolean {
    return this.timer.signal.aborted && !this.runSignal?.aborted;
  }

  /** Removes the default limit, for a search that it cut short of a proven fix. It returns false if the limit is the user's. */
  lift(): boolean {
    if (this.seconds === undefined) this.totalMs = Infinity;
    return this.seconds === undefined;
  }

  tooShortError(): AdvisorError {
    const cause = `a budget of ${count(this.seconds ?? 0, 'second')} was too short to find and confirm a fix`;
    const help =
      'raise --budget or leave it out, or save time with fewer --builds, smaller corpora or --pg-bin';
    return new AdvisorError(cause, { help });
  }

  private get elapsedMs(): number {
    return performance.now() - this.started;
  }
}
