// Runs the search, picks its finalists, and confirms them by measuring them as advisor evaluate would.
import {
  at,
  groupBy,
  lacksFeature,
  minBy,
  newestFeatureIn,
  PROPOSED_METHOD,
  scanBudget,
  uniqueBy,
  WORK_TIE_FACTOR,
} from '../../core/index.js';
import { Random, type PreparedProject } from '../../corpus/index.js';
import {
  baselineStands,
  BuildSnapshots,
  judge,
  measureCandidates,
  recommend,
  Runner,
  type CacheOptions,
  type Contender,
  type RunEnvironment,
  type RunnerOptions,
} from '../../measure/index.js';
import {
  baseline,
  classifyChanges,
  findUnwritable,
  hashText,
  type Candidate,
  type Project,
} from '../../project/index.js';
import type { Attempt } from './attempt.js';
import type { TimeBudget } from './budget.js';
import {
  budgetCovering,
  growthKind,
  isIterative,
  layoutsWithoutNewGraph,
  maxScanLevel,
  type Design,
  type DesignSpace,
  type ScanMode,
} from './design.js';
import { diagnoseBaseline, type BaselineDiagnosis, type SearchTarget } from './diagnosis.js';
import { asCandidateFile, type CandidateFolder } from './folder.js';
import { propose, type Proposal } from './proposal.js';
import { searchDesigns } from './search.js';

interface SuggestPlan extends RunnerOptions, CacheOptions {
  readonly budget: TimeBudget;
  readonly folder: CandidateFolder;
  readonly environment: RunEnvironment;
}

/** How much of a run is done once the search is over, and once its finalists are confirmed. */
export const PROGRESS = { searched: 0.45, confirmed: 0.7 };
/** A search and its size sweep take about as long as this many builds. It is used only to estimate the run's time. */
const SEARCH_BUILDS = 12;
/** A backup is this many levels above its design, which makes its scan about twice as wide. */
const BACKUP_LEVELS = 2;
/** The level of the scan that is tried as the reason for an upgrade, before it is widened as a backup is. */
const UPGRADE_LEVEL = 3;
/** Between two designs that do the same work, the one that asks less of the application wins. */
const SIMPLEST_FIRST: readonly ScanMode[] = ['one-pass', 'strict', 'relaxed', 'fallback', 'exact'];

/** The search runs on the first server, and the finalists are measured on all of them. */
export async function searchAndConfirm(preparedOnServers: readonly PreparedProject[], plan: SuggestPlan) {
  let result = await searchAndMeasure(preparedOnServers, plan, true);
  // If the baseline passed on the search's one build, only far better candidates were kept. If it then fails on fresh
  // builds and nothing that can be written passes, the search is repeated with the baseline taken to fail.
  if (result.passing.every(findUnwritable) && result.diagnosis.isHealthy && !plan.budget.isSpent) {
    const repeated = await searchAndMeasure(preparedOnServers, plan, false);
    if (repeated.passing.length > 0 || result.passing.length === 0) result = repeated;
  }
  const { budget } = plan;
  if (result.isSettled || !(result.search.ranOutOfTime || budget.isSpent)) return result;
  if (budget.lift()) return searchAndMeasure(preparedOnServers, plan, false);
  if (result.passing.length === 0) throw budget.tooShortError();
  return result;
}

async function searchAndMeasure(
  preparedOnServers: readonly PreparedProject[],
  plan: SuggestPlan,
  mayBeHealthy: boolean,
) {
  const first = at(preparedOnServers, 0);
  const { diagnosis, search } = await runSearch(first, plan, mayBeHealthy);
  const finalists = pickFinalists(search.attempts, diagnosis).map(({ design, candidate }) => ({
    design,
    candidate: asCandidateFile(candidate, plan.folder, first.project),
  }));
  const candidates = finalists.map(({ candidate }) => candidate);
  const project = withCandidates(first.project, candidates);
  const withFinalists = preparedOnServers.map((each) => ({ ...each, project }));
  const runner = await Runner.open(withFinalists, {
    ...plan,
    progress: (message, done = 0) =>
      plan.progress(message, PROGRESS.searched + done * (PROGRESS.confirmed - PROGRESS.searched)),
  });
  const { prepared, corpora } = runner;
  const measurements = await measureCandidates(runner, plan.environment, {
    ...plan,
    mayOverturnPass: true,
    isOutOfTime: () => plan.budget.isSpent,
  });
  const judged = measurements.candidates
    .map((each) => ({ candidate: each.candidate, judgement: judge(each, project) }))
    .filter(({ candidate, judgement }) =>
      candidate === baseline ? baselineStands(judgement) : ['pass', 'unproven'].includes(judgement.verdict),
    );
  const passing = judged.map(({ candidate }) => candidate);
  const isSettled = judged.some(
    ({ candidate, judgement }) =>
      candidate === baseline || (judgement.verdict === 'pass' && !findUnwritable(candidate)),
  );
  return { diagnosis, search, finalists, candidates, prepared, corpora, measurements, passing, isSettled };
}

async function runSearch(prepared: PreparedProject, plan: SuggestPlan, mayBeHealthy: boolean) {
  const { builds, progress, budget } = plan;
  // The search has a seed of its own, so that no finalist is confirmed on the probes that it was tuned to.
  const seed = new Random(prepared.seed, 'search').below(2 ** 31);
  const runner = await Runner.open([{ ...prepared, seed }], {
    ...plan,
    builds: 1,
    progress: () => undefined,
  });
  await runner.announce({ builds: builds + SEARCH_BUILDS });
  progress('searching: building');
  const snapshots = await BuildSnapshots.open(runner);
  progress('searching: baseline');
  const measured = await diagnoseBaseline(snapshots);
  const diagnosis = { ...measured, isHealthy: measured.isHealthy && mayBeHealthy };
  budget.noteSetupDone();
  const search = await searchDesigns(snapshots, diagnosis, {
    progress: (message, done) => progress(message, done * PROGRESS.searched),
    timeUsed: () => budget.searchUsed,
  });
  await snapshots.close();
  return { diagnosis, search };
}

/**
 * The candidates' hashes join the project's inputs, so that advisor generate can tell that their files are what was
 * measured.
 */
function withCandidates(project: Project, candidates: readonly Candidate[]): Project {
  const hashes = candidates.flatMap(({ source }) =>
    source ? [[source.file, hashText(source.text)] as const] : [],
  );
  return {
    ...project,
    candidates: [baseline, ...candidates],
    inputs: { ...project.inputs, ...Object.fromEntries(hashes) },
  };
}

/**
 * Picks the few attempts that are worth fresh builds: the search's winner, the one with the least work in each
 * group, as a backup the winner with a wider scan, and a cheaper one that is unproven. If none passed, it picks the one that came closest, so that
 * the report can say why.
 */
function pickFinalists(attempts: readonly Attempt[], { space, isHealthy }: BaselineDiagnosis): Proposal[] {
  const simplestFirst = attempts.toSorted(
    (a, b) => SIMPLEST_FIRST.indexOf(a.design.mode) - SIMPLEST_FIRST.indexOf(b.design.mode),
  );
  const [passed = [], narrow = [], missed = []] = ['passed', 'narrow', 'missed'].map((outcome) =>
    simplestFirst.filter((each) => each.outcome === outcome),
  );
  const { bars } = space.project;
  // A pass that has to be applied by hand does not keep a narrow pass that can be written from being confirmed.
  const fallbacks = passed.some(isWritable)
    ? []
    : narrow.filter((each) => passed.length === 0 || isWritable(each));
  const contenders = [...passed, ...fallbacks].filter((each) => !isNeedlesslyExact(each, passed));
  const upgrade = isHealthy ? [] : (proposeUpgrade(space) ?? []);
  if (contenders.length === 0) {
    return [missed.length > 0 && !isHealthy ? minBy(missed, distanceFromPerfect) : [], upgrade].flat();
  }

  const unproven = narrow.filter((each) => !contenders.includes(each) && each.atSize?.doubts.length);
  const { candidate: name, cheaper } = recommend(
    [...contenders, ...unproven].map(asContender),
    bars,
  ).recommendation;
  const named = (wanted: string | null | undefined) =>
    simplestFirst.filter(({ candidate }) => candidate.name === wanted);
  // A kind of design that is too much work at this size may be the cheapest at another, which the size sweep will show.
  const runnersUp = attempts.filter(
    (attempt) =>
      attempt.outcome === 'dearer' &&
      attempt.slices.every(({ misses }) => misses.length === 0) &&
      !contenders.some(
        (each) =>
          growthKind(each.design) === growthKind(attempt.design) &&
          (isWritable(each) || !isWritable(attempt)),
      ),
  );
  const leaders = groupBy([...contenders, ...runnersUp], finalistGroup).map((alike) =>
    minBy(alike, ({ work }) => work),
  );
  const backups = named(name).flatMap(({ design }) => propose(backupDesign(design, space), space) ?? []);
  const finalists = [named(name), leaders, backups, named(cheaper), upgrade].flat();
  return uniqueBy(finalists, ({ candidate }) => candidate.name);
}

/**
 * Proposes an iterative scan if only production's pgvector lacks that. It cannot be recommended, but it shows whether an
 * upgrade would be the better fix.
 */
function proposeUpgrade(space: DesignSpace): Proposal | undefined {
  const { iteration } = PROPOSED_METHOD;
  const feature = newestFeatureIn(iteration.setting);
  const onlyProductionLacks = ({ query: { pgvector } }: SearchTarget) =>
    lacksFeature(pgvector.production, feature) && !lacksFeature(pgvector.sandbox, feature);
  if (!space.targets.every(onlyProductionLacks)) return undefined;
  const targets = space.targets.map((target) => ({
    ...target,
    settings: new Map([...space.scanDefaults, ...target.settings]),
  }));
  // A btree for the small scopes is preferred, if there is one to add and `allow` has room for it.
  const proposals = layoutsWithoutNewGraph(space).flatMap((layout) => {
    const design = { layout, graph: 'plain', mode: 'relaxed', level: UPGRADE_LEVEL } as const;
    return propose(backupDesign(design, space), { ...space, targets }) ?? [];
  });
  return proposals.find(({ design }) => design.layout.kind === 'btree') ?? proposals[0];
}

/**
 * Whether an attempt forces an exact search, although one with the same kinds of change and about the same work
 * leaves the planner free to use the index.
 */
function isNeedlesslyExact({ design, candidate, work }: Attempt, passed: readonly Attempt[]): boolean {
  const isRival = (other: Attempt) =>
    other.design.mode === 'one-pass' &&
    other.work <= WORK_TIE_FACTOR * work &&
    classifyChanges(other.candidate).join() === classifyChanges(candidate).join();
  return design.mode === 'exact' && passed.some(isRival);
}

/** Designs that have to be applied by hand form groups of their own, so that they never displace a fix that can be a migration. */
function finalistGroup(attempt: Attempt): string {
  return `${growthKind(attempt.design)}${isWritable(attempt) ? '' : ', by hand'}`;
}

function isWritable({ candidate }: Attempt): boolean {
  return findUnwritable(candidate) === undefined;
}

/** Widens a design's scan. An iterative scan of a shared graph also gets a budget to match the size that is judged. */
function backupDesign(design: Design, space: DesignSpace): Design {
  const mayRunOut =
    isIterative(design) &&
    growthKind(design) === 'shared graph' &&
    space.rows > scanBudget(PROPOSED_METHOD, space.scanDefaults);
  return {
    ...design,
    level: Math.min(maxScanLevel(space, design), design.level + BACKUP_LEVELS),
    budget: mayRunOut ? budgetCovering(space.rows) : design.budget,
  };
}

/** Converts an attempt that meets the bars to the form that `recommend` takes. */
function asContender({ candidate, atSize }: Attempt): Contender {
  const verdict = atSize?.doubts.length ? 'unproven' : 'pass';
  return {
    name: candidate.name,
    verdict,
    reason: '',
    changes: classifyChanges(candidate),
    unwritable: findUnwritable(candidate)?.cause,
    atSize,
    p50Ms: null,
  };
}

function distanceFromPerfect({ slices }: Attempt): number {
  return Math.max(...slices.map(({ result: { ifFlipped } }) => 2 - ifFlipped.fill - ifFlipped.recall));
}
