// unproven: the head meets the bars on what was measured, but the pull request puts them in doubt at production's size.
// A lower scan budget or a narrower scan can cost nothing in a small table, and much in a large one.
import { uniqueBy } from '../../../core/index.js';
import {
  applyWaiver,
  judgeAtSize,
  judgeSlice,
  sizeFinding,
  type FindingDraft,
} from '../../../measure/index.js';
import { attributeToChange } from '../findings.js';
import { MIN_DROP } from '../noise.js';
import type { SlicePair } from '../pairs.js';
import { reviewsOf, type PullRequest } from '../pull-request.js';

/** Two builds of the same rows give low ends that differ by about this much, so a smaller fall within doubt is not reported. */
const NOISE = 0.05;

/** `pairs` are one statement's results on the usual builds, and `hardPairs` those on hard vectors. */
export function unproven(
  pairs: readonly [SlicePair, ...SlicePair[]],
  hardPairs: readonly SlicePair[],
  { head, differencesIn }: PullRequest,
): FindingDraft[] {
  const { project } = head;
  const { query } = pairs[0].head.trial;
  // A bar that is missed on what was measured has a finding of its own.
  if (pairs.some((pair) => judgeSlice(pair.head, project).misses.length > 0)) return [];

  const judgeSide = (side: 'base' | 'head') => {
    const trialsIn = (some: readonly SlicePair[]) =>
      uniqueBy(
        some.flatMap((pair) => pair[side] ?? []),
        ({ trial }) => trial,
      ).map(({ corpus, trial }) => ({
        corpus,
        queries: [trial],
      }));
    // Without slices, latency is not projected. Timing is too noisy to blame on a pull request.
    return judgeAtSize({ trials: trialsIn(pairs), lowTrials: trialsIn(hardPairs) }, [], project);
  };
  const after = judgeSide('head');
  const before = pairs.some(({ base }) => base) ? judgeSide('base') : undefined;
  const differences = differencesIn(query);
  if (before && differences.every(({ kind }) => kind === 'schema')) return [];

  const newDoubts = after.doubts.filter(({ score }) => {
    if (!before || score === 'latency') return !before;
    const wasProven = !before.doubts.some((each) => each.score === score);
    return before[score].low - after[score].low >= (wasProven ? MIN_DROP : NOISE);
  });
  const doubt = newDoubts.find(({ isCertain }) => isCertain) ?? newDoubts[0];
  if (!doubt) return [];
  const finding = sizeFinding(doubt, reviewsOf(head, query));
  const fails = doubt.isCertain && !before?.doubts.some(({ isCertain }) => isCertain);
  const graded = fails ? finding : ({ ...finding, rule: 'unproven', severity: 'warning' } as const);
  return [applyWaiver(attributeToChange(graded, differences), project.waivers)];
}
