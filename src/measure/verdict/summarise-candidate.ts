// Sums up all trials of one candidate as its entry in a report.
import {
  groupBy,
  mean,
  minBy,
  percentile,
  qualityRank,
  sum,
  uniqueBy,
  withoutPasswords,
  type CandidateReport,
  type IndexUse,
  type PriceReport,
  type ScopeScores,
  type SliceReport,
  type SliceSummary,
} from '../../core/index.js';
import { PROBES_PER_ROUND } from '../../corpus/index.js';
import { findUnwritable, type Traffic } from '../../project/index.js';
import { isTypical } from '../probe/slice.js';
import type { IndexReview } from '../review/index-use.js';
import type { MeasuredCandidate } from '../runner/results.js';
import type { Trial } from '../runner/trial.js';
import { sliceId, type JudgedSlice } from './findings.js';
import type { Judgement } from './judge.js';
import { meanOverTraffic } from './traffic.js';

interface SummaryOptions {
  readonly traffic: Traffic;
  /** The candidate's slices and its price are compared with the baseline's, if that is given. */
  readonly baseline?: { readonly measured: MeasuredCandidate; readonly judgement: Judgement };
}

export function summariseCandidate(
  { candidate, trials }: MeasuredCandidate,
  { verdict, reason, changes, slices, atSize }: Judgement,
  { traffic, baseline }: SummaryOptions,
): CandidateReport {
  const queries = trials.flatMap((trial) => trial.queries);
  const ifMeasured = <T>(compute: () => T) => (slices.length > 0 ? compute() : null);
  const lowest = (figure: (slice: JudgedSlice) => number) =>
    ifMeasured(() => Math.min(...slices.map(figure)));
  // Probes after the first round are run only to settle a score, so they give their slice no more weight.
  const latencies = preferTimed(slices).flatMap(({ result }) =>
    isTypical(result) ? result.latenciesMs.slice(0, PROBES_PER_ROUND) : [],
  );
  const indexes = queries.flatMap((query) => query.indexes);
  const meetsBarsHere = slices.every(({ misses }) => misses.length === 0);
  const baselineSlices = baseline?.judgement.slices ?? [];

  return {
    name: candidate.name,
    file: candidate.source?.file ?? null,
    verdict,
    reason,
    changes,
    unwritable: findUnwritable(candidate)?.cause,
    recall: lowest(({ result }) => result.chosen.recall),
    fill: lowest(({ result }) => result.chosen.fill),
    recallIfFlipped: lowest(({ result }) =>
      Math.min(result.chosen.recall, result.ifFlipped.recall, result.forced?.recall ?? 1),
    ),
    fillIfFlipped: lowest(({ result }) =>
      Math.min(result.chosen.fill, result.ifFlipped.fill, result.forced?.fill ?? 1),
    ),
    atSize: atSize
      ? {
          recall: atSize.recall,
          fill: atSize.fill,
          work: atSize.work,
          holdsUpTo: meetsBarsHere ? atSize.findLimit() : 0,
        }
      : null,
    p50Ms: ifMeasured(() => percentile(latencies, 50)),
    p95Ms: ifMeasured(() => percentile(latencies, 95)),
    work: ifMeasured(() => meanOverTraffic(slices, traffic)),
    indexBytes: ifMeasured(() => largestMean(trials, ({ indexBytes }) => indexBytes)),
    buildMs: ifMeasured(() => largestMean(trials, ({ buildMs }) => buildMs)),
    price: ifMeasured(() => summarisePrice(trials, baseline?.measured.trials ?? [])),
    sql: candidate.source ? withoutPasswords(candidate.source.text) : null,
    fallbacks: uniqueBy(queries, ({ query }) => query).flatMap(({ query, fallback }) =>
      fallback ? { query, sql: fallback.sql } : [],
    ),
    indexes: uniqueBy(indexes, ({ query, definition }) => `${query} ${definition}`).map(toIndexUse),
    slices: groupBy(slices, sliceId).map((builds) => {
      const baselineBuilds = baselineSlices.filter((slice) => sliceId(slice) === sliceId(builds[0]));
      return sliceReport(builds, baselineBuilds);
    }),
  };
}

/** Returns the worst fill and recall of some slices. */
export function lowestScores(slices: readonly JudgedSlice[]): { recall: number; fill: number } {
  return {
    recall: Math.min(...slices.map(({ result }) => result.chosen.recall)),
    fill: Math.min(...slices.map(({ result }) => result.chosen.fill)),
  };
}

function toIndexUse(review: IndexReview): IndexUse {
  const { query, index, definition, predicate, implied, missing, proof, planner } = review;
  return { query, index, definition, predicate, implied, missing, proof, planner };
}

/** `builds` holds one slice's result in each build, and `baseline` the baseline's results for the same slice. */
function sliceReport(builds: readonly JudgedSlice[], baseline: readonly JudgedSlice[]): SliceReport {
  const worst = minBy(builds, ({ result }) => qualityRank(result.ifFlipped));
  const summary = summariseBuilds(builds);
  const base = baseline.length > 0 && baseline[0] !== builds[0] ? summariseBuilds(baseline) : null;
  const scopes = builds.flatMap(({ result }) => result.scopes);
  return {
    query: worst.trial.query,
    corpus: worst.corpus,
    name: worst.result.name,
    ...summary,
    change: base && {
      recall: summary.recall - base.recall,
      fill: summary.fill - base.fill,
      p95Ms: summary.p95Ms - base.p95Ms,
      work: summary.work - base.work,
    },
    builds: builds.map(({ build, misses, result: { chosen, forced, isTimed } }) => ({
      build,
      timed: isTimed,
      misses: misses.map(({ rule, cause }) => ({ rule, cause })),
      chosen,
      forced,
    })),
    scopes: groupBy(scopes, ({ scope }) => scope).map(poolBuilds),
    plans: worst.result.plans,
  };
}

function summariseBuilds(builds: readonly JudgedSlice[]): SliceSummary {
  const latencies = preferTimed(builds).flatMap(({ result }) => result.latenciesMs);
  const work = mean(builds.map(({ result }) => result.chosen.work));
  return { ...lowestScores(builds), p95Ms: percentile(latencies, 95), work };
}

/** Combines one scope's scores from several builds, weighted by their probes. */
function poolBuilds(builds: readonly [ScopeScores, ...ScopeScores[]]): ScopeScores {
  const { scope } = builds[0];
  const probes = sum(builds.map((each) => each.probes));
  const pool = (figure: 'rows' | 'recall' | 'fill') =>
    sum(builds.map((each) => each[figure] * each.probes)) / probes;
  return { scope, rows: Math.round(pool('rows')), probes, recall: pool('recall'), fill: pool('fill') };
}

/** Returns the slices that ran while nothing else did, or all slices if none was timed in that way. */
function preferTimed(slices: readonly JudgedSlice[]): readonly JudgedSlice[] {
  const timed = slices.filter(({ result }) => result.isTimed);
  return timed.length > 0 ? timed : slices;
}

/** Averages a figure over the builds of each corpus, and returns the largest of those means. */
function largestMean(trials: readonly Trial[], figure: (trial: Trial) => number | null): number | null {
  const known = trials.filter((trial) => figure(trial) !== null);
  const means = groupBy(known, ({ corpus }) => corpus).map((builds) =>
    mean(builds.map((trial) => figure(trial) ?? 0)),
  );
  return means.length > 0 ? Math.round(Math.max(...means)) : null;
}

function summarisePrice(trials: readonly Trial[], baseline: readonly Trial[]): PriceReport | null {
  const queries = trials.flatMap(({ price }) => price?.queries ?? []);
  if (queries.length === 0) return null;
  const buffers = meanInsertCost(trials, 'buffers');
  const baselineBuffers = meanInsertCost(baseline, 'buffers');
  const limits = queries.flatMap(({ safeScopes }) => safeScopes ?? []);
  return {
    indexes: Math.max(...trials.map(({ indexCount }) => indexCount)),
    insertMs: meanInsertCost(trials, 'elapsedMs'),
    insertCost: buffers !== null && baselineBuffers !== null ? buffers / baselineBuffers : null,
    planningMs: Math.max(...queries.map(({ planningMs }) => planningMs)),
    locks: Math.max(...queries.map(({ locks }) => locks)),
    safeScopes: limits.length > 0 ? minBy(limits, ({ scopes }) => scopes) : null,
  };
}

function meanInsertCost(trials: readonly Trial[], figure: 'elapsedMs' | 'buffers'): number | null {
  const values = trials.flatMap(({ price }) => price?.inserts?.[figure] ?? []);
  return values.length > 0 ? mean(values) : null;
}
