// Measures every candidate of a project on every planned build, as evaluate and suggest report them.
import { AdvisorError, groupBy, minBy, type CorpusReport } from '../../core/index.js';
import type { Corpus, Workload } from '../../corpus/index.js';
import type { Query } from '../../postgres/index.js';
import { baseline, ddlKey, type Candidate, type Project } from '../../project/index.js';
import { catchProjectError, isProjectError, type Build } from './build.js';
import { measureInsertCost, measureReadPrice } from './price.js';
import { BuildResults, type FinishedBuild, type MeasuredCandidate, type Outcome } from './results.js';
import type { BuildTask, Runner } from './runner.js';
import { SavedBuilds } from './saved-builds.js';
import type { RunEnvironment } from './servers.js';
import type { Trial, TrialOptions } from './trial.js';

export interface Measurements {
  readonly candidates: readonly MeasuredCandidate[];
  readonly corpora: readonly CorpusReport[];
  /** What the corpora leave untested. */
  readonly caveats: readonly string[];
  /** How many builds of each corpus were finished. It is fewer than planned only if time ran out. */
  readonly builds: number;
  /** How many builds of earlier runs gave results to this one. */
  readonly resumed: number;
  /** The names of the candidates that have such results. */
  readonly cached: readonly string[];
}

export interface CacheOptions {
  /** With false, everything is measured afresh. By default, a result is reused for a day, unless an input changes. */
  readonly cache?: boolean;
  /** Also reuse results that may be stale: those older than a day, and those that judge latency or sample a live database. */
  readonly resume?: boolean;
}

interface MeasureOptions extends CacheOptions {
  /** Whether the sandbox was closed because a time budget ended. The result is then that of the builds that were finished. */
  readonly isOutOfTime?: () => boolean;
  /** Whether a later step can still take a pass away, so that an unproven candidate may yet win. */
  readonly mayOverturnPass?: boolean;
}

const DAY_MS = 86_400_000;

/** Measures each candidate on each planned build that can still change its verdict, unless an earlier run has. */
export async function measureCandidates(
  runner: Runner,
  environment: RunEnvironment,
  { cache = true, resume = false, isOutOfTime = () => false, mayOverturnPass = false }: MeasureOptions = {},
): Promise<Measurements> {
  const { prepared, corpora } = runner;
  const { project } = prepared;
  const { notice = () => undefined } = runner.options;
  const saved = await SavedBuilds.open({ prepared, corpora }, environment, notice);
  const tasks = runner.planWithHard();
  const results = new BuildResults(project, tasks, mayOverturnPass);
  const reused = results.adopt(
    cache ? await saved.read(tasks, resume ? Infinity : shelfLifeMs(project)) : new Map(),
  );
  const cached = reused.candidates.map(({ name }) => name);
  const isWanted = (task: BuildTask) => results.wantedBy(task).length > 0;
  if (tasks.some(isWanted)) await runner.announce();

  const corporaToPrice = prepared.queries.map((query) => mostTypicalCorpus(corpora, query));
  const measureAndSave = async (build: Build, task: BuildTask) => {
    const isPriced = task.number === 1 && !task.isHard && corporaToPrice.includes(task.corpus);
    const finished = await measureBuild(build, task, results, isPriced);
    results.recordFacts(task, finished);
    await saved.write(task, finished);
  };
  const schedule = { isWanted, shareDone: () => results.shareDone() };
  try {
    // If the leading candidate misses a bar late, the builds that were skipped for the others are made after all.
    for (let left = tasks; left.length > 0; left = tasks.filter((task) => !task.isHard && isWanted(task))) {
      await runner.run(left, measureAndSave, schedule);
    }
  } catch (error) {
    const lacksFirstBuild = tasks.some((task) => task.number === 1 && isWanted(task));
    if (!isOutOfTime() || lacksFirstBuild || results.finishedBuilds() === 0) {
      saved.rethrowWithResumeHelp(error);
    }
  }
  const resumed = reused.builds.filter(({ isHard }) => !isHard).length;
  return { ...results.summarise(), builds: results.finishedBuilds(), resumed, cached };
}

/**
 * How long a result stays true while no input changes. A filter may go by the date. Latency depends on the machine's load,
 * and a live database's planner is asked as it is now.
 */
function shelfLifeMs({ bars, corpora }: Project): number {
  return bars.p95Ms !== undefined || corpora.some(({ kind }) => kind === 'database') ? 0 : DAY_MS;
}

/** Returns a query's largest corpus that is not adversarial, or its largest if all are. */
export function mostTypicalCorpus(corpora: readonly Corpus[], query: Query): Corpus {
  const own = corpora.filter(({ queries }) => queries.includes(query));
  const lifelike = own.filter(({ kind }) => kind !== 'adversarial');
  return minBy(lifelike.length > 0 ? lifelike : own, ({ size }) => -size);
}

/** Measures the candidates that are still wanted on one build. Candidates with the same DDL run one after another, on one copy. */
async function measureBuild(
  build: Build,
  task: BuildTask,
  results: BuildResults,
  isPriced: boolean,
): Promise<FinishedBuild> {
  const { corpus, workloads, progress } = build.facts;
  const wanted = results.wantedBy(task);
  if (wanted.length > 1) await build.keepSnapshot();

  const outcomes = new Map<Candidate, Outcome>();
  const record = (candidate: Candidate, outcome: Outcome) => {
    outcomes.set(candidate, outcome);
    results.record(task, candidate, outcome);
  };
  for (const group of groupBy(wanted, ddlKey)) {
    for (const candidate of group) {
      // Another build may have settled it meanwhile.
      if (!results.wants(task, candidate)) continue;
      progress(`measuring ${candidate.name}`);
      const isBrief = results.needsOnlyFigures(task, candidate);
      const outcome = task.isHard
        ? { trial: await measureOnHardVectors(build, candidate) }
        : await measureAndPrice(build, candidate, { isPriced, isBrief });
      record(candidate, outcome);
    }

    const priced = group.flatMap((candidate) => {
      const { trial, isBrief } = outcomes.get(candidate) ?? {};
      return trial?.price ? { candidate, trial, isBrief, price: trial.price } : [];
    });
    if (!priced[0]) continue;
    // Writes leave dead entries in the indexes, so they are priced last, and the copy is then dropped.
    const { database } = await build.apply(priced[0].candidate);
    const inserts = await database.alone(() => measureInsertCost(database, workloads));
    await build.dropCopy();
    for (const { candidate, trial, isBrief, price } of priced) {
      record(candidate, { trial: { ...trial, price: { ...price, inserts } }, isBrief });
    }
  }
  return {
    outcomes,
    corpora: workloads.map((workload) => toCorpusReport(corpus, workload)),
    caveats: workloads.flatMap(({ caveats }) => caveats),
  };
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

/** An error that the candidate causes makes it invalid. One that the baseline causes ends the run. */
async function measureAndPrice(
  build: Build,
  candidate: Candidate,
  { isPriced, isBrief }: { isPriced: boolean; isBrief: boolean },
): Promise<Outcome> {
  const { prepared, corpus, workloads, isTimed } = build.facts;
  try {
    const { trial, subjects, problem } = await build.measure(candidate, {
      isTimed,
      hasEveryQuery: corpus.queries.length === prepared.project.queries.length,
      probesEachScope: () => !isBrief,
      tracesStarvation: candidate === baseline,
    });
    if (!isPriced || problem) return { trial, problem, isBrief };
    const price = await build.database.alone(() => measureReadPrice(subjects, workloads, trial.queries));
    return { trial: { ...trial, price }, isBrief };
  } catch (error) {
    if (candidate === baseline || !isProjectError(error)) throw error;
    await build.dropCopy();
    return { problem: error };
  }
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
