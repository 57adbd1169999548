import { indexMethod, scansIteratively } from '../../../core/index.js';
import { clausePosition, findVectorScan } from '../../../sql/index.js';
import { usableIndexes } from '../../review/review.js';
import type { StatementRule } from '../rule.js';

/** Reports a sort by distance that has no LIMIT. An index scan that does not iterate would silently cut its result short. */
export const unboundedDistanceSort: StatementRule = (review) => {
  const { search, settings, rowsWanted } = review;
  const [index] = usableIndexes(review);
  if (!search || !index || !settings || rowsWanted !== Infinity) return [];
  const method = indexMethod(index.method);
  if (scansIteratively(method, settings)) return [];

  const cause = `the statement has no LIMIT, and a scan of ${index.index} ends ${method.width.scanEnds}`;
  return {
    rule: 'unbounded-distance-sort',
    severity: 'warning',
    cause,
    message: `The result is cut short whenever the planner picks the index: ${cause}.`,
    help: 'add a LIMIT, or sort by (distance) + 0 if every row is wanted',
    position: clausePosition(search, findVectorScan(search).step, 'ORDER'),
  };
};
