import { mapTerm, printTerm, subterms, withoutCasts } from '../../../sql/index.js';
import { parseOverSearchedRow, type StatementReview } from '../../review/review.js';
import type { StatementFinding, StatementRule } from '../rule.js';
import { findUnusableIndexes, FULL_SORT, orderByText, sortFix, sortKeySql } from './unusable-indexes.js';

/** Reports a vector index that is on another expression or column than the one that the statement sorts by. */
export const indexExpressionMismatch: StatementRule = (review, all) =>
  [onOtherExpression(review), onOtherColumn(review, all)].flat();

/**
 * An index that no statement uses may be meant for this one. That is taken as certain if it is named after the
 * searched column.
 */
function onOtherColumn(
  { query, lostIndexes }: StatementReview,
  all: readonly StatementReview[],
): StatementFinding | [] {
  const used = all.flatMap(({ indexes }) => indexes).filter(({ searchesColumn }) => searchesColumn);
  const unused = lostIndexes.flatMap((lost) =>
    lost.how === 'other-column' && !used.some(({ index }) => index === lost.name) ? lost : [],
  );
  const index = unused.find(({ isNamedForIt }) => isNamedForIt) ?? unused[0];
  if (!index) return [];
  const cause = `${index.name} is on ${index.holder}, which no statement searches, and the column that ${query} searches has no vector index`;
  return {
    rule: 'index-expression-mismatch',
    severity: index.isNamedForIt ? 'error' : 'warning',
    cause,
    message: `${cause}. ${FULL_SORT}.`,
    help: 'create an index on the searched column; if an exact search is meant, sort on the distance + 0',
  };
}

function onOtherExpression(review: StatementReview): StatementFinding | [] {
  const unusable = findUnusableIndexes(review);
  if (!unusable || unusable.onExpression.length > 0) return [];
  const { search, distance, indexes } = unusable;
  const index = indexes.find(({ operator }) => operator === distance.operator) ?? indexes[0];

  const stored = parseOverSearchedRow(search, index.expression);
  // If the statement passes both vectors through a function, the index's expression replaces that function on both sides.
  const isWrapped = withoutCasts(distance.stored).kind === 'function';
  const parameter = isWrapped ? subterms(distance.query).find(({ kind }) => kind === 'parameter') : undefined;
  const query = mapTerm(stored, (term) =>
    term.kind === 'column' ? (parameter ?? withoutCasts(distance.query)) : undefined,
  );
  const key = sortKeySql(unusable, { operator: index.operator ?? distance.operator, stored, query });
  // A cast keeps the ranking, to within rounding. Any other expression only approximates it.
  const isCast =
    index.operator === distance.operator &&
    [stored, distance.stored].every((term) => withoutCasts(term).kind === 'column');
  const orderBy = orderByText(review, key ?? index.expression);
  const cause = `${index.index} is on ${printTerm(stored) ?? index.expression}, and this statement sorts by ${printTerm(distance.stored) ?? 'another expression'}`;
  return {
    rule: 'index-expression-mismatch',
    severity: unusable.severity,
    cause,
    message: `${cause}. ${FULL_SORT}.`,
    help: isCast
      ? `write ${orderBy}`
      : `pick more rows than you need in a subquery with ${orderBy}, and sort those by the original distance outside it`,
    fix: isCast ? sortFix(review, unusable, key) : undefined,
    position: unusable.position,
  };
}
