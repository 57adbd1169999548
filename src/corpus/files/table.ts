// What a file of rows is to the rest of the code, whatever its format.
import { AdvisorError } from '../../core/index.js';
import type { FileHints, FileRef } from '../../project/index.js';
import type { SeedRow } from '../load.js';
import type { Point } from '../points.js';
import type { RefuseSpace } from '../space.js';

/** Some formats say what they hold only by and by. The `start` of one is quick, and may mislead. */
export type ReadDepth = 'start' | 'whole';

export interface ReadOptions extends FileHints {
  /** The names of the table's columns, by which a header is told from a title above it. */
  readonly columns?: readonly string[];
}

/** A vector as a file holds it: as text, or as numbers. */
export type RawVector = string | ArrayLike<number>;

export interface Heading {
  /** Null for a field without one, such as a data frame's index. */
  readonly name: string | null;
  readonly line: number;
}

/** What to read of each row, by position among the headings. */
export interface FileSelection {
  readonly cells: readonly number[];
  /** Those of the cells whose type has no empty value, so that an empty field is NULL in any format. */
  readonly neverEmpty?: readonly number[];
  /** Whether a row of empty fields counts as a row. */
  readonly keepsEmptyRows?: boolean;
  readonly vector?: {
    /** Ignored by a file whose vectors have no heading. */
    readonly position: number;
    readonly parse: (raw: RawVector, refuse: RefuseSpace) => Point;
  };
}

export interface FileRow extends SeedRow {
  /** About how many bytes lie before its end, after any gzip is undone. */
  readonly offset: number;
  readonly isEmpty?: boolean;
  /** Its first value, if that is a word such as Total. */
  readonly totalsLabel?: string;
}

export interface FileTable {
  /** The file that its headings and row numbers are of. */
  readonly file: string;
  readonly headings: readonly Heading[];
  /** Set for .npy and .fvecs, whose vectors have no heading. */
  readonly matrix?: { readonly rows: number };
  readonly hints: FileHints;
  /** Set for delimited text. */
  readonly delimiter?: string;
  /** Reads from the start. */
  rows(selection: FileSelection): AsyncIterable<FileRow>;
  /** Makes the error for a row, or else for the header. */
  readonly refuse: (number: number | undefined, message: string, help: string) => AdvisorError;
}

export function errorOnLine({ file }: FileRef, line: number, message: string, help: string): AdvisorError {
  return new AdvisorError(message, { position: { file, line }, help });
}

/** Reads to the end. */
export async function countItems(rows: AsyncIterable<unknown>): Promise<number> {
  const iterator = rows[Symbol.asyncIterator]();
  let total = 0;
  while (!(await iterator.next()).done) total++;
  return total;
}
