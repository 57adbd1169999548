import { indexMethod } from '../../../core/index.js';
import { clausePosition, findVectorScan } from '../../../sql/index.js';
import { usableIndexes } from '../../review/review.js';
import type { StatementRule } from '../rule.js';

/** Reports an iterative scan in relaxed order whose rows are not sorted again, and so can come back out of order. */
export const relaxedOrderUnsorted: StatementRule = (review) => {
  const { search, settings } = review;
  const index = usableIndexes(review).find(
    ({ method, resorted }) =>
      !resorted && settings?.get(indexMethod(method).iteration.setting) === 'relaxed_order',
  );
  if (!search || !index) return [];

  const { setting, hasStrictOrder } = indexMethod(index.method).iteration;
  const cause = `${setting} is relaxed_order, and the plan does not sort the rows again`;
  return {
    rule: 'relaxed-order-unsorted',
    severity: 'warning',
    cause,
    message: `Rows can come back out of order: ${cause}. Postgres drops an outer sort by the same distance.`,
    help: `put the search in a MATERIALIZED CTE and ORDER BY distance + 0 outside it${hasStrictOrder ? ', or use strict_order' : ''}`,
    fix:
      hasStrictOrder && !review.innerSettings.includes(setting)
        ? { settings: { [setting]: 'strict_order' } }
        : undefined,
    position: clausePosition(search, findVectorScan(search).step, 'ORDER'),
  };
};
