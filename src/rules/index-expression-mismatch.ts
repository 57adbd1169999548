import { printTerm } from '../sql/print.js';
import { mapTerm, subterms, withoutCasts } from '../sql/term.js';
import { FULL_SORT, lossOf, orderByText, sortFix, sortKeySql, termOver } from './lost-index.js';
import type { StatementRule } from './rule.js';

export const indexExpressionMismatch: StatementRule = (review) => {
  const loss = lossOf(review);
  if (!loss || loss.onExpression.length > 0) return [];
  const { search, distance, indexes } = loss;
  const index = indexes.find(({ operator }) => operator === distance.operator) ?? indexes[0];

  const stored = termOver(search, index.expression);
  // Where the statement takes both sides through a function, the index's expression takes its place.
  const isWrapped = withoutCasts(distance.stored).kind === 'function';
  const parameter = isWrapped ? subterms(distance.query).find(({ kind }) => kind === 'parameter') : undefined;
  const query = mapTerm(stored, (term) =>
    term.kind === 'column' ? (parameter ?? withoutCasts(distance.query)) : undefined,
  );
  const key = sortKeySql(loss, { operator: index.operator ?? distance.operator, stored, query });
  // A cast keeps the ranking, to within rounding. Any other expression only approximates it.
  const isCast =
    index.operator === distance.operator &&
    [stored, distance.stored].every((term) => withoutCasts(term).kind === 'column');
  const orderBy = orderByText(review, key ?? index.expression);
  const cause = `${index.index} is on ${printTerm(stored) ?? index.expression}, and this statement sorts by ${printTerm(distance.stored) ?? 'another expression'}`;
  return [
    {
      rule: 'index-expression-mismatch',
      severity: loss.severity,
      query: review.query,
      cause,
      message: `${cause}. ${FULL_SORT}.`,
      help: isCast
        ? `write ${orderBy}`
        : `draw a shortlist in a subquery with ${orderBy}, and rank that again outside it`,
      fix: isCast ? sortFix(review, loss, key) : undefined,
      ...loss.position,
    },
  ];
};
