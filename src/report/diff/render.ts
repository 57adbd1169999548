import { count, joinSections, WORK_TIE_FACTOR } from '../../core/index.js';
import { oneLine } from '../figures.js';
import { escapeMarkdown, markdownList, markdownTable } from '../markdown-syntax.js';
import { Terminal, type TextOptions } from '../terminal.js';
import type { DiffReport, SliceDiff } from './diff.js';
import { describeSides, DIFF_KEY, diffHeadline, diffTables } from './wording.js';

/** Slices that stayed as they were are only counted, and latency is left to the other formats. */
export function renderDiffText(diff: DiffReport, options: TextOptions): string {
  const terminal = new Terminal(options);
  const quiet = diff.candidates.flatMap(({ slices }) => slices).filter((slice) => !hasMoved(slice));
  const cells = (row: readonly string[]) => row.slice(0, -1).map(oneLine);
  return joinSections([
    [describeSides(diff), ...diff.differences].map((line) => terminal.paragraph(line)).join('\n'),
    ...diffTables(diff, hasMoved).map(({ title, header, rows }) =>
      [
        terminal.styled('bold', title),
        ...(rows.length > 0
          ? [
              terminal.table(
                cells(header),
                rows.map(cells),
                cells(header).map(() => 'left'),
              ),
            ]
          : []),
      ].join('\n'),
    ),
    terminal.styled(
      'dim',
      `${quiet.length > 0 ? `Not shown: ${count(quiet.length, 'slice')} with the same scores and about the same work. ` : ''}${DIFF_KEY}`,
    ),
    terminal.styled('bold', diffHeadline(diff)),
  ]);
}

export function renderDiffMarkdown(diff: DiffReport): string {
  return joinSections([
    `# ${escapeMarkdown(diffHeadline(diff))}`,
    escapeMarkdown(describeSides(diff)),
    markdownList(diff.differences),
    DIFF_KEY,
    ...diffTables(diff).flatMap(({ title, header, rows }) => [
      `## ${escapeMarkdown(title)}`,
      rows.length > 0 && markdownTable(header, rows),
    ]),
  ]);
}

function hasMoved({ change, before, after }: SliceDiff): boolean {
  if (change !== 'same' || !before || before.standing !== after?.standing) return true;
  return Math.max(before.work, after.work) > WORK_TIE_FACTOR * Math.min(before.work, after.work);
}
