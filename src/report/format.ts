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
import { describeCheckReport, renderCheckComment } from './describe/check.js';
import { describeDiffReport } from './describe/diff.js';
import { describeEvaluateReport } from './describe/evaluate.js';
import { describeEffort, describeSuggestReport, rankingWarnings } from './describe/suggest.js';
import type { DiffReport } from './diff.js';
import type { DocumentContent, DocumentForm } from './document.js';
import { printComment } from './markdown.js';
import { BESIDE_DETAILS, fitOnScreen, UNLIMITED, type Summary } from './screen.js';
import { summariseAudit } from './summary/audit.js';
import { summariseCapture } from './summary/capture.js';
import { summariseCheck } from './summary/check.js';
import { summariseDiff } from './summary/diff.js';
import { summariseEvaluation } from './summary/evaluate.js';
import { summariseGenerate } from './summary/generate.js';
import { summariseInit } from './summary/init.js';
import { summariseLint } from './summary/lint.js';
import type { Invocation } from './summary/next.js';
import { summariseReplay } from './summary/replay.js';
import { Terminal, type TextOptions } from './terminal.js';

export interface FormatOptions extends TextOptions {
  /** Whether the text has every finding and table. Without this it is a summary that fits one screen. */
  readonly verbose?: boolean;
  /** How the command was run, for the next command that the text ends with. */
  readonly invocation?: Invocation;
}

/** A report without details shows everything in its summary, when that has the room. */
interface Description {
  readonly summary: Summary;
  readonly details?: (form: DocumentForm) => DocumentContent;
}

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
  options?: Partial<FormatOptions>,
): string;
export function formatReport(
  report: AuditReport,
  format: Exclude<AuditFormat, 'html'>,
  options?: Partial<FormatOptions>,
): string;
export function formatReport(
  report: AnyReport,
  format: ReportFormat,
  options?: Partial<FormatOptions>,
): string;
export function formatReport(
  given: AnyReport,
  format: CheckFormat | 'prometheus',
  { width = 100, proseWidth, colour = false, verbose = false, invocation = {} }: Partial<FormatOptions> = {},
): string {
  if (format === 'json') return asJson(given);
  const report = withKind<AnyReport>(given);
  if (format === 'text') {
    const { summary, details } = describeReport(report, invocation);
    const document = verbose
      ? { body: details?.({ isLong: false }), conclusion: summary(details ? BESIDE_DETAILS : UNLIMITED) }
      : { body: fitOnScreen(summary) };
    return new Terminal({ width, proseWidth, colour }).print(document);
  }
  if (format === 'prometheus') {
    if (report.kind === 'audit') return renderPrometheus(report);
    throw new TypeError(`Only an audit has the prometheus format, and this is a report of ${report.kind}.`);
  }
  if (report.kind === 'check') return CHECK_RENDERERS[format](report);
  // Markdown is read on other machines, so its next command has none of this one's paths.
  const { summary, details } = describeReport(report, {});
  const conclusion = details ? fitOnScreen(summary) : summary(UNLIMITED);
  return printComment({ conclusion, body: details?.({ isLong: true }) });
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

function describeReport(report: AnyReport, invocation: Invocation): Description {
  switch (report.kind) {
    case 'init':
      return { summary: (room) => summariseInit(report, room) };
    case 'capture':
      return { summary: (room) => summariseCapture(report, room, invocation) };
    case 'lint':
      return { summary: (room) => summariseLint(report, room, invocation) };
    case 'generate':
      return { summary: (room) => summariseGenerate(report, room, invocation) };
    case 'replay':
      return { summary: (room) => summariseReplay(report, room, invocation) };
    case 'evaluate':
      return {
        summary: (room) => summariseEvaluation(report, room, invocation),
        details: (form) => describeEvaluateReport(report, form),
      };
    case 'suggest': {
      const suggestion = report as SuggestReport;
      const notes = { effort: describeEffort(suggestion), warnings: rankingWarnings(suggestion) };
      return {
        summary: (room) => summariseEvaluation(report, room, invocation, notes),
        details: (form) => describeSuggestReport(suggestion, form),
      };
    }
    case 'check':
      return {
        summary: (room) => summariseCheck(report, room, invocation),
        details: (form) => describeCheckReport(report, form).body,
      };
    case 'audit':
      return {
        summary: (room) => summariseAudit(report, room, invocation),
        details: (form) => describeAuditReport(report, form),
      };
    case 'diff':
      return {
        summary: (room) => summariseDiff(report, room, invocation),
        details: (form) => describeDiffReport(report, form),
      };
  }
}
