// Tells a fall from the noise between builds. Each build asks another round of probes, so the spread
// of the builds' differences holds the luck of the probes as well as that of the graphs.
import { mean, standardError } from '../statistics.js';

export type Standing = 'held' | 'fell' | 'open';

export const LEAST_FALL = 0.02;

/**
 * How many standard errors a fall must span, from so many builds on: Student's t at 1 in 5,000, since
 * a check makes dozens of comparisons. Under six builds, graphs that are either whole or split can
 * all fall one way by chance, and show no spread at all.
 */
const PROOF = [
  { builds: 6, errors: 8.36 },
  { builds: 9, errors: 5.81 },
  { builds: 12, errors: 5.0 },
];

/** `falls` holds the base's mean less the head's, for each build. */
export function standingOf(falls: readonly number[], least = LEAST_FALL): Standing {
  const [fall, error] = [mean(falls), standardError(falls)];
  const proof = PROOF.findLast(({ builds }) => falls.length >= builds);
  if (fall >= least - 1e-9) return proof && fall >= proof.errors * error ? 'fell' : 'open';
  return proof || fall <= 0 || fall + 2 * error < least ? 'held' : 'open';
}

/** The number of builds at which to look next, if there is one. */
export function nextLook(done: number): number | undefined {
  return PROOF.find(({ builds }) => builds > done)?.builds;
}
