import { sum } from '../core/index.js';
import type { Probe, Workload } from '../corpus/index.js';
import type { SettingOverrides } from '../postgres/index.js';
import type { Bars } from '../project/index.js';
import { explain, FORCE_INDEX } from './explain.js';
import type { QueryPlan } from './plan.js';
import { checkSearchIsVisible } from './rewritten.js';
import { runPass, type Pass } from './run.js';
import { gradeResult, scoreRuns, type Grade } from './score.js';
import type { Subject } from './subject.js';
import { computeWork } from './work.js';

/** What the application gets for one probe under one plan. */
export interface ProbeRun {
  readonly probe: Probe;
  readonly overrides: SettingOverrides;
  readonly first: Pass;
  /** The fallback, if it fired. */
  readonly second: Pass | undefined;
  readonly grade: Grade;
}

export interface Observation {
  readonly chosen: ProbeRun;
  /** Only where the chosen plan avoids a vector index that it could use. */
  readonly forced?: ProbeRun & {
    readonly costRatio: number;
    readonly tableShare: number;
    readonly near: boolean;
  };
}

/** What is kept of an observation, to set beside another of the same probe. */
export interface ProbeResult {
  readonly probe: Probe;
  readonly plan: QueryPlan;
  readonly chosen: Grade;
  readonly spent: ProbeCost;
  readonly forced?: {
    readonly plan: QueryPlan;
    readonly grade: Grade;
    readonly spent: ProbeCost;
    readonly costRatio: number;
    readonly near: boolean;
  };
}

export interface ProbeCost {
  readonly work: number;
  /** The part of the work that is in an exact search: the first pass or the fallback. */
  readonly exactWork: number;
  readonly scannedRows: number;
  readonly elapsedMs: number;
}

interface Plans {
  readonly chosen: QueryPlan;
  readonly forced: QueryPlan | undefined;
  readonly fallback: QueryPlan | undefined;
}

/** A scope this large flips to the index through growth alone, whatever the costs are today. */
const LARGE_SHARE = 0.1;

/**
 * Runs probes under the plan that Postgres chooses and, where that avoids the vector index, under the index too.
 * With `onlyIfNear`, the index is forced only where the planner is near to taking it.
 */
export function createObserver(
  subject: Subject,
  workload: Workload,
  bars: Bars,
  { onlyIfNear = false } = {},
): (probe: Probe) => Promise<Observation> {
  const { statement, fallback, query } = subject;
  // A plan depends on the scope's values, and not on the query vector's.
  const plansByScope = new Map<string, Plans>();

  return async (probe) => {
    const id = JSON.stringify(probe.scope);
    const plans = plansByScope.get(id) ?? (await explainProbe(subject, probe));
    plansByScope.set(id, plans);

    let exact: Pass | undefined;
    const outcomeOf = async (plan: QueryPlan, overrides: SettingOverrides): Promise<ProbeRun> => {
      const first = await runPass(subject, statement, probe, plan, overrides);
      // The application does not know the truth. All that it can see is a result shorter than its LIMIT.
      const fires = fallback && plans.fallback && first.keys.length < query.limit;
      const second = fires
        ? (exact ??= await runPass(subject, fallback, probe, plans.fallback, {}))
        : undefined;
      return { probe, overrides, first, second, grade: gradeResult((second ?? first).keys, probe.truth) };
    };

    const chosen = await outcomeOf(plans.chosen, {});
    if (!plans.forced) return { chosen };
    const costRatio = plans.forced.cost / plans.chosen.cost;
    const tableShare = probe.truth.eligible.size / workload.rows;
    const near = costRatio <= bars.planMargin || tableShare >= LARGE_SHARE;
    if (onlyIfNear && !near) return { chosen };
    return {
      chosen,
      forced: { ...(await outcomeOf(plans.forced, FORCE_INDEX)), costRatio, tableShare, near },
    };
  };
}

/** What a probe would get once the planner has flipped to the index wherever it is near to. */
export function ifFlipped({ chosen, forced }: Observation): ProbeRun {
  return forced?.near ? forced : chosen;
}

export function toProbeResult({ chosen, forced }: Observation, dimensions: number): ProbeResult {
  const spentOn = (outcome: ProbeRun): ProbeCost => {
    const { work, scannedRows, p50Ms } = scoreRuns([outcome], dimensions);
    const { first, second } = outcome;
    const exact = [first, second ?? []].flat().filter(({ plan }) => plan.vectorIndexes.length === 0);
    const exactWork = sum(exact.map((pass) => computeWork(pass, dimensions)));
    return { work, exactWork, scannedRows, elapsedMs: p50Ms };
  };
  return {
    probe: chosen.probe,
    plan: chosen.first.plan,
    chosen: chosen.grade,
    spent: spentOn(chosen),
    forced: forced && {
      plan: forced.first.plan,
      grade: forced.grade,
      spent: spentOn(forced),
      costRatio: forced.costRatio,
      near: forced.near,
    },
  };
}

export async function explainProbe(subject: Subject, probe: Probe): Promise<Plans> {
  const { fallback, exactOnPurpose } = subject;
  const chosen = await explain(subject, probe, {});
  checkSearchIsVisible(subject, chosen);
  const forced =
    chosen.vectorIndexes.length > 0 || exactOnPurpose
      ? undefined
      : await explain(subject, probe, FORCE_INDEX);
  return {
    chosen,
    forced: forced?.vectorIndexes.length ? forced : undefined,
    fallback: fallback && (await explain({ ...subject, statement: fallback }, probe, {})),
  };
}
