import { usableIndexes } from '../measure/review.js';
import { canIterate, MAX_EF_SEARCH, scansIteratively } from '../pgvector.js';
import { clausePosition, cutOf } from '../sql/search.js';
import { count, integer } from '../words.js';
import type { StatementRule } from './rule.js';

export const limitExceedsEfSearch: StatementRule = (review) => {
  const { query, search, settings, rowsWanted, fallback, spansPartitions, innerSettings } = review;
  const index = usableIndexes(review).find(({ method }) => method === 'hnsw');
  if (!search || !index || !settings || !rowsWanted || rowsWanted === Infinity || fallback) return [];

  const iterates = scansIteratively('hnsw', settings);
  const bound = iterates ? 'hnsw.max_scan_tuples' : 'hnsw.ef_search';
  const most = Number(settings.get(bound));
  if (rowsWanted <= most) return [];

  const [name, value] =
    iterates || rowsWanted <= MAX_EF_SEARCH
      ? [bound, String(rowsWanted)]
      : ['hnsw.iterative_scan', 'strict_order'];
  const isPossible = name === bound || canIterate('hnsw', settings);
  const cause = `the statement needs ${count(rowsWanted, 'row')} from ${index.index}, and ${bound} ends the scan after ${integer(most)}`;
  return [
    {
      rule: 'limit-exceeds-ef-search',
      // Each partition has a scan of its own, and together they may be enough.
      severity: spansPartitions ? 'warning' : 'error',
      query,
      cause,
      message: `The result ${spansPartitions ? 'may' : 'will'} be short: ${cause}.`,
      help: !isPossible
        ? `ask for at most ${integer(MAX_EF_SEARCH)} rows, or upgrade to pgvector 0.8 for iterative scans`
        : `${innerSettings.includes(name) ? 'have the function set' : 'SET LOCAL'} ${name} = ${value}${name === bound ? ', or more where a filter thins the rows' : ''}`,
      fix: !isPossible || innerSettings.includes(name) ? undefined : { settings: { [name]: value } },
      ...clausePosition(search, cutOf(search) ?? search.steps[0], 'LIMIT'),
    },
  ];
};
