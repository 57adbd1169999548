// Opens a file of rows, in any supported format, as a `FileTable`.
import { AdvisorError } from '../../core/index.js';
import { decodeText, errorIn, type FileCorpus, type FileHints, type FileRef } from '../../project/index.js';
import type { SeedRow } from '../load.js';
import type { Point } from '../vectors/points.js';
import type { Refuse } from '../vectors/space.js';
import { openDelimited } from './delimited.js';
import { readFvecsShape } from './fvecs.js';
import { openJson } from './json.js';
import { openMatrix, withMetadata } from './matrix.js';
import { NPY_MAGIC, readNpyShape } from './npy.js';
import { readFirstBytes } from './stream.js';

/**
 * How much of a file is read to learn its dialect and headings. Reading only the `start` is quick, but can give the
 * wrong answer, because the evidence may come late in the file.
 */
export type ReadDepth = 'start' | 'whole';

export interface ReadOptions extends FileHints {
  /** The names of the table's columns, which tell a header from a title above it. */
  readonly columns?: readonly string[];
}

/** A vector as a file holds it: as text, or as numbers. */
type RawVector = string | ArrayLike<number>;

interface Heading {
  /** Null for a field that has no name, such as a data frame's index, or that the config ignores. */
  readonly name: string | null;
  readonly line: number;
}

/** What to read of each row, by position among the headings. */
export interface FileSelection {
  readonly cells: readonly number[];
  /** The positions among `cells` whose type has no empty value, so that an empty field is NULL in any format. */
  readonly neverEmpty?: readonly number[];
  /** Whether a row of empty fields counts as a row. */
  readonly keepsEmptyRows?: boolean;
  readonly vector?: {
    /** The vector's position. It is ignored for a binary file, whose vectors have no heading. */
    readonly position: number;
    readonly parse: (raw: RawVector, refuse: Refuse) => Point;
  };
}

export interface FileRow extends SeedRow {
  /** About how many unpacked bytes of the file there are up to the end of the row. */
  readonly offset: number;
  readonly isEmpty?: boolean;
  /** The row's first value, if that is a word such as "Total". */
  readonly totalsLabel?: string;
}

export interface FileTable {
  /** The name of the file that the headings and row numbers refer to. */
  readonly file: string;
  readonly headings: readonly Heading[];
  /** Set for .npy and .fvecs, whose vectors have no heading. */
  readonly matrix?: { readonly rows: number };
  readonly hints: FileHints;
  /** Set for delimited text. */
  readonly delimiter?: string;
  /** Reads the rows from the start of the file. */
  rows(selection: FileSelection): AsyncIterable<FileRow>;
  /** Makes the error for the row with this number, or for the header if there is no number. */
  readonly refuse: (number: number | undefined, message: string, help: string) => AdvisorError;
}

const FORMATS = 'export the rows as CSV, TSV, JSON, .npy or .fvecs';
const UNPACK = 'unpack it, or compress it with gzip';

/** Unsupported formats that people are likely to try: the magic bytes, what to call the format, and the help. */
const UNSUPPORTED = [
  ['PK\x03\x04', 'a zip archive, such as .xlsx or .npz', FORMATS],
  ['\xd0\xcf\x11\xe0', 'an Excel workbook', FORMATS],
  ['PAR1\x15', 'a Parquet file', FORMATS],
  ['ARROW1\0', 'an Arrow file', FORMATS],
  ['\x89HDF', 'an HDF5 file', FORMATS],
  ['PGCOPY\n', "in COPY's binary format", FORMATS],
  ['PGDMP', 'an archive of pg_dump', FORMATS],
  ['\x28\xb5\x2f\xfd', 'compressed with zstd', UNPACK],
  ['\xfd7zXZ', 'compressed with xz', UNPACK],
  ['BZh9', 'compressed with bzip2', UNPACK],
  ['\x1f\x8b\x08', 'gzipped twice', 'unpack it once'],
  ['version https://git-lfs', 'a Git LFS pointer', 'fetch the file with git lfs pull'],
] as const;

/** Opens a corpus's file, paired with any metadata file. `columns` are the names of the searched table's columns. */
export async function openRows(
  { data, metadata, hints }: FileCorpus,
  depth: ReadDepth,
  columns: readonly string[],
): Promise<FileTable> {
  const options = { ...hints, columns };
  const table = await openTable(data, depth, options);
  return metadata ? withMetadata(table, await openTable(metadata, depth, options)) : table;
}

/** Opens one file. The headings under `ignoreColumns` lose their names, so that nothing reads them. */
export async function openTable(
  ref: FileRef,
  depth: ReadDepth,
  options: ReadOptions = {},
): Promise<FileTable> {
  const table = await openFormat(ref, depth, options);
  const { ignoreColumns = [] } = options;
  const headings = table.headings.map(({ name, line }) => ({
    name: name !== null && indexOfName(ignoreColumns, name) >= 0 ? null : name,
    line,
  }));
  return { ...table, headings };
}

/** Finds a name among others: exactly if possible, and otherwise by `looseName`. */
export function indexOfName(names: readonly (string | null)[], wanted: string): number {
  const exact = names.indexOf(wanted);
  return exact >= 0
    ? exact
    : names.findIndex((name) => name !== null && looseName(name) === looseName(wanted));
}

/** Drops the ways in which a header often differs from its column's name: case, spaces, `_` and `-`. */
export function looseName(name: string): string {
  return name
    .normalize()
    .toLowerCase()
    .replace(/[\s_-]/g, '');
}

export function errorOnLine({ file }: FileRef, line: number, message: string, help: string): AdvisorError {
  return new AdvisorError(message, { position: { file, line }, help });
}

export async function countFileRows(
  file: Pick<FileTable, 'rows'>,
  { keepsEmptyRows = false } = {},
): Promise<number> {
  const iterator = file.rows({ cells: [], keepsEmptyRows })[Symbol.asyncIterator]();
  let total = 0;
  while (!(await iterator.next()).done) total++;
  return total;
}

async function openFormat(ref: FileRef, depth: ReadDepth, options: ReadOptions): Promise<FileTable> {
  const start = await readFirstBytes(ref, 1024);
  const magic = start.toString('latin1');
  if (magic.startsWith(NPY_MAGIC)) return openMatrix(ref, await readNpyShape(ref));
  const unsupported = UNSUPPORTED.find(([prefix]) => magic.startsWith(prefix));
  if (unsupported) throw errorIn(ref, `this is ${unsupported[1]}`, unsupported[2]);

  const ending = /\.(\w+?)(\.gz)?$/.exec(ref.file.toLowerCase())?.[1] ?? '';
  if (ending === 'fvecs') return openMatrix(ref, await readFvecsShape(ref));
  if (ending === 'npy') throw errorIn(ref, 'this is not a .npy file', 'save it with np.save(path, array)');
  const text = decodeText(start);
  if (text.slice(0, 8).includes('\0')) {
    throw errorIn(ref, 'this is not a text file', `${FORMATS}, which needs that ending. Save text as UTF-8`);
  }
  const isJson = ['jsonl', 'ndjson', 'json'].includes(ending) || /^\s*(?:\[\s*)?\{\s*"/.test(text);
  return isJson ? openJson(ref, /^\s*\[/.test(text), depth, options) : openDelimited(ref, depth, options);
}
