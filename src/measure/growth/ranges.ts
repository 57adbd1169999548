import { groupBy, mean, meetsBar, standardError, type ScoreRange } from '../../core/index.js';
import { SIZE_CLASSES } from '../../corpus/index.js';
import type { Bars } from '../../project/index.js';
import type { ProbeRecord, RunRecord, ScanRecord } from '../probe/record.js';
import { bestFillAt, graphGrowth, projectScanLoss, usesIndexAt, type FillAndRecall } from './projection.js';

// Turns the probes of one statement on one corpus into a range for recall and for fill in a larger table. The worst
// kind of search decides, so probes are averaged in pools: by their kind, their plan and the size of their scopes.
export interface ScoreRanges {
  readonly recall: ScoreRange;
  readonly fill: ScoreRange;
}

export interface RangeOptions {
  readonly growth: number;
  /** The low end counts an index plan that is costed within this factor of the exact one. Zero counts no flip at all. */
  readonly planMargin: number;
}

/**
 * A graph misses more as it grows: the logarithm of its share of misses shrinks by this power of the growth. On word
 * vectors the power is 0.15 to 0.3, and on images it is about 0. A slope that is measured between two small sizes cannot
 * take its place, because those have too few misses.
 */
const RECALL_EXPONENT = 0.27;
/** Misses can be too rare to show. So a pool's share of misses is raised by a fixed amount, and by one that is divided by its probes. */
const UNSEEN_MISSES = { fixed: 0.0005, dividedByProbes: 0.1 };
/** How many standard errors are taken off a mean. A single scope has few probes, and gets the benefit of the doubt. */
const MARGINS = { low: 1, hopeful: -1, singleScope: -2 };
/** A pool of fewer probes joins that of the next larger scopes. */
const MIN_POOL = 30;
/** One scope with this many probes is also projected alone, so that the pool cannot hide it. */
const MIN_ALONE = 15;
/** The high end counts a flip only if the index plan is this many times cheaper, and allows for this much bias in the probes. */
const SURE_FLIP = 1 / 2;
const PROBE_BIAS = 0.02;

/** One probe's scores, averaged over the builds that ran it. */
interface PooledProbe extends Pick<ProbeRecord, 'scope' | 'kind' | 'tableShare'> {
  readonly fill: number;
  readonly recall: number;
  readonly scan: ScanRecord | undefined;
}

/** Returns the low end of each range. `margin` is one of `MARGINS`. */
export function lowScoresAt(
  records: readonly ProbeRecord[],
  options: RangeOptions,
  margin = MARGINS.low,
): FillAndRecall {
  const { growth, planMargin } = options;
  const probes = poolBuilds(records, (record) => usesIndexAt(record, growth, planMargin));
  const scopes = groupBy(probes, ({ scope, kind, scan }) => JSON.stringify([scope, kind, !scan]));
  const lows = [
    ...formPools(probes).map((pool) => projectPool(pool, growth, margin)),
    ...scopes
      .filter(({ length }) => length >= MIN_ALONE)
      .map((own) => projectPool(own, growth, MARGINS.singleScope)),
  ];
  return {
    fill: Math.min(1, ...lows.map(({ fill }) => fill)),
    recall: Math.min(1, ...lows.map(({ recall }) => recall)),
  };
}

/** Returns the best that each pool could score. Recall is taken not to fall at all. */
export function highScoresAt(
  records: readonly ProbeRecord[],
  { growth, planMargin }: RangeOptions,
): FillAndRecall[] {
  const probes = poolBuilds(records, (record) =>
    usesIndexAt(record, growth, Math.min(planMargin, SURE_FLIP)),
  );
  return formPools(probes).map((pool) => {
    const best = (score: 'fill' | 'recall') => {
      const values = pool.map((probe) => {
        const { scan } = probe;
        // Lists get longer in a larger table, and a scope with hardly enough rows for one result gets more to choose from.
        const mayImprove = scan && growth > 1 && (!scan.isGraph || scan.eligibleRows < 3 * scan.wantedRows);
        return mayImprove ? bestFillAt(scan, growth) : probe[score];
      });
      return Math.min(1, mean(values) + 2 * standardError(values) + (growth > 1 ? PROBE_BIAS : 0));
    };
    return { fill: best('fill'), recall: best('recall') };
  });
}

/** Whether the low ends meet the bars, or could with more probes. */
export function mayMeetBarsAt(records: readonly ProbeRecord[], options: RangeOptions, bars: Bars): boolean {
  return meetsBoth(lowScoresAt(records, options, MARGINS.hopeful), bars);
}

/** Whether more probes could decide if the low ends meet the bars. */
export function isRangeUndecided(
  records: readonly ProbeRecord[],
  options: RangeOptions,
  bars: Bars,
): boolean {
  return !meetsBoth(lowScoresAt(records, options), bars) && mayMeetBarsAt(records, options, bars);
}

function meetsBoth({ fill, recall }: FillAndRecall, bars: Bars): boolean {
  return meetsBar(fill, bars.fill) && meetsBar(recall, bars.recall);
}

function poolBuilds(
  records: readonly ProbeRecord[],
  isOnIndex: (record: ProbeRecord) => boolean,
): PooledProbe[] {
  const runs = records.map((record) => {
    const onIndex = isOnIndex(record) ? record.index : undefined;
    return { record, scan: onIndex?.scan, run: onIndex ?? (record.exact as RunRecord) };
  });
  return groupBy(runs, ({ record, scan }) => `${record.id} ${record.kind} ${!scan}`).map((builds) => ({
    ...builds[0].record,
    scan: builds[0].scan,
    fill: mean(builds.map(({ run }) => run.fill)),
    recall: mean(builds.map(({ run }) => run.recall)),
  }));
}

function formPools(probes: readonly PooledProbe[]): PooledProbe[][] {
  const classes = Object.values(SIZE_CLASSES);
  return groupBy(probes, ({ kind, scan }) => `${kind} ${!scan}`).flatMap((alike) => {
    const smallestFirst = alike.toSorted((a, b) => a.tableShare - b.tableShare);
    const pools: PooledProbe[][] = [];
    for (const inClass of groupBy(smallestFirst, ({ tableShare }) =>
      classes.find((least) => tableShare >= least),
    )) {
      const last = pools.at(-1);
      if (last && (last.length < MIN_POOL || inClass.length < MIN_POOL)) last.push(...inClass);
      else pools.push(inClass);
    }
    return pools;
  });
}

function projectPool(pool: readonly PooledProbe[], growth: number, margin: number): FillAndRecall {
  const lowMean = (values: readonly number[]) =>
    Math.min(1, Math.max(0, mean(values) - margin * standardError(values)));
  const losses = pool.map(({ scan }) => scan && projectScanLoss(scan, growth));
  const fill = lowMean(pool.map((probe, index) => probe.fill * (losses[index]?.fill ?? 1)));
  const withinLimits = mean(losses.map((loss) => loss?.recall ?? 1));

  // A probe that is searched exactly, or whose exact fallback ran, reads no graph. It can miss rows only through a shortlist.
  const isScanned = ({ scan }: PooledProbe) => scan !== undefined && scan.fallback !== 'ran';
  const scanned = pool.filter(isScanned);
  const missedAt = (missed: number, factor: number, unseen = 0) =>
    Math.max(missed, (missed + unseen) ** (factor ** -RECALL_EXPONENT) - unseen);
  const exact = pool.filter((probe) => !isScanned(probe));
  const exactMisses =
    exact.length && exact.length * missedAt(1 - mean(exact.map(({ recall }) => recall)), growth);
  if (scanned.length === 0) return { fill, recall: 1 - exactMisses / pool.length };

  const ofGraphs = Math.exp(
    mean(scanned.map(({ scan }) => Math.log(graphGrowth(scan as ScanRecord, growth)))),
  );
  const unseen = UNSEEN_MISSES.fixed + (margin > 0 ? UNSEEN_MISSES.dividedByProbes / scanned.length : 0);
  const scanMisses =
    scanned.length * missedAt(1 - lowMean(scanned.map(({ recall }) => recall)), ofGraphs, unseen);
  return { fill, recall: withinLimits * (1 - (exactMisses + scanMisses) / pool.length) };
}
