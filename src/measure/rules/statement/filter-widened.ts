import { list } from '../../../core/index.js';
import type { FilterRule } from '../rule.js';

/**
 * Reports a rewrite or fallback with a looser filter. It can measure as perfect, if the corpus has none of the
 * rows that it leaks.
 */
export const filterWidened: FilterRule = ({ query, filterChanges }) =>
  filterChanges
    .filter(({ lost }) => lost.length > 0)
    .map(({ where, lost, added, position, mayBeMeant }) => {
      const cause = `the ${where === 'fallback' ? 'fallback' : 'changed search'} is not proved to keep ${list(lost)}`;
      const isRedefined = lost.some((text) => added.includes(text));
      const why = isRedefined
        ? ' Either that condition has changed, or a column, function, view, policy or setting that it reads has.'
        : '';
      return {
        rule: mayBeMeant ? 'fallback-widened' : 'filter-widened',
        severity: 'error',
        cause,
        message: `Rows that ${query} rules out may come back: ${cause}.${why}`,
        help: mayBeMeant
          ? `keep each condition of ${query} in the fallback; if it is meant to find more rows, waive fallback-widened`
          : `keep each condition of ${query} in the ${where} as it is written; to search other rows, change the application's statement or the schema itself`,
        position,
      };
    });
