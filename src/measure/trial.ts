import { at, sum, unique, uniqueBy, type AdvisorError } from '../core/index.js';
import { countScopes, type Workload } from '../corpus/index.js';
import type { SchemaHistory } from '../postgres/index.js';
import type { Candidate, Project } from '../project/index.js';
import { errorAt } from '../sql/index.js';
import type { AppliedCandidate } from './apply.js';
import type { IndexReview } from './index-use.js';
import { asNewScope } from './new-scope.js';
import type { CandidatePrice } from './price.js';
import { reviewStatement, unusedIndexes, type StatementReview } from './review.js';
import { checkTable } from './self-checks.js';
import { measureSlice, type SliceResult } from './slice.js';
import { traceStarvation, type MeasuredSlice, type StarvationTrace } from './starvation.js';
import { planVariants, readSubject, type SandboxSubject } from './subject.js';
import { surveyScopes } from './survey.js';

/** One candidate on one build of one corpus. */
export interface Trial {
  readonly corpus: string;
  readonly build: number;
  readonly queries: readonly QueryTrial[];
  readonly ddlRuns: readonly number[];
  readonly buildMs: number | null;
  /** Of the searched tables. */
  readonly rows: number;
  readonly indexBytes: number;
  readonly indexCount: number;
  /** Taken on one build of one corpus for each table. */
  readonly price?: CandidatePrice;
}

export interface QueryTrial extends StatementReview {
  readonly slices: readonly SliceResult[];
  /** How many scopes had at least one probe. */
  readonly scopesProbed: number;
  readonly starvation?: StarvationTrace;
}

export interface TrialOptions {
  readonly candidate: Candidate;
  readonly workloads: readonly Workload[];
  readonly project: Project;
  readonly history: SchemaHistory;
  /** Whether these workloads are all of the project's queries, so that an index unused here is unused. */
  readonly hasEveryQuery?: boolean;
  /** The slices of each query to run as a new scope too. Default: the smallest, if all its scopes have their own index. */
  readonly newScopeSlices?: (query: string) => readonly string[];
  /** The number of the build, where single scopes are to be judged too. Each build asks them other probes. */
  readonly surveyBuild?: (query: string) => number | undefined;
  /** Whether to keep other builds still meanwhile. Under a latency bar they always are. */
  readonly isTimed?: boolean;
  /** Whether to find out where a starved probe's rows lie, which takes a sort of the whole table. */
  readonly tracesStarvation?: boolean;
}

interface Reviewed {
  readonly workload: Workload;
  readonly subject: SandboxSubject;
  readonly review: StatementReview;
}

export async function runTrial(applied: AppliedCandidate, plan: TrialOptions) {
  const { candidate, workloads, project, hasEveryQuery } = plan;
  const reviewed: Reviewed[] = [];
  for (const workload of workloads) {
    reviewed.push({ workload, ...(await reviewWorkload(workload, applied, plan)) });
  }

  const indexes = reviewed.flatMap(({ review }) => review.indexes);
  const problem = hasEveryQuery ? unusedIndexError(candidate, indexes) : undefined;
  const isTimed = plan.isTimed === true || project.bars.p95Ms !== undefined;
  const queries: QueryTrial[] = [];
  for (const each of reviewed) {
    const measure = () => measureSlices(each, plan);
    const measured = problem ? [] : await (isTimed ? applied.database.alone(measure) : measure());
    // No latency is taken from single scopes, so other builds can go on meanwhile.
    const { slices, scopesProbed } = problem
      ? { slices: [], scopesProbed: 0 }
      : await withSingleScopes(measured, each, plan);
    queries.push({
      ...each.review,
      slices: slices.map(({ result }) => result),
      scopesProbed,
      starvation: plan.tracesStarvation
        ? await traceStarvation(slices, each.workload, project.bars)
        : undefined,
    });
  }

  const searched = unique(reviewed.map(({ subject }) => subject.table.oid));
  const own = applied.catalog.indexes.filter(({ table }) => searched.includes(table));
  return {
    queries,
    rows: Math.max(...workloads.map(({ rows }) => rows)),
    indexBytes: sum(own.map(({ bytes }) => bytes)),
    // A partitioned table's index is only a name for those of its partitions, and has no bytes.
    indexCount: own.filter(({ bytes }) => bytes > 0).length,
    ddlRuns: applied.runs,
    problem,
    subjects: reviewed.map(({ subject }) => subject),
  };
}

async function measureSlices(
  { subject, workload, review }: Reviewed,
  plan: TrialOptions,
): Promise<MeasuredSlice[]> {
  const slices = [];
  for (const each of slicesToMeasure(subject, workload, review, plan.newScopeSlices?.(review.query))) {
    slices.push({
      ...each,
      result: await measureSlice(each.subject, workload, each.slice, plan.project.bars),
    });
  }
  return slices;
}

/** Adds a slice for each single scope that fails behind the mean of its size class. */
async function withSingleScopes(
  given: readonly MeasuredSlice[],
  { subject, workload, review }: Reviewed,
  plan: TrialOptions,
) {
  const slices = [...given];
  const scopes = slices.flatMap(({ result }) => result.readings.map(({ probe }) => probe.scope));
  const build = plan.surveyBuild?.(review.query);
  if (build !== undefined) {
    for (const variant of planVariants(subject)) {
      const known = { review, measured: slices.map(({ result }) => result), build };
      const { convicted, probed } = await surveyScopes(variant, workload, known, plan.project);
      slices.push(...convicted.map((result) => ({ subject: variant, result })));
      scopes.push(...probed);
    }
  }
  return { slices, scopesProbed: countScopes(scopes) };
}

/** A workload's statement as the candidate has it, reviewed for the scopes that are probed. */
export async function reviewWorkload(
  workload: Workload,
  { database, catalog, added }: AppliedCandidate,
  { candidate, project, history }: Pick<TrialOptions, 'candidate' | 'project' | 'history'>,
): Promise<{ subject: SandboxSubject; review: StatementReview }> {
  const { query, slices } = workload;
  const inputs = uniqueBy(
    slices.flatMap(({ probes }) => probes.slice(0, 1)),
    ({ scope }) => JSON.stringify(scope),
  );
  const site = { database, catalog, candidate, files: project.schema.sources };
  const subject = await readSubject(site, query, at(inputs, 0).scope);
  await checkTable(database, workload, (candidate.source ?? query.source).file);
  return { subject, review: await reviewStatement(subject, { inputs, added, history }) };
}

/** Each slice under each kind of plan, and those that stand for a new scope. */
export function slicesToMeasure(
  subject: SandboxSubject,
  workload: Workload,
  review: StatementReview,
  asNewByName?: readonly string[],
) {
  return planVariants(subject).flatMap((variant) => {
    const newScope = asNewScope(variant, workload, review, asNewByName);
    const asNew = { ...variant, withheld: newScope?.withheld };
    return [
      ...workload.slices.map((slice) => ({ subject: variant, slice })),
      ...(newScope?.slices ?? []).map((slice) => ({ subject: asNew, slice })),
    ];
  });
}

export function unusedIndexError(
  candidate: Candidate,
  reviews: readonly IndexReview[],
): AdvisorError | undefined {
  const [unused] = unusedIndexes(reviews);
  if (!unused) return undefined;
  const { index, missing, implied, addedBy = 0 } = unused;
  const [why, help] =
    implied === 'never'
      ? [
          `: none implies ${missing.join(' AND ')}`,
          'restate the predicate in the statement, or take it out of the index',
        ]
      : [
          '',
          'index the columns that the statement filters on, or the expression and operator that it sorts by',
        ];
  return errorAt(at(candidate.ddl, addedBy).source, 0, `no statement can use ${index}${why}`, help);
}
