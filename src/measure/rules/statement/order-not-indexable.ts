import { columnsIn, findNodes, isRoutineResult, sortsByDistance, subterms } from '../../../sql/index.js';
import type { StatementReview } from '../../review/review.js';
import type { StatementFinding, StatementRule } from '../rule.js';
import {
  findUnusableIndexes,
  FULL_SORT,
  orderByText,
  sortFix,
  sortKeySql,
  type UnusableIndexes,
} from './unusable-indexes.js';

/** This is the first version of Postgres that can sort incrementally above an index scan by distance. */
const SORTS_TIES_SINCE = 17;

/** Reports a statement whose ORDER BY has a form that no vector index can serve. */
export const orderNotIndexable: StatementRule = (review) => {
  if (!review.search) return review.hidesSearch ? hiddenSearchProblem(review) : [];
  const unusable = findUnusableIndexes(review);
  const problem =
    unusable &&
    (windowProblem(review, unusable) ??
      sortKeyProblem(review, unusable) ??
      queryShapeProblem(review, unusable));
  if (!problem) return [];
  const { index } = unusable.onExpression[0] ?? unusable.indexes[0];
  return {
    rule: 'order-not-indexable',
    severity: unusable.severity,
    ...problem,
    cause: `${problem.cause}, so it cannot use ${index}`,
    message: `${index} serves only a sort by the distance itself, in ascending order, and here ${problem.cause}. ${FULL_SORT}.`,
    position: unusable.position,
  };
};

/** Of a search in a function that cannot be read, only the planner's answer is known. */
function hiddenSearchProblem({ indexes, exactOnPurpose }: StatementReview): StatementFinding[] {
  const own = indexes.filter(({ searchesColumn }) => searchesColumn);
  if (!own[0] || exactOnPurpose || !own.every(({ planner }) => planner === 'never')) return [];
  const cause = `the search inside the function cannot use ${own[0].index}`;
  const help =
    "sort by the distance itself, in ascending order, with the index's own operator. To learn the exact cause, put the function's SELECT in a .sql file and name that in the config";
  return [
    { rule: 'order-not-indexable', severity: 'error', cause, message: `${FULL_SORT}: ${cause}.`, help },
  ];
}

/** A further ORDER BY or LIMIT does not help where a window first sorts all rows by its partitions. */
function windowProblem(review: StatementReview, unusable: UnusableIndexes) {
  const { search, step } = unusable;
  const isPartitioned = search.steps
    .slice(search.steps.indexOf(step))
    .some(({ level }) =>
      findNodes(level.select.targetList, 'FuncCall').some(({ over }) => over?.partitionClause),
    );
  if (!isPartitioned) return undefined;
  const orderBy = orderByText(review, sortKeySql(unusable) ?? 'the distance');
  return {
    cause: 'a window function first sorts the rows by its PARTITION BY',
    help: `search once for each partition, in a LATERAL subquery with ${orderBy} and a LIMIT; or pick the nearest rows in such a subquery first, and apply the window to those`,
  };
}

function sortKeyProblem(review: StatementReview, unusable: UnusableIndexes) {
  const { step } = unusable;
  const key = sortKeySql(unusable);
  const orderBy = orderByText(review, key ?? 'the distance');
  if (!step.sort) {
    return sortsByDistance(step)
      ? {
          cause: 'the first sort key is something else',
          help: `pick the nearest rows in a subquery with ${orderBy} and a LIMIT, and sort those again outside it`,
        }
      : { cause: 'the statement does not sort by the distance', help: `add ${orderBy} and a LIMIT` };
  }

  const { ranking, node } = step.sort;
  const fix = sortFix(review, unusable, key);
  if (!ranking.bare) {
    const cause = 'the first sort key is a function of the distance';
    return { cause, help: `write ${orderBy}, and keep any similarity in the select list`, fix };
  }
  if (node.sortby_dir === 'SORTBY_DESC') {
    return { cause: 'the sort is descending', help: 'take out DESC, which puts the farthest rows first' };
  }
  return node.sortby_nulls === 'SORTBY_NULLS_FIRST'
    ? { cause: 'the sort puts NULLS FIRST', help: 'take out NULLS FIRST', fix }
    : undefined;
}

/**
 * Explains the cases in which the sort key is right and an index fits it, but the query around the sort keeps the
 * planner from using it.
 */
function queryShapeProblem(
  { volatile, majorVersion }: StatementReview,
  { search, step, distance, onExpression, severity }: UnusableIndexes,
) {
  const fits = onExpression.some(
    ({ operator, implied }) => operator === distance.operator && implied !== 'never',
  );
  if (!fits || volatile.length > 0 || severity !== 'error') return undefined;
  if (
    subterms(distance.query).every(({ kind }) => kind !== 'opaque') &&
    columnsIn(distance.query).length > 0
  ) {
    return {
      cause: 'the query vector is a column of another row',
      help: 'fetch it in a scalar subquery, as in ORDER BY embedding <=> (SELECT ...), or search in a LATERAL subquery',
    };
  }
  const steps = search.steps.slice(search.steps.indexOf(step));
  if (
    steps.some(
      ({ through }) => isRoutineResult(through) && through.cte?.ctematerialized === 'CTEMaterializeAlways',
    )
  ) {
    return {
      cause: 'the sort stands outside a function or security barrier that Postgres plans by itself',
      help: 'move the ORDER BY and the LIMIT into a function that takes the query vector',
    };
  }
  const below = steps.map(({ level }) => level.select);
  const isGrouped = below.some(({ groupClause, distinctClause }) => groupClause ?? distinctClause);
  if (!isGrouped && majorVersion < SORTS_TIES_SINCE && (step.level.select.sortClause?.length ?? 0) > 1) {
    return {
      cause: `the sort has a second key, which Postgres ${majorVersion} cannot add to the index's order`,
      help: `sort and LIMIT by the distance alone in a subquery, and break ties outside it, or upgrade to Postgres ${SORTS_TIES_SINCE}`,
    };
  }
  return {
    cause: isGrouped
      ? 'the rows are grouped or made DISTINCT before the sort'
      : "Postgres cannot push this sort down to the table's scan",
    help: "sort and LIMIT in a subquery that reads the table by itself, with a query vector of the column's own type",
  };
}
