// Every candidate starts from the same build, so that their comparison is paired.
import { at, groupBy } from '../collections.js';
import type { Build } from '../corpus/build.js';
import type { Corpus } from '../corpus/corpus.js';
import type { Groundwork } from '../corpus/groundwork.js';
import type { Workload } from '../corpus/slices.js';
import { AdvisorError, SandboxError } from '../errors.js';
import { baseline, type Candidate } from '../project/candidate.js';
import type { CorpusReport } from '../report/report.js';
import { applyCandidate } from './apply.js';
import { Copies, ddlOf } from './copies.js';
import { priceOfReading, priceOfWriting } from './price.js';
import { runTrial, type Trial } from './trial.js';

/** All that one build of one corpus showed. */
export interface BuildResult {
  readonly trials: ReadonlyMap<Candidate, Trial>;
  readonly corpora: readonly CorpusReport[];
  readonly caveats: readonly string[];
}

export interface BuildPlan {
  readonly groundwork: Groundwork;
  readonly corpus: Corpus;
  readonly build: number;
  /** Whether its probes run while nothing else does, so that their latencies count. */
  readonly isTimed: boolean;
  readonly isPriced: boolean;
  /** Asked anew before each candidate, since other builds go on meanwhile. */
  readonly isWanted: (candidate: Candidate) => boolean;
  readonly onTrial: (candidate: Candidate, trial: Trial) => void;
  readonly onProblem: (candidate: Candidate, problem: AdvisorError) => void;
  readonly progress: (message: string) => void;
}

export async function measureBuild(plan: BuildPlan): Promise<BuildResult> {
  const { groundwork, corpus, isWanted, progress } = plan;
  const { project, schema } = groundwork;
  progress('building');
  const built = await corpus.build();
  const { database, workloads } = built;

  const groups = groupBy(project.candidates.filter(isWanted), ddlOf);
  const copies = new Copies(
    database,
    groups.flat().length > 1 ? await database.snapshot() : undefined,
    (copy, candidate) => applyCandidate(copy, candidate, at(workloads, 0).query, schema.vectorSchema),
  );
  const trials = new Map<Candidate, Trial>();
  for (const group of groups) {
    for (const candidate of group) {
      if (!isWanted(candidate)) continue;
      progress(`measuring ${candidate.name}`);
      try {
        const trial = await measureCandidate(candidate, copies, built, plan);
        trials.set(candidate, trial);
        plan.onTrial(candidate, trial);
      } catch (error) {
        if (candidate === baseline || !isCandidatesFault(error)) throw error;
        plan.onProblem(candidate, error);
        await copies.spoil();
      }
    }
    const priced = [...trials].filter(([candidate, { price }]) => price && group.includes(candidate));
    if (!priced[0]) continue;
    // Writes leave dead entries in the indexes, so they come last, and the copy goes.
    const applied = await copies.for(priced[0][0]);
    const inserts = await applied.database.alone(() => priceOfWriting(applied, workloads));
    await copies.spoil();
    for (const [candidate, trial] of priced) {
      trials.set(candidate, { ...trial, price: trial.price && { ...trial.price, inserts } });
    }
  }
  await copies.close();
  return {
    trials,
    corpora: workloads.map((workload) => describe(corpus, workload)),
    caveats: workloads.flatMap(({ caveats }) => caveats),
  };
}

export function isCandidatesFault(error: unknown): error is AdvisorError {
  return error instanceof AdvisorError && !(error instanceof SandboxError);
}

async function measureCandidate(
  candidate: Candidate,
  copies: Copies,
  { workloads, indexMs }: Build,
  plan: BuildPlan,
): Promise<Trial> {
  const { corpus, build, isTimed, isPriced } = plan;
  const { project, schema, queries } = plan.groundwork;
  const applied = await copies.for(candidate);
  const hasEveryQuery = corpus.queries.length === queries.length;
  const { problem, subjects, ...trial } = await runTrial(applied, {
    ...{ candidate, workloads, project, hasEveryQuery, isTimed },
    history: schema.history,
    surveyBuild: () => build,
    tracesStarvation: candidate === baseline,
  });
  if (problem) plan.onProblem(candidate, problem);
  return {
    ...trial,
    corpus: corpus.name,
    build,
    buildMs: candidate === baseline ? indexMs : applied.ddlMs,
    price:
      isPriced && !problem
        ? await applied.database.alone(() => priceOfReading(subjects, workloads, trial.queries))
        : undefined,
  };
}

function describe({ name, kind, upkeep }: Corpus, workload: Workload): CorpusReport {
  const { query, rows, dimensions, scopes, oddVectors } = workload;
  return {
    ...{ name, kind, query: query.name, rows, dimensions, scopes: scopes.total, scopesProbed: scopes.probed },
    ...upkeep,
    oddVectors,
  };
}
