// Tells a fall from the noise between builds. Each build asks another round of probes, so the spread
// of the builds' differences holds the luck of the probes as well as that of the graphs.
import { at, mean, standardError } from '../../core/index.js';

export type RegressionStatus = 'held' | 'fell' | 'open';

/** What the two sides have in common: the build itself, the rows and probes, or only the way those were drawn. */
export type Pairing = 'shared' | 'paired' | 'unpaired';

/** Twins are paired, and differ in nothing that the search is known to depend on. */
export type SideSimilarity = Pairing | 'twins';

/** A smaller fall counts only if it crosses a bar. */
export const MIN_DROP = 0.02;
/** Rows that were drawn apart differ by more than a graph's luck, and the same way in every build. */
export const MIN_UNPAIRED_DROP = 0.1;

/** Luck seldom makes a fall this large, so less proof will do, and that saves builds. */
export const LARGE_DROP = 0.25;

/**
 * How many standard errors a fall must span, from so many builds on: Student's t at 1 in 100,000,
 * since a check makes dozens of comparisons, and at 1 in 5,000 for a large fall. Under six builds,
 * graphs that are either whole or split can all fall one way by chance, and show no spread at all.
 */
const PROOF = [
  { builds: 6, small: 15.55, large: 8.36 },
  { builds: 9, small: 8.91, large: 5.81 },
  { builds: 12, small: 7.1, large: 5.0 },
];

/** Most pull requests make twins, so they are held to 1 in a million. A cause that we do not know of can still fail. */
const TWINS_PROOF = { builds: 12, small: 9.04, large: 9.04 };

/** On one graph, sides that behave alike score exactly alike. So only the luck of the probes is left to rule out. */
const SHARED_PROOF = { builds: 3, errors: 5, errorsAcrossBar: 3 };

/**
 * `builds` holds, for each build, the base's score less the head's on each probe. `room` is how far the base
 * lies above its bar. A fall across the bar can turn evaluate's verdict, so it counts however small it is, and
 * needs no more proof than a large one.
 */
export function testRegression(
  builds: readonly (readonly number[])[],
  likeness: SideSimilarity,
  room = Infinity,
): RegressionStatus {
  const falls = builds.map(mean);
  const [fall, error] = [mean(falls), standardError(falls)];
  const crosses = (value: number) => likeness !== 'unpaired' && value > room + 1e-9;
  const counts = (value: number) =>
    crosses(value) || value >= (likeness === 'unpaired' ? MIN_UNPAIRED_DROP : MIN_DROP) - 1e-9;
  const proof = PROOF.findLast((each) => falls.length >= each.builds);
  if (!counts(fall)) return proof || fall <= 0 || !counts(fall + 2 * error) ? 'held' : 'open';

  if (likeness === 'shared' && falls.length >= SHARED_PROOF.builds) {
    const probes = builds.flat();
    const errors = fall / standardError(probes);
    if (falls.every(counts) && errors >= SHARED_PROOF.errors) return 'fell';
    // A few probes that lose all their rows can cross the bar, and never come to many standard errors.
    const isOneSided = proof !== undefined && probes.every((each) => each >= 0);
    if (crosses(fall) && (isOneSided || errors >= SHARED_PROOF.errorsAcrossBar)) return 'fell';
  }
  const needed = likeness === 'twins' ? TWINS_PROOF : proof;
  const size = crosses(fall) ? 'large' : sizeOf(fall);
  return needed && falls.length >= needed.builds && fall >= needed[size] * error ? 'fell' : 'open';
}

/** How near a fall is to being proven by the next builds, from 0 to 1. */
export function proofProgress(builds: readonly (readonly number[])[]): number {
  const falls = builds.map(mean);
  const fall = mean(falls);
  return Math.min(1, Math.max(0, fall / (at(PROOF, 0)[sizeOf(fall)] * standardError(falls))) || 0);
}

function sizeOf(fall: number): 'small' | 'large' {
  return fall >= LARGE_DROP ? 'large' : 'small';
}

/** The number of builds at which to look next, if there is one. */
export function nextCheckpoint(done: number): number | undefined {
  return PROOF.find(({ builds }) => builds > done)?.builds;
}
