import { groupBy, mean, meetsBar, standardError, sum, type ScoreRange } from '../../core/index.js';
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
/** A pool that missed nothing is taken to miss this many probes' worth of rows, plus a fixed share. */
const UNSEEN_MISSES = { probes: 0.1, share: 0.0005 };
/** A pool of fewer probes joins that of the next larger scopes. */
const MIN_POOL = 30;
/** One scope with this many probes is also projected alone, so that the pool cannot hide it. */
const MIN_ALONE = 15;
/** The high end counts a flip only if the index plan is this many times cheaper, and allows for this much bias in the probes. */
const SURE_FLIP = 1 / 2;
const PROBE_BIAS = 0.02;

/** One probe's scores, averaged over the builds that ran it. */
interface PooledProbe extends Pick<ProbeRecord, 'scope' | 'kind' | 'scopeRows' | 'tableShare'> {
  readonly fill: number;
  readonly recall: number;
  readonly scan: ScanRecord | undefined;
}

/** Returns the low end of each range. `errors` is how many standard errors are taken off. */
export function lowScoresAt(
  records: readonly ProbeRecord[],
  options: RangeOptions,
  errors = 1,
): FillAndRecall {
  const { growth, planMargin } = options;
  const probes = poolBuilds(records, (record) => usesIndexAt(record, growth, planMargin));
  const scopes = groupBy(probes, ({ scope, kind, scan }) => JSON.stringify([scope, kind, !scan]));
  const lows = [
    ...formPools(probes).map((pool) => projectPool(pool, growth, errors)),
    ...scopes.filter(({ length }) => length >= MIN_ALONE).map((own) => projectPool(own, growth, -2)),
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
        const { scan, scopeRows } = probe;
        // Lists get longer in a larger table, and a scope with hardly enough rows for one result gets more to choose from.
        const mayImprove = scan && growth > 1 && (!scan.isGraph || scopeRows < 3 * scan.wantedRows);
        return mayImprove ? bestFillAt(scan, scopeRows, growth) : probe[score];
      });
      return Math.min(1, mean(values) + 2 * standardError(values) + (growth > 1 ? PROBE_BIAS : 0));
    };
    return { fill: best('fill'), recall: best('recall') };
  });
}

/** Whether the low ends meet the bars, or could with more probes. */
export function mayMeetBarsAt(records: readonly ProbeRecord[], options: RangeOptions, bars: Bars): boolean {
  return meetsBoth(lowScoresAt(records, options, -1), bars);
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

/** A negative number of `errors` gives the benefit of the doubt. */
function projectPool(pool: readonly PooledProbe[], growth: number, errors: number): FillAndRecall {
  const lowMean = (values: readonly number[]) =>
    Math.min(1, Math.max(0, mean(values) - errors * standardError(values)));
  const losses = pool.map(({ scan, scopeRows }) => scan && projectScanLoss(scan, scopeRows, growth));
  const fill = lowMean(pool.map((probe, index) => probe.fill * (losses[index]?.fill ?? 1)));
  const withinLimits = mean(losses.map((loss) => loss?.recall ?? 1));

  // A probe that is searched exactly, or whose fallback ran, is as right at any size.
  const isScanned = ({ scan }: PooledProbe) => scan !== undefined && scan.fallback !== 'ran';
  const scanned = pool.filter(isScanned);
  const exactRecall = sum(pool.filter((probe) => !isScanned(probe)).map(({ recall }) => recall));
  if (scanned.length === 0) return { fill, recall: exactRecall / pool.length };

  const logGrowth = mean(scanned.map(({ scan }) => Math.log(graphGrowth(scan as ScanRecord, growth))));
  const unseen = UNSEEN_MISSES.share + (errors > 0 ? UNSEEN_MISSES.probes / scanned.length : 0);
  const missed = 1 - lowMean(scanned.map(({ recall }) => recall));
  const missedLater = Math.max(missed, (missed + unseen) ** Math.exp(-RECALL_EXPONENT * logGrowth) - unseen);
  return { fill, recall: (withinLimits * (exactRecall + (1 - missedLater) * scanned.length)) / pool.length };
}
