import { count } from '../../../core/index.js';
import type { SliceRule } from '../rule.js';

/** Reports returned rows that the filters of the application's own statement rule out. */
export const scopeLeak: SliceRule = ({ chosen, forced }) => {
  const leaks = Math.max(chosen.leaks, forced?.leaks ?? 0);
  if (leaks === 0) return undefined;
  return {
    rule: 'scope-leak',
    cause: "rows came back that the application's filters rule out",
    message: `${count(leaks, 'row')} came back that the application's own filters rule out.`,
    help: 'restore every filter of the original statement, both in the search and in any fallback',
    score: -leaks,
  };
};
