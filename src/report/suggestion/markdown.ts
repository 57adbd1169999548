import { integer } from '../../words.js';
import { figure } from '../figures.js';
import { bullets, escape, folded, table } from '../markdown-syntax.js';
import { renderMarkdown } from '../markdown.js';
import { growthSections } from './growth.js';
import type { SuggestReport } from './report.js';
import { ownIndexLines, searchSummary } from './search.js';

export function renderSuggestMarkdown(report: SuggestReport): string {
  const steps = report.search.steps.map(({ name, outcome, work, reason }) => [
    name,
    outcome,
    figure(work, integer),
    reason,
  ]);
  return renderMarkdown(report, [
    ...growthSections(report, () => true).flatMap(({ title, tables, key, lines }) => [
      `## ${title}`,
      ...tables.map(({ header, rows }) => table(header.map(escape), rows)),
      key,
      bullets(lines),
    ]),
    '## The search',
    escape(searchSummary(report)),
    bullets(ownIndexLines(report)),
    steps.length > 0
      ? folded('What was tried, on one build', table(['candidate', 'outcome', 'work', 'why'], steps))
      : '',
  ]);
}
