// One slice over all of its builds: what each side scored, and whether the head fell.
import { groupBy, mean, meetsBar } from '../../core/index.js';
import type { Grade, ProbeResult } from '../../measure/index.js';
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

/** The same probes on both sides of one build. */
export interface PairedProbes {
  readonly head: { readonly indexes: readonly Index[] };
  readonly base: { readonly indexes: readonly Index[] } | undefined;
  readonly readings: readonly { readonly base: ProbeResult; readonly head: ProbeResult }[];
}

export interface SliceComparison {
  readonly query: string;
  readonly corpus: string;
  readonly name: string;
  readonly pairs: readonly [SlicePair, ...SlicePair[]];
  /** Gravest first. None where the base was not measured. */
  readonly scores: readonly ScoreChange[];
}

export interface ScoreChange {
  readonly measure: 'fill' | 'recall';
  /** Whether it is under the vector index wherever the planner is near to taking that. */
  readonly ifFlipped: boolean;
  readonly before: number;
  readonly after: number;
  readonly standing: RegressionStatus;
  /** While it is open, how near it is to being proven. */
  readonly promise: number;
  /** Whether the base is so near above the bar that even the smallest fall could cross it. */
  readonly isNearBar: boolean;
}

/** Plans that are costed this near to each other are a toss-up. */
const TOSS_UP = 1.25;

/** An edit to the statement is not among them, since most only select another column. */
const CAUSES: readonly Difference['kind'][] = ['fallback', 'setting', 'parameter', 'vector-index', 'policy'];

/** Whether a difference is known to bear on a search's results. */
export function affectsSearch({ kind }: Difference): boolean {
  return CAUSES.includes(kind);
}

export function compareSlices(
  pairs: readonly SlicePair[],
  differencesIn: (query: string) => readonly Difference[],
  bars: Bars,
): SliceComparison[] {
  return groupBy(pairs, ({ corpus, head }) =>
    JSON.stringify([head.trial.query, corpus, head.result.name]),
  ).map((own) => {
    const [{ corpus, head }] = own;
    const { query } = head.trial;
    const measured = own.filter(({ readings }) => readings.length > 0);
    const scores = measured.length > 0 ? scoresOf(measured, differencesIn(query), bars) : [];
    return { query, corpus, name: head.result.name, pairs: own, scores };
  });
}

export function sliceStatus({ scores }: SliceComparison): RegressionStatus {
  return (
    (['fell', 'open'] as const).find((each) => scores.some(({ standing }) => standing === each)) ?? 'held'
  );
}

function scoresOf(
  pairs: readonly SlicePair[],
  differences: readonly Difference[],
  bars: Bars,
): ScoreChange[] {
  const likeness = likenessOf(pairs, differences);
  const isLoneAndUnpaired =
    likeness === 'unpaired' && pairs.some(({ head }) => head.result.slice.isSingledOut);
  return [false, true].flatMap((ifFlipped) => {
    const builds = pairs.map((pair) =>
      gradeBothSides(pair, differences, ifFlipped ? bars.planMargin : undefined),
    );
    return (['fill', 'recall'] as const).map((measure) => {
      const meanOf = (side: 'base' | 'head') =>
        mean(builds.map((grades) => mean(grades.map((each) => each[side][measure]))));
      const [before, after] = [meanOf('base'), meanOf('head')];
      const falls = builds.map((grades) => grades.map(({ base, head }) => base[measure] - head[measure]));
      const [hadMet, isMet] = [meetsBar(before, bars[measure]), meetsBar(after, bars[measure])];
      // A plan that is not taken matters only where it would miss a bar. One scope's rows that were drawn
      // apart differ more than a class's do, so there only a newly missed bar or a large fall counts.
      const isMoot =
        (ifFlipped && isMet) || (isLoneAndUnpaired && (isMet || (!hadMet && before - after < LARGE_DROP)));
      const room = hadMet ? before - bars[measure] : Infinity;
      return {
        measure,
        ifFlipped,
        before,
        after,
        standing: isMoot ? 'held' : testRegression(falls, likeness, room),
        promise: proofProgress(falls),
        isNearBar: room < MIN_DROP,
      };
    });
  });
}

function likenessOf(pairs: readonly SlicePair[], differences: readonly Difference[]): SideSimilarity {
  if (pairs.some(({ pairing }) => pairing === 'unpaired')) return 'unpaired';
  if (!pairs.some(({ pairing }) => pairing === 'paired')) return 'shared';
  const hasCause =
    differences.some(affectsSearch) ||
    pairs.some((pair) =>
      pair.readings.some(({ base, head }) => swapsIndex(pair, base, head) || asksForOtherRows(base, head)),
    );
  return hasCause ? 'paired' : 'twins';
}

/** As another filter or LIMIT does. */
function asksForOtherRows(
  { probe: { truth: before } }: ProbeResult,
  { probe: { truth: after } }: ProbeResult,
): boolean {
  return before.rows !== after.rows || before.eligible.size !== after.eligible.size;
}

/** Whether the base's plan takes an index that is gone, or the head's a vector index that is new. */
function swapsIndex(pair: PairedProbes, base: ProbeResult, head: ProbeResult): boolean {
  return (
    base.plan.indexes.some((index) => !hasIndex(pair.head.indexes, index)) ||
    head.plan.vectorIndexes.some((index) => !hasIndex(pair.base?.indexes, index))
  );
}

/** Each probe's grade on both sides. With a `margin`, it is under the vector index wherever the planner is near to that. */
export function gradeBothSides(
  pair: PairedProbes,
  differences: readonly Difference[],
  margin: number | undefined,
): Record<'base' | 'head', Grade>[] {
  return pair.readings.map(({ base, head }) =>
    gradesOf(base, head, margin, slackFor(pair, base, head, differences)),
  );
}

/**
 * Where the head takes the vector index and the base all but did, the base is graded under that index
 * too: the starvation was there already, and only a cost estimate hid it.
 */
function gradesOf(
  base: ProbeResult,
  head: ProbeResult,
  margin: number | undefined,
  slack: number,
): Record<'base' | 'head', Grade> {
  const gradeOf = ({ chosen, forced }: ProbeResult) => (margin && forced?.near ? forced.grade : chosen);
  const takesIndex = head.plan.vectorIndexes.length > 0 || gradeOf(head) !== head.chosen;
  // Rows that are lost today are excused only if the base was itself near enough to flipping to be judged on that.
  const isExcusable = head.plan.vectorIndexes.length === 0 || base.forced?.near === true;
  const allButDid =
    takesIndex && isExcusable && base.forced && base.forced.costRatio <= (margin ?? 1) * slack;
  return { base: allButDid ? base.forced.grade : gradeOf(base), head: gradeOf(head) };
}

/** How far the base may be from flipping for a flip to be no doing of the change. A new column moves every cost. */
function slackFor(
  pair: PairedProbes,
  base: ProbeResult,
  head: ProbeResult,
  differences: readonly Difference[],
): number {
  const kinds = differences.map(({ kind }) => kind);
  if (kinds.includes('setting') || swapsIndex(pair, base, head)) return 1;
  return kinds.every((kind) => kind === 'schema' || kind === 'index') ? Infinity : TOSS_UP;
}
