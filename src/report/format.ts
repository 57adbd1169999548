import {
  asJson,
  type CheckReport,
  type GenerateReport,
  type LintReport,
  type Report,
  type SuggestReport,
} from '../core/index.js';
import { renderJunit } from './check/junit.js';
import { renderCheckMarkdown } from './check/markdown.js';
import { renderSarif } from './check/sarif.js';
import { renderCheckText } from './check/text.js';
import type { DiffReport } from './diff/diff.js';
import { renderGenerateMarkdown, renderGenerateText } from './generate.js';
import { renderLintMarkdown, renderLintText } from './lint.js';
import { renderMarkdown } from './markdown.js';
import { renderSuggestMarkdown } from './suggestion/markdown.js';
import { renderSuggestText } from './suggestion/text.js';
import type { TextOptions } from './terminal.js';
import { renderText } from './text.js';

export const REPORT_FORMATS = ['text', 'json', 'markdown'] as const;
export type ReportFormat = (typeof REPORT_FORMATS)[number];

export const CHECK_FORMATS = [...REPORT_FORMATS, 'sarif', 'junit'] as const;
export type CheckFormat = (typeof CHECK_FORMATS)[number];

/** The forms that a check has even when it could not measure. */
export const CHECK_RENDERERS = { markdown: renderCheckMarkdown, sarif: renderSarif, junit: renderJunit };

type AnyReport = Report | SuggestReport | LintReport | GenerateReport | CheckReport;

export function formatReport(
  report: CheckReport,
  format: CheckFormat,
  options?: Partial<TextOptions>,
): string;
export function formatReport(report: AnyReport, format: ReportFormat, options?: Partial<TextOptions>): string;
export function formatReport(
  report: AnyReport,
  format: CheckFormat,
  { width = 100, proseWidth, colour = false }: Partial<TextOptions> = {},
): string {
  if (format === 'json') return asJson(report);
  const options = { width, proseWidth, colour };
  if ('base' in report) {
    return format === 'text' ? renderCheckText(report, options) : CHECK_RENDERERS[format](report);
  }
  const text = format === 'text' ? options : undefined;
  if ('search' in report) return text ? renderSuggestText(report, text) : renderSuggestMarkdown(report);
  if ('candidates' in report) return text ? renderText(report, text) : renderMarkdown(report);
  if ('outcome' in report) return text ? renderGenerateText(report, text) : renderGenerateMarkdown(report);
  return text ? renderLintText(report, text) : renderLintMarkdown(report);
}

/** One self-contained page. It is apart from `formatReport` so that only a caller who draws loads the plotting library. */
export async function formatHtml(report: Report | SuggestReport): Promise<string> {
  return (await import('./html/report.js')).renderHtml(report);
}

export async function formatDiffHtml(diff: DiffReport): Promise<string> {
  return (await import('./html/diff.js')).renderDiffHtml(diff);
}
