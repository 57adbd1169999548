// A binary file of vectors of one width, as a table without headings.
import { count, formatInteger } from '../../core/index.js';
import { errorIn, type FileRef } from '../../project/index.js';
import type { RefuseSpace } from '../space.js';
import { readFixedChunks, readUnpackedSize } from './bytes.js';
import { countItems, type FileRow, type FileSelection, type FileTable } from './table.js';

export interface MatrixShape {
  readonly headerBytes: number;
  readonly rowBytes: number;
  readonly width: number;
  /** Where the header gives their number. */
  readonly rows?: number;
  /** Is given the last row even if it is cut short. */
  readonly check?: (row: Buffer, refuse: RefuseSpace) => void;
  readonly valueAt: (row: DataView, index: number) => number;
}

const COPY_AGAIN = 'copy or save the file again';

export async function openMatrix(ref: FileRef, layout: MatrixShape): Promise<FileTable> {
  const { headerBytes, rowBytes } = layout;
  const refuse: FileTable['refuse'] = (row, message, help) =>
    errorIn(ref, row === undefined ? message : `row ${formatInteger(row)}: ${message}`, help);
  const cutShort = (row: number) => {
    const promised =
      layout.rows === undefined ? '' : `, and its header promises ${count(layout.rows, 'row')}`;
    return refuse(row, `the file is cut short here${promised}`, COPY_AGAIN);
  };

  const { bytes, isExact } = await readUnpackedSize(ref);
  const held = (bytes - headerBytes) / rowBytes;
  if (isExact && held < (layout.rows ?? 0)) throw cutShort(Math.floor(held) + 1);

  async function* rows({ vector }: FileSelection): AsyncGenerator<FileRow> {
    let number = 0;
    const refuseRow: RefuseSpace = (message, help) => refuse(number, message, help);
    for await (const row of readFixedChunks(ref, headerBytes, rowBytes)) {
      if (number++ === layout.rows) {
        throw refuseRow('the file goes on past the rows that its header gives', 'save one array in it');
      }
      layout.check?.(row, refuseRow);
      if (row.length < rowBytes) throw cutShort(number);
      const point = vector ? vector.parse(valuesOf(row, layout), refuseRow) : null;
      yield { number, offset: headerBytes + number * rowBytes, vector: point, cells: [] };
    }
    if (number < (layout.rows ?? 0)) throw cutShort(number + 1);
  }
  // A size that does not add up means a faulty row. Finding it now is far quicker than loading up to it.
  if (isExact && held !== (layout.rows ?? Math.floor(held))) await countItems(rows({ cells: [] }));

  const matrix = { rows: layout.rows ?? Math.max(1, Math.round(held)) };
  return { file: ref.file, headings: [], matrix, hints: {}, rows, refuse };
}

function valuesOf(row: Buffer, { width, valueAt }: MatrixShape): Float64Array {
  const view = new DataView(row.buffer, row.byteOffset, row.length);
  const values = new Float64Array(width);
  for (let index = 0; index < width; index++) values[index] = valueAt(view, index);
  return values;
}
