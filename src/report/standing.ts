// How a slice stands, read off a finished report.
import type { SliceBuild, SliceReport } from '../core/index.js';

export const SCORE_NAMES = ['recall', 'fill'] as const;
export type ScoreName = (typeof SCORE_NAMES)[number];

/** Whether it met the bars in all builds, in some or in none. */
export function sliceStanding({ builds }: SliceReport): 'pass' | 'flaky' | 'fail' {
  const passed = builds.filter(({ misses }) => misses.length === 0).length;
  return passed === builds.length ? 'pass' : passed === 0 ? 'fail' : 'flaky';
}

/** The lowest score with the index forced, among the builds that fail for that. Infinity where none does. */
export function lowestFailingForcedScore(builds: readonly SliceBuild[], score: ScoreName): number {
  const latent = builds.filter(({ misses }) => misses.some(({ rule }) => rule === 'latent-starvation'));
  return Math.min(...latent.map(({ forced }) => forced?.[score] ?? Infinity));
}

/** A build's score, or that with the index forced, where that is lower and Postgres is near to taking it. */
export function scoreIfFlipped({ chosen, forced }: SliceBuild, score: ScoreName): number {
  return forced && forced.nearProbes > 0 ? Math.min(chosen[score], forced[score]) : chosen[score];
}
