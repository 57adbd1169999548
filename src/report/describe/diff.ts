// The details of the comparison of two stored reports. The short form leaves out latency, and only counts unchanged slices.
import {
  BASELINE,
  count,
  formatDuration,
  formatInteger,
  formatScore,
  WORK_TIE_FACTOR,
} from '../../core/index.js';
import {
  CLEAR_GAP,
  type CandidateDiff,
  type ComparedRun,
  type DiffReport,
  type SliceDiff,
  type SliceSide,
} from '../diff.js';
import { doc, type DocumentContent, type DocumentForm } from '../document.js';
import { SCORE_NAMES, SCORES_KEY, sliceTitle, WORK_KEY, type ScoreName } from '../figures.js';

export const DIFF_KEY = `A slice is one kind of search on one set of rows. ${SCORES_KEY} ${WORK_KEY} Recall and fill are of the worst build, and in brackets with the index forced. Recalls at two values of k are not compared. Builds are random, so a slice is better or worse only where one of those differs by ${CLEAR_GAP} between every build of one run and every build of the other. A smaller move is unclear: advisor check measures two versions side by side, until it can tell.`;

export function describeDiffReport(diff: DiffReport, form: DocumentForm): DocumentContent {
  const { isLong } = form;
  const hidden = diff.candidates.flatMap(({ slices }) => slices).filter((slice) => !hasChanged(slice)).length;
  const omission =
    hidden > 0 ? `Not shown: ${count(hidden, 'slice')} with the same scores and about the same work. ` : '';
  const details = [
    doc.list(diff.differences),
    diffTables(diff, form).map((table) => doc.group(doc.heading(2, table.title), doc.table(table))),
    doc.paragraph(isLong ? DIFF_KEY : omission + DIFF_KEY, { style: 'dim' }),
  ];
  return isLong ? doc.details('Each kind of search', details) : details;
}

export function diffHeadline({ before, after }: DiffReport): string {
  const choice = ({ recommended }: ComparedRun) =>
    recommended === null ? 'nothing passes' : recommended === BASELINE ? 'no change' : recommended;
  return before.recommended === after.recommended
    ? `The recommendation stands: ${choice(after)}`
    : `The recommendation went from "${choice(before)}" to "${choice(after)}"`;
}

export function describeComparedRuns({ before, after }: DiffReport): string {
  return `From run ${before.id} to run ${after.id}.`;
}

/** A table of slices for each candidate. */
export function diffTables({ candidates }: DiffReport, { isLong }: DocumentForm) {
  const shownColumns = (cells: string[]) => (isLong ? cells : cells.slice(0, -1));
  return candidates.map((candidate) => ({
    title: candidateTitle(candidate),
    header: shownColumns(['slice', 'change', 'bars', 'recall', 'fill', 'work', 'p95']),
    rows: candidate.slices
      .filter((slice) => isLong || hasChanged(slice))
      .map((slice) => shownColumns(sliceRow(slice))),
  }));
}

function hasChanged({ change, before, after }: SliceDiff): boolean {
  if (change !== 'same' || !before || before.standing !== after?.standing) return true;
  return Math.max(before.work, after.work) > WORK_TIE_FACTOR * Math.min(before.work, after.work);
}

export function candidateTitle({ name, before, after }: CandidateDiff): string {
  if (before === null) return `${name}: new, ${after ?? ''}`;
  if (after === null) return `${name}: gone, was ${before}`;
  return `${name}: ${before === after ? `${after}, as before` : `${before} -> ${after}`}`;
}

function sliceRow(slice: SliceDiff): string[] {
  const cell = (format: (side: SliceSide) => string) => {
    const before = slice.before && format(slice.before);
    const after = slice.after && format(slice.after);
    return before && after && before !== after ? `${before} -> ${after}` : (after ?? before ?? '');
  };
  const withForced = (side: SliceSide, name: ScoreName) =>
    `${formatScore(side[name])}${side.forced[name] < side[name] - 0.005 ? ` (${formatScore(side.forced[name])})` : ''}`;
  return [
    sliceTitle(slice),
    slice.change,
    cell(({ standing }) => standing),
    ...SCORE_NAMES.map((name) => cell((side) => withForced(side, name))),
    cell(({ work }) => formatInteger(work)),
    cell(({ p95Ms }) => formatDuration(p95Ms)),
  ];
}
