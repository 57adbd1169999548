// Tells a fall from the noise between builds. Each build asks another round of probes, so the spread
// of the builds' differences holds the luck of the probes as well as that of the graphs.
import { at } from '../collections.js';
import { mean, standardError } from '../statistics.js';

export type Standing = 'held' | 'fell' | 'open';

/** What the two sides have in common: the build itself, the rows and probes, or only the way those were drawn. */
export type Pairing = 'shared' | 'paired' | 'unpaired';

/** Twins are paired, and differ in nothing that the search is known to depend on. */
export type Likeness = Pairing | 'twins';

const LEAST_FALL = 0.02;
/** Rows that were drawn apart differ by more than a graph's luck, and the same way in every build. */
export const LEAST_UNPAIRED_FALL = 0.1;

/** Luck seldom makes a fall this large, so less proof will do, and that saves builds. */
const LARGE_FALL = 0.25;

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
const SHARED_PROOF = { builds: 3, errors: 5 };

/** `builds` holds, for each build, the base's score less the head's on each probe. */
export function standingOf(builds: readonly (readonly number[])[], likeness: Likeness): Standing {
  const falls = builds.map(mean);
  const [fall, error] = [mean(falls), standardError(falls)];
  const counts = (value: number) =>
    value >= (likeness === 'unpaired' ? LEAST_UNPAIRED_FALL : LEAST_FALL) - 1e-9;
  const proof = PROOF.findLast((each) => falls.length >= each.builds);
  if (!counts(fall)) return proof || fall <= 0 || !counts(fall + 2 * error) ? 'held' : 'open';

  const isSureOnOneGraph =
    likeness === 'shared' &&
    falls.length >= SHARED_PROOF.builds &&
    falls.every(counts) &&
    fall >= SHARED_PROOF.errors * standardError(builds.flat());
  const needed = likeness === 'twins' ? TWINS_PROOF : proof;
  const isProven = needed && falls.length >= needed.builds && fall >= needed[sizeOf(fall)] * error;
  return isSureOnOneGraph || isProven ? 'fell' : 'open';
}

/** How near a fall is to being proven by the next builds, from 0 to 1. */
export function promiseOf(builds: readonly (readonly number[])[]): number {
  const falls = builds.map(mean);
  const fall = mean(falls);
  return Math.min(1, Math.max(0, fall / (at(PROOF, 0)[sizeOf(fall)] * standardError(falls))) || 0);
}

function sizeOf(fall: number): 'small' | 'large' {
  return fall >= LARGE_FALL ? 'large' : 'small';
}

/** The number of builds at which to look next, if there is one. */
export function nextLook(done: number): number | undefined {
  return PROOF.find(({ builds }) => builds > done)?.builds;
}
