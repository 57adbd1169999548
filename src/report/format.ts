import { renderGenerateMarkdown, renderGenerateText } from './generate.js';
import { renderLintMarkdown, renderLintText } from './lint.js';
import { renderMarkdown } from './markdown.js';
import type { GenerateReport, LintReport, Report } from './report.js';
import type { TextOptions } from './terminal.js';
import { renderText } from './text.js';

export const FORMATS = ['text', 'json', 'markdown'] as const;
export type Format = (typeof FORMATS)[number];

export function formatReport(
  report: Report | LintReport | GenerateReport,
  format: Format,
  { width = 100, colour = false }: Partial<TextOptions> = {},
): string {
  if (format === 'json') return `${JSON.stringify(report, null, 2)}\n`;
  const text = format === 'text' ? { width, colour } : undefined;
  if ('candidates' in report) return text ? renderText(report, text) : renderMarkdown(report);
  if ('outcome' in report) return text ? renderGenerateText(report, text) : renderGenerateMarkdown(report);
  return text ? renderLintText(report, text) : renderLintMarkdown(report);
}
