import { mean, percentile, sum } from '../../core/index.js';
import type { ProbeRecord, RunRecord } from '../probe/record.js';
import { projectWork } from './projection.js';

// Finds the table size at which a projection turns, and projects latency from work.
const BISECTIONS = 14;
/** The weights of work are calibrated so that one unit takes a microsecond on a server. */
const CALIBRATED_MS_PER_WORK = 0.001;
/** The latency of a search with less work than this is mostly its round trip and noise. */
const MIN_TIMEABLE_WORK = 300;

/**
 * Finds the largest size at which `holds` is still true, rounded down to two significant digits. It must be true at
 * `from`, and stay false once it is false. Returns undefined if it is true at `to`.
 */
export function findLastSize(holds: (rows: number) => boolean, from: number, to: number): number | undefined {
  if (holds(to)) return undefined;
  let low = from;
  let high = to;
  for (let round = 0; round < BISECTIONS; round++) {
    const middle = Math.sqrt(low * high);
    if (holds(middle)) low = middle;
    else high = middle;
  }
  const unit = 10 ** Math.max(0, Math.floor(Math.log10(low)) - 1);
  return Math.max(from, unit * Math.floor(low / unit));
}

/** Estimates the time that one more unit of work takes, from the exact searches, or from all searches if no exact one is large. */
export function fitMsPerWork(records: readonly ProbeRecord[]): number {
  const exact = records.flatMap((record) => record.exact ?? []);
  const all = [...exact, ...records.flatMap(({ index }) => index ?? [])];
  const runs = exact.some(({ work }) => work >= MIN_TIMEABLE_WORK) ? exact : all;
  const meanWork = mean(runs.map(({ work }) => work));
  const covariance = sum(runs.map(({ work, elapsedMs }) => (work - meanWork) * elapsedMs));
  const slope = covariance / sum(runs.map(({ work }) => (work - meanWork) ** 2));
  return slope > 0 && Number.isFinite(slope) ? slope : CALIBRATED_MS_PER_WORK;
}

/** The p95 latency of some probes in a larger table: what was measured, plus the time of the work that is added. */
export function projectP95(records: readonly ProbeRecord[], growth: number, msPerWork: number): number {
  const latencies = records.map((record) => {
    const { work, elapsedMs } = (record.exact ?? record.index) as RunRecord;
    return elapsedMs + msPerWork * (projectWork(record, growth).work - work);
  });
  return percentile(latencies, 95);
}
