// Sums up one candidate's size sweep for the report, with the sizes at which its plan flips or it hits a limit.
// What was measured is kept apart from what is projected, which starts from the largest size as a verdict would.
import {
  at,
  groupBy,
  lastOf,
  mean,
  meetsBar,
  minBy,
  percentile,
  uniqueBy,
  type Growth,
  type SizeStepReport,
  type TurningPoint,
} from '../../core/index.js';
import type { Query } from '../../postgres/index.js';
import type { Bars, Project, Traffic } from '../../project/index.js';
import type { ProbeRecord } from '../probe/record.js';
import { isTypical, type SliceResult } from '../probe/slice.js';
import { shortfallKinds, type JudgedSlice } from '../verdict/findings.js';
import { lowestScores } from '../verdict/summarise-candidate.js';
import { meanOverTraffic } from '../verdict/traffic.js';
import { findLastSize, fitMsPerWork, projectP95 } from './fit.js';
import { projectScanLoss, projectWork, usesIndexAt } from './projection.js';
import type { SizeStep } from './size-sweep.js';

/** A limit, other than a change of plan, that a candidate can hit as the table grows. */
interface GrowthLimit {
  readonly kind: TurningPoint['kind'];
  readonly isHitAt: (step: SizeStep) => boolean;
  /** It takes the factor by which the table has outgrown the largest step. */
  readonly isProjectedAt: (growth: number) => boolean;
}

/** Nothing is projected past this multiple of the largest measured size, unless `productionRows` is larger. */
const HORIZON = 100;

/** `steps` are those of one candidate under one planner setting, smallest first. */
export function summariseGrowth(steps: readonly SizeStep[], query: Query, project: Project): Growth {
  const { bars, caps, traffic, productionRows = 0 } = project;
  const largest = lastOf(steps);
  const horizonRows = Math.max(HORIZON * largest.rows, productionRows);
  // A sample of a file can come out a few rows short, which still counts as reaching a size.
  const targetRows = largest.rows >= 0.98 * productionRows ? horizonRows : productionRows;
  const projectedWork = ({ result }: JudgedSlice) =>
    mean(result.records.map((record) => projectWork(record, targetRows / largest.rows).work));
  const findSize = (isProjectedAt: GrowthLimit['isProjectedAt']) =>
    findLastSize((rows) => !isProjectedAt(rows / largest.rows), largest.rows, horizonRows);

  const measured = measuredFlips(steps, bars);
  const projected = projectedFlips(largest, bars, findSize);
  const limits = [scanBudgetLimit(bars.fill, largest)];
  if (bars.p95Ms !== undefined) limits.push(latencyLimit(bars.p95Ms, largest));
  if (caps.indexBytes !== undefined && largest.candidate.ddl.length > 0) {
    limits.push(indexBytesLimit(caps.indexBytes, largest));
  }
  for (const { kind, isHitAt, isProjectedAt } of limits) {
    const step = steps.find(isHitAt);
    const rows = step?.rows ?? findSize(isProjectedAt);
    if (rows !== undefined) (step ? measured : projected).push({ kind, rows, scope: null, breaks: true });
  }
  const bySize = (turns: readonly TurningPoint[]) => turns.toSorted((a, b) => a.rows - b.rows);

  return {
    candidate: largest.candidate.name,
    query: query.name,
    corpus: largest.trial.corpus,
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

/** Returns, for each size class, its first scope that is searched exactly at the smallest size and uses the index at a later one. */
function measuredFlips(steps: readonly SizeStep[], bars: Bars): TurningPoint[] {
  const flips = at(steps, 0).plans.flatMap(({ scope, group, usesIndex }, position) => {
    const step = usesIndex ? undefined : steps.find(({ plans }) => at(plans, position).usesIndex);
    return step ? { scope, group, step } : [];
  });
  return groupBy(flips, ({ group }) => group).map((alike) => {
    const { scope, group, step } = minBy(alike, (flip) => flip.step.rows);
    return { kind: 'plan-flips', rows: step.rows, scope, breaks: indexPlanMisses(step, group, bars) };
  });
}

/** Returns, for each size class, the first of its scopes that are still searched exactly to be projected to flip. */
function projectedFlips(
  largest: SizeStep,
  bars: Bars,
  findSize: (isProjectedAt: GrowthLimit['isProjectedAt']) => number | undefined,
): TurningPoint[] {
  return groupBy(typicalResults(largest), ({ slice }) => slice.group).flatMap(
    (results): TurningPoint | [] => {
      const exact = results.flatMap(({ records }) => records.filter(({ costs }) => costs));
      const flips = uniqueBy(exact, ({ scope }) => scope).flatMap((record) => {
        const rows = findSize((growth) => usesIndexAt(record, growth));
        return rows === undefined ? [] : { rows, scope: record.scope };
      });
      if (flips.length === 0) return [];
      const breaks = indexPlanMisses(largest, results[0].slice.group, bars);
      return { kind: 'plan-flips', ...minBy(flips, ({ rows }) => rows), breaks };
    },
  );
}

/** Whether the index plan misses a bar for one size class. If no probe of that class ran on the index, all classes are used. */
function indexPlanMisses(step: SizeStep, group: string | undefined, bars: Bars): boolean {
  const onIndex = typicalResults(step)
    .map(({ slice, records }) => ({ group: slice.group, runs: records.flatMap(({ index }) => index ?? []) }))
    .filter(({ runs }) => runs.length > 0);
  const inClass = onIndex.filter((slice) => slice.group === group);
  return (inClass.length > 0 ? inClass : onIndex).some(({ runs }) =>
    (['fill', 'recall'] as const).some((bar) => !meetsBar(mean(runs.map((run) => run[bar])), bars[bar])),
  );
}

function typicalResults({ slices }: SizeStep): SliceResult[] {
  return slices.map(({ result }) => result).filter(isTypical);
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
function scanBudgetLimit(fillBar: number, largest: SizeStep): GrowthLimit {
  const keptFill = (record: ProbeRecord, growth: number) => {
    const scan = usesIndexAt(record, growth) ? record.index?.scan : undefined;
    return scan?.budget === undefined ? 1 : projectScanLoss(scan, growth).fill;
  };
  return {
    kind: 'budget-runs-out',
    isHitAt: ({ slices }) => shortfallKinds(slices).includes('budget'),
    isProjectedAt: (growth) =>
      typicalResults(largest).some(
        ({ records }) => mean(records.map((each) => keptFill(each, growth))) < fillBar,
      ),
  };
}

/** This limit is hit when exact searches, including those of a fallback, take longer than the latency bar. */
function latencyLimit(p95Ms: number, largest: SizeStep): GrowthLimit {
  const msPerWork = fitMsPerWork(typicalResults(largest).flatMap(({ records }) => records));
  const isSlow = (step: SizeStep, growth: number) =>
    typicalResults(step).some(({ records }) => {
      const exact = records.filter((record) => projectWork(record, growth).exactWork > 0);
      return exact.length > 0.05 * records.length && projectP95(exact, growth, msPerWork) > p95Ms;
    });
  return {
    kind: 'exact-too-slow',
    isHitAt: (step) => isSlow(step, 1),
    isProjectedAt: (growth) => isSlow(largest, growth),
  };
}

function indexBytesLimit(cap: number, largest: SizeStep): GrowthLimit {
  return {
    kind: 'bytes-pass-cap',
    isHitAt: ({ trial }) => trial.indexBytes > cap,
    isProjectedAt: (growth) => growth * largest.trial.indexBytes > cap,
  };
}
