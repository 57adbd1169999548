import { usableIndexes } from '../measure/review.js';
import { scansIteratively } from '../pgvector.js';
import { clausePosition, scanOf } from '../sql/search.js';
import type { StatementRule } from './rule.js';

export const unboundedDistanceSort: StatementRule = (review) => {
  const { query, search, settings, rowsWanted } = review;
  const [index] = usableIndexes(review);
  if (!search || !index || !settings || rowsWanted !== Infinity) return [];
  if (scansIteratively(index.method, settings)) return [];

  const end = index.method === 'hnsw' ? 'after hnsw.ef_search rows' : 'with the lists that it probes';
  const cause = `the statement has no LIMIT, and a scan of ${index.index} ends ${end}`;
  return [
    {
      rule: 'unbounded-distance-sort',
      severity: 'warning',
      query,
      cause,
      message: `The result is cut short whenever the planner picks the index: ${cause}.`,
      help: 'add a LIMIT, or sort by (distance) + 0 if every row is wanted',
      ...clausePosition(search, scanOf(search).step, 'ORDER'),
    },
  ];
};
