import type { Cell } from '../advise/findings.js';
import { percentile, sum } from '../statistics.js';
import type { Attempt } from './attempt.js';

/**
 * The scope size at which an exact search is as much work as one pass through a graph. The first grows
 * with each row and the second hardly at all, so it is the one over the other.
 */
export function breakEvenRows(attempts: readonly Attempt[], baseline: readonly Cell[]): number | undefined {
  const trials = [baseline, ...attempts.map(({ cells }) => cells)].map((cells) =>
    cells.flatMap(({ result }) => result.readings),
  );

  const perRow = trials.flatMap((readings) => {
    const exact = readings.filter(({ plan }) => plan.vectorIndexes.length === 0);
    const rows = sum(exact.map(({ probe }) => probe.truth.eligible.size));
    return rows > 0 ? sum(exact.map(({ spent }) => spent.work)) / rows : [];
  });
  // The cheapest quarter are the searches that no filter made longer.
  const perPass = trials.flatMap((readings) => {
    const passes = readings.flatMap(({ plan, spent, forced }) =>
      plan.vectorIndexes.some(({ method }) => method === 'hnsw') ? spent.work : (forced?.spent.work ?? []),
    );
    return passes.length > 0 ? percentile(passes, 25) : [];
  });
  return perRow.length > 0 && perPass.length > 0
    ? Math.round(Math.min(...perPass) / Math.min(...perRow))
    : undefined;
}
