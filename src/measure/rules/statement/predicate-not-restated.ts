import { count, groupBy, type Fix } from '../../../core/index.js';
import {
  columnsIn,
  equatedBy,
  parametersIn,
  printTerm,
  sameColumn,
  searchConjuncts,
  tableStep,
  withConditions,
  withoutCasts,
  type Search,
} from '../../../sql/index.js';
import {
  lacksVectorIndex,
  parseOverSearchedRow,
  unusedIndexes,
  type StatementReview,
} from '../../review/review.js';
import type { StatementRule } from '../rule.js';

const REDUNDANT_HELP =
  "take IS NOT NULL out of the index's predicate: the column is NOT NULL, so Postgres 17 and later drop that test from a statement before they look at indexes";

/**
 * Reports a partial index whose predicate the statement does not imply, if the statement has no other vector index
 * or a candidate added this one in vain.
 */
export const predicateNotRestated: StatementRule = (statement, all) => {
  const { query, indexes, search } = statement;
  const everyReview = all.flatMap((each) => each.indexes);
  const unused = unusedIndexes(everyReview);
  const lacksIndex = lacksVectorIndex(statement);
  const servesAnother = (definition: string) =>
    everyReview.some((each) => each.definition === definition && each.planner !== 'never');

  const unusable = indexes.filter((review) => {
    if (review.implied !== 'never' || review.planner !== 'never') return false;
    return (
      unused.includes(review) ||
      (lacksIndex && review.searchesColumn && !review.otherScope && !servesAnother(review.definition))
    );
  });

  const boundIn = (missing: readonly string[]) =>
    search && missing.map((text) => boundColumn(search, text)).find(Boolean);

  return groupBy(unusable, ({ missing }) => boundIn(missing) ?? missing.join()).map(
    ([{ index, predicate, missing, redundant }, ...alike]) => {
      const bound = boundIn(missing);
      const conditions = missing.map((each) => (/\sOR\s/.test(each) ? `(${each})` : each)).join(' AND ');
      const others =
        alike.length > 0 ? ` The same goes for ${count(alike.length, 'more index', 'more indexes')}.` : '';
      const consequence = lacksIndex
        ? 'Postgres will sort every matching row instead'
        : 'Postgres cannot use the index';
      return {
        rule: 'predicate-not-restated',
        severity: 'error',
        cause: `${query} does not imply ${conditions}, so it cannot use ${index}`,
        message: `${index} covers rows WHERE ${predicate ?? ''}, and this statement does not imply ${conditions}. ${consequence}.${others}`,
        help: redundant
          ? REDUNDANT_HELP
          : bound
            ? `compare ${bound} directly with its parameter, with no cast or subquery around either`
            : `add AND ${conditions}, or take that out of the index's predicate`,
        fix: redundant || bound ? undefined : restatingFix(statement, missing),
      };
    },
  );
};

function restatingFix({ search, restate }: StatementReview, missing: readonly string[]): Fix | undefined {
  if (!search || !restate) return undefined;
  const conditions = missing.map((text) => printForStatement(search, text));
  return { statement: restate(withConditions(search, conditions)) };
}

/**
 * Returns the column that a predicate sets equal to a value, if the statement takes it from a parameter. Restating
 * that condition would exclude every other value.
 */
function boundColumn(search: Search, condition: string): string | undefined {
  const fixed = equatedBy(parseOverSearchedRow(search, condition))
    .map(withoutCasts)
    .find((side) => side.kind === 'column');
  if (!fixed) return undefined;
  const isBound = searchConjuncts(search).some(
    ({ term }) =>
      parametersIn(term).length > 0 &&
      term.kind !== 'or' &&
      columnsIn(term).some((column) => sameColumn(column, fixed)),
  );
  return isBound ? fixed.column.name : undefined;
}

/**
 * Prints a condition for use in the statement. If that has a join, columns are qualified, since another table may
 * have the same names.
 */
function printForStatement(search: Search, condition: string): string {
  const term = parseOverSearchedRow(search, condition);
  const sql =
    (tableStep(search).level.relations.length > 1 && printTerm(term, { qualified: true })) || condition;
  return term.kind === 'or' ? `(${sql})` : sql;
}
