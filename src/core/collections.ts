// Helpers for arrays and iterables.
/** The item at an index that the caller knows to be in range. */
export function at<T>(items: ArrayLike<T>, index: number): T {
  const item = items[index];
  if (item === undefined) throw new RangeError(`index ${index} is outside 0..${items.length - 1}`);
  return item;
}

/** The last item of a list that is not empty. */
export function lastOf<T>(items: ArrayLike<T>): T {
  return at(items, items.length - 1);
}

export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}

export function unique<T>(items: Iterable<T>): T[] {
  return [...new Set(items)];
}

/** Picks up to `count` items at even intervals, from the first item to the last. */
export function evenlySpread<T>(items: readonly T[], count: number): T[] {
  const picks = range(items.length > 0 ? count : 0).map((index) =>
    Math.round((index * (items.length - 1)) / Math.max(1, count - 1)),
  );
  return unique(picks).map((index) => at(items, index));
}

/** Groups items by a key. The groups are in the order in which their keys first appear. */
export function groupBy<T>(items: Iterable<T>, keyOf: (item: T) => unknown): [T, ...T[]][] {
  const groups = new Map<unknown, [T, ...T[]]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return [...groups.values()];
}

/** Keeps the first item for each key. */
export function uniqueBy<T>(items: Iterable<T>, keyOf: (item: T) => unknown): T[] {
  return groupBy(items, keyOf).map(([first]) => first);
}

/** The first item with the lowest score, from a list that is not empty. */
export function minBy<T>(items: readonly T[], scoreOf: (item: T) => number): T {
  return items.reduce((best, item) => (scoreOf(item) < scoreOf(best) ? item : best));
}

export async function firstOf<T>(items: AsyncIterable<T>): Promise<T | undefined> {
  for await (const item of items) return item;
  return undefined;
}
