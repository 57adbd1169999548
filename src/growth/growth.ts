// Sums up one candidate's ladder: what was measured, and apart from that, what is projected.
import type { Cell } from '../advise/findings.js';
import { overTraffic } from '../advise/traffic.js';
import { at } from '../collections.js';
import type { Project } from '../project/project.js';
import type { Query } from '../query/query.js';
import type { Growth, RungReport, Turn } from '../report/suggestion/report.js';
import { mean, percentile } from '../statistics.js';
import type { Rung } from './climb.js';
import { firstRows } from './fit.js';
import { firstFlips, flipsOf, type Flip } from './flips.js';
import { projectionOf, type Projected, type Projection } from './projection.js';

/** Unless `productionRows` lies farther, nothing is projected past this multiple of the top rung. */
const HORIZON = 100;
const DEFAULT_BUDGET = 20_000;

/** `rungs` are of one candidate under one planner setting, smallest first. */
export function growthOf(rungs: readonly Rung[], query: Query, project: Project): Growth {
  const { bars, traffic, productionRows = 0 } = project;
  const top = at(rungs, rungs.length - 1);
  const horizonRows = Math.max(HORIZON * top.rows, productionRows);
  const flips = flipsOf(rungs, bars, horizonRows);
  const projection = projectionOf(rungs, flips, query);
  const target = reaches(top.rows, productionRows) ? horizonRows : productionRows;
  const workAt = (cell: Cell) => mean(projection(cell, target).map(({ work }) => work));

  const [seen, foreseen]: [Turn[], Turn[]] = [[], []];
  for (const flip of firstFlips(flips)) (flip.isMeasured ? seen : foreseen).push(turnOf(flip));
  for (const { kind, isSeen, isDue } of limitsOf(project, projection)) {
    const rung = rungs.find(({ cells }) => cells.some(isSeen));
    const rows =
      rung?.rows ?? firstRows((size) => top.cells.some((cell) => isDue(cell, size)), top.rows, horizonRows);
    if (rows !== undefined) (rung ? seen : foreseen).push({ kind, rows, scope: null, breaks: true });
  }
  const inOrder = (turns: readonly Turn[]) => turns.toSorted((a, b) => a.rows - b.rows);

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
            work: Number(overTraffic(top.cells, traffic, workAt).toPrecision(2)),
            turns: inOrder(foreseen),
            horizonRows,
          }
        : null,
  };
}

/** A thinned file comes out a few rows off the size that was asked for. */
export function reaches(rows: number, wanted: number): boolean {
  return rows >= 0.98 * wanted;
}

interface Limit {
  readonly kind: Turn['kind'];
  readonly isSeen: (cell: Cell) => boolean;
  readonly isDue: (cell: Cell, rows: number) => boolean;
}

function limitsOf({ bars }: Project, projection: Projection): Limit[] {
  const budget: Limit = {
    kind: 'budget-runs-out',
    isSeen: ({ misses, result }) =>
      misses.length > 0 &&
      [result.worst, result.worstIfFlipped].some((each) => each?.shortfall?.kind === 'budget'),
    // A scan that needs twice its budget finds about half of its rows.
    isDue: (cell, rows) => {
      const tuples = budgetIn(cell);
      const fillOf = ({ scannedRows }: Projected) => (scannedRows > tuples ? tuples / scannedRows : 1);
      return mean(projection(cell, rows).map(fillOf)) < bars.fill;
    },
  };
  const { p95Ms } = bars;
  if (p95Ms === undefined) return [budget];
  const isSlow = (searches: readonly Pick<Projected, 'isExact' | 'elapsedMs'>[]) =>
    percentile(
      searches.map(({ isExact, elapsedMs }) => (isExact ? elapsedMs : 0)),
      95,
    ) > p95Ms;
  return [
    budget,
    {
      kind: 'exact-too-slow',
      isSeen: ({ result }) =>
        isSlow(
          result.readings.map(({ plan, spent }) => ({ ...spent, isExact: plan.vectorIndexes.length === 0 })),
        ),
      isDue: (cell, rows) => isSlow(projection(cell, rows)),
    },
  ];
}

/** Only an iterative scan of a graph has one, and a fallback makes up for it. */
function budgetIn({ trial: { settings, fallback } }: Cell): number {
  const isLimited = (settings?.get('hnsw.iterative_scan') ?? 'off') !== 'off' && !fallback;
  return isLimited ? Number(settings?.get('hnsw.max_scan_tuples') ?? DEFAULT_BUDGET) : Infinity;
}

function turnOf({ rows, scope, breaks }: Flip): Turn {
  return { kind: 'plan-flips', rows, scope, breaks };
}

function rungReport({ rows, cells }: Rung, { traffic }: Project): RungReport {
  const results = cells.map(({ result }) => result);
  return {
    rows,
    miss: cells.flatMap(({ misses }) => misses)[0]?.cause ?? null,
    recall: Math.min(...results.map(({ chosen }) => chosen.recall)),
    fill: Math.min(...results.map(({ chosen }) => chosen.fill)),
    p95Ms: percentile(
      results.flatMap(({ latenciesMs }) => latenciesMs),
      95,
    ),
    work: overTraffic(cells, traffic),
  };
}
