// The interface that each migration layout implements, and the helpers that several layouts share.
import { editSource, errorAt, sliceSource, type Source } from '../../sql/index.js';
import type { FileRef } from '../text-file.js';
import type { MigrationFolder } from './folder.js';

export const LAYOUT_IDS = [
  'node-pg-migrate',
  'sql',
  'golang-migrate',
  'dbmate',
  'goose',
  'flyway',
  'prisma',
  'drizzle',
  'supabase',
] as const;
export type LayoutId = (typeof LAYOUT_IDS)[number];

/** How one migration runner names, orders and applies its files. */
export interface MigrationLayout {
  readonly id: LayoutId;
  /** Help that tells the user how to run a statement outside a transaction with this runner. */
  readonly noTransactionHelp: string;
  /** Whether the runner starts each migration with fresh session settings. */
  readonly resetsSession?: boolean;
  /** The table that the runner creates before the first migration, under its default name. */
  readonly historyTable?: HistoryTable;
  /** The name of a file that only this runner would have, if there is one. */
  findDistinctiveFile(folder: MigrationFolder): Promise<string | undefined> | string | undefined;
  /** The migrations that the runner would apply to an empty database, in its order. */
  read(folder: MigrationFolder, options: LayoutOptions): Promise<Migration[]>;
}

export interface HistoryTable {
  /** Without a schema, the table is created in the first one of the search path. */
  readonly schema?: string;
  readonly name: string;
  readonly columns: string;
}

export interface LayoutOptions {
  /** Values for `${name}`. With false, such text is left as it is. */
  readonly placeholders?: Readonly<Record<string, string>> | false;
}

export interface Migration {
  /** The whole file. */
  readonly file: FileRef & Source;
  /** The sections of the up migration. There are none for node-pg-migrate, which reads the file itself. */
  readonly up: readonly MigrationSection[];
}

export interface MigrationSection {
  readonly sql: Source;
  readonly transaction: TransactionMode;
}

/**
 * Whether a section runs in a transaction. `implicit` is for a runner that sends the section as one query, which
 * Postgres runs as one transaction. `if-possible` uses a transaction unless a statement cannot run in one.
 */
export type TransactionMode = 'always' | 'never' | 'implicit' | 'if-possible';

export const USE_A_COMMAND = 'let the runner itself apply the migrations, with schema.command';

/** Matches a `.sql` file that is directly in the folder and whose name starts with a number. */
export const NUMBERED_SQL = /^\d[^/]*\.sql$/i;

/** The parts of a version such as 1.2.10. They are bigints, because a timestamp can be too long for a number. */
export type Version = readonly bigint[];

/** The sections of a file that start at an `up` marker. Each runs to the next marker, or to the end of the file. */
export function upSections(file: Source, marker: RegExp, expected: string): Source[] {
  const markers = [...file.text.matchAll(new RegExp(marker, 'gim'))];
  const sections = markers.flatMap(({ index: start, 1: direction }, position) => {
    const end = markers[position + 1]?.index ?? file.text.length;
    return direction?.toLowerCase() === 'up' ? [sliceSource(file, { start, end })] : [];
  });
  const stray = /^[ \t]*(?!--)\S/m.exec(file.text.slice(0, markers[0]?.index));
  if (sections.length === 0 || stray) {
    const message =
      sections.length === 0
        ? 'the file has no up marker'
        : 'this SQL comes before the marker that starts the up migration';
    throw errorAt(file, stray?.index ?? 0, message, `start the migration with ${expected}`);
  }
  return sections;
}

/** Replaces each match in a source, so that positions in the result still trace back to the original file. */
export function replaceInSource(
  source: Source,
  pattern: RegExp,
  replacement: (match: RegExpExecArray) => string,
): Source {
  const edits = [...source.text.matchAll(pattern)].map((match) => ({
    start: match.index,
    end: match.index + match[0].length,
    text: replacement(match),
  }));
  return edits.length === 0 ? source : editSource(source, edits);
}

export function missingPlaceholder(source: Source, offset: number, name: string): never {
  const help = `set schema.placeholders to { ${JSON.stringify(name)}: VALUE }, or to false if this is plain text`;
  throw errorAt(source, offset, `nothing gives a value to the placeholder ${name}`, help);
}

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

/** Sorts files by version. Two files with one version are refused, as the runner records each version once. */
export function inVersionOrder(
  folder: MigrationFolder,
  names: readonly string[],
  parseVersion: (name: string) => Version = leadingNumber,
): string[] {
  const compare = (a: string, b: string) => compareVersions(parseVersion(a), parseVersion(b));
  const sorted = names.toSorted(compare);
  for (const [index, name] of sorted.entries()) {
    const before = sorted[index - 1];
    if (before !== undefined && compare(before, name) === 0) {
      throw folder.errorIn(name, `${before} has the same version`, 'give one of them a version of its own');
    }
  }
  return sorted;
}
