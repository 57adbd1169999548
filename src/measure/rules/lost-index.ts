// What the rules that explain a lost vector index have in common.
import type { Fix, Position } from '../../core/index.js';
import {
  clausePosition,
  compound,
  findVectorScan,
  isWindow,
  mapTerm,
  parseCondition,
  printTerm,
  readTermOverTable,
  sameTerm,
  tableStep,
  withSortKey,
  type Ranking,
  type Search,
  type SelectStep,
  type Term,
} from '../../sql/index.js';
import type { IndexReview } from '../index-use.js';
import { usableIndexes, type StatementReview } from '../review.js';

export const FULL_SORT = 'Postgres will compute the distance of every row in scope instead';

export interface UnusableIndexes {
  readonly search: Search;
  /** The step whose sort the index should serve, and the distance in it. */
  readonly step: SelectStep;
  readonly distance: Ranking;
  readonly position: Position;
  /** An error only where the planner agrees. */
  readonly severity: 'error' | 'warning';
  readonly indexes: readonly [IndexReview, ...IndexReview[]];
  /** Those of them that are on the expression which the statement sorts by. */
  readonly onExpression: readonly IndexReview[];
}

/** Set where a statement's column has vector indexes, and the planner was seen to use none of them. */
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

/** DDL for an index, from the part of its definition that starts at its name. */
export function createIndexSql({ partitioned }: StatementReview, rest: string): string {
  return `CREATE INDEX ${partitioned ? '' : 'CONCURRENTLY '}${rest};`;
}

/** Reads an index's key or predicate over the row that a statement searches. */
export function parseOverSearchedRow({ column }: Search, expression: string): Term {
  return readTermOverTable(parseCondition(expression), column.use);
}

/** A sort key that an index can serve, as SQL for the step that sorts. */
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

/** The statement with another sort key, where that is sure to keep its meaning. */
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

/** A cast to a column's own type is dropped, unless it gives the column a width. */
function asPlanned(term: Term): Term {
  return mapTerm(term, (each) => {
    const [operand] = each.kind === 'cast' ? each.operands : [];
    if (each.kind !== 'cast' || operand?.kind !== 'column') return undefined;
    const { type, width } = operand.column;
    return [type, `${type}(${width ?? ''})`].includes(each.name) ? operand : undefined;
  });
}
