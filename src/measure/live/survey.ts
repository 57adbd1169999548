// Gives every scope of a statement a verdict on a live database, as far as the budget goes. Each scope is planned, the
// most exposed are probed first, and those in doubt are probed again.
import { evenlySpread, mean, minBy, sum, type AuditVerdict } from '../../core/index.js';
import { totalRows, type LiveScope } from '../../corpus/index.js';
import { LiveFailure } from '../../postgres/index.js';
import { planVariants, type Subject } from '../probe/subject.js';
import { reviewSyntax } from '../review/review.js';
import { LiveProber } from './prober.js';
import { ScopeTally, STANDARDS, type Standard } from './tally.js';
import type { ScopePlan } from './prober.js';

export interface SurveyedScope {
  readonly scope: LiveScope;
  readonly tally: ScopeTally;
  plan?: ScopePlan;
}

const PLANS_PER_TRANSACTION = 100;
/** How many probes of each kind a scope gets in its first round, and at most in a later one. */
const ROUND = { first: 8, ifSlow: 6, ifExact: 1, most: 64 };
/** A search that takes longer than this is slow. */
const SLOW_PROBE_MS = 8;
const FAR_UNDER = 0.1;
/** A later round is cut to about this long, to keep its transaction short. */
const ROUND_MS = 1000;
/** So many exact scopes are probed first, to see whether an exact plan gives this statement its true answer. */
const EXACT_CHECKED = 3;
/** The other exact scopes are then known to pass, so their figures are worth only this share of the budget. */
const EXACT_SHARE = 0.05;
/** After so many statements have timed out, the survey ends, so as not to load the server for nothing. */
const MOST_TIMEOUTS = 3;

export class Survey {
  /** The scopes, with the most exposed first once they have been planned. */
  scopes: SurveyedScope[];
  timeouts = 0;
  /** Whether a prepared form of the statement would settle on a generic plan that uses a vector index. */
  prefersGenericPlan = false;
  /** Whether the scopes are probed under the generic plan. */
  takesGenericPlan = false;
  /** Whether the statement filters rows that a LIMIT has already chosen. */
  readonly hasLateFilter: boolean;
  private queue: SurveyedScope[] = [];
  private exactQueue: SurveyedScope[] = [];
  /** The scopes that have been probed and are still in doubt, each with how far its recall may be from the bar. */
  private readonly doubtful = new Map<SurveyedScope, number>();
  private exactSpent = 0;
  private lastProbeMs = 0;
  /** Whether an exact plan has been seen to give the true answer. It is undefined until one has been probed. */
  private isExactRight: boolean | undefined;

  /** `scopes` are in the order in which to probe those that use the index. */
  constructor(
    readonly prober: LiveProber,
    readonly subject: Subject,
    scopes: readonly LiveScope[],
    private readonly standard: Standard,
  ) {
    const { vectors, bars, query } = prober.search;
    this.scopes = scopes.map((scope) => {
      return {
        scope,
        tally: new ScopeTally(vectors.kindsFor(scope), bars, standard, subject.hasExactFallback),
      };
    });
    this.hasLateFilter = reviewSyntax(subject).lateFilters.length > 0;
    // A shortlist or a filter after the LIMIT can lose rows in one scope and not in another, whatever the plan.
    if (query.unfollowed ?? this.hasLateFilter) this.isExactRight = false;
    // Without any LIMIT, an exact search returns the whole scope.
    else if (query.limit === Infinity && query.resultLimit === Infinity) this.isExactRight = true;
  }

  /** Plans the scopes until the budget is spent to `until`. `isGeneric` says whether to probe under a generic plan on the index, if that is decided already. */
  async plan(until: number, isGeneric?: boolean): Promise<void> {
    const { subject, prober } = this;
    const { pacer } = prober;
    for (let start = 0; start < this.scopes.length && pacer.spent < until; start += PLANS_PER_TRANSACTION) {
      const some = this.scopes.slice(start, start + PLANS_PER_TRANSACTION);
      const plans = await prober.plan(
        subject,
        some.map(({ scope }) => scope),
      );
      some.forEach((each, index) => (each.plan = plans[index]));
    }
    await this.adoptGenericPlan(isGeneric);

    const exact = this.scopes.filter(isExact).sort((a, b) => b.scope.rows - a.scope.rows);
    const others = this.scopes.filter((each) => !isExact(each));
    const { query } = subject;
    const needsProbes = query.limit < Infinity || query.resultLimit < Infinity;
    const checked = needsProbes ? evenlySpread(exact, EXACT_CHECKED) : [];
    this.scopes = [...others, ...exact];
    this.queue = [...others.slice(0, 1), ...checked, ...others.slice(1)];
    this.exactQueue = needsProbes ? exact.filter((each) => !checked.includes(each)) : [];
  }

  verdictOf(surveyed: SurveyedScope): AuditVerdict {
    const { tally } = surveyed;
    const isRightByPlan = isExact(surveyed) && this.isExactRight && (tally.probes === 0 || tally.isPerfect);
    return isRightByPlan ? 'pass' : tally.verdict;
  }

  get failing(): SurveyedScope[] {
    return this.scopes.filter(({ tally }) => tally.verdict === 'fail');
  }

  /** Runs one round on the scope whose turn it is, and returns that scope. It returns undefined if no round would help. */
  async probeNext(): Promise<SurveyedScope | undefined> {
    if (this.timeouts >= MOST_TIMEOUTS) return undefined;
    const { pacer } = this.prober;
    const wantsFigures = this.standard === STANDARDS.today && this.exactSpent < EXACT_SHARE;
    // Unless an exact plan has been seen to be right, those scopes need probes like any other.
    if (this.isExactRight === false || (this.isExactRight === undefined && this.queue.length === 0)) {
      this.queue = this.queue.concat(this.exactQueue.splice(0));
    }
    const next =
      this.queue.shift() ?? this.takeDoubtful() ?? (wantsFigures ? this.exactQueue.shift() : undefined);
    if (!next) return undefined;
    const before = pacer.spent;
    try {
      await this.probe(next);
    } catch (error) {
      if (!(error instanceof LiveFailure) || error.timeout !== 'duration' || pacer.spent >= 1) throw error;
      this.timeouts++;
      return next;
    }
    if (isExact(next)) this.exactSpent += pacer.spent - before;
    if (isExact(next) && next.tally.probes > 0) {
      this.isExactRight = this.isExactRight !== false && next.tally.isPerfect;
    }
    if (this.verdictOf(next) === 'unproven' && next.tally.inDoubt.length > 0) {
      const { recall, kinds } = next.tally.summarise();
      const gap = (recall ?? 1) - this.prober.search.bars.recall;
      const spread = Math.max(0, ...kinds.map((each) => (each.recall.high - each.recall.low) / 4));
      // A scope that is far under a bar needs only a few more probes, so it does not wait for all the others.
      if (gap < -FAR_UNDER) this.queue.unshift(next);
      else this.doubtful.set(next, Math.abs(gap) + spread);
    }
    return next;
  }

  /** A scope that is right on the bar could use up the budget, so those that can be settled sooner go first. */
  private takeDoubtful(): SurveyedScope | undefined {
    if (this.doubtful.size === 0) return undefined;
    const [next] = minBy([...this.doubtful], ([, distance]) => -distance);
    this.doubtful.delete(next);
    return next;
  }

  private async probe(surveyed: SurveyedScope): Promise<void> {
    const { prober, subject } = this;
    const { scope, tally } = surveyed;
    const upcoming = [...this.queue, ...this.doubtful.keys(), ...this.exactQueue]
      .slice(0, 1000)
      .map((each) => each.scope);
    const batches = [];
    for (const { kind, done, count } of this.sizeRound(surveyed)) {
      batches.push({
        kind,
        probes: await prober.search.vectors.draw(scope, kind, { done, count }, upcoming),
      });
    }
    const probes = batches.flatMap((batch) => batch.probes);
    const round = probes.length > 0 ? await prober.probe(subject, scope, surveyed.plan, probes) : undefined;
    for (const { kind, probes: own } of batches) {
      tally.addGrades(kind, round?.grades.splice(0, own.length) ?? []);
    }
    if (!round) return;
    tally.addCost(round.cost);
    if (!isExact(surveyed)) this.lastProbeMs = round.cost.elapsedMs / probes.length;
    // The counters show the plan that ran, even inside a function. They stay at 0 where track_counts is off.
    if (round.cost.work > 0) {
      surveyed.plan = { cost: 0, isGeneric: false, ...surveyed.plan, vectorIndexes: tally.cost.indexes };
    }
  }

  /** Decides how many probes of each kind a scope gets next. */
  private sizeRound(surveyed: SurveyedScope) {
    const { cost, inDoubt } = surveyed.tally;
    const sized = (kinds: typeof inDoubt, sizeOf: (done: number) => number) =>
      kinds.map(({ kind, done, left }) => ({ kind, done, count: Math.min(left, sizeOf(done)) }));
    if (cost.searches > 0) {
      const growth = cost.elapsedMs / cost.searches > SLOW_PROBE_MS ? 1 : 3;
      const affordable = Math.floor((ROUND_MS * cost.searches) / cost.elapsedMs / inDoubt.length);
      return sized(inDoubt, (done) => Math.max(ROUND.first, Math.min(growth * done, ROUND.most, affordable)));
    }
    if (isExact(surveyed) && this.isExactRight !== false) return sized(inDoubt, () => ROUND.ifExact);
    // Where searches are slow, a few of the hardest kind are enough to find the scopes that fail outright.
    return this.lastProbeMs > SLOW_PROBE_MS
      ? sized(inDoubt.slice(0, 1), () => ROUND.ifSlow)
      : sized(inDoubt, () => ROUND.first);
  }

  /**
   * From its sixth run, a prepared statement keeps to its generic plan if that is costed below the average of its custom
   * plans. A scope that has an exact plan of its own is then searched through the index like any other.
   */
  private async adoptGenericPlan(isGeneric: boolean | undefined): Promise<void> {
    const { subject, prober } = this;
    const planned = this.scopes.flatMap(({ scope, plan }) => (plan ? { scope, ...plan } : []));
    const [first] = planned;
    const isPrepared = planVariants(subject).some(({ generic }) => generic);
    const maySwitch = prober.search.mayBePrepared && subject.settings.get('plan_cache_mode') === 'auto';
    if (!first || !(subject.generic || (isGeneric ?? (isPrepared || maySwitch)))) return;
    const [generic] = await prober.plan(subject, [first.scope], { isGeneric: true });
    if (!generic) return;
    // How the calls are spread is unknown, so they may be even, or in proportion to the scopes' rows.
    const byRows =
      sum(planned.map(({ cost, scope }) => cost * scope.rows)) / totalRows(planned.map(({ scope }) => scope));
    const isCheaper = generic.cost < Math.max(byRows, mean(planned.map(({ cost }) => cost)));
    this.prefersGenericPlan = generic.vectorIndexes.length > 0 && (isGeneric ?? isCheaper);
    this.takesGenericPlan = subject.generic || (this.prefersGenericPlan && (isGeneric ?? isPrepared));
    if (!this.takesGenericPlan) return;
    for (const each of subject.generic ? this.scopes : this.scopes.filter(isExact)) each.plan = generic;
  }
}

export function isExact({ plan }: SurveyedScope): boolean {
  return plan?.vectorIndexes.length === 0;
}
