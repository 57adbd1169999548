export { AdvisorError } from './errors.js';
export { evaluate, type EvaluateOptions } from './evaluate.js';
export { formatReport } from './report/format.js';
export type { CandidateReport, Finding, Report, Verdict } from './report/report.js';
export { writeReport } from './report/write.js';
