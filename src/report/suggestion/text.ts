import { BASELINE } from '../../project/candidate.js';
import { oneLine } from '../figures.js';
import { Terminal, type TextOptions } from '../terminal.js';
import { renderText } from '../text.js';
import type { SuggestReport } from './report.js';
import {
  LADDER_KEY,
  ladderTables,
  measuredLines,
  ownIndexLines,
  projectedLines,
  PROJECTION_KEY,
  searchSummary,
} from './words.js';

/** The turns of the finalists that lost are left to the full report. */
export function renderSuggestText(report: SuggestReport, options: TextOptions): string {
  const terminal = new Terminal(options);
  const shown = report.growth.filter(({ candidate }) =>
    [BASELINE, report.recommendation.candidate].includes(candidate),
  );
  const items = (lines: readonly string[]) => lines.map((line) => terminal.paragraph(line, '  ').trimStart());
  const key = (text: string) => terminal.paint('dim', terminal.paragraph(text));

  const tables = ladderTables(report.growth).map(({ header, rows }) =>
    terminal.table(
      header.map(oneLine),
      rows.map((cells) => cells.map(oneLine)),
      header.map((_, column) => (column === 0 ? 'left' : 'right')),
    ),
  );
  const measured = items(shown.flatMap((growth) => measuredLines(growth, report)));
  const projected = items(shown.flatMap((growth) => projectedLines(growth, report)));
  return renderText(report, options, [
    terminal.paragraph(searchSummary(report)),
    tables.length > 0 &&
      [
        terminal.paint('bold', 'As the table grows: measured'),
        tables.join('\n\n'),
        key(LADDER_KEY),
        ...measured,
      ].join('\n'),
    projected.length > 0 &&
      [
        terminal.paint('bold', 'As the table grows: projected, not measured'),
        ...projected,
        key(PROJECTION_KEY),
      ].join('\n'),
    items(ownIndexLines(report)).join('\n'),
  ]);
}
