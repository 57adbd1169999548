// One slice over all of its builds: what each side scored, and whether the head fell.
import { groupBy } from '../collections.js';
import type { Reading } from '../measure/observe.js';
import { meets, type Grade } from '../measure/score.js';
import type { Bars } from '../project/config.js';
import { hasIndex } from '../sandbox/catalog.js';
import { mean } from '../statistics.js';
import type { Difference } from './differences.js';
import { promiseOf, standingOf, type Likeness, type Standing } from './noise.js';
import type { Pair } from './pairs.js';

export interface Contrast {
  readonly query: string;
  readonly corpus: string;
  readonly name: string;
  readonly pairs: readonly [Pair, ...Pair[]];
  /** Gravest first. None where the base was not measured. */
  readonly scores: readonly ScoreChange[];
}

export interface ScoreChange {
  readonly measure: 'fill' | 'recall';
  /** Whether it is under the vector index wherever the planner is near to taking that. */
  readonly ifFlipped: boolean;
  readonly before: number;
  readonly after: number;
  readonly standing: Standing;
  /** While it is open, how near it is to being proven. */
  readonly promise: number;
}

/** Plans that are costed this near to each other are a toss-up. */
const TOSS_UP = 1.25;

/** An edit to the statement is not among them, since most only select another column. */
const CAUSES: readonly Difference['kind'][] = ['fallback', 'setting', 'parameter', 'vector-index', 'policy'];

export function contrastsOf(
  pairs: readonly Pair[],
  differencesIn: (query: string) => readonly Difference[],
  bars: Bars,
): Contrast[] {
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

export function standingOfSlice({ scores }: Contrast): Standing {
  return (
    (['fell', 'open'] as const).find((each) => scores.some(({ standing }) => standing === each)) ?? 'held'
  );
}

function scoresOf(pairs: readonly Pair[], differences: readonly Difference[], bars: Bars): ScoreChange[] {
  const likeness = likenessOf(pairs, differences);
  return [false, true].flatMap((ifFlipped) => {
    const builds = pairs.map((pair) =>
      pair.readings.map(({ base, head }) =>
        gradesOf(
          base,
          head,
          ifFlipped ? bars.planMargin : undefined,
          slackFor(pair, base, head, differences),
        ),
      ),
    );
    return (['fill', 'recall'] as const).map((measure) => {
      const meanOf = (side: 'base' | 'head') =>
        mean(builds.map((grades) => mean(grades.map((each) => each[side][measure]))));
      const [before, after] = [meanOf('base'), meanOf('head')];
      const falls = builds.map((grades) => grades.map(({ base, head }) => base[measure] - head[measure]));
      // A plan that is not taken matters only where it would miss a bar.
      const isMoot = ifFlipped && meets(after, bars[measure]);
      return {
        measure,
        ifFlipped,
        before,
        after,
        standing: isMoot ? 'held' : standingOf(falls, likeness),
        promise: promiseOf(falls),
      };
    });
  });
}

function likenessOf(pairs: readonly Pair[], differences: readonly Difference[]): Likeness {
  if (pairs.some(({ pairing }) => pairing === 'unpaired')) return 'unpaired';
  if (!pairs.some(({ pairing }) => pairing === 'paired')) return 'shared';
  const hasCause =
    differences.some(({ kind }) => CAUSES.includes(kind)) ||
    pairs.some((pair) =>
      pair.readings.some(({ base, head }) => swapsIndex(pair, base, head) || asksForOtherRows(base, head)),
    );
  return hasCause ? 'paired' : 'twins';
}

/** As another filter or LIMIT does. */
function asksForOtherRows(
  { probe: { truth: before } }: Reading,
  { probe: { truth: after } }: Reading,
): boolean {
  return before.rows !== after.rows || before.eligible.size !== after.eligible.size;
}

/** Whether the base's plan takes an index that is gone, or the head's a vector index that is new. */
function swapsIndex(pair: Pair, base: Reading, head: Reading): boolean {
  return (
    base.plan.indexes.some((index) => !hasIndex(pair.head.indexes, index)) ||
    head.plan.vectorIndexes.some((index) => !hasIndex(pair.base?.indexes, index))
  );
}

/**
 * Where the head takes the vector index and the base all but did, the base is graded under that index
 * too: the starvation was there already, and only a cost estimate hid it.
 */
function gradesOf(
  base: Reading,
  head: Reading,
  margin: number | undefined,
  slack: number,
): Record<'base' | 'head', Grade> {
  const gradeOf = ({ chosen, forced }: Reading) => (margin && forced?.near ? forced.grade : chosen);
  const takesIndex = head.plan.vectorIndexes.length > 0 || gradeOf(head) !== head.chosen;
  const allButDid = takesIndex && base.forced && base.forced.costRatio <= (margin ?? 1) * slack;
  return { base: allButDid ? base.forced.grade : gradeOf(base), head: gradeOf(head) };
}

/** How far the base may be from flipping for a flip to be no doing of the change. A new column moves every cost. */
function slackFor(pair: Pair, base: Reading, head: Reading, differences: readonly Difference[]): number {
  const kinds = differences.map(({ kind }) => kind);
  if (kinds.includes('setting') || swapsIndex(pair, base, head)) return 1;
  return kinds.every((kind) => kind === 'schema' || kind === 'index') ? Infinity : TOSS_UP;
}
