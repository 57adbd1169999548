// Turns a report into any of its output formats.
import {
  asJson,
  type AuditReport,
  type CaptureReport,
  type CheckReport,
  type GenerateReport,
  type InitReport,
  type LintReport,
  type ReplayReport,
  type Report,
  type StoredReport,
  type SuggestReport,
} from '../core/index.js';
import { renderJunit } from './ci/junit.js';
import { renderPrometheus } from './ci/prometheus.js';
import { renderSarif } from './ci/sarif.js';
import { describeAuditReport } from './describe/audit.js';
import { describeCaptureReport } from './describe/capture.js';
import { describeCheckReport, renderCheckComment } from './describe/check.js';
import { describeDiffReport } from './describe/diff.js';
import { describeEvaluateReport } from './describe/evaluate.js';
import { describeGenerateReport } from './describe/generate.js';
import { describeInitReport } from './describe/init.js';
import { describeLintReport } from './describe/lint.js';
import { describeReplayReport } from './describe/replay.js';
import { describeSuggestReport } from './describe/suggest.js';
import type { DiffReport } from './diff.js';
import type { DocumentForm, ReportDocument } from './document.js';
import { printMarkdown } from './markdown.js';
import { Terminal, type TextOptions } from './terminal.js';

export const REPORT_FORMATS = ['text', 'json', 'markdown'] as const;
export type ReportFormat = (typeof REPORT_FORMATS)[number];

export const CHECK_FORMATS = [...REPORT_FORMATS, 'sarif', 'junit'] as const;
export type CheckFormat = (typeof CHECK_FORMATS)[number];

export const AUDIT_FORMATS = [...REPORT_FORMATS, 'html', 'prometheus'] as const;
export type AuditFormat = (typeof AUDIT_FORMATS)[number];

/** The formats that CI reads. They can also show a check that could not measure. */
export const CHECK_RENDERERS = { markdown: renderCheckComment, sarif: renderSarif, junit: renderJunit };

export type AnyReport =
  | Report
  | SuggestReport
  | InitReport
  | CaptureReport
  | LintReport
  | GenerateReport
  | CheckReport
  | ReplayReport
  | DiffReport
  | AuditReport;

/** Formats the report of any command. The JSON is the object as it was given. */
export function formatReport(
  report: CheckReport,
  format: CheckFormat,
  options?: Partial<TextOptions>,
): string;
export function formatReport(
  report: AuditReport,
  format: Exclude<AuditFormat, 'html'>,
  options?: Partial<TextOptions>,
): string;
export function formatReport(report: AnyReport, format: ReportFormat, options?: Partial<TextOptions>): string;
export function formatReport(
  given: AnyReport,
  format: CheckFormat | 'prometheus',
  { width = 100, proseWidth, colour = false }: Partial<TextOptions> = {},
): string {
  if (format === 'json') return asJson(given);
  const report = withKind<AnyReport>(given);
  if (format === 'text') {
    return new Terminal({ width, proseWidth, colour }).print(describeReport(report, { isLong: false }));
  }
  if (format === 'prometheus') {
    if (report.kind === 'audit') return renderPrometheus(report);
    throw new TypeError(`Only an audit has the prometheus format, and this is a report of ${report.kind}.`);
  }
  if (report.kind === 'check') return CHECK_RENDERERS[format](report);
  return printMarkdown(describeReport(report, { isLong: true }));
}

/** Formats a report as one self-contained page. It is async so that the plotting library is loaded only when it is needed. */
export async function formatHtml(given: StoredReport | DiffReport | AuditReport): Promise<string> {
  const { renderAuditHtml, renderDiffHtml, renderHtml } = await import('./html/page.js');
  const report = withKind<StoredReport | DiffReport | AuditReport>(given);
  if (report.kind === 'audit') return renderAuditHtml(report);
  return report.kind === 'diff' ? renderDiffHtml(report) : renderHtml(report);
}

/**
 * Adds `kind` to a report of the first release, which did not record it. Such a report comes from
 * `readReport`, or from a program that parsed the JSON itself. No other code tells reports apart by their fields.
 */
export function withKind<T extends AnyReport>(report: Omit<T, 'kind'>): T {
  return ('kind' in report ? report : { ...report, kind: inferKind(report) }) as T;
}

function inferKind(report: object): AnyReport['kind'] {
  if ('candidates' in report) return 'search' in report ? 'suggest' : 'evaluate';
  if ('base' in report) return 'check';
  return 'outcome' in report ? 'generate' : 'lint';
}

function describeReport(report: AnyReport, form: DocumentForm): ReportDocument {
  switch (report.kind) {
    case 'init':
      return describeInitReport(report);
    case 'capture':
      return describeCaptureReport(report);
    case 'lint':
      return describeLintReport(report, form);
    case 'evaluate':
      return describeEvaluateReport(report, form);
    case 'suggest':
      return describeSuggestReport(report as SuggestReport, form);
    case 'generate':
      return describeGenerateReport(report, form);
    case 'check':
      return describeCheckReport(report, form);
    case 'replay':
      return describeReplayReport(report, form);
    case 'audit':
      return describeAuditReport(report, form);
    case 'diff':
      return describeDiffReport(report, form);
  }
}
