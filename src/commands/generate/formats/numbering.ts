// The number that a new migration gets: in the project's own scheme, and after all that are there.
import { AdvisorError, range } from '../../../core/index.js';

/** The shapes of a scheme, for a folder that shows none. */
export const MILLISECONDS = '1000000000000';
export const DATE_AND_TIME = '20000101000000';

const DATE = /^20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{2}|\d{4}|\d{6}|\d{9})?$/;
const inOrder = new Intl.Collator('en', { numeric: true });

/** The highest of the versions that a pattern finds in some names. */
export function lastVersion(names: readonly string[], pattern = /^\d+/): string | undefined {
  return names
    .flatMap((name) => pattern.exec(name)?.[0] ?? [])
    .sort(inOrder.compare)
    .at(-1);
}

/** The same where a date may be written with separators, as in 2024-01-31-093000. */
export function lastVersionOrDate(names: readonly string[]): string | undefined {
  const last =
    names
      .filter((name) => /^\d/.test(name))
      .sort(inOrder.compare)
      .at(-1) ?? '';
  const date = /^20\d\d([-_.]?\d\d){2}([-_.T]?\d\d[-_.]?\d\d([-_.]?\d\d)?)?(?!\d)/.exec(last)?.[0];
  return date && DATE.test(digitsOf(date)) ? date : lastVersion(names);
}

export function versionsAfter(last: string, count: number, now: Date): string[] {
  let previous = last;
  return range(count).map(
    (index) => (previous = versionAfter(previous, new Date(now.getTime() + 1000 * index))),
  );
}

/** For a runner that sorts by name, where 10 comes before 9. */
export function checkSortsLast(names: readonly string[], existing: readonly string[]): void {
  const all = [...existing.toSorted().slice(-1), ...names];
  const wrong = all.findIndex((name, index) => name < (all[index - 1] ?? ''));
  if (wrong < 0) return;
  throw new AdvisorError(
    `the runner sorts by name, so it would put ${all[wrong] ?? ''} before ${all[wrong - 1] ?? ''}`,
    {
      help: 'write a script with --as psql, or rename the migrations so that they sort by their numbers',
    },
  );
}

export function versionAfter(last: string, now: Date): string {
  const digits = digitsOf(last);
  const clock = clockFor(digits, now);
  if (clock === undefined) return last.replace(/\d+$/, increased);
  const wanted = (clock > digits ? clock : increased(digits)).split('');
  return last.replace(/\d/g, () => wanted.shift() ?? '');
}

/** The time, written as these digits write it. Undefined if they only count. */
function clockFor(digits: string, now: Date): string | undefined {
  if (DATE.test(digits)) return digitsOf(now.toISOString()).slice(0, digits.length);
  return /^[12](\d{9}|\d{12})$/.test(digits) ? String(now.getTime()).slice(0, digits.length) : undefined;
}

function increased(digits: string): string {
  return String(BigInt(digits) + 1n).padStart(digits.length, '0');
}

function digitsOf(text: string): string {
  return text.replace(/\D/g, '');
}
