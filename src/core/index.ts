// Errors, limits, small helpers, the types of the reports, and the table of index methods.
export { at, evenlySpread, firstOf, groupBy, lastOf, minBy, range, unique, uniqueBy } from './collections.js';
export {
  AdvisorError,
  attempt,
  formatPosition,
  messageOf,
  SandboxError,
  withoutPasswords,
  type ErrorDetails,
  type Position,
} from './errors.js';
export {
  canIterate,
  findIndexMethod,
  INDEX_METHODS,
  indexMethod,
  indexOption,
  isGraphMethod,
  isListMethod,
  METHOD_PATTERN,
  methodOfSetting,
  newestFeatureIn,
  PROPOSED_METHOD,
  scanBudget,
  scansIteratively,
  VECTOR_TYPES,
  type IndexMethod,
} from './index-methods.js';
export { isDeeperThan, LIMITS, MEGABYTE, past, type InputLimit } from './limits.js';
export type {
  ApplicationChange,
  CheckReport,
  GenerateReport,
  LintReport,
  ReplayedPass,
  ReplayReport,
  SliceChange,
  SliceFigures,
} from './report/commands.js';
export type {
  CandidateReport,
  CorpusReport,
  ForcedScores,
  IndexUse,
  OddVectors,
  PlanReport,
  PriceReport,
  ProofStep,
  Provenance,
  Recommendation,
  Report,
  ScopeScores,
  Scores,
  SliceBuild,
  SliceReport,
  SliceSummary,
  Starvation,
  Verdict,
} from './report/evaluate.js';
export type { Finding, Fix, UncoveredSearch } from './report/finding.js';
export {
  describePageCost,
  describeTurningPoint,
  type Growth,
  type OwnIndexes,
  type SearchReport,
  type SearchStep,
  type SizeStepReport,
  type StoredReport,
  type SuggestReport,
  type TurningPoint,
} from './report/suggest.js';
export {
  BASELINE,
  CHANGES,
  isGeneratedCorpus,
  meetsBar,
  PROFILES,
  qualityRank,
  roundFigures,
  WORK_TIE_FACTOR,
  type Applicability,
  type Change,
  type Profile,
} from './report/terms.js';
export { SELF_CHECKS, SelfCheckError } from './self-check.js';
export { mean, percentile, standardError, sum } from './statistics.js';
export { VERSION } from './version.js';
export {
  asJson,
  capitalised,
  count,
  didYouMean,
  escapeRegExp,
  formatBytes,
  formatDuration,
  freeName,
  hundredths,
  integer,
  joinSections,
  list,
  percent,
  score,
  shellWord,
} from './words.js';
