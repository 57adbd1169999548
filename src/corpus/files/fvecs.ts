// The .fvecs format, in which each row is its width as a little-endian int32, followed by its values as float32.
import { count, LIMITS } from '../../core/index.js';
import { errorIn, type FileRef } from '../../project/index.js';
import type { MatrixShape } from './matrix.js';
import { readFirstBytes } from './stream.js';

const HELP = 'write each vector as its width in a little-endian int32, and then that many float32 values';

export async function readFvecsShape(ref: FileRef): Promise<MatrixShape> {
  const start = await readFirstBytes(ref, 4);
  if (start.length < 4) throw errorIn(ref, 'the file has no vectors', 'export the rows too');
  const width = start.readInt32LE();
  if (width < 1 || width > LIMITS.dimensions.most) {
    throw errorIn(ref, `row 1: this is not .fvecs, since it claims ${count(width, 'dimension')}`, HELP);
  }
  return {
    headerBytes: 0,
    rowBytes: 4 + 4 * width,
    width,
    check(row, refuse) {
      const own = row.length < 4 ? width : row.readInt32LE();
      if (own !== width) {
        throw refuse(`this vector has ${count(own, 'dimension')}, and the first has ${width}`, HELP);
      }
    },
    valueAt: (row, index) => row.getFloat32(4 + 4 * index, true),
  };
}
