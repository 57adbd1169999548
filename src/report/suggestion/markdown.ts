import { integer } from '../../words.js';
import { figure } from '../figures.js';
import { bullets, escape, folded, table } from '../markdown-syntax.js';
import { renderMarkdown } from '../markdown.js';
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

export function renderSuggestMarkdown(report: SuggestReport): string {
  const { growth, search } = report;
  const projected = growth.flatMap((each) => projectedLines(each, report));
  const steps = search.steps.map(({ name, outcome, work, reason }) => [
    name,
    outcome,
    figure(work, integer),
    reason,
  ]);
  return renderMarkdown(report, [
    ...(growth.length > 0
      ? [
          '## As the table grows: measured',
          ...ladderTables(growth).map(({ header, rows }) => table(header.map(escape), rows)),
          LADDER_KEY,
          bullets(growth.flatMap((each) => measuredLines(each, report))),
        ]
      : []),
    ...(projected.length > 0
      ? ['## As the table grows: projected, not measured', bullets(projected), PROJECTION_KEY]
      : []),
    '## The search',
    escape(searchSummary(report)),
    bullets(ownIndexLines(report)),
    steps.length > 0
      ? folded('What was tried, on one build', table(['candidate', 'outcome', 'work', 'why'], steps))
      : '',
  ]);
}
