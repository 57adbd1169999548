import type { SliceRule } from '../rule.js';

/** Reports a slice whose p95 latency is over the bar, if the config sets one. */
export const slowQuery: SliceRule = ({ chosen: { p95Ms } }, bars) => {
  if (bars.p95Ms === undefined || p95Ms <= bars.p95Ms) return undefined;
  const cause = `p95 is ${p95Ms.toFixed(1)} ms, and bars.p95Ms allows ${bars.p95Ms} ms`;
  return {
    rule: 'slow-query',
    cause,
    message: `The search is too slow: ${cause}.`,
    help: "try an index that narrows the search. For a fair timing, measure on a server like production's, with --jobs 1",
    score: -p95Ms,
  };
};
