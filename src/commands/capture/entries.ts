// Compares the versions of a query's entry in the config, key by key: what capture last wrote, what the user has made
// of that, and what was captured now.
import { isDeepStrictEqual } from 'node:util';
import { unique } from '../../core/index.js';
import type { ConfigEditor } from '../../project/index.js';
import type { CapturedSearch, QueryEntry } from './draft.js';

/** An entry's values by their paths, such as `role` or `params.3`. */
type Keys = ReadonlyMap<string, unknown>;

const NESTED = ['params', 'settings'];
const HOUR_MS = 3_600_000;
const TIME = /^\d{4}-\d\d-\d\d(?:[ T]\d|$)/;

/** The keys in which two entries differ, apart from `sql`. */
export function findChangedKeys(before: unknown, after: unknown): string[] {
  const [a, b] = [flatten(before), flatten(after)];
  return unique([...a.keys(), ...b.keys()]).filter(
    (key) => key !== 'sql' && !isDeepStrictEqual(a.get(key), b.get(key)),
  );
}

/** A bound such as "a week ago" moves with the clock, which is no change. This keeps the recorded value of each such time. */
export function withRecordedTimes(
  entry: QueryEntry,
  recorded: { readonly entry: object; readonly timesAt?: string },
): QueryEntry {
  const before = (recorded.entry as QueryEntry).params ?? {};
  const elapsed = Date.now() - Date.parse(recorded.timesAt ?? '');
  const times = Object.entries(entry.params ?? {}).filter(
    ([, parameter]) => readTime(parameter) !== undefined,
  );
  const isSameAge = ([key, parameter]: (typeof times)[number]) => {
    const [then = '', now = ''] = [readTime(before[key]), readTime(parameter)];
    const tolerance = /[ T](?!00:00:00)\d/.test(now) ? HOUR_MS : 25 * HOUR_MS;
    return then === now || Math.abs(parseTime(now) - parseTime(then) - elapsed) < tolerance;
  };
  if (times.length === 0 || !times.every(isSameAge)) return entry;
  return {
    ...entry,
    params: { ...entry.params, ...Object.fromEntries(times.map(([key, own]) => [key, before[key] ?? own])) },
  };
}

export function listTimes({ params = {} }: QueryEntry): string[] {
  return Object.values(params).flatMap((parameter) => readTime(parameter) ?? []);
}

/** Writes some keys of a captured entry into the config, or all of them. A key that the entry lacks is deleted. */
export function writeEntry(
  editor: ConfigEditor,
  name: string,
  { entry, guesses }: CapturedSearch,
  keys?: readonly string[],
): void {
  const values = flatten(entry);
  for (const key of keys ?? values.keys()) {
    const path = ['queries', name, ...key.split(/(?<=^\w+)\./)];
    const value = values.get(key);
    if (values.has(key)) {
      editor.set(
        path,
        key.startsWith('settings.') ? asYamlSetting(value) : value,
        guesses[key] && `guess: ${guesses[key]}`,
      );
    } else editor.delete(path);
  }
}

/** A setting's value is text, but a number reads better without quotes. */
export function asYamlSetting(value: unknown): unknown {
  return String(Number(value)) === value ? Number(value) : value;
}

function flatten(entry: unknown): Keys {
  return new Map(
    Object.entries(entry ?? {}).flatMap(([key, value]: [string, unknown]) =>
      NESTED.includes(key)
        ? Object.entries(value ?? {}).map(([inner, each]) => {
            // A setting's value is text, whether or not the config has it in quotes.
            const isText = key === 'settings' && typeof each !== 'object';
            return [`${key}.${inner}`, isText ? String(each) : each] as const;
          })
        : [[key, value] as const],
    ),
  );
}

function readTime(parameter: unknown): string | undefined {
  const { value } = (parameter ?? {}) as { value?: unknown };
  return typeof value === 'string' && TIME.test(value) ? value : undefined;
}

/** A time without a zone is local, as it was for the application. Postgres writes a zone of whole hours as +02. */
function parseTime(text: string): number {
  return Date.parse(text.replace(/(?<=:\d\d(?:\.\d+)?[-+]\d\d)$/, ':00'));
}
