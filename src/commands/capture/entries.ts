// Merges three versions of a query's entry in the config: what capture last wrote, what the user has made of that, and
// what was captured now. A key that the user has changed stays as it is.
import { isDeepStrictEqual } from 'node:util';
import { unique } from '../../core/index.js';
import type { ConfigEditor } from '../../project/index.js';
import type { CapturedSearch } from './draft.js';

/** An entry's values by their paths, such as `role` or `params.3`. */
type Keys = ReadonlyMap<string, unknown>;

const NESTED = ['params', 'settings'];
const TIME = /^\d{4}-\d\d-\d\d(?:[ T]\d|$)/;

/** The keys in which the config's entry differs from the one that capture wrote. */
export function findEditedKeys(recorded: object, written: unknown): string[] {
  return findDifferences(flatten(recorded), flatten(written)).filter((key) => key !== 'sql');
}

export function isSameEntry(recorded: object, fresh: object): boolean {
  return findChangedKeys(recorded, fresh).length === 0;
}

/** The keys that the application has changed. A time such as "a week ago" moves with the clock, which is no change. */
export function findChangedKeys(recorded: object, fresh: object): string[] {
  const [before, after] = [flatten(recorded), flatten(fresh)];
  const isTime = (parameter: unknown) =>
    TIME.test(String((parameter as { value?: unknown } | undefined)?.value));
  return findDifferences(before, after).filter((key) => !(isTime(before.get(key)) && isTime(after.get(key))));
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

/** Returns the recorded entry with some of its keys taken from the fresh one. */
export function withKeys(recorded: object, fresh: object, keys: readonly string[]): Record<string, never> {
  const before = flatten(recorded);
  const entry: Record<string, unknown> = {};
  for (const [key, value] of flatten(fresh)) {
    const [outer = '', inner] = key.split(/(?<=^\w+)\./);
    const kept = keys.includes(key) ? value : before.get(key);
    entry[outer] = inner === undefined ? kept : { ...(entry[outer] as object), [inner]: kept };
  }
  return entry as Record<string, never>;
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

function findDifferences(a: Keys, b: Keys): string[] {
  return unique([...a.keys(), ...b.keys()]).filter((key) => !isDeepStrictEqual(a.get(key), b.get(key)));
}
