// Decides whether a drop in a score is a regression, or only the noise between builds. Each build runs different
// probes, so the variance across builds includes the randomness of the probes as well as that of the index builds.
import { at, mean, standardError } from '../../core/index.js';

/** `held` means no regression, `fell` a proven one, and `open` that more builds are needed to decide. */
export type RegressionStatus = 'held' | 'fell' | 'open';

/**
 * What the measurements of the two sides have in common. `shared`: the very same build. `paired`: the same rows and
 * probes, on a build each. `unpaired`: only the way in which the rows and probes were drawn.
 */
export type Pairing = 'shared' | 'paired' | 'unpaired';

/** `unaffected` sides are paired, and differ in nothing that the search is known to depend on. */
export type SideSimilarity = Pairing | 'unaffected';

/** A smaller drop counts only if it crosses a bar. */
export const MIN_DROP = 0.02;
/** The minimum is higher for unpaired sides, since their different rows shift the score the same way in every build. */
export const MIN_UNPAIRED_DROP = 0.1;
/** Noise seldom causes a drop this large, so such a drop needs less proof, which saves builds. */
export const LARGE_DROP = 0.25;

/**
 * How many standard errors a small and a large drop must span, once there are so many builds. The thresholds are
 * Student's t at p = 1e-5, since a check makes dozens of comparisons, and at p = 2e-4 for a large drop. Fewer than six
 * builds prove nothing: a graph is often either connected or split, so a few builds can agree exactly by chance.
 */
const THRESHOLDS = [
  { builds: 6, small: 15.55, large: 8.36 },
  { builds: 9, small: 8.91, large: 5.81 },
  { builds: 12, small: 7.1, large: 5.0 },
];

/** Most pull requests do not affect the search, so a regression needs p < 1e-6. An unknown cause can still reach that. */
const UNAFFECTED_THRESHOLD = { builds: 12, small: 9.04, large: 9.04 };

/** On a shared build, sides that behave alike get identical scores, so the only noise is in the choice of probes. */
const SHARED_THRESHOLD = { builds: 3, errors: 5, errorsAcrossBar: 3 };

/**
 * Tests one score of one slice. `builds` holds, for each build and each probe, the base's score minus the head's.
 * `margin` is how far the base is above its bar. A drop across the bar can change evaluate's verdict, so it counts
 * however small it is, and needs no more proof than a large one.
 */
export function testRegression(
  builds: readonly (readonly number[])[],
  similarity: SideSimilarity,
  margin = Infinity,
): RegressionStatus {
  const drops = builds.map(mean);
  const drop = mean(drops);
  const error = standardError(drops);
  const crossesBar = (value: number) => similarity !== 'unpaired' && value > margin + 1e-9;
  const matters = (value: number) =>
    crossesBar(value) || value >= (similarity === 'unpaired' ? MIN_UNPAIRED_DROP : MIN_DROP) - 1e-9;
  const threshold = THRESHOLDS.findLast((each) => drops.length >= each.builds);
  if (!matters(drop)) return threshold || drop <= 0 || !matters(drop + 2 * error) ? 'held' : 'open';

  if (similarity === 'shared' && drops.length >= SHARED_THRESHOLD.builds) {
    const probes = builds.flat();
    const errors = drop / standardError(probes);
    if (drops.every(matters) && errors >= SHARED_THRESHOLD.errors) return 'fell';
    // A few probes that lose all their rows can cross the bar without ever reaching many standard errors. After six
    // builds it is enough that no probe improved.
    const noneImproved = threshold !== undefined && probes.every((each) => each >= 0);
    if (crossesBar(drop) && (noneImproved || errors >= SHARED_THRESHOLD.errorsAcrossBar)) return 'fell';
  }
  const needed = similarity === 'unaffected' ? UNAFFECTED_THRESHOLD : threshold;
  const size = crossesBar(drop) ? 'large' : dropSize(drop);
  return needed && drops.length >= needed.builds && drop >= needed[size] * error ? 'fell' : 'open';
}

/** How close a drop is to the first threshold, from 0 to 1. The closest one gets the next builds. */
export function proofProgress(builds: readonly (readonly number[])[]): number {
  const drops = builds.map(mean);
  const drop = mean(drops);
  return Math.min(1, Math.max(0, drop / (at(THRESHOLDS, 0)[dropSize(drop)] * standardError(drops))) || 0);
}

/** The number of builds at which an open slice is tested next. Undefined once it has had the last test. */
export function nextCheckpoint(buildsDone: number): number | undefined {
  return THRESHOLDS.find(({ builds }) => builds > buildsDone)?.builds;
}

function dropSize(drop: number): 'small' | 'large' {
  return drop >= LARGE_DROP ? 'large' : 'small';
}
