// Runs builds and probes, applies the rules, and decides the verdicts.
export { chooseScopes } from './choose-scopes.js';
export { runSizeSweep } from './growth/ladder.js';
export type { IndexReview } from './index-use.js';
export { inspectStatements, type Inspection } from './inspect.js';
export { createObserver, ifFlipped, toProbeResult, type ProbeResult } from './observe.js';
export type { QueryPlan } from './plan.js';
export { lacksVectorIndex, usableIndexes, type StatementReview } from './review.js';
export { FULL_SORT } from './rules/lost-index.js';
export { recallHelp } from './rules/low-recall.js';
export type { FindingDraft, RuleId } from './rules/rule.js';
export { describeShortfall, describeWorstProbe } from './rules/shortfall.js';
export { applyWaiver, checkWaivers } from './rules/waivers.js';
export { checkSettingsHold } from './run.js';
export { Build } from './runner/build.js';
export { measureCandidates, type MeasuredCandidate } from './runner/candidates.js';
export { Runner, type BuildTask, type RunnerOptions } from './runner/runner.js';
export {
  BuildSnapshots,
  countScopeRows,
  type MeasureCandidate,
  type ProbeBudget,
  type ScopeSize,
} from './runner/snapshots.js';
export { checkSameRows } from './same-rows.js';
export { probeNumbers, ScopeSampler, type ScopeSample } from './scope-sampler.js';
export type { Grade } from './score.js';
export { prepareOnServers, rethrowWithServer, type RunConditions } from './servers.js';
export { sliceName, type SliceResult } from './slice.js';
export { planVariants, type Subject } from './subject.js';
export { assembleReport } from './summary/assemble.js';
export { summariseCandidate } from './summary/candidate.js';
export { makeTranscript } from './transcript.js';
export { reviewWorkload, slicesToMeasure, type QueryTrial, type Trial, type TrialOptions } from './trial.js';
export {
  findUncommittedMigrations,
  judgeSlice,
  schemaFindings,
  sliceFindings,
  statementFindings,
  toFinding,
  type JudgedSlice,
  type JudgingCriteria,
} from './verdict/findings.js';
export { judge, missesInEveryBuild, type Judgement } from './verdict/judge.js';
export { recommend } from './verdict/recommend.js';
export { meanOverTraffic } from './verdict/traffic.js';
