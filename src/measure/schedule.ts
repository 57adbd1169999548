import pLimit from 'p-limit';
import { at, groupBy, range } from '../collections.js';
import type { Corpus, Groundwork } from '../corpus/corpus.js';
import type { Workload } from '../corpus/slices.js';
import { AdvisorError } from '../errors.js';
import { BASELINE, type Candidate } from '../project/candidate.js';
import type { CorpusReport } from '../report/report.js';
import { LostError } from '../sandbox/database.js';
import { applyCandidate, type Applied } from './apply.js';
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
  readonly corpora: readonly (CorpusReport & Pick<Workload, 'unscored'>)[];
}

export interface Schedule {
  readonly builds: number;
  readonly jobs: number;
  readonly progress: (message: string) => void;
}

/** The state of one run, shared by the builds that go on side by side. */
interface Run extends Schedule {
  readonly groundwork: Groundwork;
  readonly problems: Map<Candidate, AdvisorError>;
  /** Candidates already known to be invalid, on which no more builds are spent. */
  readonly retired: Set<Candidate>;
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
  const run: Run = { ...schedule, groundwork, problems, retired: new Set(problems.keys()) };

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
    corpora: results.slice(0, corpora.length).flatMap(({ described }) => described),
  };
}

/**
 * Every candidate starts from a copy of the same build, so that their comparison is paired. Those
 * with the same DDL share the copy too: all else that they change is rolled back with each probe.
 */
async function measureBuild(corpus: Corpus, build: number, run: Run) {
  const { project, schema, queries } = run.groundwork;
  const label = `${corpus.name}${queries.length > corpus.queries.length ? ` (${at(corpus.queries, 0).name})` : ''}, build ${build} of ${run.builds}`;
  run.progress(`${label}: building`);
  const { database, workloads, indexMs } = await corpus.build();
  const candidates = () => project.candidates.filter((candidate) => !run.retired.has(candidate));
  const snapshot = candidates().length > 1 ? await database.snapshot() : undefined;
  const trials = new Map<Candidate, Trial>();
  let current = database;
  let applied: (Applied & { readonly ddl: string }) | undefined;

  for (const candidate of groupBy(candidates(), ddlOf).flat()) {
    if (run.retired.has(candidate)) continue;
    run.progress(`${label}: measuring ${candidate.name}`);
    const changedByAnother = applied && applied.runs.length > 0 && applied.ddl !== ddlOf(candidate);
    if (snapshot && (changedByAnother || !current.isOpen)) {
      await current.close();
      [current, applied] = [await snapshot.open(), undefined];
    }
    try {
      if (applied?.ddl !== ddlOf(candidate)) {
        applied = {
          ...(await applyCandidate(current, candidate, at(workloads, 0).query, schema.vectorSchema)),
          ddl: ddlOf(candidate),
        };
      }
      const hasEveryQuery = workloads.length === queries.length;
      const { knownInvalid, ...trial } = await runTrial(applied, {
        candidate,
        workloads,
        bars: project.bars,
        hasEveryQuery,
      });
      trials.set(candidate, {
        ...trial,
        corpus: corpus.name,
        build,
        buildMs: candidate.name === BASELINE ? indexMs : applied.ddlMs,
      });
      if (knownInvalid) run.retired.add(candidate);
    } catch (error) {
      if (candidate.name === BASELINE || !(error instanceof AdvisorError) || error instanceof LostError) {
        throw error;
      }
      run.problems.set(candidate, error);
      run.retired.add(candidate);
      // Whatever it left half done goes with its copy.
      await current.close();
    }
  }

  await current.close();
  await snapshot?.discard();
  const described = workloads.map(({ query, rows, dimensions, scopes, unscored }) => ({
    name: corpus.name,
    kind: corpus.kind,
    query: query.name,
    rows,
    dimensions,
    scopes: scopes.total,
    scopesProbed: scopes.probed,
    unscored,
  }));
  return { trials, described };
}

function ddlOf({ ddl }: Candidate): string {
  return JSON.stringify(ddl.map(({ source, forEach }) => [source.text, forEach]));
}
