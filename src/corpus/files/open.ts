// Picks the reader for a file.
import { decodeText, errorIn, type FileCorpus, type FileRef } from '../../project/index.js';
import { readFirstBytes } from './bytes.js';
import { indexOfName } from './columns.js';
import { openDelimited } from './delimited.js';
import { readFvecsShape } from './fvecs.js';
import { openJson } from './json.js';
import { openMatrix } from './matrix.js';
import { withMetadata } from './metadata.js';
import { NPY_MAGIC, readNpyShape } from './npy.js';
import type { FileTable, ReadDepth, ReadOptions } from './table.js';

const FORMATS = 'export the rows as CSV, TSV, JSON, .npy or .fvecs';
const UNPACK = 'unpack it, or compress it with gzip';

/** Files that people may well try: how each starts, what it is, and what to do. */
const FOREIGN = [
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

/** A corpus's rows, with those of its metadata beside them. `columns` are the names of the table's. */
export async function openRows(
  { data, metadata, hints }: FileCorpus,
  depth: ReadDepth,
  columns: readonly string[],
): Promise<FileTable> {
  const options = { ...hints, columns };
  const table = await openTable(data, depth, options);
  return metadata ? withMetadata(table, await openTable(metadata, depth, options)) : table;
}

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

async function openFormat(ref: FileRef, depth: ReadDepth, options: ReadOptions): Promise<FileTable> {
  const start = await readFirstBytes(ref, 1024);
  const magic = start.toString('latin1');
  if (magic.startsWith(NPY_MAGIC)) return openMatrix(ref, await readNpyShape(ref));
  const foreign = FOREIGN.find(([prefix]) => magic.startsWith(prefix));
  if (foreign) throw errorIn(ref, `this is ${foreign[1]}`, foreign[2]);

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
