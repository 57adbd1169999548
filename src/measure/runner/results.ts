// Collects what the builds of one run have shown so far, and decides from that what is left to measure.
import { unique, type AdvisorError, type CorpusReport } from '../../core/index.js';
import type { Corpus } from '../../corpus/index.js';
import { baseline, findUnwritable, type Candidate, type Project } from '../../project/index.js';
import { usableIndexes } from '../review/review.js';
import { judgeAtSize } from '../verdict/at-size.js';
import { judgeSlices } from '../verdict/findings.js';
import { judge } from '../verdict/judge.js';
import type { BuildTask } from './runner.js';
import type { Trial } from './trial.js';

/** Everything that was measured of one candidate. */
export interface MeasuredCandidate {
  readonly candidate: Candidate;
  readonly trials: readonly Trial[];
  /** Trials that give only the low end of its ranges: those on hard vectors, and those of a size sweep. */
  readonly lowTrials?: readonly Trial[];
  /** Why it could not be applied or measured. */
  readonly problem: AdvisorError | undefined;
}

/** What one build showed of one candidate. */
export interface Outcome {
  readonly trial?: Trial;
  /** Why the candidate is invalid. */
  readonly problem?: AdvisorError;
  /** Whether single scopes were left out, because the candidate had failed already. Such a trial cannot support a pass. */
  readonly isBrief?: boolean;
}

/** All that one build of one corpus showed. */
export interface FinishedBuild {
  readonly outcomes: ReadonlyMap<Candidate, Outcome>;
  readonly corpora: readonly CorpusReport[];
  readonly caveats: readonly string[];
}

interface RecordedOutcome extends Outcome {
  /** Whether the trial missed a bar. On hard vectors, it is whether the trial leaves a bar in doubt at the size judged. */
  readonly misses: boolean;
  readonly isFresh: boolean;
}

/** A trial takes longer on more rows. It is quicker on an adversarial corpus, which has one scope, and after a miss. */
const WEIGHTS = { mostRows: 20_000, adversarial: 0.3, missed: 0.3 };

export class BuildResults {
  private readonly outcomes: ReadonlyMap<BuildTask, Map<Candidate, RecordedOutcome>>;
  private readonly facts = new Map<BuildTask, Omit<FinishedBuild, 'outcomes'>>();
  /** Candidates known to be invalid. No more builds are spent on them. */
  private readonly problems = new Map<Candidate, AdvisorError>();
  private readonly passesSoFar = new Map<Candidate, boolean>();
  /** The planned builds of each corpus, without that of its hard variant. The smallest corpus is first. */
  private readonly planned = new Map<Corpus, BuildTask[]>();

  constructor(
    private readonly project: Project,
    private readonly tasks: readonly BuildTask[],
    private readonly mayOverturnPass: boolean,
  ) {
    this.outcomes = new Map(tasks.map((task) => [task, new Map()]));
    for (const candidate of project.candidates) {
      if (candidate.problem) this.problems.set(candidate, candidate.problem);
    }
    for (const task of tasks.toSorted((a, b) => a.corpus.size - b.corpus.size)) {
      if (!task.isHard) this.planned.set(task.corpus, [...(this.planned.get(task.corpus) ?? []), task]);
    }
  }

  /** Whether a build has yet to measure a candidate. */
  wants(task: BuildTask, candidate: Candidate): boolean {
    return !this.problems.has(candidate) && !this.outcome(task, candidate) && this.counts(task, candidate);
  }

  wantedBy(task: BuildTask): Candidate[] {
    return this.project.candidates.filter((candidate) => this.wants(task, candidate));
  }

  /** Whether a few figures are enough. The baseline is always measured in full, to show which scopes are hurt today. */
  needsOnlyFigures({ corpus }: BuildTask, candidate: Candidate): boolean {
    return candidate !== baseline && this.failsOnSmallerCorpus(corpus, candidate);
  }

  record(task: BuildTask, candidate: Candidate, outcome: Outcome, isFresh = true): void {
    const trials = outcome.trial ? [outcome.trial] : [];
    const misses = task.isHard
      ? trials.length > 0 &&
        judgeAtSize({ trials: [], lowTrials: trials }, [], this.project).doubts.length > 0
      : judgeSlices(trials, this.project).some((slice) => slice.misses.length > 0);
    this.passesSoFar.delete(candidate);
    this.outcomes.get(task)?.set(candidate, { ...outcome, misses, isFresh });
    if (outcome.problem) this.problems.set(candidate, outcome.problem);
  }

  recordFacts(task: BuildTask, { corpora, caveats }: FinishedBuild): void {
    this.facts.set(task, { corpora, caveats });
  }

  /** Takes over what earlier runs measured. It returns the builds that were of use, and the candidates that they measured. */
  adopt(saved: ReadonlyMap<BuildTask, FinishedBuild>): { builds: BuildTask[]; candidates: Candidate[] } {
    const builds = new Set<BuildTask>();
    const candidates = new Set<Candidate>();
    // Brief trials come last, when it is known whether the failure that excused them still stands.
    for (const takesBrief of [false, true]) {
      for (const [task, build] of saved) {
        for (const [candidate, outcome] of build.outcomes) {
          if (outcome.isBrief && !(takesBrief && this.needsOnlyFigures(task, candidate))) continue;
          if (!this.wants(task, candidate)) continue;
          this.record(task, candidate, outcome, false);
          this.recordFacts(task, build);
          builds.add(task);
          candidates.add(candidate);
        }
      }
    }
    return {
      builds: [...builds],
      candidates: this.project.candidates.filter((each) => candidates.has(each)),
    };
  }

  /** How many builds every corpus has had, leaving out those that no candidate needs. */
  finishedBuilds(): number {
    const isOpen = (task: BuildTask) =>
      this.wantedBy(task).length > 0 || (task.number === 1 && !this.facts.has(task));
    const counts = [...this.planned.values()].map(
      (builds) => (builds.find(isOpen)?.number ?? builds.length + 1) - 1,
    );
    return Math.min(...counts);
  }

  /** Estimates the share of this run's work that is done. */
  shareDone(): number {
    const work = { done: 0, left: 0 };
    for (const task of this.tasks) {
      const size =
        Math.min(WEIGHTS.mostRows, task.corpus.size) *
        (task.corpus.kind === 'adversarial' ? WEIGHTS.adversarial : 1);
      for (const candidate of this.project.candidates) {
        const weight = this.hasMissed(candidate) ? size * WEIGHTS.missed : size;
        if (this.outcome(task, candidate)?.isFresh) work.done += weight;
        else if (this.wants(task, candidate)) work.left += weight;
      }
    }
    return work.done / (work.done + work.left || 1);
  }

  /**
   * A build that ran at the same time as another may have measured a candidate that the other settled. That trial is left
   * out, so that a report does not depend on which build finished first.
   */
  summarise(): Omit<FinishedBuild, 'outcomes'> & { candidates: MeasuredCandidate[] } {
    const firsts = [...this.planned.values()]
      .flatMap((builds) => builds.slice(0, 1))
      .sort((a, b) => this.tasks.indexOf(a) - this.tasks.indexOf(b))
      .flatMap((task) => this.facts.get(task) ?? []);
    return {
      candidates: this.project.candidates.map((each) =>
        this.collect(each, (task) => this.counts(task, each)),
      ),
      corpora: firsts.flatMap(({ corpora }) => corpora),
      caveats: firsts.flatMap(({ caveats }) => caveats),
    };
  }

  /** Whether a build can tell anything new about a candidate. The first build of a corpus always does: it gives the figures. */
  private counts({ corpus, number, isHard }: BuildTask, candidate: Candidate): boolean {
    if (number === 1 && !isHard) return true;
    if (this.searchesExactly(corpus, candidate)) return false;
    // Hard vectors cannot change the verdict on a candidate that has already missed a bar.
    if (isHard) return !this.hasMissed(candidate);
    return !this.failsOnSmallerCorpus(corpus, candidate) && !(corpus.hard && this.cannotWin(candidate));
  }

  /**
   * Whether hard vectors leave a candidate unproven, which more builds cannot mend, while another one passes. If that one
   * misses a bar later, this one is wanted again.
   */
  private cannotWin(candidate: Candidate): boolean {
    const isInDoubt = (each: Candidate) =>
      this.tasks.some((task) => task.isHard && this.outcome(task, each)?.misses);
    if (this.mayOverturnPass || candidate === baseline) return false;
    if (this.hasMissed(candidate) || !isInDoubt(candidate)) return false;
    return this.project.candidates.some(
      (rival) => !this.hasMissed(rival) && !isInDoubt(rival) && !findUnwritable(rival) && this.passes(rival),
    );
  }

  /** Whether a candidate passes on what has been measured so far, which must include the first build of every corpus. */
  private passes(candidate: Candidate): boolean {
    const isPending = (task: BuildTask) => task.number === 1 && this.wants(task, candidate);
    const passes =
      this.passesSoFar.get(candidate) ??
      (!this.tasks.some(isPending) && judge(this.collect(candidate), this.project).verdict === 'pass');
    this.passesSoFar.set(candidate, passes);
    return passes;
  }

  private collect(
    candidate: Candidate,
    isCounted: (task: BuildTask) => boolean = () => true,
  ): MeasuredCandidate {
    const trialsIn = (isHard: boolean) =>
      this.tasks
        .filter((task) => Boolean(task.isHard) === isHard && isCounted(task))
        .flatMap((task) => this.outcome(task, candidate)?.trial ?? []);
    return {
      candidate,
      trials: trialsIn(false),
      lowTrials: trialsIn(true),
      problem: this.problems.get(candidate),
    };
  }

  /** A miss in every build of one corpus makes the verdict `fail`, whatever the larger corpora show. */
  private failsOnSmallerCorpus(corpus: Corpus, candidate: Candidate): boolean {
    for (const [smaller, builds] of this.planned) {
      if (smaller === corpus) break;
      // Only a failure of the same statement counts, so that it does not hide the failure of another.
      const isSameQuery = unique([...smaller.queries, ...corpus.queries]).length === 1;
      if (!isSameQuery) continue;
      if (builds.every((task) => this.outcome(task, candidate)?.misses)) return true;
    }
    return false;
  }

  /** Whether further builds would give the same answers. They may not if a script inserts the rows, or if latency is judged. */
  private searchesExactly(corpus: Corpus, candidate: Candidate): boolean {
    if (corpus.kind === 'sql' || this.project.bars.p95Ms !== undefined) return false;
    const first = this.planned.get(corpus)?.[0];
    const trial = first && this.outcome(first, candidate)?.trial;
    return trial !== undefined && isExact(trial);
  }

  private hasMissed(candidate: Candidate): boolean {
    return this.tasks.some((task) => !task.isHard && this.outcome(task, candidate)?.misses);
  }

  private outcome(task: BuildTask, candidate: Candidate) {
    return this.outcomes.get(task)?.get(candidate);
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
