// Runs one probe and scores it, under the plan that Postgres chooses and, if that is an exact search, under the vector
// index too. A plan "flips" when the planner changes from the exact search to the index, as it may when a table grows.
import { mean, percentile, sum, unique, type Scores } from '../../core/index.js';
import { tableGrowth, type Answer, type Probe, type Truth, type Workload } from '../../corpus/index.js';
import { scopeInflation, type Query, type SettingOverrides } from '../../postgres/index.js';
import type { Bars } from '../../project/index.js';
import { costRatioAt, readPlanCosts, type PlanCosts } from '../growth/plan-cost.js';
import { computeWork, type WorkCounts } from './counters.js';
import { distanceScans, explain, FORCE_INDEX, type QueryPlan } from './explain.js';
import { runPass, type Pass } from './pass.js';
import { checkSearchIsVisible } from './self-checks.js';
import type { Subject } from './subject.js';

/** How one result compares with the true answer. */
export interface Grade {
  readonly rows: number;
  readonly trueRows: number;
  /** Whether the counts are those of the vector search inside a larger statement. */
  readonly isOfInnerSearch?: boolean;
  /** The eligible rows that were returned, over the rows in the true answer. */
  readonly fill: number;
  /** The share of the k nearest rows that came back. */
  readonly recall: number;
  /** The share of the result that belongs in the true answer. It is 1 for an empty result. */
  readonly precision: number;
  /** How many returned rows the statement's filters rule out. */
  readonly leaks: number;
}

/** What the application gets for one probe under one plan. */
export interface ProbeRun {
  readonly probe: Probe;
  /** The settings that forced the plan of the first pass, if any. */
  readonly overrides: SettingOverrides;
  readonly first: Pass;
  /** The fallback's pass, if the fallback ran. */
  readonly second: Pass | undefined;
  readonly grade: Grade;
}

export interface Observation {
  /** The run under the plan that Postgres chose. */
  readonly chosen: ProbeRun;
  /** The run with the vector index forced. It is set only if the chosen plan avoids a vector index that it could use. */
  readonly forced?: ProbeRun & {
    readonly costs: PlanCosts;
    /** The planner's cost for the forced plan, over its cost for the chosen one, at the size that is judged. */
    readonly costRatio: number;
    /** The share of the table's rows that are in the probe's scope. */
    readonly tableShare: number;
    /** Whether the plan is close to flipping at that size, or has flipped by then. */
    readonly near: boolean;
  };
}

/** The part of an observation that is kept, to compare the same probe between commits. */
export interface ProbeResult {
  readonly probe: Probe;
  readonly plan: QueryPlan;
  readonly chosen: Grade;
  readonly forced?: {
    readonly plan: QueryPlan;
    readonly grade: Grade;
    readonly costRatio: number;
    readonly near: boolean;
  };
}

type ProbePlans = { readonly chosen: QueryPlan; readonly forced?: QueryPlan; readonly fallback?: QueryPlan };

/** A plan depends on the scope's values and not on the query vector, so a subject is planned once for each scope. */
const knownPlans = new WeakMap<Subject, Map<string, ProbePlans>>();

/** For a scope with this share of the table, growth alone will flip the plan, whatever the costs are today. */
const LARGE_SHARE = 0.1;

/** Returns a function that runs a probe. With `onlyIfNear`, it forces the index only where the plan is close to flipping. */
export function createObserver(
  subject: Subject,
  workload: Workload,
  bars: Bars,
  { onlyIfNear = false } = {},
): (probe: Probe) => Promise<Observation> {
  const { statement, fallback, query } = subject;
  const plansByScope = knownPlans.get(subject) ?? new Map<string, ProbePlans>();
  knownPlans.set(subject, plansByScope);

  return async (probe) => {
    const id = JSON.stringify(probe.scope);
    const plans = plansByScope.get(id) ?? (await explainProbe(subject, probe));
    plansByScope.set(id, plans);

    let fallbackPass: Pass | undefined;
    const runUnder = async (plan: QueryPlan, overrides: SettingOverrides): Promise<ProbeRun> => {
      const first = await runPass(subject, statement, probe, plan, overrides);
      const fallsBack = fallback && plans.fallback && looksShort(first, probe, query);
      const second = fallsBack
        ? (fallbackPass ??= await runPass(subject, fallback, probe, plans.fallback, {}))
        : undefined;
      return { probe, overrides, first, second, grade: gradePass(second ?? first, probe.truth, query) };
    };

    if (!plans.forced) return { chosen: await runUnder(plans.chosen, {}) };
    // The live planner was asked for custom plans, on the indexes that production has.
    const liveRatio = subject.generic || subject.dropOwnIndexesSql ? undefined : subject.livePlans?.get(id);
    if (liveRatio === 0) return { chosen: await runUnder(plans.forced, FORCE_INDEX) };

    const chosen = await runUnder(plans.chosen, {});
    const costs = agreeWithLivePlanner(
      readPlanCosts(
        subject,
        plans.chosen,
        plans.forced,
        scopeInflation(tableGrowth([workload]), probe.scope),
      ),
      liveRatio,
      workload,
    );
    const costRatio = costRatioAt(costs, workload.scale?.growth ?? 1);
    const tableShare = probe.truth.eligible.size / workload.rows;
    const near = costRatio <= bars.planMargin || tableShare >= LARGE_SHARE;
    if (onlyIfNear && !near) return { chosen };
    return {
      chosen,
      forced: { ...(await runUnder(plans.forced, FORCE_INDEX)), costs, costRatio, tableShare, near },
    };
  };
}

/**
 * The application does not know the true answer, so it falls back whenever its result is shorter than its LIMIT. If no
 * one LIMIT says how many rows it wants, it is taken to know that.
 */
function looksShort(
  { resultKeys, returnedRows }: Pass,
  { truth: { exact } }: Probe,
  { resultLimit }: Query,
): boolean {
  if (!exact) return resultKeys.length < resultLimit;
  return resultLimit < Infinity ? returnedRows < resultLimit : resultKeys.length < exact.rows;
}

function agreeWithLivePlanner(
  costs: PlanCosts,
  liveRatio: number | undefined,
  { live, rows }: Workload,
): PlanCosts {
  if (!live || liveRatio === undefined) return costs;
  return { ...costs, correction: liveRatio / costRatioAt(costs, Math.max(1, live.rows / rows)) };
}

/** Plans a probe's statement and its fallback. If Postgres avoids a usable vector index, the plan that uses it is returned too. */
export async function explainProbe(subject: Subject, probe: Probe): Promise<ProbePlans> {
  const { fallback, exactOnPurpose } = subject;
  const chosen = await explain(subject, probe, {});
  checkSearchIsVisible(subject, chosen);
  // Of several searches, one may be on its index while another is not yet.
  const hasSeveral = subject.query.furtherSearches.length > 0;
  const isSettled = exactOnPurpose || (chosen.vectorIndexes.length > 0 && !hasSeveral);
  const forced = isSettled ? undefined : await explain(subject, probe, FORCE_INDEX);
  const scansIn = (plan: QueryPlan) => (plan.vectorIndexes.length > 0 ? distanceScans(plan).length : 0);
  return {
    chosen,
    forced: forced && scansIn(forced) > scansIn(chosen) ? forced : undefined,
    fallback: fallback && (await explain({ ...subject, statement: fallback }, probe, {})),
  };
}

/** Returns the forced run if the plan is close to flipping, and otherwise the chosen run. */
export function ifFlipped({ chosen, forced }: Observation): ProbeRun {
  return forced?.near ? forced : chosen;
}

export function toProbeResult({ chosen, forced }: Observation): ProbeResult {
  return {
    probe: chosen.probe,
    plan: chosen.first.plan,
    chosen: chosen.grade,
    forced: forced && {
      plan: forced.first.plan,
      grade: forced.grade,
      costRatio: forced.costRatio,
      near: forced.near,
    },
  };
}

/** Grades the vector search and the whole result, whichever have an answer. The worse decides each score. */
export function gradePass(
  { keys, resultKeys }: Pick<Pass, 'keys' | 'resultKeys'>,
  { ranked, exact, eligible }: Truth,
  { resultLimit }: Query,
): Grade {
  const ofSearch = ranked && gradeResult(keys, { ...ranked, eligible });
  const ofResult = exact && gradeResult(resultKeys, exact);
  if (!ofSearch || !ofResult) return (ofSearch ?? ofResult) as Grade;
  // Without a LIMIT, a full search may well give a group fewer than the exact one does.
  const shorter = resultLimit < Infinity && ofResult.fill < ofSearch.fill ? ofResult : ofSearch;
  return {
    ...shorter,
    recall: Math.min(ofSearch.recall, ofResult.recall),
    leaks: ofSearch.leaks,
    isOfInnerSearch: shorter === ofSearch,
  };
}

/** Without `eligible`, every row counts as one that the filters let through. */
export function gradeResult(
  keys: readonly string[],
  truth: Answer & Partial<Pick<Truth, 'eligible'>>,
): Grade {
  // A row that is returned twice counts as found once.
  const distinct = unique(keys);
  const countIn = (rows: { has(key: string): boolean }) => distinct.filter((key) => rows.has(key)).length;
  const eligible = truth.eligible ? countIn(truth.eligible) : distinct.length;
  return {
    rows: keys.length,
    trueRows: truth.rows,
    fill: Math.min(1, eligible / truth.rows),
    recall: Math.min(1, countIn(truth.nearest) / truth.k),
    precision: keys.length === 0 ? 1 : countIn(truth.answer) / keys.length,
    leaks: distinct.length - eligible,
  };
}

/** Sums up the grades, work and latency of several runs. */
export function scoreRuns(runs: readonly ProbeRun[], dimensions: number): Scores {
  const average = (value: (run: ProbeRun) => number) => mean(runs.map(value));
  const averageCount = (kind: keyof WorkCounts) =>
    average(({ first, second }) => first[kind] + (second?.[kind] ?? 0));
  const counts = {
    buffers: averageCount('buffers'),
    rowsRead: averageCount('rowsRead'),
    distances: averageCount('distances'),
  };
  const latencies = runs.map(latencyOf);
  return {
    probes: runs.length,
    rows: average((run) => run.grade.rows),
    trueRows: average((run) => run.grade.trueRows),
    firstPassRows: average((run) => run.first.keys.length),
    fill: average((run) => run.grade.fill),
    recall: average((run) => run.grade.recall),
    precision: average((run) => run.grade.precision),
    leaks: sum(runs.map((run) => run.grade.leaks)),
    emptyProbes: runs.filter((run) => run.grade.rows === 0).length,
    fallbacksFired: runs.filter((run) => run.second).length,
    scannedRows: average((run) => run.first.scannedRows),
    ...counts,
    work: computeWork(counts, dimensions),
    p50Ms: percentile(latencies, 50),
    p95Ms: percentile(latencies, 95),
  };
}

export function latencyOf({ first, second }: ProbeRun): number {
  return first.elapsedMs + (second?.elapsedMs ?? 0);
}
