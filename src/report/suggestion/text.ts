import { BASELINE, type SuggestReport } from '../../core/index.js';
import { oneLine } from '../figures.js';
import type { TextTable } from '../tables.js';
import { Terminal, type TextOptions } from '../terminal.js';
import { renderText } from '../text.js';
import { growthSections } from './growth.js';
import { ownIndexLines, searchSummary } from './search.js';

/** The turns of the finalists that lost are left to the full report. */
export function renderSuggestText(report: SuggestReport, options: TextOptions): string {
  const terminal = new Terminal(options);
  const items = (lines: readonly string[]) => lines.map((line) => terminal.item(line));
  const table = ({ header, rows }: TextTable) =>
    terminal.table(
      header.map(oneLine),
      rows.map((cells) => cells.map(oneLine)),
      header.map((_, column) => (column === 0 ? 'left' : 'right')),
    );

  const isTold = (name: string) => [BASELINE, report.recommendation.candidate].includes(name);
  const sections = growthSections(report, isTold).map(({ title, tables, key, lines }) =>
    [
      terminal.styled('bold', title),
      tables.map(table).join('\n\n'),
      terminal.styled('dim', key),
      ...items(lines),
    ]
      .filter(Boolean)
      .join('\n'),
  );
  return renderText(report, options, [
    terminal.paragraph(searchSummary(report)),
    ...sections,
    items(ownIndexLines(report)).join('\n'),
  ]);
}
