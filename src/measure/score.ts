import { mean, percentile, sum, unique, type Scores } from '../core/index.js';
import type { Truth } from '../corpus/index.js';
import type { ProbeRun } from './observe.js';
import { computeWork, type WorkCounts } from './work.js';

/** One result against its truth. */
export interface Grade {
  readonly rows: number;
  /** Rows returned over rows in the true answer. */
  readonly fill: number;
  /** The share of the k nearest that came back. */
  readonly recall: number;
  /** The share of the result that belongs in the true answer. An empty result has nothing wrong in it. */
  readonly precision: number;
  readonly leaks: number;
}

export function gradeResult(keys: readonly string[], truth: Truth): Grade {
  // A row returned twice is found once.
  const distinct = unique(keys);
  const among = (rows: { has(key: string): boolean }) => distinct.filter((key) => rows.has(key)).length;
  return {
    rows: keys.length,
    fill: Math.min(1, among(truth.eligible) / truth.rows),
    recall: Math.min(1, among(truth.nearest) / truth.k),
    precision: keys.length === 0 ? 1 : among(truth.answer) / keys.length,
    leaks: distinct.length - among(truth.eligible),
  };
}

export function latencyOf({ first, second }: ProbeRun): number {
  return first.elapsedMs + (second?.elapsedMs ?? 0);
}

export function scoreRuns(outcomes: readonly ProbeRun[], dimensions: number): Scores {
  const average = (value: (outcome: ProbeRun) => number) => mean(outcomes.map(value));
  const spent = (kind: keyof WorkCounts) =>
    average(({ first, second }) => first[kind] + (second?.[kind] ?? 0));
  const effort = { buffers: spent('buffers'), rowsRead: spent('rowsRead'), distances: spent('distances') };
  const latencies = outcomes.map(latencyOf);
  return {
    probes: outcomes.length,
    rows: average((each) => each.grade.rows),
    trueRows: average((each) => each.probe.truth.rows),
    firstPassRows: average((each) => each.first.keys.length),
    fill: average((each) => each.grade.fill),
    recall: average((each) => each.grade.recall),
    precision: average((each) => each.grade.precision),
    leaks: sum(outcomes.map((each) => each.grade.leaks)),
    emptyProbes: outcomes.filter((each) => each.grade.rows === 0).length,
    fallbacksFired: outcomes.filter((each) => each.second).length,
    scannedRows: average((each) => each.first.scannedRows),
    ...effort,
    work: computeWork(effort, dimensions),
    p50Ms: percentile(latencies, 50),
    p95Ms: percentile(latencies, 95),
  };
}
