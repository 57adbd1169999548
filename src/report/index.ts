// Renders reports. Each renderer is a pure function of a report.
export { renderAnnotations, workflowCommand } from './check/annotations.js';
export type { AnyCheck } from './check/wording.js';
export { clipToWidth } from './columns.js';
export { diffReports, type DiffReport } from './diff/diff.js';
export { renderDiffMarkdown, renderDiffText } from './diff/render.js';
export { oneLine } from './figures.js';
export {
  CHECK_FORMATS,
  CHECK_RENDERERS,
  formatDiffHtml,
  formatHtml,
  formatReport,
  REPORT_FORMATS,
  type CheckFormat,
  type ReportFormat,
} from './format.js';
export { codeBlock, markdownList } from './markdown-syntax.js';
export { findingItem } from './markdown.js';
export { renderReplayMarkdown, renderReplayText } from './replay.js';
export { printable, Terminal, type TextOptions } from './terminal.js';
