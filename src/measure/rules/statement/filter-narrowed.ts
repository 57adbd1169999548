import { list } from '../../../core/index.js';
import type { FilterRule } from '../rule.js';

/**
 * Reports a rewrite or fallback with a stricter filter. It can measure as perfect, if the corpus has none of the
 * rows that it loses.
 */
export const filterNarrowed: FilterRule = ({ query, filterChanges }) =>
  filterChanges
    .filter(({ lost }) => lost.length === 0)
    .map(({ where, added, position }) => {
      const cause = `the ${where === 'fallback' ? 'fallback' : 'changed search'} asks for ${list(added)}, which ${query} does not`;
      return {
        rule: 'filter-narrowed',
        severity: 'error',
        cause,
        message: `Rows may be lost: ${cause}. The measurements show that loss only if the test rows include such rows.`,
        help: `keep the original conditions and rows in the ${where}; if the application should no longer find those rows, waive filter-narrowed`,
        position,
      };
    });
