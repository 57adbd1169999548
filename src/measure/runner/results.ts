import type { AdvisorError, CorpusReport } from '../../core/index.js';
import type { Corpus } from '../../corpus/index.js';
import type { Candidate, Project } from '../../project/index.js';
import { usableIndexes } from '../review.js';
import type { Trial } from '../trial.js';
import type { Measurements } from './candidates.js';
import type { BuildTask } from './runner.js';

/** All that one build of one corpus showed. */
export interface BuildResult {
  readonly trials: ReadonlyMap<Candidate, Trial>;
  readonly corpora: readonly CorpusReport[];
  readonly caveats: readonly string[];
}

export interface FinishedBuild extends BuildResult {
  /** Why some candidates were left out of it. */
  readonly problems: ReadonlyMap<Candidate, AdvisorError>;
}

/** What the builds of one run have shown so far, and so what is left to measure. */
export class BuildResults {
  private readonly results = new Map<BuildTask, BuildResult>();
  /** Candidates known to be invalid. No more builds are spent on them. */
  private readonly problems = new Map<Candidate, AdvisorError>();
  /** For each corpus, the candidates whose answers no further build can change. */
  private readonly settled = new Map<Corpus, readonly Candidate[]>();

  constructor(private readonly project: Project) {
    for (const candidate of project.candidates) {
      if (candidate.problem) this.problems.set(candidate, candidate.problem);
    }
  }

  wants(task: BuildTask, candidate: Candidate): boolean {
    return !this.problems.has(candidate) && !this.isSpared(task, candidate);
  }

  noteProblem(candidate: Candidate, problem: AdvisorError): void {
    this.problems.set(candidate, problem);
  }

  /** A script may insert other rows each time, and a latency bar is to be met in every build. */
  noteTrial({ corpus, number }: BuildTask, candidate: Candidate, trial: Trial): void {
    const mayVary = corpus.kind === 'sql' || this.project.bars.p95Ms !== undefined;
    if (number > 1 || mayVary || !isExact(trial)) return;
    this.settled.set(corpus, [...(this.settled.get(corpus) ?? []), candidate]);
  }

  finish(task: BuildTask, result: BuildResult): FinishedBuild {
    this.results.set(task, result);
    return { ...result, problems: new Map(this.problems) };
  }

  /** Takes over a build of an earlier run, unless that skipped a candidate on grounds that were not saved. */
  adopt(task: BuildTask, build: FinishedBuild): boolean {
    const isMissing = (candidate: Candidate) =>
      this.wants(task, candidate) && !build.trials.has(candidate) && !build.problems.has(candidate);
    if (this.project.candidates.some(isMissing)) return false;
    for (const [candidate, problem] of build.problems) this.noteProblem(candidate, problem);
    for (const [candidate, trial] of build.trials) this.noteTrial(task, candidate, trial);
    this.results.set(task, build);
    return true;
  }

  /** A build that ran beside the first may have measured a settled candidate too. That is left out, so that no report depends on timing. */
  measurements(tasks: readonly BuildTask[]): Omit<Measurements, 'resumed'> {
    const firsts = tasks.filter(({ number }) => number === 1).flatMap((task) => this.results.get(task) ?? []);
    return {
      candidates: this.project.candidates.map((candidate) => ({
        candidate,
        trials: tasks
          .filter((task) => !this.isSpared(task, candidate))
          .flatMap((task) => this.results.get(task)?.trials.get(candidate) ?? []),
        problem: this.problems.get(candidate),
      })),
      corpora: firsts.flatMap(({ corpora }) => corpora),
      caveats: firsts.flatMap(({ caveats }) => caveats),
    };
  }

  private isSpared({ corpus, number }: BuildTask, candidate: Candidate): boolean {
    return number > 1 && (this.settled.get(corpus) ?? []).includes(candidate);
  }
}

/** No plan read a vector index, or could be made to. A fallback's plan is not kept, so only advisor's own is trusted. */
function isExact({ queries }: Trial): boolean {
  return queries.every(
    (query) =>
      usableIndexes(query).length === 0 &&
      (query.fallback?.isExact ?? true) &&
      query.slices.every(({ plans }) => plans.every(({ vectorIndexes }) => vectorIndexes.length === 0)),
  );
}
