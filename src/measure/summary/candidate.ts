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
  type ScopeScores,
  type SliceReport,
  type SliceSummary,
} from '../../core/index.js';
import { PROBES_PER_ROUND } from '../../corpus/index.js';
import type { Traffic } from '../../project/index.js';
import type { MeasuredCandidate } from '../runner/candidates.js';
import { isTypical } from '../slice.js';
import type { Trial } from '../trial.js';
import { sliceId, type JudgedSlice } from '../verdict/findings.js';
import type { Judgement } from '../verdict/judge.js';
import { meanOverTraffic } from '../verdict/traffic.js';
import { priceReport } from './price.js';

interface Context {
  readonly traffic: Traffic;
  /** What its slices and its price are compared with. */
  readonly baseline?: { readonly measured: MeasuredCandidate; readonly judgement: Judgement };
}

/** Sums up one candidate's trials. */
export function summariseCandidate(
  { candidate, trials }: MeasuredCandidate,
  judgement: Judgement,
  { traffic, baseline }: Context,
): CandidateReport {
  const { verdict, reason, changes, cells } = judgement;
  const queries = trials.flatMap((trial) => trial.queries);
  const ifMeasured = (figure: () => number | null) => (cells.length > 0 ? figure() : null);
  const least = (figure: (cell: JudgedSlice) => number) => ifMeasured(() => Math.min(...cells.map(figure)));
  // Extra probes are run only to settle a score, and must not give their slice more say.
  const latencies = timed(cells).flatMap(({ result }) =>
    isTypical(result) ? result.latenciesMs.slice(0, PROBES_PER_ROUND) : [],
  );

  return {
    name: candidate.name,
    file: candidate.source?.file ?? null,
    verdict,
    reason,
    changes,
    recall: least(({ result }) => result.chosen.recall),
    fill: least(({ result }) => result.chosen.fill),
    recallIfFlipped: least(({ result }) => result.ifFlipped.recall),
    fillIfFlipped: least(({ result }) => result.ifFlipped.fill),
    p50Ms: ifMeasured(() => percentile(latencies, 50)),
    p95Ms: ifMeasured(() => percentile(latencies, 95)),
    work: ifMeasured(() => meanOverTraffic(cells, traffic)),
    indexBytes: ifMeasured(() => largestMean(trials, ({ indexBytes }) => indexBytes)),
    buildMs: ifMeasured(() => largestMean(trials, ({ buildMs }) => buildMs)),
    price: cells.length > 0 ? priceReport(trials, baseline?.measured.trials ?? []) : null,
    sql: candidate.source ? withoutPasswords(candidate.source.text) : null,
    fallbacks: uniqueBy(queries, ({ query }) => query).flatMap(({ query, fallback }) =>
      fallback ? { query, sql: fallback.sql } : [],
    ),
    indexes: uniqueBy(
      queries.flatMap(({ indexes }) => indexes),
      ({ query, definition }) => `${query} ${definition}`,
    ).map(({ query, index, definition, predicate, implied, missing, proof, planner }) => ({
      query,
      index,
      definition,
      predicate,
      implied,
      missing,
      proof,
      planner,
    })),
    slices: groupBy(cells, sliceId).map((builds) =>
      sliceReport(
        builds,
        baseline?.judgement.cells.filter((cell) => sliceId(cell) === sliceId(builds[0])) ?? [],
      ),
    ),
  };
}

function sliceReport(builds: readonly JudgedSlice[], baseline: readonly JudgedSlice[]): SliceReport {
  const worst = minBy(builds, ({ result }) => qualityRank(result.ifFlipped));
  const own = summaryOf(builds);
  const base = baseline.length > 0 && baseline[0] !== builds[0] ? summaryOf(baseline) : undefined;
  return {
    query: worst.trial.query,
    corpus: worst.corpus,
    name: worst.result.name,
    ...own,
    change: base
      ? {
          recall: own.recall - base.recall,
          fill: own.fill - base.fill,
          p95Ms: own.p95Ms - base.p95Ms,
          work: own.work - base.work,
        }
      : null,
    builds: builds.map(({ build, misses, result: { chosen, forced, isTimed } }) => ({
      build,
      timed: isTimed,
      misses: misses.map(({ rule, cause }) => ({ rule, cause })),
      chosen,
      forced,
    })),
    scopes: groupBy(
      builds.flatMap(({ result }) => result.scopes),
      ({ scope }) => scope,
    ).map(pooled),
    plans: worst.result.plans,
  };
}

function pooled(builds: readonly [ScopeScores, ...ScopeScores[]]): ScopeScores {
  const probes = sum(builds.map((each) => each.probes));
  const over = (figure: 'rows' | 'recall' | 'fill') =>
    sum(builds.map((each) => each[figure] * each.probes)) / probes;
  return {
    scope: builds[0].scope,
    rows: Math.round(over('rows')),
    probes,
    recall: over('recall'),
    fill: over('fill'),
  };
}

function summaryOf(builds: readonly JudgedSlice[]): SliceSummary {
  const results = builds.map(({ result }) => result);
  return {
    recall: Math.min(...results.map(({ chosen }) => chosen.recall)),
    fill: Math.min(...results.map(({ chosen }) => chosen.fill)),
    p95Ms: percentile(
      timed(builds).flatMap(({ result }) => result.latenciesMs),
      95,
    ),
    work: mean(results.map(({ chosen }) => chosen.work)),
  };
}

/** Those that ran while nothing else did. A search's quick looks have none, and then all are taken. */
function timed(cells: readonly JudgedSlice[]): readonly JudgedSlice[] {
  const undisturbed = cells.filter(({ result }) => result.isTimed);
  return undisturbed.length > 0 ? undisturbed : cells;
}

/** The mean over builds, on the corpus where that is largest. */
function largestMean(trials: readonly Trial[], figure: (trial: Trial) => number | null): number | null {
  const known = trials.filter((trial) => figure(trial) !== null);
  const means = groupBy(known, ({ corpus }) => corpus).map((builds) =>
    mean(builds.map((trial) => figure(trial) ?? 0)),
  );
  return means.length > 0 ? Math.round(Math.max(...means)) : null;
}
