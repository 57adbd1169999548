export { check, type CheckOptions } from './check.js';
export { AdvisorError } from './errors.js';
export { evaluate, type EvaluateOptions } from './evaluate.js';
export { generate, type GenerateOptions } from './generate.js';
export { init, type InitOptions, type InitReport } from './init/init.js';
export { lint, type LintOptions } from './lint.js';
export { formatHtml, formatReport } from './report/format.js';
export type {
  CandidateReport,
  CheckReport,
  Finding,
  GenerateReport,
  LintReport,
  Report,
  Verdict,
} from './report/report.js';
export { readReport } from './report/stored.js';
export type { SuggestReport } from './report/suggestion/report.js';
export { writeReport } from './report/write.js';
export { suggest, type SuggestOptions } from './suggest.js';
