import { mean, minBy, type PriceReport } from '../../core/index.js';
import type { Trial } from '../trial.js';

/** Sums up the prices that a candidate's trials took. */
export function priceReport(trials: readonly Trial[], baseline: readonly Trial[]): PriceReport | null {
  const queries = trials.flatMap(({ price }) => price?.queries ?? []);
  if (queries.length === 0) return null;
  const [own, base] = [trials, baseline].map(insertsIn);
  const limits = queries.flatMap(({ safeScopes }) => safeScopes ?? []);
  return {
    indexes: Math.max(...trials.map(({ indexCount }) => indexCount)),
    insertMs: own?.elapsedMs ?? null,
    insertCost: own && base ? own.buffers / base.buffers : null,
    planningMs: Math.max(...queries.map(({ planningMs }) => planningMs)),
    locks: Math.max(...queries.map(({ locks }) => locks)),
    safeScopes: limits.length > 0 ? minBy(limits, ({ scopes }) => scopes) : null,
  };
}

function insertsIn(trials: readonly Trial[]) {
  const all = trials.flatMap(({ price }) => price?.inserts ?? []);
  if (all.length === 0) return undefined;
  return {
    elapsedMs: mean(all.map(({ elapsedMs }) => elapsedMs)),
    buffers: mean(all.map(({ buffers }) => buffers)),
  };
}
