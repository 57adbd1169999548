import pLimit from 'p-limit';
import { at, groupBy, minBy, range } from '../collections.js';
import type { Corpus } from '../corpus/corpus.js';
import type { Groundwork } from '../corpus/groundwork.js';
import type { Workload } from '../corpus/slices.js';
import { AdvisorError } from '../errors.js';
import { baseline, type Candidate } from '../project/candidate.js';
import type { Query } from '../query/query.js';
import type { CorpusReport } from '../report/report.js';
import { LostError } from '../sandbox/database.js';
import { applyCandidate } from './apply.js';
import { Copies, ddlOf } from './copies.js';
import { priceOfReading, priceOfWriting } from './price.js';
import { runTrial, type Trial } from './trial.js';

/** Everything that was measured of one candidate. */
export interface Measured {
  readonly candidate: Candidate;
  readonly trials: readonly Trial[];
  /** Why it could not be applied or measured. */
  readonly problem: AdvisorError | undefined;
}

export interface Measurements {
  readonly candidates: readonly Measured[];
  readonly corpora: readonly (CorpusReport & Pick<Workload, 'caveats'>)[];
}

export interface Schedule {
  readonly builds: number;
  readonly jobs: number;
  readonly progress: (message: string) => void;
}

/** The state of one run, shared by the builds that go on side by side. */
interface Run extends Schedule {
  readonly groundwork: Groundwork;
  /** Candidates known to be invalid. No more builds are spent on them. */
  readonly problems: Map<Candidate, AdvisorError>;
  /** The corpora on which the price of each candidate is taken. */
  readonly priced: ReadonlySet<Corpus>;
}

export async function measure(
  groundwork: Groundwork,
  corpora: readonly Corpus[],
  schedule: Schedule,
): Promise<Measurements> {
  const { candidates } = groundwork.project;
  const problems = new Map(
    candidates.flatMap((candidate) => (candidate.problem ? [[candidate, candidate.problem] as const] : [])),
  );
  const priced = new Set(groundwork.queries.map((query) => mostTypical(corpora, query)));
  const run: Run = { ...schedule, groundwork, problems, priced };

  // First builds go first, since the others wait for their seeding. Then the longest, so that all lanes end together.
  const largestFirst = corpora.toSorted((a, b) => b.size - a.size);
  const order = [
    ...corpora.map((corpus) => ({ corpus, build: 1 })),
    ...largestFirst.flatMap((corpus) =>
      range(schedule.builds - 1).map((index) => ({ corpus, build: index + 2 })),
    ),
  ];
  const limit = pLimit(schedule.jobs);
  const tasks = order.map(({ corpus, build }) => limit(measureBuild, corpus, build, run));
  const results = await Promise.all(tasks).finally(() => limit.clearQueue());

  return {
    candidates: candidates.map((candidate) => ({
      candidate,
      trials: results.flatMap(({ trials }) => trials.get(candidate) ?? []),
      problem: problems.get(candidate),
    })),
    corpora: results
      .slice(0, corpora.length)
      .flatMap(({ workloads }, index) => workloads.map((workload) => describe(at(corpora, index), workload))),
  };
}

/** Every candidate starts from the same build, so that their comparison is paired. */
async function measureBuild(corpus: Corpus, build: number, run: Run) {
  const { groundwork, problems, priced, progress, builds } = run;
  const { project, schema, queries } = groundwork;
  const hasEveryQuery = corpus.queries.length === queries.length;
  const label = `${corpus.name}${hasEveryQuery ? '' : ` (${at(corpus.queries, 0).name})`}, build ${build} of ${builds}`;
  progress(`${label}: building`);
  const { database, workloads, indexMs } = await corpus.build();

  const groups = groupBy(
    project.candidates.filter((candidate) => !problems.has(candidate)),
    ddlOf,
  );
  const copies = new Copies(
    database,
    groups.flat().length > 1 ? await database.snapshot() : undefined,
    (copy, candidate) => applyCandidate(copy, candidate, at(workloads, 0).query, schema.vectorSchema),
  );
  const isPriced = build === 1 && priced.has(corpus);
  const trials = new Map<Candidate, Trial>();

  const measureCandidate = async (candidate: Candidate) => {
    progress(`${label}: measuring ${candidate.name}`);
    const applied = await copies.for(candidate);
    const plan = { candidate, workloads, project, history: schema.history, hasEveryQuery };
    const { problem, subjects, ...trial } = await runTrial(applied, plan);
    trials.set(candidate, {
      ...trial,
      corpus: corpus.name,
      build,
      buildMs: candidate === baseline ? indexMs : applied.ddlMs,
      price: isPriced && !problem ? await priceOfReading(subjects, workloads, trial.queries) : undefined,
    });
    if (problem) problems.set(candidate, problem);
  };

  for (const group of groups) {
    for (const candidate of group.filter((each) => !problems.has(each))) {
      try {
        await measureCandidate(candidate);
      } catch (error) {
        if (candidate === baseline || !isCandidatesFault(error)) throw error;
        problems.set(candidate, error);
        await copies.spoil();
      }
    }
    const measured = group.filter((each) => trials.get(each)?.price);
    if (!measured[0]) continue;
    // Writes leave dead entries in the indexes, so they come last, and the copy goes.
    const inserts = await priceOfWriting(await copies.for(measured[0]), workloads);
    await copies.spoil();
    for (const [candidate, trial] of trials) {
      if (trial.price && measured.includes(candidate)) {
        trials.set(candidate, { ...trial, price: { ...trial.price, inserts } });
      }
    }
  }
  await copies.close();
  return { trials, workloads: build === 1 ? workloads : [] };
}

export function isCandidatesFault(error: unknown): error is AdvisorError {
  return error instanceof AdvisorError && !(error instanceof LostError);
}

/** The largest corpus that looks like real rows, or else the largest. */
export function mostTypical(corpora: readonly Corpus[], query: Query): Corpus {
  const own = corpora.filter(({ queries }) => queries.includes(query));
  const lifelike = own.filter(({ kind }) => kind !== 'adversarial');
  return minBy(lifelike.length > 0 ? lifelike : own, ({ size }) => -size);
}

function describe({ name, kind }: Corpus, { query, rows, dimensions, scopes, caveats }: Workload) {
  return {
    name,
    kind,
    query: query.name,
    rows,
    dimensions,
    scopes: scopes.total,
    scopesProbed: scopes.probed,
    caveats,
  };
}
