import type { MigrationFolder } from './folder.js';

/** A `.sql` file in the folder itself whose name starts with a number. */
export const NUMBERED_SQL = /^\d[^/]*\.sql$/i;

/** The parts of a version such as 1.2.10. A timestamp can be too long for a number. */
export type Version = readonly bigint[];

export function leadingNumber(name: string): Version {
  return [BigInt(/^\d+/.exec(name)?.[0] ?? 0)];
}

export function compareVersions(a: Version, b: Version): number {
  for (let part = 0; part < Math.max(a.length, b.length); part++) {
    const difference = (a[part] ?? 0n) - (b[part] ?? 0n);
    if (difference !== 0n) return Number(difference);
  }
  return 0;
}

/** Sorts for a runner that records versions, and so cannot have one twice. */
export function inVersionOrder(
  folder: MigrationFolder,
  names: readonly string[],
  versionOf: (name: string) => Version = leadingNumber,
): string[] {
  const compare = (a: string, b: string) => compareVersions(versionOf(a), versionOf(b));
  const sorted = names.toSorted(compare);
  for (const [index, name] of sorted.entries()) {
    const before = sorted[index - 1];
    if (before !== undefined && compare(before, name) === 0) {
      throw folder.errorIn(name, `${before} has the same version`, 'give one of them a version of its own');
    }
  }
  return sorted;
}
