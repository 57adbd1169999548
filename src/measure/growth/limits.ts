// What ends a candidate's life as the table grows, beside a flip of its plan.
import {
  at,
  mean,
  percentile,
  PROPOSED_METHOD,
  scanBudget,
  scansIteratively,
  type TurningPoint,
} from '../../core/index.js';
import type { Project } from '../../project/index.js';
import type { ProbeCost } from '../observe.js';
import type { JudgedSlice } from '../verdict/findings.js';
import type { SizeStep } from './climb.js';
import { fitSlope, type SizePoint } from './fit.js';
import type { Projected, Projection } from './projection.js';

export interface GrowthLimit {
  readonly kind: TurningPoint['kind'];
  readonly isSeen: (rung: SizeStep) => boolean;
  readonly isDue: (rows: number) => boolean;
}

export interface Outlook {
  readonly top: SizeStep;
  readonly projection: Projection;
  /** What one more unit of work takes. */
  readonly msPerWork: number;
}

/** Work is weighted to be microseconds on a server. */
const CALIBRATED_MS = 0.001;
/** The time of a smaller search is mostly its round trip, and noise. */
const TELLING_WORK = 300;

export function growthLimits({ bars, caps }: Project, outlook: Outlook): GrowthLimit[] {
  const hasDdl = outlook.top.candidate.ddl.length > 0;
  return [
    budgetLimit(bars.fill, outlook),
    ...(bars.p95Ms === undefined ? [] : [latency(bars.p95Ms, outlook)]),
    ...(caps.indexBytes === undefined || !hasDdl ? [] : [bytes(caps.indexBytes, outlook)]),
  ];
}

/** From the exact searches of all candidates, or from all searches where none of those is large. */
export function msPerWorkOf(rungs: readonly SizeStep[]): number {
  const all = rungs.flatMap(({ cells }) =>
    cells.flatMap(({ result }) => result.readings.map(({ spent }) => spent)),
  );
  const exact = all.filter(({ work, exactWork }) => exactWork === work);
  const telling = exact.some(({ work }) => work >= TELLING_WORK) ? exact : all;
  const slope = fitSlope(telling.map(({ work, elapsedMs }): SizePoint => [work, elapsedMs]));
  return slope > 0 ? slope : CALIBRATED_MS;
}

function budgetLimit(leastFill: number, { top, projection }: Outlook): GrowthLimit {
  const ranOut = ({ misses, result }: JudgedSlice) =>
    misses.length > 0 &&
    [result.worst, result.worstIfFlipped].some((each) => each?.shortfall?.kind === 'budget');
  // A scan that needs twice its budget finds about half of its rows.
  const fillAt = (cell: JudgedSlice, rows: number) => {
    const tuples = budgetIn(cell);
    return mean(
      projection(cell, rows).map(({ scannedRows }) => (scannedRows > tuples ? tuples / scannedRows : 1)),
    );
  };
  return {
    kind: 'budget-runs-out',
    isSeen: ({ cells }) => cells.some(ranOut),
    isDue: (rows) => top.cells.some((cell) => fillAt(cell, rows) < leastFill),
  };
}

/** Only an iterative scan of a graph has one, and a fallback makes up for it. */
function budgetIn({ trial: { settings, fallback } }: JudgedSlice): number {
  const isLimited = settings && scansIteratively(PROPOSED_METHOD, settings) && !fallback;
  return isLimited ? scanBudget(PROPOSED_METHOD, settings) : Infinity;
}

/** A fallback's second pass is an exact search too. */
function latency(p95Ms: number, { top, projection, msPerWork }: Outlook): GrowthLimit {
  const isSlow = (searches: readonly ProbeCost[]) =>
    percentile(
      searches.map(({ exactWork, elapsedMs }) => (exactWork > 0 ? elapsedMs : 0)),
      95,
    ) > p95Ms;
  const timed =
    ({ result }: JudgedSlice) =>
    (later: Projected, index: number): ProbeCost => {
      const { work, elapsedMs } = at(result.readings, index).spent;
      return { ...later, elapsedMs: elapsedMs + msPerWork * (later.work - work) };
    };
  // A new scope starts small, however large the table is.
  const established = top.cells.filter(({ result }) => !result.asNew);
  return {
    kind: 'exact-too-slow',
    isSeen: ({ cells }) => cells.some(({ result }) => isSlow(result.readings.map(({ spent }) => spent))),
    isDue: (rows) => established.some((cell) => isSlow(projection(cell, rows).map(timed(cell)))),
  };
}

/** Scopes' own indexes outgrow the table, for as long as more scopes reach the threshold. */
function bytes(cap: number, { top }: Outlook): GrowthLimit {
  const { tiers, indexBytes, ownIndexBytes } = top;
  const spread = (factor: number) =>
    tiers?.coveredRows(1) ? tiers.coveredRows(factor) / tiers.coveredRows(1) : 1;
  return {
    kind: 'bytes-pass-cap',
    isSeen: (rung) => rung.indexBytes > cap,
    isDue: (rows) => (rows / top.rows) * (indexBytes + ownIndexBytes * (spread(rows / top.rows) - 1)) > cap,
  };
}
