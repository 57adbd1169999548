// Projects a size sweep to larger tables: at what size each scope's plan flips to the vector index, and what each probe
// would cost. The `steps` here are always those of one candidate under one planner setting, smallest first.
import { at, isListMethod, lastOf, mean, meetsBar } from '../../core/index.js';
import { describeScope, type Query } from '../../postgres/index.js';
import type { Bars } from '../../project/index.js';
import type { QueryPlan } from '../probe/explain.js';
import type { ProbeCost, ProbeResult } from '../probe/observe.js';
import { isTypical } from '../probe/slice.js';
import type { JudgedSlice } from '../verdict/findings.js';
import { findFirstSize, fitExponent, fitLine, type Curve, type SizePoint } from './fit.js';
import type { SizeStep } from './size-sweep.js';

/** The size at which the planner leaves the exact search of one scope for the vector index. */
interface PlanFlip {
  readonly scope: string;
  /** The scope's size class. */
  readonly group: string | undefined;
  readonly rows: number;
  /** Whether the flip was seen in the sweep, and is not only projected. */
  readonly isMeasured: boolean;
  /** Whether the index plan misses a bar for scopes of that size class. */
  readonly breaks: boolean;
}

type ProjectedCost = Omit<ProbeCost, 'elapsedMs'>;

/** For a slice of the largest measured size, returns what each of its probes would cost in a table of `rows` rows. */
export type Projection = (slice: JudgedSlice, rows: number) => ProjectedCost[];

/** Each curve takes the factor by which the table has grown, and returns the factor by which an index scan's figure grows. */
type ScanCurves = Readonly<Record<'work' | 'scannedRows', Curve>>;

/** An index is assumed to cost no less than it would at this share of the size that was measured. */
const MIN_FACTOR = 0.25;
/** A small table cuts the longest scans short, so a sweep understates their growth. In large tables, the exponent is about this. */
const MIN_SCAN_EXPONENT = 0.5;

/** Returns a flip for each scope that is searched exactly at the smallest size, and uses the index by `horizon` rows. */
export function findPlanFlips(steps: readonly SizeStep[], bars: Bars, horizon: number): PlanFlip[] {
  return at(steps, 0).costs.flatMap(({ scope, group, usesIndex }, position): PlanFlip[] => {
    if (usesIndex) return [];
    const flipped = steps.find(({ costs }) => at(costs, position).usesIndex);
    const rows = flipped?.rows ?? projectFlipSize(steps, position, horizon);
    if (rows === undefined) return [];
    const breaks = indexPlanMisses((flipped ?? lastOf(steps)).slices, group, bars);
    return [{ scope, group, rows, isMeasured: flipped !== undefined, breaks }];
  });
}

/**
 * An exact search grows in proportion to the table, and an index scan grows as it did in the sweep. A probe changes
 * from the first to the second when its plan flips, or when its scope becomes large enough for an index of its own.
 */
export function createProjection(
  steps: readonly SizeStep[],
  flips: readonly PlanFlip[],
  query: Query,
): Projection {
  const largest = lastOf(steps);
  const curves = new Map(
    largest.slices.map((slice) => [
      slice,
      [false, true].map((isOwn) => fitScanCurves(steps, slice.result.name, isOwn)),
    ]),
  );
  const curvesFor = (slice: JudgedSlice, isOwn: boolean) => at(curves.get(slice) ?? [], Number(isOwn));
  const example = largest.slices.find((slice) => indexScans(slice, true).length > 0);
  const ownIndexCost = example && modelOwnIndex(example, curvesFor(example, true));

  return (slice, rows) =>
    slice.result.probeResults.map((result) => {
      const { probe, forced } = result;
      const factor = rows / largest.rows;
      const scope = describeScope(query, probe.scope);
      const hasFlipped = flips.some((flip) => flip.scope === scope && flip.rows <= rows);
      const { plan, spent } = forced && hasFlipped ? forced : result;
      const isOwn = usesOwnIndex(slice, plan);
      const cost = scaleCost(spent, curvesFor(slice, isOwn), factor);

      const gainsIndex =
        !slice.result.asNew && !isOwn && largest.ownIndexCoverage?.hasOwn(probe.scope, factor);
      const costWithIndex = gainsIndex && ownIndexCost?.(factor * probe.truth.eligible.size);
      return costWithIndex && costWithIndex.work < cost.work ? costWithIndex : cost;
    });
}

/** Whether the index plan misses a bar for one size class. If no probe of that class ran on the index, all classes are used. */
function indexPlanMisses(slices: readonly JudgedSlice[], group: string | undefined, bars: Bars): boolean {
  const onIndex = slices
    .filter(({ result }) => isTypical(result))
    .map(({ result }) => ({
      group: result.slice.group,
      grades: result.probeResults.flatMap(({ plan, chosen, forced }) =>
        plan.vectorIndexes.length > 0 ? chosen : (forced?.grade ?? []),
      ),
    }))
    .filter(({ grades }) => grades.length > 0);
  const inClass = onIndex.filter((slice) => slice.group === group);
  return (inClass.length > 0 ? inClass : onIndex).some(({ grades }) =>
    (['fill', 'recall'] as const).some(
      (bar) => !meetsBar(mean(grades.map((grade) => grade[bar])), bars[bar]),
    ),
  );
}

/**
 * Finds the size at which the planner's cost for the exact search of one scope overtakes its cost for the index.
 * The first is linear in the rows. pgvector's cost is logarithmic for a graph index, and linear for one made of lists.
 */
function projectFlipSize(steps: readonly SizeStep[], position: number, horizon: number): number | undefined {
  const points = (plan: 'exact' | 'index') =>
    steps.flatMap(({ rows, costs }): SizePoint[] => {
      const { estimates } = at(costs, position);
      return estimates ? [[rows, estimates[plan]]] : [];
    });
  const largest = lastOf(steps);
  if (points('exact').length < 2 || !at(largest.costs, position).estimates) return undefined;
  const hasLists = largest.slices.some(({ trial }) =>
    trial.indexes.some(({ method }) => isListMethod(method)),
  );
  const exactCost = fitLine(points('exact'));
  const indexCost = fitLine(points('index'), hasLists ? undefined : Math.log);
  return findFirstSize((rows) => exactCost(rows) >= indexCost(rows), largest.rows, horizon);
}

/** Fits the growth of one slice's index scans. `isOwn` selects scans of a scope's own index, which grow unlike those of a shared one. */
function fitScanCurves(steps: readonly SizeStep[], sliceName: string, isOwn: boolean): ScanCurves {
  const largest = lastOf(steps);
  const fit = (figure: (cost: ProbeCost) => number, minExponent: number): Curve => {
    const points = steps.flatMap(({ rows, slices }): SizePoint[] => {
      const scans = slices
        .filter(({ result }) => result.name === sliceName)
        .flatMap((slice) => indexScans(slice, isOwn));
      return scans.length > 0 ? [[rows, mean(scans.map(({ spent }) => figure(spent)))]] : [];
    });
    // A scan of a scope's own index passes no other scope's rows, so it grows logarithmically. On the adversarial
    // corpus, a scan of a shared index must get past the decoys, so it grows linearly.
    if (isOwn || largest.corpus.kind === 'adversarial') {
      const line = fitLine(points, isOwn ? Math.log : undefined);
      return (factor) => (line(largest.rows) > 0 ? line(factor * largest.rows) / line(largest.rows) : 1);
    }
    const exponent = Math.max(fitExponent(points), minExponent);
    return (factor) => factor ** exponent;
  };
  return {
    work: fit(({ work, exactWork }) => work - exactWork, 0),
    scannedRows: fit(({ scannedRows }) => scannedRows, MIN_SCAN_EXPONENT),
  };
}

/** Returns a slice's scans of scopes' own indexes, or those of shared indexes, whether the planner chose them or was forced. */
function indexScans(slice: JudgedSlice, isOwn: boolean): Pick<ProbeResult, 'probe' | 'spent'>[] {
  return slice.result.probeResults.flatMap((result) => {
    const scan = result.plan.vectorIndexes.length > 0 ? result : result.forced;
    return scan && usesOwnIndex(slice, scan.plan) === isOwn ? { probe: result.probe, spent: scan.spent } : [];
  });
}

function usesOwnIndex({ trial }: JudgedSlice, { vectorIndexes }: QueryPlan): boolean {
  return trial.indexes.some(
    ({ oid, ownScope }) => ownScope && vectorIndexes.some(({ root }) => root === oid),
  );
}

/** Returns what a search would cost in a scope's own index of a given size, going by a slice whose scopes have such indexes. */
function modelOwnIndex(example: JudgedSlice, curves: ScanCurves): (rows: number) => ProjectedCost {
  const scans = indexScans(example, true);
  const average = (figure: keyof ProbeCost) => mean(scans.map(({ spent }) => spent[figure]));
  const cost = {
    work: average('work'),
    exactWork: average('exactWork'),
    scannedRows: average('scannedRows'),
  };
  const measuredRows = mean(scans.map(({ probe }) => probe.truth.eligible.size));
  return (rows) => scaleCost(cost, curves, Math.max(MIN_FACTOR, rows / measuredRows));
}

function scaleCost(
  { work, exactWork, scannedRows }: ProjectedCost,
  curves: ScanCurves,
  factor: number,
): ProjectedCost {
  return {
    work: (work - exactWork) * curves.work(factor) + exactWork * factor,
    exactWork: exactWork * factor,
    scannedRows: scannedRows * curves.scannedRows(factor),
  };
}
