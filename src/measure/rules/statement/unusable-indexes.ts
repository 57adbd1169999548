// Helpers for the rules that explain why a statement cannot use the vector indexes on its column.
import type { Fix, Position } from '../../../core/index.js';
import {
  clausePosition,
  compound,
  findVectorScan,
  isWindow,
  mapTerm,
  printTerm,
  sameTerm,
  tableStep,
  withSortKey,
  type Ranking,
  type Search,
  type SelectStep,
  type Term,
} from '../../../sql/index.js';
import type { IndexReview } from '../../review/index-use.js';
import { parseOverSearchedRow, usableIndexes, type StatementReview } from '../../review/review.js';

export const FULL_SORT = 'Postgres will compute the distance of every matching row instead';

export interface UnusableIndexes {
  readonly search: Search;
  /** The query level whose sort an index should serve. */
  readonly step: SelectStep;
  readonly distance: Ranking;
  readonly position: Position;
  /** It is an error only if the planner confirmed for every index that it cannot be used. */
  readonly severity: 'error' | 'warning';
  readonly indexes: readonly [IndexReview, ...IndexReview[]];
  /** The indexes that are on the same expression as the statement sorts by. */
  readonly onExpression: readonly IndexReview[];
}

/** Returns undefined unless the searched column has vector indexes and the planner was seen to use none of them. */
export function findUnusableIndexes(review: StatementReview): UnusableIndexes | undefined {
  const { search, exactOnPurpose } = review;
  const [first, ...others] = review.indexes.filter(
    ({ searchesColumn, valid, otherScope }) => searchesColumn && valid && !otherScope,
  );
  if (!search || !first || exactOnPurpose || usableIndexes(review).length > 0) return undefined;
  const { step, distance } = findVectorScan(search);
  if (!distance) return undefined;

  const indexes = [first, ...others] as const;
  return {
    search,
    step,
    distance,
    position: clausePosition(search, step, 'ORDER'),
    severity: indexes.every(({ planner }) => planner === 'never') ? 'error' : 'warning',
    indexes,
    onExpression: indexes.filter((index) =>
      sameTerm(asPlanned(parseOverSearchedRow(search, index.expression)), asPlanned(distance.stored)),
    ),
  };
}

/** Completes a CREATE INDEX from the part that starts at its name. A partitioned table cannot be indexed concurrently. */
export function createIndexSql({ partitioned }: StatementReview, rest: string): string {
  return `CREATE INDEX ${partitioned ? '' : 'CONCURRENTLY '}${rest};`;
}

/** Prints the statement's distance as a bare sort key that an index can serve, with some of its parts replaced by `changes`. */
export function sortKeySql(
  { step, distance }: UnusableIndexes,
  changes: Partial<Ranking> = {},
): string | undefined {
  const { operator, schema, stored, query } = { ...distance, ...changes };
  const key = { ...compound('operator', operator, stored, query), schema };
  return printTerm(key, { qualified: step.level.relations.length > 1 });
}

export function orderByText({ restate }: StatementReview, key: string): string {
  return `ORDER BY ${restate?.(key) ?? key}`;
}

/** Returns a fix that gives the statement another sort key, but only where that is sure to keep its meaning. */
export function sortFix(
  { restate }: StatementReview,
  { search, step }: UnusableIndexes,
  key: string | undefined,
): Fix | undefined {
  const isNearestFirst = step.sort?.ranking.rising === (step.sort?.node.sortby_dir !== 'SORTBY_DESC');
  const { distinctClause, groupClause } = step.level.select;
  const isPlain =
    step === tableStep(search) &&
    !(distinctClause ?? groupClause) &&
    !step.level.sortKeys().some(({ term }) => isWindow(term));
  if (!restate || !key || !isPlain || !isNearestFirst) return undefined;
  return { statement: restate(withSortKey(search, step, key)) };
}

/** Removes the casts that the planner ignores: those to a column's own type, unless they give the column a new width. */
function asPlanned(term: Term): Term {
  return mapTerm(term, (each) => {
    const [operand] = each.kind === 'cast' ? each.operands : [];
    if (each.kind !== 'cast' || operand?.kind !== 'column') return undefined;
    const { type, width } = operand.column;
    return [type, `${type}(${width ?? ''})`].includes(each.name) ? operand : undefined;
  });
}
