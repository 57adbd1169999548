import { usableIndexes } from '../measure/review.js';
import { clausePosition, scanOf } from '../sql/search.js';
import type { StatementRule } from './rule.js';

export const relaxedOrderUnsorted: StatementRule = (review) => {
  const { query, search, settings } = review;
  const index = usableIndexes(review).find(
    ({ method, resorted }) => !resorted && settings?.get(`${method}.iterative_scan`) === 'relaxed_order',
  );
  if (!search || !index) return [];

  const isHnsw = index.method === 'hnsw';
  const cause = `${index.method}.iterative_scan is relaxed_order, and the plan does not sort the rows again`;
  return [
    {
      rule: 'relaxed-order-unsorted',
      severity: 'warning',
      query,
      cause,
      message: `Rows can come back out of order: ${cause}. Postgres drops an outer sort by the same distance.`,
      help: `put the search in a MATERIALIZED CTE and ORDER BY distance + 0 outside it${isHnsw ? ', or use strict_order' : ''}`,
      fix:
        isHnsw && !review.innerSettings.includes('hnsw.iterative_scan')
          ? { settings: { 'hnsw.iterative_scan': 'strict_order' } }
          : undefined,
      ...clausePosition(search, scanOf(search).step, 'ORDER'),
    },
  ];
};
