// Runs the probes of one slice, and sums them up.
import {
  at,
  count,
  formatInteger,
  groupBy,
  mean,
  meetsBar,
  minBy,
  qualityRank,
  standardError,
  type ForcedScores,
  type PlanReport,
  type ScopeScores,
  type Scores,
} from '../../core/index.js';
import { PROBES_PER_ROUND, type Scale, type Slice, type Workload } from '../../corpus/index.js';
import { describeScope } from '../../postgres/index.js';
import type { Bars } from '../../project/index.js';
import { isRangeUndecided } from '../growth/ranges.js';
import { explain, findMisestimate, type Misestimate } from './explain.js';
import {
  createObserver,
  ifFlipped,
  latencyOf,
  scoreRuns,
  toProbeResult,
  type Observation,
  type ProbeResult,
  type ProbeRun,
} from './observe.js';
import { toProbeRecord, type ProbeRecord } from './record.js';
import { checkSettingsHold, explainPass } from './self-checks.js';
import { diagnoseShortfall, type Shortfall } from './shortfall.js';
import type { Subject } from './subject.js';

/** The probe of a slice that did worst. Findings quote it as their example. */
interface WorstProbe {
  readonly scope: string;
  readonly rows: number;
  readonly trueRows: number;
  readonly isOfInnerSearch: boolean | undefined;
  readonly index: { readonly name: string; readonly method: string } | undefined;
  /** Why the probe returned too few rows. It is diagnosed only if the slice misses the bar for fill. */
  readonly shortfall: Shortfall | undefined;
}

/** How one candidate did on one slice in one build. */
export interface SliceResult {
  readonly name: string;
  readonly slice: Slice;
  readonly generic: boolean;
  /** Whether the slice's scopes were measured as if they were new, that is, without their own indexes. */
  readonly asNew: boolean;
  readonly chosen: Scores;
  readonly forced: ForcedScores | null;
  /** The scores with the forced plan in place of the chosen one, for each probe whose plan is close to flipping. */
  readonly ifFlipped: Scores;
  /** The mean recall of the probes that returned enough rows. It is undefined unless most probes did. */
  readonly recallWhenFull: number | undefined;
  readonly worst: WorstProbe;
  readonly worstIfFlipped:
    (WorstProbe & { readonly costRatio: number; readonly tableShare: number }) | undefined;
  readonly plans: readonly PlanReport[];
  /** A filter that the planner underestimates, if it passes over an index that would be right at far less work. */
  readonly misestimate: (Misestimate & { readonly workRatio: number }) | undefined;
  readonly scopes: readonly ScopeScores[];
  /** Whether nothing else ran on the server meanwhile, so that the latencies can be trusted. */
  readonly isTimed: boolean;
  readonly latenciesMs: readonly number[];
  readonly probeResults: readonly ProbeResult[];
  readonly records: readonly ProbeRecord[];
  readonly scale: Scale | undefined;
}

/** An exact plan is looked into if it is this many times the work of the index plan. */
const COSTLY_FACTOR = 2;

/**
 * Runs a slice's probes round by round, until it is clear whether the slice meets the bars. With `settlesRange`, that
 * must be clear at the size that is judged too.
 */
export async function measureSlice(
  subject: Subject,
  workload: Workload,
  slice: Slice,
  bars: Bars,
  settlesRange = false,
): Promise<SliceResult> {
  await checkSettingsHold(subject, at(slice.probes, 0));
  // If latency is judged, one round warms the cache first.
  if (bars.p95Ms !== undefined) {
    const observe = createObserver(subject, workload, bars);
    for (const probe of slice.probes.slice(0, PROBES_PER_ROUND)) await observe(probe);
  }

  return summariseSlice(
    subject,
    workload,
    slice,
    await observeSlice(subject, workload, slice, bars, settlesRange),
    bars,
  );
}

/** Runs a slice's probes, and sums nothing up. */
export async function observeSlice(
  subject: Subject,
  workload: Workload,
  slice: Slice,
  bars: Bars,
  settlesRange: boolean,
): Promise<Observation[]> {
  const observe = createObserver(subject, workload, bars);
  const observations: Observation[] = [];
  const isOpenAtSize = () => {
    const growth = workload.scale?.growth ?? 1;
    const records = observations.map((each) => toProbeRecord(subject, workload, each));
    return isRangeUndecided(records, { growth, planMargin: bars.planMargin }, bars);
  };
  for (const probe of slice.probes) {
    observations.push(await observe(probe));
    if (slice.isExhaustive || observations.length % PROBES_PER_ROUND > 0) continue;
    const standing = compareWithBars(observations, bars);
    if (standing === 'missed' || (standing === 'met' && !(settlesRange && isOpenAtSize()))) break;
  }
  return observations;
}

/** Scores the probes that were run, and explains and diagnoses the worst of them. */
export async function summariseSlice(
  subject: Subject,
  workload: Workload,
  slice: Slice,
  observations: readonly Observation[],
  bars: Bars,
): Promise<SliceResult> {
  const { costDimensions, scale } = workload;
  const chosen = observations.map((each) => each.chosen);
  const forced = observations.flatMap((each) => each.forced ?? []);
  const near = forced.filter((each) => each.near);
  const chosenScores = scoreRuns(chosen, costDimensions);
  const flippedScores = scoreRuns(observations.map(ifFlipped), costDimensions);
  const full = chosen.filter(({ grade }) => grade.fill === 1);
  const worstNear = near.length > 0 ? worstRun(near) : undefined;
  const costRatio = Math.min(...forced.map(({ costs }) => costs.index / costs.exact));
  return {
    name: sliceName(subject, slice),
    asNew: subject.dropOwnIndexesSql !== undefined,
    slice,
    generic: subject.generic,
    chosen: chosenScores,
    ifFlipped: flippedScores,
    recallWhenFull: full.length > chosen.length / 2 ? mean(full.map(({ grade }) => grade.recall)) : undefined,
    forced:
      forced.length > 0 ? { ...scoreRuns(forced, costDimensions), costRatio, nearProbes: near.length } : null,
    worst: await diagnoseWorst(subject, worstRun(chosen), !meetsBar(chosenScores.fill, bars.fill)),
    worstIfFlipped: worstNear && {
      ...(await diagnoseWorst(subject, worstNear, !meetsBar(flippedScores.fill, bars.fill))),
      costRatio: worstNear.costRatio,
      tableShare: worstNear.tableShare,
    },
    plans: [
      ...(await explainEachPlan(subject, slice, chosen, 'chosen')),
      ...(await explainEachPlan(subject, slice, forced, 'forced')),
    ],
    misestimate: await findCostlyMisestimate(subject, observations, costDimensions, bars),
    scopes: scoresByScope(subject, chosen),
    isTimed: subject.database.isAlone,
    latenciesMs: chosen.map(latencyOf),
    probeResults: observations.map(toProbeResult),
    records: observations.map((each) => toProbeRecord(subject, workload, each)),
    scale,
  };
}

export function sliceName({ dropOwnIndexesSql, generic }: Subject, { name }: Pick<Slice, 'name'>): string {
  return `${name}${dropOwnIndexesSql ? ', as a new scope' : ''}${generic ? ', generic plan' : ''}`;
}

/** Whether a slice counts in averages over the traffic. Slices of new or single scopes do not, as only some candidates have them. */
export function isTypical({ asNew, slice }: SliceResult): boolean {
  return !asNew && !slice.isSingledOut;
}

export function describeWorstProbe({ scope, rows, trueRows, isOfInnerSearch, index }: WorstProbe): string {
  return `${formatInteger(rows)} of ${count(trueRows, 'row')}${isOfInnerSearch ? ' from its inner vector search' : ''}${scope ? ` for ${scope}` : ''}${index ? `, through ${index.name}` : ''}`;
}

/** A slice has missed once one score is two standard errors under its bar, and has met the bars once every score is that far above. */
function compareWithBars(observations: readonly Observation[], bars: Bars): 'met' | 'missed' | 'open' {
  const compare = (runs: readonly ProbeRun[]) =>
    (['fill', 'recall'] as const).map((measure) => {
      const values = runs.map(({ grade }) => grade[measure]);
      if (Math.abs(mean(values) - bars[measure]) < 2 * standardError(values)) return 'open';
      return meetsBar(mean(values), bars[measure]) ? 'met' : 'missed';
    });
  const all = [observations.map(({ chosen }) => chosen), observations.map(ifFlipped)].flatMap(compare);
  return all.includes('missed') ? 'missed' : all.includes('open') ? 'open' : 'met';
}

function worstRun<T extends ProbeRun>(runs: readonly T[]): T {
  return minBy(runs, ({ grade }) => qualityRank(grade));
}

async function diagnoseWorst(subject: Subject, run: ProbeRun, missesFill: boolean): Promise<WorstProbe> {
  const { probe, grade, first, second } = run;
  return {
    scope: describeScope(subject.query, probe.scope),
    rows: Math.round(grade.fill * grade.trueRows),
    trueRows: grade.trueRows,
    isOfInnerSearch: grade.isOfInnerSearch,
    index: (second ?? first).plan.vectorIndexes[0],
    shortfall: missesFill && grade.fill < 1 ? await diagnoseShortfall(subject, run) : undefined,
  };
}

async function findCostlyMisestimate(
  subject: Subject,
  observations: readonly Observation[],
  dimensions: number,
  bars: Bars,
): Promise<SliceResult['misestimate']> {
  const avoided = observations.flatMap(({ chosen, forced }) =>
    forced && forced.costRatio > 1 ? { chosen, forced } : [],
  );
  if (avoided.length === 0 || subject.generic) return undefined;
  const onIndex = scoreRuns(
    avoided.map(({ forced }) => forced),
    dimensions,
  );
  const workRatio =
    scoreRuns(
      avoided.map(({ chosen }) => chosen),
      dimensions,
    ).work / onIndex.work;
  if (
    workRatio < COSTLY_FACTOR ||
    !meetsBar(onIndex.fill, bars.fill) ||
    !meetsBar(onIndex.recall, bars.recall)
  ) {
    return undefined;
  }
  const { probe } = minBy(avoided, ({ chosen }) => -chosen.first.rowsRead).chosen;
  const found = findMisestimate(await explain(subject, probe, {}, { analyze: true }));
  return found && { ...found, workRatio };
}

function scoresByScope({ query }: Subject, runs: readonly ProbeRun[]): ScopeScores[] {
  return groupBy(runs, ({ probe }) => JSON.stringify(probe.scope)).map((inScope) => ({
    scope: describeScope(query, inScope[0].probe.scope),
    rows: mean(inScope.map(({ probe }) => probe.truth.eligible.size)),
    probes: inScope.length,
    recall: mean(inScope.map(({ grade }) => grade.recall)),
    fill: mean(inScope.map(({ grade }) => grade.fill)),
  }));
}

/** Runs EXPLAIN ANALYZE once for each shape of plan, on the probe that did worst under it. */
async function explainEachPlan(
  subject: Subject,
  { probes }: Slice,
  runs: readonly ProbeRun[],
  kind: PlanReport['kind'],
): Promise<PlanReport[]> {
  const reports = [];
  for (const { probe, overrides, first } of groupBy(runs, (run) => run.first.plan.shape).map(worstRun)) {
    reports.push({
      kind,
      probe: probe.number ?? probes.indexOf(probe) + 1,
      scope: describeScope(subject.query, probe.scope),
      vectorIndexes: first.plan.vectorIndexes.map(({ name }) => name),
      cost: first.plan.cost,
      ...(await explainPass(subject, probe, overrides, first)),
    });
  }
  return reports;
}
