// A trial measures one candidate on one build: it reviews each statement, and then runs its slices of probes.
import { at, isOlderVersion, minBy, sum, uniqueBy, type AdvisorError } from '../../core/index.js';
import { countScopes, type Scale, type Slice, type Workload } from '../../corpus/index.js';
import type { Query, SchemaHistory, Scope } from '../../postgres/index.js';
import { baseline, type Bars, type Candidate, type Project } from '../../project/index.js';
import { columnsIn, errorAt, type Catalog } from '../../sql/index.js';
import { WIDTH_IS_COSTED_FROM } from '../growth/plan-cost.js';
import { mayMeetBarsAt } from '../growth/ranges.js';
import { askLivePlanner } from '../probe/live-plans.js';
import { toProbeRecord, type ProbeRecord } from '../probe/record.js';
import { checkTable } from '../probe/self-checks.js';
import { traceStarvation, type MeasuredSlice, type StarvationTrace } from '../probe/shortfall.js';
import { surveyScopes } from '../probe/single-scopes.js';
import { measureSlice, observeSlice, type SliceResult } from '../probe/slice.js';
import { planVariants, readSubject, type SandboxSubject } from '../probe/subject.js';
import type { IndexReview } from '../review/index-use.js';
import {
  parseOverSearchedRow,
  reviewStatement,
  unusedIndexes,
  type StatementReview,
} from '../review/review.js';
import type { AppliedCandidate, Build } from './build.js';
import type { CandidatePrice } from './price.js';

export interface Trial {
  readonly corpus: string;
  readonly build: number;
  readonly queries: readonly QueryTrial[];
  /** How many times each of the candidate's DDL statements ran. */
  readonly ddlRuns: readonly number[];
  /** The schema after that DDL. It is absent if the candidate has none. */
  readonly catalog?: Catalog;
  readonly buildMs: number | null;
  /** How many rows the largest searched table has. */
  readonly rows: number;
  /** The size of all indexes on the searched tables. */
  readonly indexBytes: number;
  readonly indexCount: number;
  /** It is measured only on the first build of each query's most typical corpus. */
  readonly price?: CandidatePrice;
}

/** The part of a trial that is about one query: the review of its statement, and the results of its slices. */
export interface QueryTrial extends StatementReview {
  readonly slices: readonly SliceResult[];
  /** How many scopes had at least one probe. */
  readonly scopesProbed: number;
  readonly starvation?: StarvationTrace;
  /** The rows of the searched table, and how it relates to production's. */
  readonly rows: number;
  readonly scale: Scale | undefined;
  /** Whether production's pgvector costs a plan otherwise than the sandbox's, so that any plan may be the one chosen. */
  readonly hasOtherCosts: boolean;
  /** The probes of single scopes, and those that are unlike the rows. */
  readonly scopeRecords: readonly ProbeRecord[];
  readonly unlikeRecords: readonly ProbeRecord[];
}

export interface TrialOptions {
  /** Default: every workload of the build. */
  readonly workloads?: readonly Workload[];
  /** Default: the project's bars. */
  readonly bars?: Bars;
  /** Whether the workloads cover all of the project's queries. Only then does an index that none of them uses count as unused. */
  readonly hasEveryQuery?: boolean;
  /** Names the slices of a query that are also run as a new scope. By default they are chosen by `slicesToMeasure`. */
  readonly newScopeSlices?: (query: string) => readonly string[];
  /** Whether a query's scopes are also probed one by one. */
  readonly probesEachScope?: (query: string) => boolean;
  /** Whether other builds are paused while slices run, so that latencies can be trusted. With a latency bar they always are. */
  readonly isTimed?: boolean;
  /** Whether to find out where a starved probe's rows lie, which takes a sort of the whole table. */
  readonly tracesStarvation?: boolean;
}

interface ReviewedWorkload {
  readonly workload: Workload;
  readonly subject: SandboxSubject;
  readonly review: StatementReview;
}

export interface TrialResult {
  readonly trial: Trial;
  /** The statement of each workload, as the candidate has it. They can be run until the next candidate is applied. */
  readonly subjects: readonly SandboxSubject[];
  /** Why the candidate is invalid although its DDL ran: it adds an index that no statement can use. Nothing is then probed. */
  readonly problem: AdvisorError | undefined;
}

export async function runTrial(
  build: Build,
  candidate: Candidate,
  options: TrialOptions,
): Promise<TrialResult> {
  const { prepared, corpus, number, indexMs } = build.facts;
  const { workloads = build.facts.workloads, bars = prepared.project.bars, hasEveryQuery } = options;
  const project = { ...prepared.project, bars };
  const applied = await build.apply(candidate);
  const context = { candidate, project, history: prepared.schema.history };
  const reviewed = [];
  for (const workload of workloads) reviewed.push(await reviewWorkload(workload, applied, context));

  const indexReviews = reviewed.flatMap(({ review }) => review.indexes);
  const problem = hasEveryQuery ? unusedIndexError(candidate, indexReviews) : undefined;
  const queries: QueryTrial[] = [];
  for (const each of reviewed) {
    if (problem) queries.push(unprobedTrial(each));
    else queries.push(await probeWorkload(each, number, project, options));
  }

  const subjects = reviewed.map(({ subject }) => subject);
  const indexes = applied.catalog.indexes.filter((index) =>
    subjects.some(({ table }) => table.oid === index.table),
  );
  const trial = {
    corpus: corpus.name,
    build: number,
    buildMs: candidate === baseline ? indexMs : applied.ddlMs,
    queries,
    rows: Math.max(...workloads.map(({ rows }) => rows)),
    indexBytes: sum(indexes.map(({ bytes }) => bytes)),
    // An index on a partitioned table has no storage of its own, so only the indexes of its partitions are counted.
    indexCount: indexes.filter(({ bytes }) => bytes > 0).length,
    ddlRuns: applied.runs,
    catalog: candidate.ddl.length > 0 ? applied.catalog : undefined,
  };
  return { trial, problem, subjects };
}

/** Reviews a workload's statement as the candidate has it. The planner is asked about the first scope of each slice. */
export async function reviewWorkload(
  workload: Workload,
  { database, catalog, added }: AppliedCandidate,
  { candidate, project, history }: { candidate: Candidate; project: Project; history: SchemaHistory },
): Promise<ReviewedWorkload> {
  const { query, slices } = workload;
  const firstProbes = slices.flatMap(({ probes }) => probes.slice(0, 1));
  const inputs = uniqueBy(firstProbes, ({ scope }) => JSON.stringify(scope));
  const target = { database, catalog, candidate, files: project.schema.sources };
  const subject = await readSubject(target, query, at(inputs, 0).scope);
  await checkTable(database, workload, (candidate.source ?? query.source).file);
  const review = await reviewStatement(subject, { inputs, added, history });
  return { workload, review, subject: { ...subject, livePlans: await askLivePlanner(subject, workload) } };
}

/**
 * Lists each slice under each kind of plan. A tenant that signs up tomorrow has no index of its own, so if today's
 * smallest scopes all have one, their slices are listed again with those indexes dropped. `newScopeNames` picks these
 * slices by name instead, so that two schemas can be compared on the same ones.
 */
export function slicesToMeasure(
  subject: SandboxSubject,
  { slices }: Workload,
  { indexes }: StatementReview,
  newScopeNames?: readonly string[],
): { subject: SandboxSubject; slice: Slice }[] {
  const perScope = indexes.flatMap((index) =>
    index.ownScope && index.partition === null ? { ...index, values: Object.entries(index.ownScope) } : [],
  );
  const ownIndexes = (scope: Scope) =>
    perScope.filter(({ values }) => values.every(([sql, value]) => scope[sql] === value));
  const dropOwnIndexesSql = (scope: Scope) => subject.database.dropIndexesSql(ownIndexes(scope));

  let asNew: Slice[] = [];
  if (newScopeNames) {
    asNew = slices.filter(({ name }) => newScopeNames.includes(name));
  } else if (perScope.some(({ values }) => values.some(([sql]) => !hasFixedValues(subject.query, sql)))) {
    const bySize = slices.filter(({ isSingledOut }) => !isSingledOut);
    const smallest = minBy(bySize, ({ probes }) => probes[0]?.truth.eligible.size ?? Infinity);
    asNew = bySize.filter(
      ({ group, probes }) =>
        group === smallest.group && probes.every(({ scope }) => ownIndexes(scope).length > 0),
    );
  }
  return planVariants(subject).flatMap((variant) => [
    ...slices.map((slice) => ({ subject: variant, slice })),
    ...asNew.map((slice) => ({ subject: { ...variant, dropOwnIndexesSql }, slice })),
  ]);
}

/** Returns the error that makes a candidate invalid, if it adds an index that none of the reviewed statements can use. */
export function unusedIndexError(
  candidate: Candidate,
  reviews: readonly IndexReview[],
): AdvisorError | undefined {
  const [unused] = unusedIndexes(reviews);
  if (!unused) return undefined;
  const { index, missing, implied, addedBy = 0 } = unused;
  const { source } = at(candidate.ddl, addedBy);
  if (implied === 'never') {
    const help = 'restate the predicate in the statement, or take it out of the index';
    return errorAt(source, 0, `no statement can use ${index}: none implies ${missing.join(' AND ')}`, help);
  }
  const help =
    'index the columns that the statement filters on, or the expression and operator that it sorts by';
  return errorAt(source, 0, `no statement can use ${index}`, help);
}

function unprobedTrial({
  subject: { query, livePlans },
  workload: { rows, scale },
  review,
}: ReviewedWorkload): QueryTrial {
  const isOld = (version: string) => isOlderVersion(version, WIDTH_IS_COSTED_FROM);
  const hasOtherCosts = !livePlans && isOld(query.pgvector.production) && !isOld(query.pgvector.sandbox);
  return {
    ...review,
    rows,
    scale,
    hasOtherCosts,
    slices: [],
    scopesProbed: 0,
    scopeRecords: [],
    unlikeRecords: [],
  };
}

async function probeWorkload(
  reviewed: ReviewedWorkload,
  build: number,
  project: Project,
  options: TrialOptions,
): Promise<QueryTrial> {
  const { subject, workload, review } = reviewed;
  const slices: MeasuredSlice[] = [];
  // Every build has the same probes, so only the first adds more to narrow a range, and only while it may still be a pass.
  const { scale } = workload;
  let settlesRange = build === 1 && scale !== undefined && scale.difficulty !== 'easy';
  const projection = { growth: scale?.growth ?? 1, planMargin: project.bars.planMargin };
  const measureAll = async () => {
    for (const each of slicesToMeasure(subject, workload, review, options.newScopeSlices?.(review.query))) {
      const result = await measureSlice(each.subject, workload, each.slice, project.bars, settlesRange);
      settlesRange &&= mayMeetBarsAt(result.records, projection, project.bars);
      slices.push({ subject: each.subject, result });
    }
  };
  const isTimed = options.isTimed === true || project.bars.p95Ms !== undefined;
  await (isTimed ? subject.database.alone(measureAll) : measureAll());

  // No latency is taken from the probes of single scopes, so other builds can go on meanwhile.
  const scopes = slices.flatMap(({ result }) => result.probeResults.map(({ probe }) => probe.scope));
  const scopeRecords = [];
  if (options.probesEachScope?.(review.query)) {
    for (const variant of planVariants(subject)) {
      const measured = slices.map(({ result }) => result);
      const { failing, probed, records } = await surveyScopes(
        variant,
        workload,
        { review, measured, build },
        project,
      );
      slices.push(...failing.map((result) => ({ subject: variant, result })));
      scopes.push(...probed);
      scopeRecords.push(...records);
    }
  }
  const unlikeRecords = [];
  for (const slice of workload.unlikeSlices) {
    const observations = await observeSlice(subject, workload, slice, project.bars, settlesRange);
    unlikeRecords.push(...observations.map((each) => toProbeRecord(subject, workload, each)));
  }
  return {
    ...unprobedTrial(reviewed),
    scopeRecords,
    unlikeRecords,
    slices: slices.map(({ result }) => result),
    scopesProbed: countScopes(scopes),
    starvation: options.tracesStarvation ? await traceStarvation(slices, workload, project.bars) : undefined,
  };
}

/** Whether a scope's column is a boolean, an enum or has a CHECK that lists its values. A new scope then needs a migration. */
function hasFixedValues({ table, search, scopes }: Query, scopeSql: string): boolean {
  const column = scopes.find(({ sql }) => sql === scopeSql)?.column;
  if (!column) return false;
  const isListed = table.checks.some((check) => {
    const term = parseOverSearchedRow(search, check);
    return (
      term.kind === 'any' && term.name === '=' && columnsIn(term).every((each) => each.column === column)
    );
  });
  return isListed || column.type === 'bool' || Boolean(column.labels);
}
