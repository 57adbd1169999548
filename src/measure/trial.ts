import { at, unique } from '../collections.js';
import type { Workload } from '../corpus/slices.js';
import type { AdvisorError, Position } from '../errors.js';
import type { Candidate } from '../project/candidate.js';
import type { Bars } from '../project/config.js';
import { parseScript } from '../sql/parse.js';
import { filterOffset } from '../sql/search.js';
import { errorAt, positionAt } from '../sql/source.js';
import { sum } from '../statistics.js';
import type { Applied } from './apply.js';
import { reviewIndexes, type IndexReview } from './index-use.js';
import { addedConditionsOf } from './rewritten.js';
import { checkTable } from './self-checks.js';
import { measureSlice, type SliceResult } from './slice.js';
import { subjectOf, type Subject } from './subject.js';

/** One candidate on one build of one corpus. */
export interface Trial {
  readonly corpus: string;
  readonly build: number;
  readonly queries: readonly QueryTrial[];
  readonly ddlRuns: readonly number[];
  readonly buildMs: number | null;
  readonly indexBytes: number;
}

export interface QueryTrial {
  readonly query: string;
  /** Of the statement's filter. */
  readonly position: Position;
  readonly exactOnPurpose: boolean;
  readonly fallback: string | undefined;
  /** What a rewritten statement asks of a row that the original does not. */
  readonly addedConditions: readonly string[];
  readonly indexes: readonly IndexReview[];
  readonly slices: readonly SliceResult[];
}

export interface TrialPlan {
  readonly candidate: Candidate;
  readonly workloads: readonly Workload[];
  readonly bars: Bars;
  /** Whether these workloads are all of the project's queries, so that an index unused here is unused. */
  readonly hasEveryQuery: boolean;
}

export async function runTrial(applied: Applied, { candidate, workloads, bars, hasEveryQuery }: TrialPlan) {
  const { database, catalog, added } = applied;
  const reviewed = [];
  for (const workload of workloads) {
    const { query, slices } = workload;
    const subject = await subjectOf(database, catalog, candidate, query, at(at(slices, 0).probes, 0).scope);
    await checkTable(database, workload, (candidate.source ?? query.source).file);
    reviewed.push({ workload, subject, indexes: await reviewIndexes(subject, workload, added) });
  }

  const problem = hasEveryQuery
    ? unusedIndexError(
        candidate,
        reviewed.flatMap(({ indexes }) => indexes),
      )
    : undefined;
  const queries: QueryTrial[] = [];
  for (const { workload, subject, indexes } of reviewed) {
    const slices = [];
    for (const slice of problem ? [] : workload.slices) {
      slices.push(await measureSlice(subject, workload, slice, bars));
    }
    const { exactOnPurpose, fallback } = subject;
    queries.push({
      query: workload.query.name,
      position: positionOf(subject),
      exactOnPurpose,
      fallback: fallback?.text,
      addedConditions: addedConditionsOf(subject),
      indexes,
      slices,
    });
  }

  const searched = unique(reviewed.map(({ subject }) => subject.table.oid));
  const indexBytes = sum(
    catalog.indexes.filter(({ table }) => searched.includes(table)).map(({ bytes }) => bytes),
  );
  return { queries, indexBytes, ddlRuns: applied.runs, problem };
}

/** The indexes that a candidate adds and that none of the reviewed statements can use. */
export function unusedIndexes(reviews: readonly IndexReview[]): IndexReview[] {
  const used = new Set(
    reviews.filter(({ planner }) => planner !== 'never').map(({ definition }) => definition),
  );
  return reviews.filter(({ addedBy, definition }) => addedBy !== undefined && !used.has(definition));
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

/** Whether a statement that means to use a vector index has none that it can. */
export function lacksVectorIndex({ exactOnPurpose, indexes }: QueryTrial): boolean {
  return (
    !exactOnPurpose && !indexes.some(({ searchesColumn, planner }) => searchesColumn && planner !== 'never')
  );
}

function positionOf({ search, statement }: Subject): Position {
  return positionAt(
    statement,
    search ? filterOffset(search) : at(parseScript(statement).statements, 0).start,
  );
}
