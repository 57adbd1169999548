import { AdvisorError, count } from '../../core/index.js';
import { checkWholeNumber } from '../run.js';

/** The rest is for the fresh builds of the finalists, and for the ladder. */
const SEARCH_SHARE = 0.35;
const MAX_SECONDS = 86_400;

/** The time that a run has, counted from when this is made. */
export class TimeBudget {
  /** Fires when the time is up, or the run is aborted. */
  readonly signal: AbortSignal | undefined;
  /** By `performance.now()`. */
  readonly searchDeadline: number = Infinity;
  private readonly timer = new AbortController();

  constructor(
    private readonly seconds: number | undefined,
    private readonly interruption: AbortSignal | undefined,
  ) {
    this.signal = interruption;
    if (seconds === undefined) return;
    const ms = 1000 * checkWholeNumber('budget', seconds, 1, MAX_SECONDS);
    this.searchDeadline = performance.now() + SEARCH_SHARE * ms;
    setTimeout(() => this.timer.abort(this.tooShort()), ms).unref();
    this.signal = AbortSignal.any([this.timer.signal, ...(interruption ? [interruption] : [])]);
  }

  get isSpent(): boolean {
    return this.timer.signal.aborted && !this.interruption?.aborted;
  }

  tooShort(): AdvisorError {
    return new AdvisorError(
      `a budget of ${count(this.seconds ?? 0, 'second')} was too short to find and confirm a fix`,
      {
        help: 'raise --budget, or save time with fewer --builds, smaller corpora or --pg-bin',
      },
    );
  }
}
