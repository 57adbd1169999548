// What each probe of the top rung would spend in a larger table.
import { at, lastOf, mean } from '../../core/index.js';
import { describeScope, type Query } from '../../postgres/index.js';
import type { ProbeCost, ProbeResult } from '../observe.js';
import type { JudgedSlice } from '../verdict/findings.js';
import type { SizeStep } from './climb.js';
import type { PlanFlip } from './flips.js';
import { curvesOf, isOwn, scansIn, type Curves } from './scans.js';

export type Projected = Omit<ProbeCost, 'elapsedMs'>;

/** For a cell of the top rung, one for each of its readings. */
export type Projection = (cell: JudgedSlice, rows: number) => Projected[];

/** A graph is not taken to get cheaper than it is at this share of the size that was measured. */
const LEAST_FACTOR = 0.25;

/**
 * An exact search grows with the table, and a scan of an index as its slice shows on the ladder. A probe
 * goes from the one to the other where its plan flips, or its scope gets a graph.
 */
export function projectionOf(
  rungs: readonly SizeStep[],
  flips: readonly PlanFlip[],
  query: Query,
): Projection {
  const top = lastOf(rungs);
  const curves = new Map(
    top.cells.map((cell) => [cell, [false, true].map((own) => curvesOf(rungs, cell.result.name, own))]),
  );
  const curvesIn = (cell: JudgedSlice, own: boolean) => at(curves.get(cell) ?? [], Number(own));
  const model = top.cells.find((cell) => scansIn(cell, true).length > 0);
  const ownGraph = model && ownGraphLike(model, curvesIn(model, true));

  return (cell, rows) =>
    cell.result.readings.map((reading) => {
      const { probe, forced } = reading;
      const factor = rows / top.rows;
      const scope = describeScope(query, probe.scope);
      const { plan, spent } =
        forced && flips.some((flip) => flip.scope === scope && flip.rows <= rows) ? forced : reading;
      const asItIs = grown(spent, curvesIn(cell, isOwn(cell, plan)), factor);

      const gainsGraph = !cell.result.asNew && !isOwn(cell, plan) && top.tiers?.hasOwn(probe.scope, factor);
      const graph = gainsGraph && ownGraph?.(factor * rowsOf(reading));
      return graph && graph.work < asItIs.work ? graph : asItIs;
    });
}

function grown({ work, exactWork, scannedRows }: Projected, curves: Curves, factor: number): Projected {
  return {
    work: (work - exactWork) * curves.work(factor) + exactWork * factor,
    exactWork: exactWork * factor,
    scannedRows: scannedRows * curves.scannedRows(factor),
  };
}

/** What a search would spend in a scope's own graph of some rows, going by a slice whose scopes have them. */
function ownGraphLike(cell: JudgedSlice, curves: Curves): (rows: number) => Projected {
  const scans = scansIn(cell, true);
  const average = (figure: keyof ProbeCost) => mean(scans.map(({ spent }) => spent[figure]));
  const spent = {
    work: average('work'),
    exactWork: average('exactWork'),
    scannedRows: average('scannedRows'),
  };
  const size = mean(scans.map(rowsOf));
  return (rows) => grown(spent, curves, Math.max(LEAST_FACTOR, rows / size));
}

function rowsOf({ probe }: Pick<ProbeResult, 'probe'>): number {
  return probe.truth.eligible.size;
}
