// Runs builds and probes, applies the rules, and decides the verdicts.
export { chooseScopes } from './choose-scopes.js';
export { measureLadder } from './growth/ladder.js';
export type { IndexReview } from './index-use.js';
export { inspectStatements, type Inspection } from './inspect.js';
export { ifFlipped, observerOf, readingOf, type ProbeResult } from './observe.js';
export type { QueryPlan } from './plan.js';
export { lacksVectorIndex, usableIndexes, type Review } from './review.js';
export { FULL_SORT } from './rules/lost-index.js';
export { recallHelp } from './rules/low-recall.js';
export type { FindingDraft, RuleId } from './rules/rule.js';
export { describeExample, describeShortfall } from './rules/shortfall.js';
export { checkWaivers, waived } from './rules/waivers.js';
export { checkSettingsHold } from './run.js';
export { Build } from './runner/build.js';
export { measureCandidates, type Measured } from './runner/candidates.js';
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
export { onServer, prepareOnServers, type Conditions } from './servers.js';
export { sliceName, type SliceResult } from './slice.js';
export { variantsOf, type Subject } from './subject.js';
export { assembleReport } from './summary/assemble.js';
export { candidateReport } from './summary/candidate.js';
export { transcriptOf } from './transcript.js';
export { reviewOn, slicesFor, type QueryTrial, type Trial, type TrialPlan } from './trial.js';
export {
  cellOf,
  findingOf,
  schemaFaults,
  sliceFaults,
  statementFaults,
  uncommittedMigrations,
  type Cell,
  type Standards,
} from './verdict/findings.js';
export { judge, missesInEveryBuild, type Judgement } from './verdict/judge.js';
export { recommend } from './verdict/recommend.js';
export { overTraffic } from './verdict/traffic.js';
