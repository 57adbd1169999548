// What each probe of the top rung would spend in a larger table.
import type { Cell } from '../advise/findings.js';
import { at } from '../collections.js';
import type { Reading, Spent } from '../measure/observe.js';
import { describeScope, type Query } from '../query/query.js';
import { mean } from '../statistics.js';
import type { Rung } from './climb.js';
import { exponentOf, type Point } from './fit.js';
import type { Flip } from './flips.js';

export interface Projected extends Spent {
  readonly isExact: boolean;
}

/** For a cell of the top rung, one for each of its probes. */
export type Projection = (cell: Cell, rows: number) => Projected[];

/**
 * An exact search grows with the table. A scan of an index grows by the power that its slice shows on
 * the ladder. A probe goes from the one to the other where its plan flips, or its scope gets a graph.
 */
export function projectionOf(rungs: readonly Rung[], flips: readonly Flip[], query: Query): Projection {
  const top = at(rungs, rungs.length - 1);
  const grown = (spent: Spent, { result }: Cell, factor: number): Projected => {
    const scale = (figure: 'work' | 'scannedRows') =>
      spent[figure] * factor ** exponentIn(rungs, result.name, figure);
    return {
      isExact: false,
      work: scale('work'),
      scannedRows: scale('scannedRows'),
      elapsedMs: spent.elapsedMs,
    };
  };
  // The first slice is that of the largest scopes, which are the first to have graphs of their own.
  const leading = top.cells.find(({ result }) => scansIn(result.readings).length > 0);
  const ownGraph = leading && meanOf(scansIn(leading.result.readings));

  return (cell, rows) =>
    cell.result.readings.map(({ probe, plan, spent, forced }) => {
      const factor = rows / top.rows;
      if (plan.vectorIndexes.length > 0) return grown(spent, cell, factor);
      const scope = describeScope(query, probe.scope);
      if (forced && flips.some((flip) => flip.scope === scope && flip.rows <= rows)) {
        return grown(forced.spent, cell, factor);
      }
      const exact = {
        isExact: true,
        work: factor * spent.work,
        scannedRows: 0,
        elapsedMs: factor * spent.elapsedMs,
      };
      const graph = ownGraph && top.outgrows(probe.scope, factor) && grown(ownGraph, leading, factor);
      return graph && graph.work < exact.work ? graph : exact;
    });
}

function exponentIn(rungs: readonly Rung[], slice: string, figure: keyof Spent): number {
  const points = rungs.flatMap(({ rows, cells }): Point[] => {
    const scans = scansIn(cells.find(({ result }) => result.name === slice)?.result.readings ?? []);
    return scans.length > 0 ? [[rows, meanOf(scans)[figure]]] : [];
  });
  return exponentOf(points);
}

/** What each probe spent on a vector index, by the planner's choice or forced. */
function scansIn(readings: readonly Reading[]): Spent[] {
  return readings.flatMap(({ plan, spent, forced }) =>
    plan.vectorIndexes.length > 0 ? spent : (forced?.spent ?? []),
  );
}

function meanOf(all: readonly Spent[]): Spent {
  const average = (figure: keyof Spent) => mean(all.map((spent) => spent[figure]));
  return { work: average('work'), scannedRows: average('scannedRows'), elapsedMs: average('elapsedMs') };
}
