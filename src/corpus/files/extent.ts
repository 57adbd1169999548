import type { FileRef } from '../../project/index.js';
import type { Column } from '../../sql/index.js';
import type { Extent } from '../import.js';
import { entriesOf } from '../points.js';
import { readUnpackedSize } from './bytes.js';
import { START_BYTES } from './lines.js';
import type { FileTable } from './table.js';
import { selectVector } from './values.js';

/** Exact for a small file. The start of a large one is scaled up by its size. */
export async function extentOf(
  ref: FileRef,
  file: FileTable,
  source: Column,
  position: number,
): Promise<Extent> {
  let [rows, vectors, entries] = [0, 0, 0];
  const dimensions = () => (vectors > 0 ? Math.round(entries / vectors) : (source.width ?? 0));
  for await (const { vector, offset } of file.rows({ cells: [], vector: selectVector(position, source) })) {
    rows++;
    if (vector) [vectors, entries] = [vectors + 1, entries + entriesOf(vector).length];
    if (file.matrix) return { rows: file.matrix.rows, dimensions: dimensions() };
    if (offset > START_BYTES) {
      const { bytes } = await readUnpackedSize(ref);
      return { rows: Math.round(rows * Math.max(1, bytes / offset)), dimensions: dimensions() };
    }
  }
  return { rows, dimensions: dimensions() };
}
