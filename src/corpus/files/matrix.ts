// Reads a binary file of vectors of one width as a `FileTable`, and pairs its rows with those of a metadata file.
import { count, formatInteger } from '../../core/index.js';
import { errorIn, type FileRef } from '../../project/index.js';
import type { Refuse } from '../vectors/space.js';
import { totalsError } from './delimited.js';
import { readFixedChunks, readUnpackedSize } from './stream.js';
import { countFileRows, type FileRow, type FileSelection, type FileTable } from './table.js';

export interface MatrixShape {
  readonly headerBytes: number;
  readonly rowBytes: number;
  readonly width: number;
  /** The number of rows, if the header gives it. */
  readonly rows?: number;
  /** Validates one row. It is also called for a last row that is cut short. */
  readonly check?: (row: Buffer, refuse: Refuse) => void;
  readonly valueAt: (row: DataView, index: number) => number;
}

const COPY_AGAIN = 'copy or save the file again';

export async function openMatrix(ref: FileRef, shape: MatrixShape): Promise<FileTable> {
  const { headerBytes, rowBytes } = shape;
  const refuse: FileTable['refuse'] = (row, message, help) =>
    errorIn(ref, row === undefined ? message : `row ${formatInteger(row)}: ${message}`, help);
  const cutShort = (row: number) => {
    const promised = shape.rows === undefined ? '' : `, and its header promises ${count(shape.rows, 'row')}`;
    return refuse(row, `the file is cut short here${promised}`, COPY_AGAIN);
  };

  const { bytes, isExact } = await readUnpackedSize(ref);
  const storedRows = (bytes - headerBytes) / rowBytes;
  if (isExact && storedRows < (shape.rows ?? 0)) throw cutShort(Math.floor(storedRows) + 1);

  async function* rows({ vector }: FileSelection): AsyncGenerator<FileRow> {
    let number = 0;
    const refuseRow: Refuse = (message, help) => refuse(number, message, help);
    for await (const row of readFixedChunks(ref, headerBytes, rowBytes)) {
      if (number++ === shape.rows) {
        throw refuseRow('the file goes on past the rows that its header gives', 'save one array in it');
      }
      shape.check?.(row, refuseRow);
      if (row.length < rowBytes) throw cutShort(number);
      const point = vector ? vector.parse(decodeRow(row, shape), refuseRow) : null;
      yield { number, offset: headerBytes + number * rowBytes, vector: point, cells: [] };
    }
    if (number < (shape.rows ?? 0)) throw cutShort(number + 1);
  }
  // If the size does not add up, some row is malformed. Finding it now is far quicker than loading up to it.
  if (isExact && storedRows !== (shape.rows ?? Math.floor(storedRows))) await countFileRows({ rows });

  const matrix = { rows: shape.rows ?? Math.max(1, Math.round(storedRows)) };
  return { file: ref.file, headings: [], matrix, hints: {}, rows, refuse };
}

/**
 * Gives each vector the columns of the matching row of `metadata`. Rows are numbered by their line in the metadata,
 * since any value that the table rejects will be there.
 */
export function withMetadata(vectors: FileTable, metadata: FileTable): FileTable {
  if (!vectors.matrix) {
    const help = 'leave out metadata, which is for .npy and .fvecs, and put those columns in this file';
    throw vectors.refuse(undefined, 'this file has columns of its own', help);
  }
  if (metadata.matrix) {
    throw metadata.refuse(undefined, 'this file has no columns', 'give metadata as CSV, TSV or JSON');
  }
  return {
    ...metadata,
    matrix: vectors.matrix,
    rows: (selection) => readPaired(vectors, metadata, selection),
  };
}

function decodeRow(row: Buffer, { width, valueAt }: MatrixShape): Float64Array {
  const view = new DataView(row.buffer, row.byteOffset, row.length);
  const values = new Float64Array(width);
  for (let index = 0; index < width; index++) values[index] = valueAt(view, index);
  return values;
}

async function* readPaired(
  vectors: FileTable,
  metadata: FileTable,
  { cells, neverEmpty, vector }: FileSelection,
): AsyncGenerator<FileRow> {
  const points = vectors.rows({ cells: [], vector })[Symbol.asyncIterator]();
  // A row of NULLs looks like a blank row. Such rows are kept if that makes the number of rows equal that of vectors.
  let keepsEmptyRows: boolean | undefined;
  const countsEmptyRows = async () =>
    (await countFileRows(metadata, { keepsEmptyRows: true })) === (await countFileRows(vectors));
  const mismatch = async (line: number | undefined) => {
    const cause = `this file has ${count(await countFileRows(metadata), 'row')}, and ${vectors.file} has ${count(await countFileRows(vectors), 'vector')}`;
    return metadata.refuse(line, cause, 'give it one row for each vector, in the same order');
  };
  try {
    for await (const row of metadata.rows({ cells, neverEmpty, keepsEmptyRows: true })) {
      if (row.isEmpty && !(keepsEmptyRows ??= await countsEmptyRows())) continue;
      const point = await points.next();
      if (point.done && row.totalsLabel !== undefined) {
        throw totalsError(row.totalsLabel, (message, help) => metadata.refuse(row.number, message, help));
      }
      if (point.done) throw await mismatch(row.number);
      yield { ...row, vector: point.value.vector };
    }
    if (!(await points.next()).done) throw await mismatch(undefined);
  } finally {
    await points.return?.();
  }
}
