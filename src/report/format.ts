import { renderLintMarkdown, renderLintText } from './lint.js';
import { renderMarkdown } from './markdown.js';
import type { LintReport, Report } from './report.js';
import type { TextOptions } from './terminal.js';
import { renderText } from './text.js';

export const FORMATS = ['text', 'json', 'markdown'] as const;
export type Format = (typeof FORMATS)[number];

export function formatReport(
  report: Report | LintReport,
  format: Format,
  { width = 100, colour = false }: Partial<TextOptions> = {},
): string {
  switch (format) {
    case 'text':
      return 'candidates' in report
        ? renderText(report, { width, colour })
        : renderLintText(report, { width, colour });
    case 'json':
      return `${JSON.stringify(report, null, 2)}\n`;
    case 'markdown':
      return 'candidates' in report ? renderMarkdown(report) : renderLintMarkdown(report);
  }
}
