// Where the planner leaves an exact search for the vector index.
import { at, groupBy, isListMethod, lastOf, mean, meetsBar, minBy } from '../../core/index.js';
import type { Bars } from '../../project/index.js';
import { isTypical } from '../slice.js';
import type { JudgedSlice } from '../verdict/findings.js';
import type { SizeStep } from './climb.js';
import { findFirstSize, fitLine, type SizePoint } from './fit.js';

export interface PlanFlip {
  readonly scope: string;
  readonly group: string | undefined;
  readonly rows: number;
  readonly isMeasured: boolean;
  /** Whether the index plan misses a bar for scopes of that class. */
  readonly breaks: boolean;
}

/** One for each tracked scope that is searched exactly on the lowest rung, and flips by `horizon`. */
export function flipsOf(rungs: readonly SizeStep[], bars: Bars, horizon: number): PlanFlip[] {
  const top = lastOf(rungs);
  return at(rungs, 0).costs.flatMap(({ scope, group, usesIndex }, position): PlanFlip[] => {
    if (usesIndex) return [];
    const flipped = rungs.find(({ costs }) => at(costs, position).usesIndex);
    const rows = flipped?.rows ?? crossing(rungs, position, horizon);
    if (rows === undefined) return [];
    const breaks = missesOnIndex((flipped ?? top).cells, group, bars);
    return [{ scope, group, rows, isMeasured: flipped !== undefined, breaks }];
  });
}

/** The first of each size class, among those that were measured and among those that were not. */
export function firstFlips(flips: readonly PlanFlip[]): PlanFlip[] {
  return groupBy(flips, ({ group, isMeasured }) => JSON.stringify([group, isMeasured])).map((alike) =>
    minBy(alike, ({ rows }) => rows),
  );
}

/** Goes by the slices of one size class, or by all where no probe of that class met the index. */
function missesOnIndex(cells: readonly JudgedSlice[], group: string | undefined, bars: Bars): boolean {
  const slices = cells
    .filter(({ result }) => isTypical(result))
    .map(({ result: { slice, readings } }) => ({
      group: slice.group,
      grades: readings.flatMap(({ plan, chosen, forced }) =>
        plan.vectorIndexes.length > 0 ? chosen : (forced?.grade ?? []),
      ),
    }))
    .filter(({ grades }) => grades.length > 0);
  const alike = slices.filter((slice) => slice.group === group);
  return (alike.length > 0 ? alike : slices).some(({ grades }) =>
    (['fill', 'recall'] as const).some(
      (bar) => !meetsBar(mean(grades.map((grade) => grade[bar])), bars[bar]),
    ),
  );
}

/** An exact search is costed by the row. pgvector costs a graph by the logarithm of its rows, and lists by the row. */
function crossing(rungs: readonly SizeStep[], position: number, horizon: number): number | undefined {
  const pointsOf = (plan: 'exact' | 'index') =>
    rungs.flatMap(({ rows, costs }): SizePoint[] => {
      const { estimates } = at(costs, position);
      return estimates ? [[rows, estimates[plan]]] : [];
    });
  const top = lastOf(rungs);
  if (pointsOf('exact').length < 2 || !at(top.costs, position).estimates) return undefined;
  const hasLists = top.cells.some(({ trial }) => trial.indexes.some(({ method }) => isListMethod(method)));
  const [exact, index] = [
    fitLine(pointsOf('exact')),
    fitLine(pointsOf('index'), hasLists ? undefined : Math.log),
  ];
  return findFirstSize((rows) => exact(rows) >= index(rows), top.rows, horizon);
}
