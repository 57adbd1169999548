import {
  canIterate,
  count,
  formatInteger,
  indexMethod,
  isGraphMethod,
  scansIteratively,
} from '../../../core/index.js';
import { clausePosition, findLimitStep, findResultLimitStep } from '../../../sql/index.js';
import { usableIndexes } from '../../review/review.js';
import type { StatementRule } from '../rule.js';

/** Reports a statement that asks for more rows than its settings let a scan of a graph index return. */
export const limitExceedsEfSearch: StatementRule = (review) => {
  const { search, settings, rowsWanted, fallback, spansPartitions, innerSettings } = review;
  const index = usableIndexes(review).find(({ method }) => isGraphMethod(method));
  if (!search || !index || !settings || !rowsWanted || rowsWanted === Infinity || fallback) return [];

  const method = indexMethod(index.method);
  const { width, iteration } = method;
  const iterates = scansIteratively(method, settings);
  const limitingSetting = iterates ? iteration.budget?.rows : width.setting;
  if (limitingSetting === undefined) return [];
  const maxRows = Number(settings.get(limitingSetting));
  if (rowsWanted <= maxRows) return [];

  const [name, value] =
    iterates || rowsWanted <= width.max
      ? [limitingSetting, String(rowsWanted)]
      : [iteration.setting, 'strict_order'];
  const isPossible = name === limitingSetting || canIterate(method, settings);
  const cause = `the statement needs ${count(rowsWanted, 'row')} from ${index.index}, and ${limitingSetting} ends the scan after ${formatInteger(maxRows)}`;
  return {
    rule: 'limit-exceeds-ef-search',
    // Each partition has a scan of its own, and together they may be enough.
    severity: spansPartitions ? 'warning' : 'error',
    cause,
    message: `The ${findLimitStep(search) === findResultLimitStep(search) ? 'result' : 'vector search'} ${spansPartitions ? 'may' : 'will'} have too few rows: ${cause}.`,
    help: !isPossible
      ? `ask for at most ${formatInteger(width.max)} rows, or upgrade to pgvector 0.8 for iterative scans`
      : `${innerSettings.includes(name) ? 'have the function set' : 'SET LOCAL'} ${name} = ${value}${name === limitingSetting ? ', or more if a filter discards some of the rows' : ''}`,
    fix: !isPossible || innerSettings.includes(name) ? undefined : { settings: { [name]: value } },
    position: clausePosition(search, findLimitStep(search) ?? search.steps[0], 'LIMIT'),
  };
};
