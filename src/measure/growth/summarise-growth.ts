// Sums up one candidate's size sweep for the report, with the sizes at which its plan flips or it hits a limit.
// What was measured is kept apart from what is projected.
import {
  at,
  groupBy,
  lastOf,
  mean,
  minBy,
  percentile,
  PROPOSED_METHOD,
  scanBudget,
  scansIteratively,
  type Growth,
  type SizeStepReport,
  type TurningPoint,
} from '../../core/index.js';
import type { Query } from '../../postgres/index.js';
import type { Project, Traffic } from '../../project/index.js';
import type { ProbeCost } from '../probe/observe.js';
import { shortfallKinds, type JudgedSlice } from '../verdict/findings.js';
import { lowestScores } from '../verdict/summarise-candidate.js';
import { meanOverTraffic } from '../verdict/traffic.js';
import { findFirstSize, fitSlope, type SizePoint } from './fit.js';
import { createProjection, findPlanFlips, type Projection } from './projection.js';
import type { SizeStep } from './size-sweep.js';

/** A limit, other than a change of plan, that a candidate can hit as the table grows. */
interface GrowthLimit {
  readonly kind: TurningPoint['kind'];
  readonly isHitAt: (step: SizeStep) => boolean;
  readonly isProjectedAt: (rows: number) => boolean;
}

/** Nothing is projected past this multiple of the largest measured size, unless `productionRows` is larger. */
const HORIZON = 100;
/** The weights of work are calibrated so that one unit takes a microsecond on a server. */
const CALIBRATED_MS_PER_WORK = 0.001;
/** The latency of a search with less work than this is mostly its round trip and noise. */
const MIN_TIMEABLE_WORK = 300;

/** `steps` are those of one candidate under one planner setting, smallest first. */
export function summariseGrowth(
  steps: readonly SizeStep[],
  query: Query,
  project: Project,
  msPerWork: number,
): Growth {
  const { bars, caps, traffic, productionRows = 0 } = project;
  const largest = lastOf(steps);
  const horizonRows = Math.max(HORIZON * largest.rows, productionRows);
  const flips = findPlanFlips(steps, bars, horizonRows);
  const projection = createProjection(steps, flips, query);
  const targetRows = reachesSize(largest.rows, productionRows) ? horizonRows : productionRows;
  const projectedWork = (slice: JudgedSlice) => mean(projection(slice, targetRows).map(({ work }) => work));

  const measured: TurningPoint[] = [];
  const projected: TurningPoint[] = [];
  // Of each size class, only the first measured flip and the first projected flip are reported.
  for (const alike of groupBy(flips, ({ group, isMeasured }) => JSON.stringify([group, isMeasured]))) {
    const { rows, scope, breaks, isMeasured } = minBy(alike, (flip) => flip.rows);
    (isMeasured ? measured : projected).push({ kind: 'plan-flips', rows, scope, breaks });
  }

  const limits = [scanBudgetLimit(bars.fill, largest, projection)];
  if (bars.p95Ms !== undefined) limits.push(latencyLimit(bars.p95Ms, largest, projection, msPerWork));
  if (caps.indexBytes !== undefined && largest.candidate.ddl.length > 0) {
    limits.push(indexBytesLimit(caps.indexBytes, largest));
  }
  for (const { kind, isHitAt, isProjectedAt } of limits) {
    const step = steps.find(isHitAt);
    const rows = step?.rows ?? findFirstSize(isProjectedAt, largest.rows, horizonRows);
    if (rows !== undefined) (step ? measured : projected).push({ kind, rows, scope: null, breaks: true });
  }
  const bySize = (turns: readonly TurningPoint[]) => turns.toSorted((a, b) => a.rows - b.rows);

  return {
    candidate: largest.candidate.name,
    query: query.name,
    corpus: largest.corpus.name,
    randomPageCost: largest.randomPageCost,
    measured: { rungs: steps.map((step) => stepReport(step, traffic)), turns: bySize(measured) },
    projected:
      at(steps, 0).rows < largest.rows
        ? {
            rows: targetRows,
            work: Number(meanOverTraffic(largest.slices, traffic, projectedWork).toPrecision(2)),
            turns: bySize(projected),
            horizonRows,
          }
        : null,
  };
}

/** Whether a table is as large as was wanted. A sample of a file can come out a few rows short, which still counts. */
export function reachesSize(rows: number, wanted: number): boolean {
  return rows >= 0.98 * wanted;
}

/** Estimates the time that one more unit of work takes, from the exact searches, or from all searches if no exact one is large. */
export function fitMsPerWork(steps: readonly SizeStep[]): number {
  const results = steps.flatMap(({ slices }) => slices.flatMap(({ result }) => result.probeResults));
  const all = results.map(({ spent }) => spent);
  const exact = all.filter(({ work, exactWork }) => exactWork === work);
  const searches = exact.some(({ work }) => work >= MIN_TIMEABLE_WORK) ? exact : all;
  const slope = fitSlope(searches.map(({ work, elapsedMs }): SizePoint => [work, elapsedMs]));
  return slope > 0 ? slope : CALIBRATED_MS_PER_WORK;
}

function stepReport({ rows, slices, capExcess }: SizeStep, traffic: Traffic): SizeStepReport {
  const latencies = slices.flatMap(({ result }) => result.latenciesMs);
  return {
    rows,
    miss: slices.flatMap(({ misses }) => misses)[0]?.cause ?? capExcess ?? null,
    ...lowestScores(slices),
    p95Ms: percentile(latencies, 95),
    work: meanOverTraffic(slices, traffic),
  };
}

/** This limit is hit when an iterative scan needs more rows than its budget allows, so that results come back short. */
function scanBudgetLimit(fillBar: number, largest: SizeStep, projection: Projection): GrowthLimit {
  const projectFill = (slice: JudgedSlice, rows: number) => {
    // Only an iterative scan has a budget, and a fallback makes up for running out of it.
    const { settings, fallback } = slice.trial;
    const isLimited = settings && scansIteratively(PROPOSED_METHOD, settings) && !fallback;
    const budget = isLimited ? scanBudget(PROPOSED_METHOD, settings) : Infinity;
    // A scan that needs twice its budget finds about half of its rows.
    return mean(
      projection(slice, rows).map(({ scannedRows }) => (scannedRows > budget ? budget / scannedRows : 1)),
    );
  };
  return {
    kind: 'budget-runs-out',
    isHitAt: ({ slices }) => shortfallKinds(slices).includes('budget'),
    isProjectedAt: (rows) => largest.slices.some((slice) => projectFill(slice, rows) < fillBar),
  };
}

/** This limit is hit when exact searches, including those of a fallback, take longer than the latency bar. */
function latencyLimit(
  p95Ms: number,
  largest: SizeStep,
  projection: Projection,
  msPerWork: number,
): GrowthLimit {
  const isSlow = (searches: readonly ProbeCost[]) => {
    const latencies = searches.map(({ exactWork, elapsedMs }) => (exactWork > 0 ? elapsedMs : 0));
    return percentile(latencies, 95) > p95Ms;
  };
  const projectWithLatency = (slice: JudgedSlice, rows: number) =>
    projection(slice, rows).map((later, index) => {
      const { work, elapsedMs } = at(slice.result.probeResults, index).spent;
      return { ...later, elapsedMs: elapsedMs + msPerWork * (later.work - work) };
    });
  // A new scope starts small however large the table is, so its slices are not projected.
  const established = largest.slices.filter(({ result }) => !result.asNew);
  return {
    kind: 'exact-too-slow',
    isHitAt: ({ slices }) =>
      slices.some(({ result }) => isSlow(result.probeResults.map(({ spent }) => spent))),
    isProjectedAt: (rows) => established.some((slice) => isSlow(projectWithLatency(slice, rows))),
  };
}

/** Indexes grow with the table. Per-scope indexes grow faster, for as long as more scopes become large enough to get one. */
function indexBytesLimit(cap: number, largest: SizeStep): GrowthLimit {
  const { ownIndexCoverage: coverage, indexBytes, ownIndexBytes } = largest;
  const projectBytes = (factor: number) => {
    const coverageFactor = coverage?.coveredRows(1)
      ? coverage.coveredRows(factor) / coverage.coveredRows(1)
      : 1;
    return factor * (indexBytes + ownIndexBytes * (coverageFactor - 1));
  };
  return {
    kind: 'bytes-pass-cap',
    isHitAt: (step) => step.indexBytes > cap,
    isProjectedAt: (rows) => projectBytes(rows / largest.rows) > cap,
  };
}
