// Measures every candidate of a project on every planned build, as evaluate and suggest report them.
import { AdvisorError, count, formatInteger, groupBy, minBy, type CorpusReport } from '../../core/index.js';
import type { Corpus, Workload } from '../../corpus/index.js';
import type { Query } from '../../postgres/index.js';
import { baseline, ddlKey, type Candidate, type Project } from '../../project/index.js';
import { usableIndexes } from '../review/review.js';
import { judgeSlices } from '../verdict/findings.js';
import { catchProjectError, isProjectError, type Build } from './build.js';
import { measureInsertCost, measureReadPrice } from './price.js';
import type { BuildTask, Runner } from './runner.js';
import { SavedBuilds } from './saved-builds.js';
import type { RunEnvironment } from './servers.js';
import type { Trial, TrialOptions, TrialResult } from './trial.js';

/** Everything that was measured of one candidate. */
export interface MeasuredCandidate {
  readonly candidate: Candidate;
  readonly trials: readonly Trial[];
  /** Trials that give only the low end of its ranges: those on hard vectors, and those of a size sweep. */
  readonly lowTrials?: readonly Trial[];
  /** Why it could not be applied or measured. */
  readonly problem: AdvisorError | undefined;
}

export interface Measurements {
  readonly candidates: readonly MeasuredCandidate[];
  readonly corpora: readonly CorpusReport[];
  /** What the corpora leave untested. */
  readonly caveats: readonly string[];
  /** How many builds were taken over from an earlier run. */
  readonly resumed: number;
}

/** All that one build of one corpus showed. */
export interface FinishedBuild {
  readonly trials: ReadonlyMap<Candidate, Trial>;
  readonly corpora: readonly CorpusReport[];
  readonly caveats: readonly string[];
  /** The candidates that were known to be invalid when the build ended, each with its error. */
  readonly problems: ReadonlyMap<Candidate, AdvisorError>;
}

/** Each finished build is saved. With `resume`, those that an earlier run saved are not made again. */
export async function measureCandidates(
  runner: Runner,
  environment: RunEnvironment,
  { resume = false } = {},
): Promise<Measurements> {
  const { prepared, corpora } = runner;
  const { notice = () => undefined } = runner.options;
  await runner.announce();
  const saved = await SavedBuilds.open({ prepared, corpora }, environment, notice);
  const results = new BuildResults(prepared.project);
  const tasks = runner.planWithHard();
  const corporaToPrice = prepared.queries.map((query) => mostTypicalCorpus(corpora, query));

  const remaining: BuildTask[] = [];
  for (const task of tasks) {
    const found = resume ? await saved.read(task) : undefined;
    if (!found || !results.adopt(task, found)) remaining.push(task);
  }
  const planned = tasks.filter(({ isHard }) => !isHard);
  const resumed = planned.filter((task) => !remaining.includes(task)).length;
  if (resume) {
    notice(`Resuming: ${formatInteger(resumed)} of ${count(planned.length, 'build')} had been finished.`);
  }

  const measureAndSave = async (build: Build, task: BuildTask) => {
    const isPriced = task.number === 1 && corporaToPrice.includes(task.corpus);
    const finished = await (task.isHard
      ? measureHardBuild(build, task, results)
      : measureBuild(build, task, results, isPriced));
    results.finished.set(task, finished);
    await saved.write(task, finished);
  };
  const isWanted = (task: BuildTask) => prepared.project.candidates.some((each) => results.wants(task, each));
  await runner.run(remaining, measureAndSave, isWanted).catch(saved.rethrowWithResumeHelp);
  return { ...results.measurements(tasks), resumed };
}

/** Returns a query's largest corpus that is not adversarial, or its largest if all are. */
export function mostTypicalCorpus(corpora: readonly Corpus[], query: Query): Corpus {
  const own = corpora.filter(({ queries }) => queries.includes(query));
  const lifelike = own.filter(({ kind }) => kind !== 'adversarial');
  return minBy(lifelike.length > 0 ? lifelike : own, ({ size }) => -size);
}

/** Collects what the builds of one run have shown so far, and decides from that what is left to measure. */
class BuildResults {
  readonly finished = new Map<BuildTask, FinishedBuild>();
  /** Candidates known to be invalid. No more builds are spent on them. */
  readonly problems = new Map<Candidate, AdvisorError>();
  /** For each corpus, the candidates that search exactly, so that further builds would give the same answers. */
  private readonly exactCandidates = new Map<Corpus, readonly Candidate[]>();

  constructor(private readonly project: Project) {
    for (const candidate of project.candidates) {
      if (candidate.problem) this.problems.set(candidate, candidate.problem);
    }
  }

  wants(task: BuildTask, candidate: Candidate): boolean {
    if (this.problems.has(candidate) || this.isSettled(task, candidate)) return false;
    if (!task.isHard) return true;
    // Hard vectors cannot change the verdict on a candidate that has already missed a bar.
    const trials = [...this.finished].flatMap(
      ([{ isHard }, build]) => (!isHard && build.trials.get(candidate)) || [],
    );
    return judgeSlices(trials, this.project).every(({ misses }) => misses.length === 0);
  }

  recordTrial({ corpus, number, isHard }: BuildTask, candidate: Candidate, trial: Trial): void {
    // Even an exact search needs every build if a script may insert other rows each time, or if latency is judged.
    const mayVary = corpus.kind === 'sql' || this.project.bars.p95Ms !== undefined;
    if (number > 1 || isHard || mayVary || !isExact(trial)) return;
    this.exactCandidates.set(corpus, [...(this.exactCandidates.get(corpus) ?? []), candidate]);
  }

  /** Takes over a build of an earlier run. It returns false if that build lacks a candidate that this run still wants. */
  adopt(task: BuildTask, build: FinishedBuild): boolean {
    const isMissing = (candidate: Candidate) =>
      this.wants(task, candidate) && !build.trials.has(candidate) && !build.problems.has(candidate);
    if (this.project.candidates.some(isMissing)) return false;
    for (const [candidate, problem] of build.problems) this.problems.set(candidate, problem);
    for (const [candidate, trial] of build.trials) this.recordTrial(task, candidate, trial);
    this.finished.set(task, build);
    return true;
  }

  /**
   * A build that ran at the same time as the first may have measured a settled or failed candidate too. That trial is left out,
   * so that a report does not depend on which build finished first.
   */
  measurements(tasks: readonly BuildTask[]): Omit<Measurements, 'resumed'> {
    const firsts = tasks
      .filter(({ number }) => number === 1)
      .flatMap((task) => this.finished.get(task) ?? []);
    const trialsIn = (some: readonly BuildTask[], candidate: Candidate) =>
      some.flatMap((task) => this.finished.get(task)?.trials.get(candidate) ?? []);
    return {
      candidates: this.project.candidates.map((candidate) => ({
        candidate,
        trials: trialsIn(
          tasks.filter((task) => !task.isHard && !this.isSettled(task, candidate)),
          candidate,
        ),
        lowTrials: trialsIn(
          tasks.filter((task) => task.isHard && this.wants(task, candidate)),
          candidate,
        ),
        problem: this.problems.get(candidate),
      })),
      corpora: firsts.flatMap(({ corpora }) => corpora),
      caveats: firsts.flatMap(({ caveats }) => caveats),
    };
  }

  private isSettled({ corpus, number, isHard = false }: BuildTask, candidate: Candidate): boolean {
    return (number > 1 || isHard) && (this.exactCandidates.get(corpus) ?? []).includes(candidate);
  }
}

/** Whether no plan read a vector index or could be made to. A fallback's plan is not kept, so only advisor's own fallback counts as exact. */
function isExact({ queries }: Trial): boolean {
  return queries.every(
    (query) =>
      usableIndexes(query).length === 0 &&
      (query.fallback?.isExact ?? true) &&
      query.slices.every(({ plans }) => plans.every(({ vectorIndexes }) => vectorIndexes.length === 0)),
  );
}

/** Measures the candidates that are still wanted on one build. Candidates with the same DDL run one after another, on one copy. */
async function measureBuild(
  build: Build,
  task: BuildTask,
  results: BuildResults,
  isPriced: boolean,
): Promise<FinishedBuild> {
  const { prepared, corpus, workloads, progress } = build.facts;
  const wanted = prepared.project.candidates.filter((candidate) => results.wants(task, candidate));
  if (wanted.length > 1) await build.keepSnapshot();

  const trials = new Map<Candidate, Trial>();
  for (const group of groupBy(wanted, ddlKey)) {
    for (const candidate of group) {
      // Another build may have found it invalid meanwhile.
      if (!results.wants(task, candidate)) continue;
      progress(`measuring ${candidate.name}`);
      try {
        const { trial, problem } = await measureAndPrice(build, candidate, isPriced);
        if (problem) results.problems.set(candidate, problem);
        trials.set(candidate, trial);
        results.recordTrial(task, candidate, trial);
      } catch (error) {
        if (candidate === baseline || !isProjectError(error)) throw error;
        results.problems.set(candidate, error);
        await build.dropCopy();
      }
    }

    const pricedTrials = [...trials].filter(([candidate, { price }]) => price && group.includes(candidate));
    if (!pricedTrials[0]) continue;
    // Writes leave dead entries in the indexes, so they are priced last, and the copy is then dropped.
    const { database } = await build.apply(pricedTrials[0][0]);
    const inserts = await database.alone(() => measureInsertCost(database, workloads));
    await build.dropCopy();
    for (const [candidate, trial] of pricedTrials) {
      trials.set(candidate, { ...trial, price: trial.price && { ...trial.price, inserts } });
    }
  }
  return {
    trials,
    corpora: workloads.map((workload) => toCorpusReport(corpus, workload)),
    caveats: workloads.flatMap(({ caveats }) => caveats),
    problems: new Map(results.problems),
  };
}

async function measureHardBuild(
  build: Build,
  task: BuildTask,
  results: BuildResults,
): Promise<FinishedBuild> {
  const wanted = build.facts.prepared.project.candidates.filter((candidate) =>
    results.wants(task, candidate),
  );
  if (wanted.length > 1) await build.keepSnapshot();
  const trials = new Map<Candidate, Trial>();
  for (const candidate of groupBy(wanted, ddlKey).flat()) {
    if (!results.wants(task, candidate)) continue;
    build.facts.progress(`measuring ${candidate.name}`);
    const trial = await measureOnHardVectors(build, candidate);
    if (trial) trials.set(candidate, trial);
  }
  return { trials, corpora: [], caveats: [], problems: new Map() };
}

/** Latency is not judged on hard vectors. A candidate that cannot be measured on them gets no trial, and stays unproven. */
export async function measureOnHardVectors(
  build: Build,
  candidate: Candidate,
  options: TrialOptions = {},
): Promise<Trial | undefined> {
  const bars = { ...build.facts.prepared.project.bars, p95Ms: undefined };
  const result = await build.measure(candidate, { ...options, bars }).catch(catchProjectError);
  if (!(result instanceof AdvisorError)) return result.trial;
  await build.dropCopy();
  return undefined;
}

async function measureAndPrice(build: Build, candidate: Candidate, isPriced: boolean): Promise<TrialResult> {
  const { prepared, corpus, workloads, isTimed } = build.facts;
  const result = await build.measure(candidate, {
    isTimed,
    hasEveryQuery: corpus.queries.length === prepared.project.queries.length,
    probesEachScope: () => true,
    tracesStarvation: candidate === baseline,
  });
  const { trial, subjects, problem } = result;
  if (!isPriced || problem) return result;
  const price = await build.database.alone(() => measureReadPrice(subjects, workloads, trial.queries));
  return { ...result, trial: { ...trial, price } };
}

function toCorpusReport({ name, kind, upkeep }: Corpus, workload: Workload): CorpusReport {
  const { query, rows, scale, dimensions, scopes, oddVectors } = workload;
  return {
    name,
    kind,
    query: query.name,
    rows,
    judgedRows: scale?.judgedRows,
    dimensions,
    scopes: scopes.total,
    scopesProbed: scopes.probed,
    ...upkeep,
    oddVectors,
    truth: workload.slices.some(({ probes }) => probes.some(({ truth }) => truth.exact))
      ? 'exact-plan'
      : 'ranked',
  };
}
