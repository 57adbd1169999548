import type { Review } from '../measure/review.js';
import { isRoutineResult, sortsByDistance } from '../sql/search.js';
import { columnsIn } from '../sql/term.js';
import { FULL_SORT, lossOf, orderByText, sortFix, sortKeySql, type Loss } from './lost-index.js';
import type { StatementRule } from './rule.js';

export const orderNotIndexable: StatementRule = (review) => {
  const loss = lossOf(review);
  const fault = loss && (keyFault(review, loss) ?? shapeFault(review, loss));
  if (!fault) return [];
  const { index } = loss.onExpression[0] ?? loss.indexes[0];
  return [
    {
      rule: 'order-not-indexable',
      severity: loss.severity,
      query: review.query,
      ...fault,
      cause: `${fault.cause}, so it cannot use ${index}`,
      message: `${index} can only give rows by the bare distance, ascending, and ${fault.cause}. ${FULL_SORT}.`,
      ...loss.position,
    },
  ];
};

function keyFault(review: Review, loss: Loss) {
  const { step } = loss;
  const key = sortKeySql(loss);
  const orderBy = orderByText(review, key ?? 'the distance');
  if (!step.sort) {
    return sortsByDistance(step)
      ? {
          cause: 'the first sort key is something else',
          help: `pick the nearest rows in a subquery with ${orderBy} and a LIMIT, and sort those again outside it`,
        }
      : { cause: 'the statement does not sort by it', help: `add ${orderBy} and a LIMIT` };
  }

  const { ranking, node } = step.sort;
  const fix = sortFix(review, loss, key);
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

/** The key is right, an index fits it, and the planner still cannot bring the two together. */
function shapeFault({ volatile }: Review, { search, step, distance, onExpression, severity }: Loss) {
  const fits = onExpression.some(
    ({ operator, implied }) => operator === distance.operator && implied !== 'never',
  );
  if (!fits || volatile.length > 0 || severity !== 'error') return undefined;
  if (columnsIn(distance.query).length > 0) {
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
  return {
    cause: isGrouped
      ? 'the rows are grouped or made DISTINCT before the sort'
      : 'Postgres cannot hand this sort down to the table',
    help: "sort and LIMIT in a subquery that reads the table by itself, with a query vector of the column's own type",
  };
}
