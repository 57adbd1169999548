import { integer, type SuggestReport } from '../../core/index.js';
import { formatFigure } from '../figures.js';
import { escapeMarkdown, markdownDetails, markdownList, markdownTable } from '../markdown-syntax.js';
import { renderMarkdown } from '../markdown.js';
import { growthSections } from './growth.js';
import { ownIndexLines, searchSummary } from './search.js';

export function renderSuggestMarkdown(report: SuggestReport): string {
  const steps = report.search.steps.map(({ name, outcome, work, reason }) => [
    name,
    outcome,
    formatFigure(work, integer),
    reason,
  ]);
  return renderMarkdown(report, [
    ...growthSections(report, () => true).flatMap(({ title, tables, key, lines }) => [
      `## ${title}`,
      ...tables.map(({ header, rows }) => markdownTable(header.map(escapeMarkdown), rows)),
      key,
      markdownList(lines),
    ]),
    '## The search',
    escapeMarkdown(searchSummary(report)),
    markdownList(ownIndexLines(report)),
    steps.length > 0
      ? markdownDetails(
          'What was tried, on one build',
          markdownTable(['candidate', 'outcome', 'work', 'why'], steps),
        )
      : '',
  ]);
}
