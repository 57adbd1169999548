import { list } from '../../core/index.js';
import { compound } from '../../sql/index.js';
import { findUnusableIndexes, FULL_SORT, sortFix, sortKeySql } from './lost-index.js';
import type { StatementRule } from './rule.js';

export const volatileQueryVector: StatementRule = (review) => {
  const loss = findUnusableIndexes(review);
  if (!loss || review.volatile.length === 0) return [];
  const names = list(review.volatile.map((name) => `${name}()`));
  const cause = `the query vector comes from ${names}, which is volatile`;
  return [
    {
      rule: 'volatile-query-vector',
      severity: loss.severity,
      query: review.query,
      cause,
      message: `${loss.indexes[0].index} needs one query vector for the whole scan, and ${cause}. ${FULL_SORT}, with a call for each.`,
      help: 'wrap the call in (SELECT ...) so that it runs once, or declare the function STABLE if it is',
      fix: sortFix(
        review,
        loss,
        sortKeySql(loss, { query: compound('opaque', 'scalar', loss.distance.query) }),
      ),
      ...loss.position,
    },
  ];
};
