// What every format says of two reports.
import { BASELINE, formatDuration, integer, score } from '../../core/index.js';
import { SCORE_NAMES } from '../standing.js';
import { sliceTitle, type TextTable } from '../tables.js';
import {
  CLEAR_GAP,
  type CandidateDiff,
  type DiffReport,
  type Run,
  type SliceDiff,
  type SliceSide,
} from './diff.js';

export const DIFF_KEY = `Recall and fill are of the worst build, and in brackets with the index forced. Recalls at two values of k are not compared. Builds are random, so a slice is better or worse only where one of those differs by ${CLEAR_GAP} between every build of one run and every build of the other. A smaller move is unclear: advisor check measures two versions side by side, until it can tell.`;

export function diffHeadline({ before, after }: DiffReport): string {
  const choice = ({ recommended }: Run) =>
    recommended === null ? 'nothing passes' : recommended === BASELINE ? 'no change' : recommended;
  return before.recommended === after.recommended
    ? `The recommendation stands: ${choice(after)}`
    : `The recommendation went from "${choice(before)}" to "${choice(after)}"`;
}

export function describeSides({ before, after }: DiffReport): string {
  return `From run ${before.id} to run ${after.id}.`;
}

/** One for each candidate, with the slices that `isShown` takes. */
export function diffTables(
  { candidates }: DiffReport,
  isShown: (slice: SliceDiff) => boolean = () => true,
): (TextTable & { title: string })[] {
  return candidates.map((candidate) => ({
    title: titleOf(candidate),
    header: ['slice', 'change', 'bars', 'recall', 'fill', 'work', 'p95'],
    rows: candidate.slices.filter(isShown).map(rowOf),
  }));
}

function titleOf({ name, before, after }: CandidateDiff): string {
  if (before === null) return `${name}: new, ${after ?? ''}`;
  if (after === null) return `${name}: gone, was ${before}`;
  return `${name}: ${before === after ? `${after}, as before` : `${before} -> ${after}`}`;
}

function rowOf(slice: SliceDiff): string[] {
  const both = (format: (side: SliceSide) => string) => {
    const [before, after] = [slice.before, slice.after].map((side) => side && format(side));
    return before && after && before !== after ? `${before} -> ${after}` : (after ?? before ?? '');
  };
  return [
    sliceTitle(slice),
    slice.change,
    both(({ standing }) => standing),
    ...SCORE_NAMES.map((name) =>
      both(
        (side) =>
          `${score(side[name])}${side.forced[name] < side[name] - 0.005 ? ` (${score(side.forced[name])})` : ''}`,
      ),
    ),
    both(({ work }) => integer(work)),
    both(({ p95Ms }) => formatDuration(p95Ms)),
  ];
}
