import { findIndexMethod, formatShare, meetsBar, minBy } from '../../../core/index.js';
import type { SliceRule } from '../rule.js';

/** Reports a slice whose searches return enough rows, but not the nearest. */
export const lowRecall: SliceRule = (result, bars) => {
  const { chosen, recallWhenFull = 1, scopes } = result;
  const { index } = result.worst;
  // Short results lower recall too. If fill misses its bar, only the full results are judged here.
  const recall = meetsBar(chosen.fill, bars.fill) ? chosen.recall : recallWhenFull;
  if (meetsBar(recall, bars.recall)) return undefined;
  const cause = `${index?.name ?? 'the statement'} returns enough rows, but not the nearest`;
  const lowest = minBy(scopes, (each) => each.recall);
  const where = scopes.length > 1 ? ` Recall is lowest for ${lowest.scope}.` : '';
  return {
    rule: 'low-recall',
    cause,
    message: `Test searches find ${formatShare(recall)} of the ${bars.k} nearest rows, and need ${formatShare(bars.recall)} to pass: ${cause}.${where}`,
    help: recallHelp(index?.method),
    score: recall,
  };
};

export function recallHelp(method: string | undefined): string {
  if (method === undefined) return 'rank by the same distance as the statement that it replaces';
  return findIndexMethod(method)?.recallHelp ?? `use the settings of ${method} to scan more rows`;
}
