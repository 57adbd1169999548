// Sums up one candidate's ladder: what was measured, and apart from that, what is projected.
import {
  at,
  lastOf,
  mean,
  percentile,
  type Growth,
  type SizeStepReport,
  type TurningPoint,
} from '../../core/index.js';
import type { Query } from '../../postgres/index.js';
import type { Project } from '../../project/index.js';
import type { JudgedSlice } from '../verdict/findings.js';
import { meanOverTraffic } from '../verdict/traffic.js';
import type { SizeStep } from './climb.js';
import { findFirstSize } from './fit.js';
import { firstFlips, flipsOf, type PlanFlip } from './flips.js';
import { growthLimits } from './limits.js';
import { projectionOf } from './projection.js';

/** Unless `productionRows` lies farther, nothing is projected past this multiple of the top rung. */
const HORIZON = 100;

/** `rungs` are of one candidate under one planner setting, smallest first. */
export function summariseGrowth(
  rungs: readonly SizeStep[],
  query: Query,
  project: Project,
  msPerWork: number,
): Growth {
  const { bars, traffic, productionRows = 0 } = project;
  const top = lastOf(rungs);
  const horizonRows = Math.max(HORIZON * top.rows, productionRows);
  const flips = flipsOf(rungs, bars, horizonRows);
  const projection = projectionOf(rungs, flips, query);
  const target = reachesSize(top.rows, productionRows) ? horizonRows : productionRows;
  const workAt = (cell: JudgedSlice) => mean(projection(cell, target).map(({ work }) => work));

  const [seen, foreseen]: [TurningPoint[], TurningPoint[]] = [[], []];
  for (const flip of firstFlips(flips)) (flip.isMeasured ? seen : foreseen).push(turnOf(flip));
  for (const { kind, isSeen, isDue } of growthLimits(project, { top, projection, msPerWork })) {
    const rung = rungs.find(isSeen);
    const rows = rung?.rows ?? findFirstSize(isDue, top.rows, horizonRows);
    if (rows !== undefined) (rung ? seen : foreseen).push({ kind, rows, scope: null, breaks: true });
  }
  const inOrder = (turns: readonly TurningPoint[]) => turns.toSorted((a, b) => a.rows - b.rows);

  return {
    candidate: top.candidate.name,
    query: query.name,
    corpus: top.corpus.name,
    randomPageCost: top.randomPageCost,
    measured: { rungs: rungs.map((rung) => rungReport(rung, project)), turns: inOrder(seen) },
    projected:
      at(rungs, 0).rows < top.rows
        ? {
            rows: target,
            work: Number(meanOverTraffic(top.cells, traffic, workAt).toPrecision(2)),
            turns: inOrder(foreseen),
            horizonRows,
          }
        : null,
  };
}

/** A thinned file comes out a few rows off the size that was asked for. */
export function reachesSize(rows: number, wanted: number): boolean {
  return rows >= 0.98 * wanted;
}

function turnOf({ rows, scope, breaks }: PlanFlip): TurningPoint {
  return { kind: 'plan-flips', rows, scope, breaks };
}

function rungReport({ rows, cells, excess }: SizeStep, { traffic }: Project): SizeStepReport {
  const results = cells.map(({ result }) => result);
  return {
    rows,
    miss: cells.flatMap(({ misses }) => misses)[0]?.cause ?? excess ?? null,
    recall: Math.min(...results.map(({ chosen }) => chosen.recall)),
    fill: Math.min(...results.map(({ chosen }) => chosen.fill)),
    p95Ms: percentile(
      results.flatMap(({ latenciesMs }) => latenciesMs),
      95,
    ),
    work: meanOverTraffic(cells, traffic),
  };
}
