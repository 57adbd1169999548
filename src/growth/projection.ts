// What each probe of the top rung would spend in a larger table.
import type { Cell } from '../advise/findings.js';
import { at } from '../collections.js';
import type { Reading, Spent } from '../measure/observe.js';
import type { Plan } from '../measure/plan.js';
import { describeScope, type Query } from '../query/query.js';
import { mean } from '../statistics.js';
import type { Rung } from './climb.js';
import { exponentOf, lineOf, type Curve, type Point } from './fit.js';
import type { Flip } from './flips.js';

export interface Projected extends Spent {
  readonly isExact: boolean;
}

/** For a cell of the top rung, one for each of its probes. */
export type Projection = (cell: Cell, rows: number) => Projected[];

type Scan = Pick<Reading, 'plan' | 'spent'>;

/** A small table cuts the longest scans short, so a ladder understates their growth. In large tables, it is about this. */
const LEAST_SCAN_EXPONENT = 0.5;

/**
 * An exact search grows with the table. A scan of an index grows by the power that its slice shows on
 * the ladder. A probe goes from the one to the other where its plan flips, or its scope gets a graph.
 */
export function projectionOf(rungs: readonly Rung[], flips: readonly Flip[], query: Query): Projection {
  const top = at(rungs, rungs.length - 1);
  const scalers = new Map(top.cells.map((cell) => [cell, scalerOf(rungs, cell)]));
  const ownGraphs = top.cells.flatMap((cell) => {
    const scans = scansIn(cell, true);
    return scans.length > 0 ? { cell, scan: { plan: at(scans, 0).plan, spent: meanOf(scans) } } : [];
  });

  return (cell, rows) => {
    const factor = rows / top.rows;
    const grown = (scan: Scan, of = cell) => scalers.get(of)?.(scan, factor);
    const [model] = ownGraphs;
    return cell.result.readings.flatMap((reading) => {
      const { probe, plan, spent, forced } = reading;
      const scope = describeScope(query, probe.scope);
      const hasFlipped = forced && flips.some((flip) => flip.scope === scope && flip.rows <= rows);
      const scan = plan.vectorIndexes.length > 0 ? reading : hasFlipped && forced;
      const exact = {
        isExact: true,
        work: factor * spent.work,
        scannedRows: 0,
        elapsedMs: factor * spent.elapsedMs,
      };
      const asItIs = (scan && grown(scan)) || exact;

      const gainsGraph = model && !(scan && isOwn(cell, scan.plan)) && top.outgrows(probe.scope, factor);
      const graph = gainsGraph && !cell.result.asNew && grown(model.scan, model.cell);
      return graph && graph.work < asItIs.work ? graph : asItIs;
    });
  };
}

/** A scope's own graph and one for all scopes grow differently, so each has its own curve. */
function scalerOf(rungs: readonly Rung[], cell: Cell): (scan: Scan, factor: number) => Projected {
  const top = at(rungs, rungs.length - 1);
  const growthOf = (own: boolean, figure: 'work' | 'scannedRows'): Curve => {
    const points = rungs.flatMap(({ rows, cells }): Point[] => {
      const scans = cells
        .filter(({ result }) => result.name === cell.result.name)
        .flatMap((each) => scansIn(each, own));
      return scans.length > 0 ? [[rows, meanOf(scans)[figure]]] : [];
    });
    // There, a scan has to pass every decoy.
    if (top.corpus.kind === 'adversarial' && !own) {
      const line = lineOf(points);
      return (factor) => line(factor * top.rows) / (line(top.rows) || 1);
    }
    const exponent = Math.max(exponentOf(points), figure === 'scannedRows' && !own ? LEAST_SCAN_EXPONENT : 0);
    return (factor) => factor ** exponent;
  };
  const curvesOf = (own: boolean) => ({ work: growthOf(own, 'work'), scanned: growthOf(own, 'scannedRows') });
  const [shared, own] = [curvesOf(false), curvesOf(true)];
  return ({ plan, spent }, factor) => {
    const { work, scanned } = isOwn(cell, plan) ? own : shared;
    return {
      isExact: false,
      work: spent.work * work(factor),
      scannedRows: spent.scannedRows * scanned(factor),
      elapsedMs: spent.elapsedMs * work(factor),
    };
  };
}

/** The probes' scans of a vector index, by the planner's choice or forced. */
function scansIn(cell: Cell, own: boolean): Scan[] {
  return cell.result.readings
    .flatMap((reading): Scan | [] =>
      reading.plan.vectorIndexes.length > 0 ? reading : (reading.forced ?? []),
    )
    .filter(({ plan }) => isOwn(cell, plan) === own);
}

function isOwn({ trial }: Cell, { vectorIndexes }: Plan): boolean {
  return trial.indexes.some(
    ({ oid, ownScope }) => ownScope && vectorIndexes.some((index) => index.oid === oid),
  );
}

function meanOf(scans: readonly Scan[]): Spent {
  const average = (figure: keyof Spent) => mean(scans.map(({ spent }) => spent[figure]));
  return { work: average('work'), scannedRows: average('scannedRows'), elapsedMs: average('elapsedMs') };
}
