// Measures statements and judges them. runner/ makes builds and runs a trial of each candidate on them. A trial reviews
// each statement (review/) and runs its probes (probe/). rules/ turns both into findings, verdict/ turns those into
// verdicts and a report, and growth/ repeats the measuring at other table sizes.
export { usesIndexAt } from './growth/projection.js';
export { runSizeSweep } from './growth/size-sweep.js';
export { findCause } from './live/causes.js';
export { findNearFlip, type NearFlip } from './live/flips.js';
export { hasTrueFallback, LiveProber } from './live/prober.js';
export { runSurveys } from './live/schedule.js';
export { isExact, Survey, type SurveyedScope } from './live/survey.js';
export { STANDARDS } from './live/tally.js';
export { computeWork } from './probe/counters.js';
export type { QueryPlan } from './probe/explain.js';
export { createObserver, ifFlipped, toProbeResult, type Grade, type ProbeResult } from './probe/observe.js';
export { checkSettingsHold } from './probe/self-checks.js';
export { describeShortfall } from './probe/shortfall.js';
export { probeNumbers, ScopeSampler, type ScopeSample } from './probe/single-scopes.js';
export { describeWorstProbe, sliceName, type SliceResult } from './probe/slice.js';
export { planVariants, readSubject, type Subject } from './probe/subject.js';
export { makeTranscript } from './probe/transcript.js';
export type { IndexReview } from './review/index-use.js';
export { inspectStatements, type Inspection } from './review/inspect.js';
export { usingClause } from './review/lost-indexes.js';
export { lacksVectorIndex, reviewStatement, usableIndexes, type StatementReview } from './review/review.js';
export type { RuleId } from './rules/all.js';
export { indexUnused, ivfflatTooFewLists, type IndexUsage } from './rules/live/indexes.js';
export {
  failingScopeFindings,
  indexMissing,
  nearFlipFinding,
  ruleForCause,
  tierOutgrown,
} from './rules/live/scopes.js';
export type { FindingDraft } from './rules/rule.js';
export { recallHelp } from './rules/slice/low-recall.js';
export { invalidLiveIndex } from './rules/statement/invalid-index.js';
export { FULL_SORT } from './rules/statement/unusable-indexes.js';
export { applyWaiver, checkWaivers, findWaiver } from './rules/waivers.js';
export { Build, catchProjectError } from './runner/build.js';
export { measureCandidates, measureOnHardVectors, type CacheOptions } from './runner/candidates.js';
export type { MeasuredCandidate } from './runner/results.js';
export { hardTask, Runner, type BuildTask, type RunnerOptions } from './runner/runner.js';
export { prepareOnServers, rethrowWithServer, type RunEnvironment } from './runner/servers.js';
export {
  BuildSnapshots,
  countScopeRows,
  type MeasureCandidate,
  type ProbeBudget,
  type ScopeSize,
} from './runner/snapshots.js';
export { reviewWorkload, slicesToMeasure, type Trial, type TrialOptions } from './runner/trial.js';
export { judgeAndReport, makeReportId } from './verdict/assemble-report.js';
export { judgeAtSize, type SizeJudgement } from './verdict/at-size.js';
export {
  findUncommittedMigrations,
  isError,
  judgeSlice,
  judgeSlices,
  schemaFindings,
  shortfallKinds,
  sliceFindings,
  sliceId,
  statementFindings,
  toFinding,
  type JudgedSlice,
  type JudgingCriteria,
  type SliceInBuild,
} from './verdict/findings.js';
export { judge, missesInEveryBuild, sizeFinding, type Judgement } from './verdict/judge.js';
export { baselineStands, recommend, type Contender } from './verdict/recommend.js';
export { checkSameRows } from './verdict/same-rows.js';
export { summariseCandidate } from './verdict/summarise-candidate.js';
