// Measures every candidate of a project on every planned build, as evaluate and suggest report them.
import {
  count,
  formatInteger,
  groupBy,
  minBy,
  type AdvisorError,
  type CorpusReport,
} from '../../core/index.js';
import type { Corpus, Workload } from '../../corpus/index.js';
import type { Query } from '../../postgres/index.js';
import { baseline, ddlKey, type Candidate } from '../../project/index.js';
import { measureInsertCost, measureReadPrice } from '../price.js';
import { SavedBuilds } from '../saved/saved-builds.js';
import type { RunConditions } from '../servers.js';
import type { Trial } from '../trial.js';
import { isCandidateError, type Build, type TrialResult } from './build.js';
import { BuildResults, type BuildResult } from './results.js';
import type { BuildTask, Runner } from './runner.js';

/** Everything that was measured of one candidate. */
export interface MeasuredCandidate {
  readonly candidate: Candidate;
  readonly trials: readonly Trial[];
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

/** Each finished build is saved. With `resume`, those that an earlier run saved are not made again. */
export async function measureCandidates(
  runner: Runner,
  conditions: RunConditions,
  { resume = false } = {},
): Promise<Measurements> {
  const { prepared, corpora } = runner;
  const { notice = () => undefined } = runner.options;
  await runner.announce();
  const saved = await SavedBuilds.open({ prepared, corpora }, conditions, notice);
  const results = new BuildResults(prepared.project);
  const tasks = runner.plan();
  const priced = prepared.queries.map((query) => mostTypicalCorpus(corpora, query));

  const remaining = [];
  for (const task of tasks) {
    const found = resume ? await saved.read(task) : undefined;
    if (!found || !results.adopt(task, found)) remaining.push(task);
  }
  const resumed = tasks.length - remaining.length;
  if (resume)
    notice(`Resuming: ${formatInteger(resumed)} of ${count(tasks.length, 'build')} had been finished.`);

  const measureAndSave = async (build: Build, task: BuildTask) => {
    const isPriced = task.number === 1 && priced.includes(task.corpus);
    await saved.write(task, results.finish(task, await measureBuild(build, task, results, isPriced)));
  };
  const isWanted = (task: BuildTask) => prepared.project.candidates.some((each) => results.wants(task, each));
  await runner.run(remaining, measureAndSave, isWanted).catch(saved.sayHowToGoOn);
  return { ...results.measurements(tasks), resumed };
}

/** The largest corpus that looks like real rows, or else the largest. */
export function mostTypicalCorpus(corpora: readonly Corpus[], query: Query): Corpus {
  const own = corpora.filter(({ queries }) => queries.includes(query));
  const lifelike = own.filter(({ kind }) => kind !== 'adversarial');
  return minBy(lifelike.length > 0 ? lifelike : own, ({ size }) => -size);
}

async function measureBuild(
  build: Build,
  task: BuildTask,
  results: BuildResults,
  isPriced: boolean,
): Promise<BuildResult> {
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
        if (problem) results.noteProblem(candidate, problem);
        trials.set(candidate, trial);
        results.noteTrial(task, candidate, trial);
      } catch (error) {
        if (candidate === baseline || !isCandidateError(error)) throw error;
        results.noteProblem(candidate, error);
        await build.dropCopy();
      }
    }

    const priced = [...trials].filter(([candidate, { price }]) => price && group.includes(candidate));
    if (!priced[0]) continue;
    // Writes leave dead entries in the indexes, so they are priced last, and the copy is then dropped.
    const applied = await build.apply(priced[0][0]);
    const inserts = await applied.database.alone(() => measureInsertCost(applied, workloads));
    await build.dropCopy();
    for (const [candidate, trial] of priced) {
      trials.set(candidate, { ...trial, price: trial.price && { ...trial.price, inserts } });
    }
  }
  return {
    trials,
    corpora: workloads.map((workload) => describeWorkload(corpus, workload)),
    caveats: workloads.flatMap(({ caveats }) => caveats),
  };
}

async function measureAndPrice(build: Build, candidate: Candidate, isPriced: boolean): Promise<TrialResult> {
  const { prepared, corpus, number, workloads, isTimed } = build.facts;
  const result = await build.measure(candidate, {
    isTimed,
    hasEveryQuery: corpus.queries.length === prepared.project.queries.length,
    surveyBuild: () => number,
    tracesStarvation: candidate === baseline,
  });
  const { trial, subjects, problem } = result;
  if (!isPriced || problem) return result;
  const price = await build.database.alone(() => measureReadPrice(subjects, workloads, trial.queries));
  return { ...result, trial: { ...trial, price } };
}

function describeWorkload({ name, kind, upkeep }: Corpus, workload: Workload): CorpusReport {
  const { query, rows, dimensions, scopes, oddVectors } = workload;
  return {
    ...{ name, kind, query: query.name, rows, dimensions, scopes: scopes.total, scopesProbed: scopes.probed },
    ...upkeep,
    oddVectors,
  };
}
