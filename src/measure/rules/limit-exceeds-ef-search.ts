import {
  canIterate,
  count,
  formatInteger,
  indexMethod,
  isGraphMethod,
  scansIteratively,
} from '../../core/index.js';
import { clausePosition, findLimitStep } from '../../sql/index.js';
import { usableIndexes } from '../review.js';
import type { StatementRule } from './rule.js';

export const limitExceedsEfSearch: StatementRule = (review) => {
  const { query, search, settings, rowsWanted, fallback, spansPartitions, innerSettings } = review;
  const index = usableIndexes(review).find(({ method }) => isGraphMethod(method));
  if (!search || !index || !settings || !rowsWanted || rowsWanted === Infinity || fallback) return [];

  const method = indexMethod(index.method);
  const { width, iteration } = method;
  const iterates = scansIteratively(method, settings);
  const bound = iterates ? iteration.budget?.rows : width.setting;
  if (bound === undefined) return [];
  const most = Number(settings.get(bound));
  if (rowsWanted <= most) return [];

  const [name, value] =
    iterates || rowsWanted <= width.max ? [bound, String(rowsWanted)] : [iteration.setting, 'strict_order'];
  const isPossible = name === bound || canIterate(method, settings);
  const cause = `the statement needs ${count(rowsWanted, 'row')} from ${index.index}, and ${bound} ends the scan after ${formatInteger(most)}`;
  return [
    {
      rule: 'limit-exceeds-ef-search',
      // Each partition has a scan of its own, and together they may be enough.
      severity: spansPartitions ? 'warning' : 'error',
      query,
      cause,
      message: `The result ${spansPartitions ? 'may' : 'will'} be short: ${cause}.`,
      help: !isPossible
        ? `ask for at most ${formatInteger(width.max)} rows, or upgrade to pgvector 0.8 for iterative scans`
        : `${innerSettings.includes(name) ? 'have the function set' : 'SET LOCAL'} ${name} = ${value}${name === bound ? ', or more where a filter thins the rows' : ''}`,
      fix: !isPossible || innerSettings.includes(name) ? undefined : { settings: { [name]: value } },
      ...clausePosition(search, findLimitStep(search) ?? search.steps[0], 'LIMIT'),
    },
  ];
};
