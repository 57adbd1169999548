// The library: what a program gets from `import ... from 'advisor'`.
import { audit as auditInClear } from './commands/audit/audit.js';
import { capture as captureInClear } from './commands/capture/capture.js';
import { check as checkInClear } from './commands/check/check.js';
import { evaluate as evaluateInClear } from './commands/evaluate.js';
import { generate as generateInClear } from './commands/generate/generate.js';
import { init as initInClear } from './commands/init/init.js';
import { lint as lintInClear } from './commands/lint.js';
import { suggest as suggestInClear } from './commands/suggest/suggest.js';
import { masked } from './postgres/index.js';

export const audit = masked(auditInClear);
export const capture = masked(captureInClear);
export const check = masked(checkInClear);
export const evaluate = masked(evaluateInClear);
export const generate = masked(generateInClear);
export const init = masked(initInClear);
export const lint = masked(lintInClear);
export const suggest = masked(suggestInClear);

export type { AuditOptions } from './commands/audit/audit.js';
export type { CaptureOptions } from './commands/capture/capture.js';
export type { CheckOptions } from './commands/check/check.js';
export { AdvisorError } from './core/index.js';
export type { EvaluateOptions } from './commands/evaluate.js';
export type { GenerateOptions } from './commands/generate/generate.js';
export type { InitOptions } from './commands/init/init.js';
export { type InitReport } from './core/index.js';
export type { LintOptions } from './commands/lint.js';
export { formatHtml, formatReport } from './report/index.js';
export type {
  AuditReport,
  CandidateReport,
  CaptureReport,
  CheckReport,
  Finding,
  GenerateReport,
  LintReport,
  Report,
  Verdict,
} from './core/index.js';
export { readAuditReport, readReport } from './commands/report.js';
export type { SuggestReport } from './core/index.js';
export { writeReport } from './commands/report.js';
export type { SuggestOptions } from './commands/suggest/suggest.js';
