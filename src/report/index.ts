// Renders reports. Each renderer is a pure function of a report.
export { renderAnnotations, workflowCommand } from './ci/annotations.js';
export type { AnyCheck } from './describe/check.js';
export { diffReports, type DiffReport } from './diff.js';
export { oneLine } from './document.js';
export { canBeGenerated, describeAtSize } from './figures.js';
export {
  AUDIT_FORMATS,
  CHECK_FORMATS,
  CHECK_RENDERERS,
  formatHtml,
  formatReport,
  REPORT_FORMATS,
  withKind,
  type AnyReport,
  type AuditFormat,
  type CheckFormat,
  type FormatOptions,
  type ReportFormat,
} from './format.js';
export { afterAudit, afterEvaluation, type Invocation, type NextStep } from './summary/next.js';
export { clipToWidth, printable, Terminal, type TextOptions } from './terminal.js';
