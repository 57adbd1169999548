import { check as checkInClear } from './check.js';
import { evaluate as evaluateInClear } from './evaluate.js';
import { generate as generateInClear } from './generate.js';
import { lint as lintInClear } from './lint.js';
import { masked } from './mask/boundary.js';
import { suggest as suggestInClear } from './suggest.js';

export const check = masked(checkInClear);
export const evaluate = masked(evaluateInClear);
export const generate = masked(generateInClear);
export const lint = masked(lintInClear);
export const suggest = masked(suggestInClear);

export type { CheckOptions } from './check.js';
export { AdvisorError } from './errors.js';
export type { EvaluateOptions } from './evaluate.js';
export type { GenerateOptions } from './generate.js';
export { init, type InitOptions, type InitReport } from './init/init.js';
export type { LintOptions } from './lint.js';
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
export type { SuggestOptions } from './suggest.js';
