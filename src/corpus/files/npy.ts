// Reads the header of numpy's .npy format. No library is used, because those for it read the whole array into memory.
import { getFloat16 } from '@petamoriken/float16';
import { LIMITS, overLimit } from '../../core/index.js';
import { errorIn, type FileRef } from '../../project/index.js';
import type { MatrixShape } from './matrix.js';
import { readFirstBytes } from './stream.js';

export const NPY_MAGIC = '\x93NUMPY';

type ValueReader = (view: DataView, at: number, isLittle: boolean) => number;

const DTYPES: Partial<Record<string, ValueReader>> = {
  f2: getFloat16,
  f4: (view, at, isLittle) => view.getFloat32(at, isLittle),
  f8: (view, at, isLittle) => view.getFloat64(at, isLittle),
  i1: (view, at) => view.getInt8(at),
  i2: (view, at, isLittle) => view.getInt16(at, isLittle),
  i4: (view, at, isLittle) => view.getInt32(at, isLittle),
  i8: (view, at, isLittle) => Number(view.getBigInt64(at, isLittle)),
  b1: (view, at) => view.getUint8(at),
  u1: (view, at) => view.getUint8(at),
  u2: (view, at, isLittle) => view.getUint16(at, isLittle),
  u4: (view, at, isLittle) => view.getUint32(at, isLittle),
  u8: (view, at, isLittle) => Number(view.getBigUint64(at, isLittle)),
};

const MAX_HEADER_BYTES = 2 ** 16;
const saveAs = (array: string) => `save it with np.save(path, ${array})`;

export async function readNpyShape(ref: FileRef): Promise<MatrixShape> {
  const { headerBytes, descr, isFortran, shape } = await readHeader(ref);
  const [, order, kind = '', size = ''] = /^([<>|=]?)([a-z])(\d)$/.exec(descr) ?? [];
  const read = DTYPES[kind + size];
  if (!read) {
    const what = descr.endsWith('O') ? 'Python objects' : descr ? `values of type ${descr}` : 'records';
    const message = `this array holds ${what}, and not numbers`;
    throw errorIn(ref, message, saveAs('np.stack(vectors).astype("float32")'));
  }
  const [rows = 0, width = 0] = shape;
  if (shape.length !== 2) {
    const message = `this array has the shape (${shape.slice(0, 8).join(', ')}), and one row for each vector was expected`;
    throw errorIn(ref, message, saveAs('array.reshape(-1, dimensions)'));
  }
  if (rows === 0 || width === 0) throw errorIn(ref, 'this array is empty', 'export the rows too');
  if (width > LIMITS.dimensions.most) {
    throw errorIn(ref, ...overLimit('each row has more than', LIMITS.dimensions));
  }
  if (isFortran) {
    const message = 'this array is in Fortran order, which cannot be read row by row';
    throw errorIn(ref, message, saveAs('np.ascontiguousarray(array)'));
  }
  const itemBytes = Number(size);
  const isLittle = order !== '>';
  const valueAt: MatrixShape['valueAt'] = (row, index) => read(row, index * itemBytes, isLittle);
  return { headerBytes, rowBytes: width * itemBytes, width, rows, valueAt };
}

/** The magic string is followed by the version, the length of the rest of the header, and a Python dict. */
async function readHeader(ref: FileRef) {
  const start = await readFirstBytes(ref, MAX_HEADER_BYTES);
  const damaged = () => errorIn(ref, 'the header of this .npy file is damaged or cut short', saveAs('array'));
  if (start.length < 12) throw damaged();
  const version = start.readUInt8(6);
  if (version < 1 || version > 3) {
    throw errorIn(ref, `this is version ${version} of .npy, and 1 to 3 can be read`, saveAs('array'));
  }
  const lengthBytes = version === 1 ? 2 : 4;
  const headerBytes = 8 + lengthBytes + start.readUIntLE(8, lengthBytes);
  const text = start
    .toString('latin1', 8 + lengthBytes, headerBytes)
    .replace(/\s/g, '')
    .replaceAll('"', "'");

  const descr = /'descr':(?:'([^']{1,20})'|\[)/.exec(text);
  const order = /'fortran_order':(True|False)/.exec(text)?.[1];
  // Python 2 wrote an L after each number.
  const shape = /'shape':\(([\dL,]*)\)/.exec(text)?.[1];
  if (headerBytes > start.length || !descr || !order || shape === undefined) throw damaged();
  return {
    headerBytes,
    descr: descr[1] ?? '',
    isFortran: order === 'True',
    shape: (shape.match(/\d+/g) ?? []).map(Number),
  };
}
