// Gives the vectors of a binary file the columns of another, row by row.
import { count } from '../../core/index.js';
import { countItems, type FileRow, type FileSelection, type FileTable } from './table.js';
import { totalsError } from './totals.js';

/** A row's number is its line in the metadata, since that is where a value that the table refuses is. */
export function withMetadata(vectors: FileTable, metadata: FileTable): FileTable {
  if (!vectors.matrix) {
    const help = 'leave out metadata, which is for .npy and .fvecs, and put those columns in this file';
    throw vectors.refuse(undefined, 'this file has columns of its own', help);
  }
  if (metadata.matrix) {
    throw metadata.refuse(undefined, 'this file has no columns', 'give metadata as CSV, TSV or JSON');
  }
  return { ...metadata, matrix: vectors.matrix, rows: (selection) => paired(vectors, metadata, selection) };
}

async function* paired(
  vectors: FileTable,
  metadata: FileTable,
  { cells, neverEmpty, vector }: FileSelection,
): AsyncGenerator<FileRow> {
  const points = vectors.rows({ cells: [], vector })[Symbol.asyncIterator]();
  // A row of NULLs looks like an empty row, and the number of vectors shows which it is.
  let keepsEmptyRows: boolean | undefined;
  const countsEmptyRows = async () =>
    (await countItems(metadata.rows({ cells: [], keepsEmptyRows: true }))) ===
    (await countItems(vectors.rows({ cells: [] })));
  try {
    for await (const row of metadata.rows({ cells, neverEmpty, keepsEmptyRows: true })) {
      if (row.isEmpty && !(keepsEmptyRows ??= await countsEmptyRows())) continue;
      const point = await points.next();
      if (point.done && row.totalsLabel !== undefined) {
        throw totalsError(row.totalsLabel, (message, help) => metadata.refuse(row.number, message, help));
      }
      if (point.done) throw await mismatch(vectors, metadata, row.number);
      yield { ...row, vector: point.value.vector };
    }
    if (!(await points.next()).done) throw await mismatch(vectors, metadata, undefined);
  } finally {
    await points.return?.();
  }
}

async function mismatch(vectors: FileTable, metadata: FileTable, line: number | undefined): Promise<Error> {
  const rows = await countItems(metadata.rows({ cells: [] }));
  const points = await countItems(vectors.rows({ cells: [] }));
  return metadata.refuse(
    line,
    `this file has ${count(rows, 'row')}, and ${vectors.file} has ${count(points, 'vector')}`,
    'give it one row for each vector, in the same order',
  );
}
