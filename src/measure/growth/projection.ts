// Projects one probe to a larger table, in which each scope keeps its share of the rows: which plan it would get, how
// far its scan would have to go, and how much work it would be. The constants were fitted on the sets of
// bench/full-size.js that are not held out.
import { scopeGrowth } from '../../postgres/index.js';
import type { ProbeRecord, RunRecord, ScanRecord } from '../probe/record.js';
import { costRatioAt } from './plan-cost.js';

export interface FillAndRecall {
  readonly fill: number;
  readonly recall: number;
}

const NO_LOSS: FillAndRecall = { fill: 1, recall: 1 };

/** Even where a scope is spread evenly, one query must scan up to this many times more or fewer rows than the average. */
const EVEN_DEPTH_SPREAD = 2;
/** A scan that iterates visits about this many rows for each one that it returns in the right order. */
const VISITS_PER_ROW = 8;
/** The rows that a scan visits are not quite the nearest, so only this share of its budget is sure to count towards its depth. */
const SURE_SHARE_OF_BUDGET = 0.5;
/** Past its budget, a scan returns the best of the rows that it has visited. Recall then falls by this power of the excess. */
const OVER_BUDGET_EXPONENT = 0.25;
/** A graph of up to this many rows for each unit of a scan's width is searched all but exhaustively. */
const EXHAUSTIVE_ROWS_PER_WIDTH = 5;
/** In a large graph, a scan visits about so many rows, and that grows by a small power of the graph's size. */
const VISITS = { fixed: 300, perWidth: 10, exponent: 0.1 };

/** Whether a probe would run on a vector index, if the planner takes any index plan that is within `margin` of the exact one. */
export function usesIndexAt({ index, costs }: ProbeRecord, growth: number, margin = 1): boolean {
  return index !== undefined && (!costs || costRatioAt(costs, growth) <= margin);
}

/** The work of a probe, and the part of it that goes into exact searches, under the plan that is projected. */
export function projectWork(record: ProbeRecord, growth: number): { work: number; exactWork: number } {
  const onIndex = usesIndexAt(record, growth) ? record.index : undefined;
  const { work, exactWork } = onIndex ?? (record.exact as RunRecord);
  const scanWork = onIndex ? (work - exactWork) * scanWorkGrowth(onIndex.scan, growth) : 0;
  return { work: scanWork + growth * exactWork, exactWork: growth * exactWork };
}

/**
 * The shares of its fill and recall that a scan would keep within its limit, which is its width if it does not iterate,
 * and otherwise its budget. In a small table
 * neither may ever be reached. Lists only get longer as a table grows, so they lose nothing.
 */
export function projectScanLoss(scan: ScanRecord, growth: number): FillAndRecall {
  const { isGraph, fallback, budget, width, keptRows, eligibleRows, wantedRows } = scan;
  if (!isGraph || fallback === 'ran' || growth === 1) return NO_LOSS;
  const reach = (depth: number): FillAndRecall => {
    const limit = budget === undefined ? width : SURE_SHARE_OF_BUDGET * budget;
    const fill = fallback ? 1 : Math.min(1, limit / depth);
    if (budget === undefined) return { fill, recall: fill };
    return { fill, recall: Math.min(fill, (budget / (VISITS_PER_ROW * depth)) ** OVER_BUDGET_EXPONENT) };
  };
  // What the scan lost at the measured size is already in its scores, unless it was short and a fallback hid that.
  const isComplete = keptRows >= Math.min(wantedRows, eligibleRows);
  const now = isComplete && !scan.endsAtFloor ? reach(scan.scannedRows) : NO_LOSS;
  const later = reach(projectDepth(scan, growth));
  return { fill: Math.min(1, later.fill / now.fill), recall: Math.min(1, later.recall / now.recall) };
}

/** The best fill that a scan could have in a larger table, which is with the scope's rows spread evenly through the graph. */
export function bestFillAt(scan: ScanRecord, growth: number): number {
  if (!scan.isGraph || scan.fallback) return 1;
  return Math.min(1, (EVEN_DEPTH_SPREAD * (scan.budget ?? scan.width)) / evenDepth(scan, growth));
}

/** The factor by which a graph outgrows the size at which a scan of it was measured, or is sure to be exhaustive. */
export function graphGrowth({ isGraph, indexRows, width }: ScanRecord, growth: number): number {
  if (!isGraph) return 1;
  return Math.max(1, (growth * indexRows) / Math.max(indexRows, EXHAUSTIVE_ROWS_PER_WIDTH * width));
}

/**
 * How many rows a scan would have to return before the filters have kept enough. That is the same at any size for a
 * scope that is spread evenly. If the scope's rows are rarer than that around the query, they are taken to be rarer by
 * as much again for each tenfold growth, since the search then ends closer to the query.
 */
function projectDepth(scan: ScanRecord, growth: number): number {
  const { scannedRows, keptRows, indexRows, scopeRows, endsAtFloor } = scan;
  // Under a floor, a scan goes on long after its last row, so its length says nothing of where the rows lie.
  const scannedPerKept = endsAtFloor
    ? 1 + EVEN_DEPTH_SPREAD * Math.max(0, indexRows / scopeRows - 1)
    : scannedRows / Math.max(0.5, keptRows);
  const rarity = scannedPerKept / Math.max(1, indexRows / scopeRows);
  const deepening = endsAtFloor ? 1 : Math.min(growth, Math.max(1, rarity) ** Math.log10(growth));
  return Math.min(growth * indexRows, evenDepth(scan, growth) * rarity * deepening);
}

/** How many rows a scan would have to return in the larger table, if the scope's rows were spread evenly through the graph. */
function evenDepth(scan: ScanRecord, growth: number): number {
  const ofScope = scopeGrowth(scan, growth);
  const wanted = Math.min(scan.wantedRows, ofScope * scan.eligibleRows);
  return wanted * Math.max(1, (growth * scan.indexRows) / (ofScope * scan.scopeRows));
}

/** A scan of a small graph visits most of it, and one of a large graph a number of rows that depends on its width. */
function scanWorkGrowth(scan: ScanRecord, growth: number): number {
  const { isGraph, indexRows, visitedRows, scannedRows, width, budget = Infinity } = scan;
  if (!isGraph) return growth;
  const unbounded = Math.min(
    (visitedRows * indexRows) / Math.max(1, indexRows - visitedRows),
    VISITS.fixed + VISITS.perWidth * Math.max(width, scannedRows),
  );
  const visitsAt = (factor: number) =>
    1 / (1 / (Math.max(1, unbounded) * factor ** VISITS.exponent) + 1 / (factor * indexRows));
  return Math.max(1, Math.min(visitsAt(growth) / visitsAt(1), budget / Math.max(1, visitedRows)));
}
