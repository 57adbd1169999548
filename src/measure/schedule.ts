import pLimit from 'p-limit';
import { at, groupBy, range } from '../collections.js';
import type { Corpus } from '../corpus/corpus.js';
import type { Groundwork } from '../corpus/groundwork.js';
import type { Workload } from '../corpus/slices.js';
import { AdvisorError } from '../errors.js';
import { baseline, type Candidate } from '../project/candidate.js';
import type { CorpusReport } from '../report/report.js';
import { LostError } from '../sandbox/database.js';
import { applyCandidate } from './apply.js';
import { Copies, ddlOf } from './copies.js';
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
  const run: Run = { ...schedule, groundwork, problems };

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
async function measureBuild(corpus: Corpus, build: number, { groundwork, problems, progress, builds }: Run) {
  const { project, schema, queries } = groundwork;
  const hasEveryQuery = corpus.queries.length === queries.length;
  const label = `${corpus.name}${hasEveryQuery ? '' : ` (${at(corpus.queries, 0).name})`}, build ${build} of ${builds}`;
  progress(`${label}: building`);
  const { database, workloads, indexMs } = await corpus.build();

  const candidates = groupBy(
    project.candidates.filter((candidate) => !problems.has(candidate)),
    ddlOf,
  ).flat();
  const copies = new Copies(
    database,
    candidates.length > 1 ? await database.snapshot() : undefined,
    (copy, candidate) => applyCandidate(copy, candidate, at(workloads, 0).query, schema.vectorSchema),
  );
  const trials = new Map<Candidate, Trial>();
  for (const candidate of candidates) {
    if (problems.has(candidate)) continue;
    progress(`${label}: measuring ${candidate.name}`);
    try {
      const applied = await copies.for(candidate);
      const { problem, ...trial } = await runTrial(applied, {
        candidate,
        workloads,
        project,
        history: schema.history,
        hasEveryQuery,
      });
      trials.set(candidate, {
        ...trial,
        corpus: corpus.name,
        build,
        buildMs: candidate === baseline ? indexMs : applied.ddlMs,
      });
      if (problem) problems.set(candidate, problem);
    } catch (error) {
      if (candidate === baseline || !(error instanceof AdvisorError) || error instanceof LostError) {
        throw error;
      }
      problems.set(candidate, error);
      await copies.spoil();
    }
  }
  await copies.close();
  return { trials, workloads: build === 1 ? workloads : [] };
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
