// Compares the two sides on one slice over all of its builds: what each side scored, and whether the head regressed.
import { groupBy, mean, meetsBar } from '../../core/index.js';
import type { Probe } from '../../corpus/index.js';
import { sliceId, type Grade, type ProbeResult } from '../../measure/index.js';
import type { Bars } from '../../project/index.js';
import { hasIndex, type Index } from '../../sql/index.js';
import type { Difference } from './differences.js';
import {
  LARGE_DROP,
  MIN_DROP,
  proofProgress,
  testRegression,
  type RegressionStatus,
  type SideSimilarity,
} from './noise.js';
import type { SlicePair } from './pairs.js';
import type { PullRequest } from './pull-request.js';

/** The results of the same probes on both sides of one build, and the indexes that each side had. */
export interface PairedProbes {
  readonly head: { readonly indexes: readonly Index[] };
  readonly base: { readonly indexes: readonly Index[] } | undefined;
  readonly probes: readonly ProbePair[];
}

type ProbePair = Readonly<Record<'base' | 'head', ProbeResult>>;

export interface SliceComparison {
  readonly query: string;
  readonly corpus: string;
  readonly name: string;
  /** One for each build. */
  readonly pairs: readonly [SlicePair, ...SlicePair[]];
  /** Fill and recall under the chosen plan, and then the same if flipped. Empty if the base was not measured. */
  readonly scores: readonly ScoreChange[];
}

export interface ScoreChange {
  readonly metric: 'fill' | 'recall';
  /** Whether probes are scored under the vector index wherever the planner is close to choosing it. */
  readonly ifFlipped: boolean;
  readonly before: number;
  readonly after: number;
  readonly status: RegressionStatus;
  /** How close an open drop is to being proven, from 0 to 1. */
  readonly progress: number;
  /** Whether the base is less than `MIN_DROP` above the bar, so that even a tiny drop could cross it. */
  readonly isNearBar: boolean;
}

/** Two plans whose estimated costs are within this factor count as a tie. */
const COST_TIE = 1.25;

/** An edit to the statement is not in this list, since most such edits only select another column. */
const AFFECTS_SEARCH: readonly Difference['kind'][] = [
  'fallback',
  'setting',
  'parameter',
  'vector-index',
  'policy',
];

/** Groups the results of all builds by slice, and tests each slice for a regression. */
export function compareSlices(
  pairs: readonly SlicePair[],
  { head, differencesIn }: PullRequest,
): SliceComparison[] {
  return groupBy(pairs, (pair) => sliceId(pair.head)).map((own) => {
    const { corpus, trial, result } = own[0].head;
    const { query } = trial;
    const withBase = own.filter(({ probes }) => probes.length > 0);
    const scores =
      withBase.length > 0 ? compareScores(withBase, differencesIn(query), head.project.bars) : [];
    return { query, corpus, name: result.name, pairs: own, scores };
  });
}

/** Pairs each of the head's results with the base's result for the same probe. One that the base did not run is left out. */
export function pairProbes(
  base: readonly ProbeResult[],
  head: readonly ProbeResult[],
  isSame = (before: Probe, after: Probe) => before.number === after.number,
): ProbePair[] {
  return head.flatMap((after) => {
    const before = base.find(({ probe }) => isSame(probe, after.probe));
    return before ? { base: before, head: after } : [];
  });
}

/** The worst status among a slice's scores. */
export function sliceStatus({ scores }: SliceComparison): RegressionStatus {
  const statuses = scores.map(({ status }) => status);
  if (statuses.includes('fell')) return 'fell';
  return statuses.includes('open') ? 'open' : 'held';
}

/** Whether a difference is of a kind that is known to affect a search's results. */
export function affectsSearch({ kind }: Difference): boolean {
  return AFFECTS_SEARCH.includes(kind);
}

/**
 * Grades each probe on both sides. With a `planMargin`, a probe is graded under the vector index wherever the planner is
 * close to choosing it.
 *
 * Where the head is graded under the vector index and the base almost chose it, the base is graded under that index too.
 * Any starvation was already there, and only a cost estimate hid it.
 */
export function gradeBothSides(
  pair: PairedProbes,
  differences: readonly Difference[],
  planMargin: number | undefined,
): Record<'base' | 'head', Grade>[] {
  const gradeOf = ({ chosen, forced }: ProbeResult) => (planMargin && forced?.near ? forced.grade : chosen);
  return pair.probes.map((probe) => {
    const { base, head } = probe;
    const headChoosesIndex = head.plan.vectorIndexes.length > 0;
    // A head that really chooses the index loses rows today. That is excused only if the base was near to flipping.
    const isExcusable = headChoosesIndex ? base.forced?.near === true : gradeOf(head) !== head.chosen;
    const maxCostRatio = (planMargin ?? 1) * flipTolerance(pair, probe, differences);
    const baseAlmostChose = isExcusable && base.forced && base.forced.costRatio <= maxCostRatio;
    return { base: baseAlmostChose ? base.forced.grade : gradeOf(base), head: gradeOf(head) };
  });
}

function compareScores(
  pairs: readonly SlicePair[],
  differences: readonly Difference[],
  bars: Bars,
): ScoreChange[] {
  const similarity = sideSimilarity(pairs, differences);
  const isUnpairedScope =
    similarity === 'unpaired' && pairs.some(({ head }) => head.result.slice.isSingledOut);
  return [false, true].flatMap((ifFlipped) => {
    const builds = pairs.map((pair) =>
      gradeBothSides(pair, differences, ifFlipped ? bars.planMargin : undefined),
    );
    return (['fill', 'recall'] as const).map((metric) => {
      const meanScore = (side: 'base' | 'head') =>
        mean(builds.map((grades) => mean(grades.map((each) => each[side][metric]))));
      const before = meanScore('base');
      const after = meanScore('head');
      const drops = builds.map((grades) => grades.map(({ base, head }) => base[metric] - head[metric]));
      const baseMeets = meetsBar(before, bars[metric]);
      const headMeets = meetsBar(after, bars[metric]);
      // A plan that is not chosen matters only if it would miss a bar. A single scope with different rows on each side
      // is noisier than a class of scopes, so there only a newly missed bar or a large drop below the bar counts.
      const isIgnored =
        (ifFlipped && headMeets) ||
        (isUnpairedScope && (headMeets || (!baseMeets && before - after < LARGE_DROP)));
      const margin = baseMeets ? before - bars[metric] : Infinity;
      return {
        metric,
        ifFlipped,
        before,
        after,
        status: isIgnored ? 'held' : testRegression(drops, similarity, margin),
        progress: proofProgress(drops),
        isNearBar: margin < MIN_DROP,
      };
    });
  });
}

function sideSimilarity(pairs: readonly SlicePair[], differences: readonly Difference[]): SideSimilarity {
  if (pairs.some(({ pairing }) => pairing === 'unpaired')) return 'unpaired';
  if (!pairs.some(({ pairing }) => pairing === 'paired')) return 'shared';
  const isAffected =
    differences.some(affectsSearch) ||
    pairs.some((pair) =>
      pair.probes.some((probe) => usesChangedIndex(pair, probe) || asksForOtherRows(probe)),
    );
  return isAffected ? 'paired' : 'unaffected';
}

/** Whether the true answer or the set of eligible rows has another size, as after a change to a filter or the LIMIT. */
function asksForOtherRows({ base, head }: ProbePair): boolean {
  const before = base.probe.truth;
  const after = head.probe.truth;
  return before.rows !== after.rows || before.eligible.size !== after.eligible.size;
}

/** Whether the base's plan uses an index that the head lacks, or the head's plan uses a vector index that is new. */
function usesChangedIndex(pair: PairedProbes, { base, head }: ProbePair): boolean {
  return (
    base.plan.indexes.some((index) => !hasIndex(pair.head.indexes, index)) ||
    head.plan.vectorIndexes.some((index) => !hasIndex(pair.base?.indexes, index))
  );
}

/**
 * How many times costlier than its chosen plan the base's vector index may be, for a flip to that index not to be blamed
 * on the pull request. There is no limit if only the schema or other indexes changed, since even a new column moves every
 * cost. There is no tolerance if a setting or one of the plan's indexes changed.
 */
function flipTolerance(pair: PairedProbes, probe: ProbePair, differences: readonly Difference[]): number {
  const kinds = differences.map(({ kind }) => kind);
  if (kinds.includes('setting') || usesChangedIndex(pair, probe)) return 1;
  return kinds.every((kind) => kind === 'schema' || kind === 'index') ? Infinity : COST_TIE;
}
