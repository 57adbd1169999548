import { findIndexMethod } from '../../../core/index.js';
import { clausePosition, findDistanceBounds, findVectorScan } from '../../../sql/index.js';
import { usableIndexes } from '../../review/review.js';
import type { StatementRule } from '../rule.js';

/**
 * Reports an iterative scan in relaxed order whose rows are not sorted again, and so can come back out of order. Under a
 * cursor no sort helps, because a row that the scan finds late belongs to a page that has been sent.
 */
export const relaxedOrderUnsorted: StatementRule = (review) => {
  const { search, settings, restate } = review;
  const [cursor] = search ? findDistanceBounds(search).cursors : [];
  const [iteration] = usableIndexes(review)
    .flatMap(({ method, resorted }) =>
      resorted && !cursor ? [] : (findIndexMethod(method)?.iteration ?? []),
    )
    .filter(({ setting }) => settings?.get(setting) === 'relaxed_order');
  if (!search || !iteration) return [];
  const { setting, hasStrictOrder } = iteration;
  const cause = cursor
    ? `${setting} is relaxed_order, and the statement pages by ${restate?.(cursor.text) ?? cursor.text}`
    : `${setting} is relaxed_order, and the plan does not sort the rows again`;
  return {
    rule: 'relaxed-order-unsorted',
    severity: 'warning',
    cause,
    message: cursor
      ? `Pages can skip rows: ${cause}. A row that the scan finds late lies before the next page's cursor.`
      : `Rows can come back out of order: ${cause}. Postgres drops an outer sort by the same distance.`,
    help: cursor
      ? `${hasStrictOrder ? 'use strict_order' : 'turn the iterative scan off'}, or fetch several pages in one search`
      : `put the search in a MATERIALIZED CTE and ORDER BY distance + 0 outside it${hasStrictOrder ? ', or use strict_order' : ''}`,
    fix:
      hasStrictOrder && !review.innerSettings.includes(setting)
        ? { settings: { [setting]: 'strict_order' } }
        : undefined,
    position: clausePosition(search, findVectorScan(search).step, 'ORDER'),
  };
};
