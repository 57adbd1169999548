// Chooses a new migration's version number: in the project's own scheme, and after every existing one.
import { AdvisorError, range } from '../../../core/index.js';
import type { GeneratedMigration, Neighbours } from './formats.js';

/** Stand-ins for the last version when the folder has none. Each selects a numbering scheme by its shape. */
export const MILLISECONDS = '1000000000000';
export const DATE_AND_TIME = '20000101000000';

const DATE = /^20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{2}|\d{4}|\d{6}|\d{9})?$/;
const DAY_DIGITS = 8;
export const NUMERIC_ORDER = new Intl.Collator('en', { numeric: true });

/** The highest version that the pattern finds among the names. */
export function lastVersion(names: readonly string[], pattern = /^\d+/): string | undefined {
  return names
    .flatMap((name) => pattern.exec(name)?.[0] ?? [])
    .sort(NUMERIC_ORDER.compare)
    .at(-1);
}

/** Like `lastVersion`, but the version may also be a date with separators, as in 2024-01-31-093000. */
export function lastVersionOrDate(names: readonly string[]): string | undefined {
  const last = lastVersion(names, /^\d.*/s) ?? '';
  const date = /^20\d\d([-_.]?\d\d){2}([-_.T]?\d\d[-_.]?\d\d([-_.]?\d\d)?)?(?!\d)/.exec(last)?.[0];
  return date && DATE.test(onlyDigits(date)) ? date : lastVersion(names);
}

/** Names a file to follow the one of version `last`, with the same separator. */
export function nextStem(words: readonly string[], { names }: Neighbours, last: string, now: Date): string {
  const rest = names.findLast((name) => name.startsWith(last))?.slice(last.length) ?? '';
  // After a date, some projects count the day's migrations, as in 2026-03-15_1_create_users.
  const counter = onlyDigits(last).length === DAY_DIGITS && /^[-_]\d+[-_]/.test(rest) ? ['1'] : [];
  return [versionAfter(last, now), ...counter, ...words].join(rest.startsWith('-') ? '-' : '_');
}

export function versionsAfter(last: string, count: number, now: Date): string[] {
  let previous = last;
  return range(count).map(
    (index) => (previous = versionAfter(previous, new Date(now.getTime() + 1000 * index))),
  );
}

/** Refuses new migrations that a tool which sorts as text would run too early, as it would run 10 before 9. */
export function checkSortsLast(
  migration: GeneratedMigration,
  { names }: Neighbours,
  pattern: RegExp,
): GeneratedMigration {
  const existing = names.filter((name) => pattern.test(name)).sort();
  const added = migration.files.filter((file) => !file.isSupporting).map(({ name }) => name);
  const all = [...existing.slice(-1), ...added];
  const wrong = all.findIndex((name, index) => name < (all[index - 1] ?? ''));
  if (wrong < 0) return migration;
  const message = `the runner sorts by name, so it would put ${all[wrong] ?? ''} before ${all[wrong - 1] ?? ''}`;
  throw new AdvisorError(message, {
    help: 'write a script with --as psql, or rename the migrations so that they sort by their numbers',
  });
}

/** For a timestamp, the present time in the same form, if that is later. Otherwise, the last version plus one. */
export function versionAfter(last: string, now: Date): string {
  const digits = onlyDigits(last);
  const clock = timeInSameForm(digits, now);
  if (clock === undefined) return last.replace(/\d+$/, increment);
  const wanted = (clock > digits ? clock : increment(digits)).split('');
  return last.replace(/\d/g, () => wanted.shift() ?? '');
}

/** The present time in the form of these digits: a date or a Unix time. Undefined if the digits are a plain counter. */
function timeInSameForm(digits: string, now: Date): string | undefined {
  if (DATE.test(digits)) return onlyDigits(now.toISOString()).slice(0, digits.length);
  return /^[12](\d{9}|\d{12})$/.test(digits) ? String(now.getTime()).slice(0, digits.length) : undefined;
}

function increment(digits: string): string {
  return String(BigInt(digits) + 1n).padStart(digits.length, '0');
}

function onlyDigits(text: string): string {
  return text.replace(/\D/g, '');
}
