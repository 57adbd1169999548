import type { SliceRule } from '../rule.js';

/** Reports a slice whose p95 latency is over the bar, if the config sets one. */
export const slowQuery: SliceRule = ({ chosen: { p95Ms } }, bars) => {
  if (bars.p95Ms === undefined || p95Ms <= bars.p95Ms) return undefined;
  const cause = `p95 is ${p95Ms.toFixed(1)} ms, against a bar of ${bars.p95Ms} ms`;
  return {
    rule: 'slow-query',
    cause,
    message: `Latency is over its bar: ${cause}.`,
    help: "try an index that narrows the search; time it on a server like production's, with --jobs 1",
    score: -p95Ms,
  };
};
