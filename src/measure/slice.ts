import {
  at,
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
} from '../core/index.js';
import { PROBES_PER_ROUND, type Probe, type Slice, type Workload } from '../corpus/index.js';
import { describeScope } from '../postgres/index.js';
import type { Bars } from '../project/index.js';
import { diagnoseShortfall, type Shortfall } from './diagnose.js';
import { explain } from './explain.js';
import {
  createObserver,
  ifFlipped,
  toProbeResult,
  type Observation,
  type ProbeResult,
  type ProbeRun,
} from './observe.js';
import { planActuals } from './plan.js';
import { checkSettingsHold } from './run.js';
import { latencyOf, scoreRuns } from './score.js';
import { checkPlanRows } from './self-checks.js';
import type { Subject } from './subject.js';

/** The probe that shows a fault best. */
export interface WorstProbe {
  readonly scope: string;
  readonly rows: number;
  readonly trueRows: number;
  readonly index: { readonly name: string; readonly method: string } | undefined;
  readonly shortfall: Shortfall | undefined;
}

/** One candidate on one slice in one build. */
export interface SliceResult {
  readonly name: string;
  readonly slice: Slice;
  readonly generic: boolean;
  /** Whether its scopes had to do without their own indexes. */
  readonly asNew: boolean;
  readonly chosen: Scores;
  readonly forced: ForcedScores | null;
  /** With the forced plan in place of the chosen one, for each probe that is near to flipping. */
  readonly ifFlipped: Scores;
  /** Over the probes that came back full, where those are the most. */
  readonly recallWhenFull: number | undefined;
  readonly worst: WorstProbe;
  readonly worstIfFlipped:
    (WorstProbe & { readonly costRatio: number; readonly tableShare: number }) | undefined;
  readonly plans: readonly PlanReport[];
  readonly scopes: readonly ScopeScores[];
  /** Whether nothing else ran meanwhile. */
  readonly isTimed: boolean;
  readonly latenciesMs: readonly number[];
  readonly readings: readonly ProbeResult[];
}

export async function measureSlice(
  subject: Subject,
  workload: Workload,
  slice: Slice,
  bars: Bars,
): Promise<SliceResult> {
  const observe = createObserver(subject, workload, bars);
  await checkSettingsHold(subject, at(slice.probes, 0));
  // Where latency is judged, a cold cache must not decide it.
  if (bars.p95Ms !== undefined) {
    for (const probe of slice.probes.slice(0, PROBES_PER_ROUND)) await observe(probe);
  }

  const observations: Observation[] = [];
  for (const probe of slice.probes) {
    observations.push(await observe(probe));
    if (slice.isExhaustive || observations.length % PROBES_PER_ROUND > 0) continue;
    if (isDecided(observations, bars)) break;
  }
  return summariseSlice(subject, workload, slice, observations, bars);
}

/** Scores the probes that were run, and explains and diagnoses the worst of them. */
export async function summariseSlice(
  subject: Subject,
  workload: Workload,
  slice: Slice,
  observations: readonly Observation[],
  bars: Bars,
): Promise<SliceResult> {
  const chosen = observations.map((each) => each.chosen);
  const forced = observations.flatMap((each) => each.forced ?? []);
  const near = forced.filter((each) => each.near);
  const scores = {
    chosen: scoreRuns(chosen, workload.floats),
    ifFlipped: scoreRuns(observations.map(ifFlipped), workload.floats),
  };
  const full = chosen.filter(({ grade }) => grade.fill === 1);
  const worstNear = near.length > 0 ? worstOf(near) : undefined;
  return {
    name: sliceName(subject, slice),
    asNew: subject.withheld !== undefined,
    slice,
    generic: subject.generic,
    ...scores,
    recallWhenFull: full.length > chosen.length / 2 ? mean(full.map(({ grade }) => grade.recall)) : undefined,
    forced:
      forced.length === 0
        ? null
        : {
            ...scoreRuns(forced, workload.floats),
            costRatio: Math.min(...forced.map((each) => each.costRatio)),
            nearProbes: near.length,
          },
    worst: await exampleOf(subject, worstOf(chosen), !meetsBar(scores.chosen.fill, bars.fill)),
    worstIfFlipped: worstNear && {
      ...(await exampleOf(subject, worstNear, !meetsBar(scores.ifFlipped.fill, bars.fill))),
      costRatio: worstNear.costRatio,
      tableShare: worstNear.tableShare,
    },
    plans: [
      ...(await plansOf(subject, slice.probes, chosen, 'chosen')),
      ...(await plansOf(subject, slice.probes, forced, 'forced')),
    ],
    scopes: scoresByScope(subject, chosen),
    isTimed: subject.database.isAlone,
    latenciesMs: chosen.map(latencyOf),
    readings: observations.map((each) => toProbeResult(each, workload.floats)),
  };
}

export function sliceName({ withheld, generic }: Subject, { name }: Pick<Slice, 'name'>): string {
  return `${name}${withheld ? ', as a new scope' : ''}${generic ? ', generic plan' : ''}`;
}

/** Whether a slice stands for a share of the traffic. Slices of new or single scopes differ between candidates. */
export function isTypical({ asNew, slice }: SliceResult): boolean {
  return !asNew && !slice.isSingledOut;
}

/** More probes are worth running only while no score clearly misses, and one is within two standard errors of its bar. */
function isDecided(observations: readonly Observation[], bars: Bars): boolean {
  const standings = (outcomes: readonly ProbeRun[]) =>
    (['fill', 'recall'] as const).map((measure) => {
      const values = outcomes.map(({ grade }) => grade[measure]);
      if (Math.abs(mean(values) - bars[measure]) < 2 * standardError(values)) return 'open';
      return meetsBar(mean(values), bars[measure]) ? 'met' : 'missed';
    });
  const all = [
    ...standings(observations.map(({ chosen }) => chosen)),
    ...standings(observations.map(ifFlipped)),
  ];
  return all.includes('missed') || !all.includes('open');
}

function worstOf<T extends ProbeRun>(outcomes: readonly T[]): T {
  return minBy(outcomes, ({ grade }) => qualityRank(grade));
}

async function exampleOf(subject: Subject, outcome: ProbeRun, isShort: boolean): Promise<WorstProbe> {
  const { probe, grade, first, second } = outcome;
  return {
    scope: describeScope(subject.query, probe.scope),
    rows: Math.round(grade.fill * probe.truth.rows),
    trueRows: probe.truth.rows,
    index: (second ?? first).plan.vectorIndexes[0],
    shortfall: isShort && grade.fill < 1 ? await diagnoseShortfall(subject, outcome) : undefined,
  };
}

function scoresByScope({ query }: Subject, outcomes: readonly ProbeRun[]): ScopeScores[] {
  return groupBy(outcomes, ({ probe }) => JSON.stringify(probe.scope)).map((own) => ({
    scope: describeScope(query, own[0].probe.scope),
    rows: mean(own.map(({ probe }) => probe.truth.eligible.size)),
    probes: own.length,
    recall: mean(own.map(({ grade }) => grade.recall)),
    fill: mean(own.map(({ grade }) => grade.fill)),
  }));
}

async function plansOf(
  subject: Subject,
  probes: readonly Probe[],
  outcomes: readonly ProbeRun[],
  kind: PlanReport['kind'],
): Promise<PlanReport[]> {
  const reports = [];
  for (const { probe, overrides, first } of groupBy(outcomes, (each) => each.first.plan.shape).map(worstOf)) {
    const actuals = planActuals(await explain(subject, probe, overrides, { analyze: true }));
    checkPlanRows(subject, actuals.rows, first.returnedRows);
    const vectorIndexes = first.plan.vectorIndexes.map(({ name }) => name);
    reports.push({
      kind,
      probe: probe.number ?? probes.indexOf(probe) + 1,
      scope: describeScope(subject.query, probe.scope),
      vectorIndexes,
      cost: first.plan.cost,
      ...actuals,
    });
  }
  return reports;
}
