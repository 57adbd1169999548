// Chooses the LIMIT and the OFFSET of an observed statement, and says when the choice leaves a verdict in doubt.
import { indexMethod, isGraphMethod, percentile, scansIteratively, sum } from '../../core/index.js';
import type { Survey } from '../../measure/index.js';
import type { LoggedCall } from '../../project/index.js';
import { distancesIn } from '../../sql/index.js';
import { ENOUGH_CALLS, type Doubt } from './assumptions.js';
import type { ApplicationSearch } from './find.js';

const USUAL_LIMITS = [1, 3, 4, 5, 8, 10, 15, 20, 25, 30, 50, 100, 200, 250, 500, 1000];
/** Up to this, any whole number is a likely LIMIT. */
const SMALL_LIMIT = 30;
const LIMIT_HELP = 'give its largest LIMIT with --limit';

/** Finds the logged call that scores highest, apart from the top hundredth. A call that scores NaN is left out. */
export function findHardestCall(
  { samples }: ApplicationSearch,
  score: (call: LoggedCall) => number,
): LoggedCall | undefined {
  const scores = samples.map(score);
  const known = scores.filter((each) => !Number.isNaN(each));
  return known.length > 0 ? samples[scores.indexOf(percentile(known, 99))] : undefined;
}

/** The calls that ask for the most rows starve first. `numbers` are those of the LIMITs and OFFSETs. */
export function findDeepestCall(
  found: ApplicationSearch,
  numbers: readonly number[],
): LoggedCall | undefined {
  return findHardestCall(found, ({ values }) => sum(numbers.map((number) => Number(values[number - 1]))));
}

/** A statement that mostly returns its whole LIMIT shows that LIMIT in its mean. One that starves gives only a floor. */
export function guessLimit(found: ApplicationSearch, k: number): number {
  return showsLimit(found) ? nextUsualLimit(found) : Math.max(k, nextUsualLimit(found));
}

export function showsLimit(found: ApplicationSearch): boolean {
  return (found.calls ?? 0) >= ENOUGH_CALLS && returnsWholeLimit(found);
}

export function returnsWholeLimit(found: ApplicationSearch, limit = nextUsualLimit(found)): boolean {
  return (found.meanRows ?? 0) >= 0.98 * limit;
}

function nextUsualLimit({ meanRows = 0, calls }: ApplicationSearch): number {
  const isSteady = Number.isInteger(meanRows) && (calls ?? 0) >= ENOUGH_CALLS;
  if (isSteady && meanRows > 0 && meanRows <= SMALL_LIMIT) return meanRows;
  return USUAL_LIMITS.find((limit) => limit >= meanRows) ?? Math.ceil(meanRows);
}

/** Holds a guessed LIMIT, under which no scope failed, against what the scans can return and what the calls did return. */
export function doubtGuessedLimit(
  found: ApplicationSearch,
  { subject, scopes, prober }: Survey,
): Doubt | undefined {
  const { query, settings } = subject;
  const cap = scopes
    .flatMap(({ plan }) => plan?.vectorIndexes ?? [])
    .filter(({ method }) => isGraphMethod(method) && !scansIteratively(indexMethod(method), settings))
    .map(({ method }) => indexMethod(method).width.setting)
    .find((setting) => Number(settings.get(setting)) === query.limit);
  if (cap) {
    const message = `its calls return as many rows as ${cap} allows, so its LIMIT may be larger`;
    return { message, help: LIMIT_HELP, covers: 'passes' };
  }
  // With several scopes, short results may be those of a small tenant, or of one that has since been mended.
  const isExplained = scopes.length > 1 || query.conditions.some(({ term }) => distancesIn(term).length > 0);
  if (returnsWholeLimit(found) || (isExplained && query.limit <= prober.search.bars.k)) return undefined;
  const message = 'its calls return different numbers of rows, so its LIMIT may be larger than the one tried';
  return { message, help: LIMIT_HELP, covers: 'passes' };
}
