import { list } from '../../../core/index.js';
import { compound } from '../../../sql/index.js';
import type { StatementRule } from '../rule.js';
import { findUnusableIndexes, FULL_SORT, sortFix, sortKeySql } from './unusable-indexes.js';

/** Reports a query vector that comes from a volatile function, which keeps the planner from using a vector index. */
export const volatileQueryVector: StatementRule = (review) => {
  const unusable = findUnusableIndexes(review);
  if (!unusable || review.volatile.length === 0) return [];
  const names = list(review.volatile.map((name) => `${name}()`));
  const cause = `the query vector comes from ${names}, which is volatile`;
  const key = sortKeySql(unusable, { query: compound('opaque', 'scalar', unusable.distance.query) });
  return {
    rule: 'volatile-query-vector',
    severity: unusable.severity,
    cause,
    message: `${unusable.indexes[0].index} needs one query vector for the whole scan, and ${cause}. ${FULL_SORT}, and call the function for each row.`,
    help: 'wrap the call in (SELECT ...) so that it runs once, or declare the function STABLE if it is',
    fix: sortFix(review, unusable, key),
    position: unusable.position,
  };
};
