import { isGraphMethod, percentile, sum, WORK_TIE_FACTOR } from '../../core/index.js';
import type { JudgedSlice } from '../../measure/index.js';
import type { Attempt } from './attempt.js';
import type { DesignSpace } from './space.js';

/**
 * The scope size at which an exact search is as much work as one pass through a graph. The first grows
 * with each row and the second hardly at all, so it is the one over the other.
 */
export function breakEvenRows(
  attempts: readonly Attempt[],
  baseline: readonly JudgedSlice[],
): number | undefined {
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
      plan.vectorIndexes.some(({ method }) => isGraphMethod(method))
        ? spent.work
        : (forced?.spent.work ?? []),
    );
    return passes.length > 0 ? percentile(passes, 25) : [];
  });
  return perRow.length > 0 && perPass.length > 0
    ? Math.round(Math.min(...perPass) / Math.min(...perRow))
    : undefined;
}

/**
 * Whether the planner left a candidate's new graphs unused in every scope where they beat an exact search.
 * It does so for wide vectors, since it does not count the cost of fetching them from TOAST.
 */
export function passesOverGraphs(
  { cells }: Attempt,
  { catalog }: DesignSpace,
  breakEven = Infinity,
): boolean {
  const isOld = ({ name }: { name: string }) => catalog.indexes.some((index) => index.name === name);
  const large = cells
    .flatMap(({ result }) => result.readings)
    .filter(({ probe }) => probe.truth.eligible.size > WORK_TIE_FACTOR * breakEven);
  return large.length > 0 && large.every(({ plan }) => plan.vectorIndexes.every(isOld));
}
