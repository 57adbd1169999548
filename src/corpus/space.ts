import { count, formatInteger, range } from '../core/index.js';
import { excerpt, parseFloat32, parseNumbers, toFiniteVector } from './files/numbers.js';
import { addPoints, entriesOf, scaledTo, toSparse, type Point } from './points.js';
import type { Random } from './random.js';
import { toNineDigits, vectorFromBinary, vectorText, vectorToBinary, type Vector } from './vectors.js';

export type RefuseSpace = (message: string, help: string) => Error;

/** All that differs between pgvector's types. */
export interface VectorSpace {
  /** How many dimensions a generator should fill in a column of this width. */
  dimensions(width: number): number;
  /** A generated vector, as a column of this width holds it. */
  fit(vector: Vector, width: number): Point;
  /** The point that lies about `length` away, in some direction. */
  moved(from: Point, direction: Point, length: number, random: Random): Point;
  text(point: Point): string;
  /** Reads what Postgres prints, and what people export. */
  parse(text: string, refuse: RefuseSpace): Point;
  /** Reads a value for each dimension. */
  from(numbers: ArrayLike<number>, refuse: RefuseSpace): Point;
  /** The type in which points are sent by binary COPY, to be cast to the column's own. */
  wireType(vectorSchema: string): string;
  toWire(point: Point): Buffer;
  /** SQL that turns a value into text for `fromOutput`, which is quicker to read than its usual form. */
  outputSql(value: string, vectorSchema: string): string;
  fromOutput(text: string): Point;
}

const MAX_DENSE_WIDTH = 16_000;
/** HNSW takes up to 1,000 entries of a sparsevec, and real ones have about this many. */
const SPARSE_ENTRIES = 128;

export function vectorSpaceFor(type: string): VectorSpace {
  if (type === 'sparsevec') return SPARSE;
  return type === 'bit' || type === 'varbit' ? BITS : DENSE;
}

const moved: VectorSpace['moved'] = (from, direction, length) =>
  addPoints(from, scaledTo(direction, length), 1);

const DENSE: VectorSpace = {
  dimensions: (width) => width,
  fit: (vector) => vector,
  moved,
  text: (point) => vectorText(entriesOf(point)),
  parse: (text, refuse) => DENSE.from(parseNumbers(text, refuse), refuse),
  from(numbers, refuse) {
    if (numbers.length <= MAX_DENSE_WIDTH) return toFiniteVector(numbers, refuse);
    throw refuse(
      `this vector has ${count(numbers.length, 'dimension')}, and pgvector takes ${formatInteger(MAX_DENSE_WIDTH)}`,
      'give each row one vector',
    );
  },
  wireType: (vectorSchema) => `${vectorSchema}.vector`,
  toWire: (point) => vectorToBinary(entriesOf(point)),
  outputSql: (value, schema) => `encode(${schema}.vector_send((${value})::${schema}.vector), 'hex')`,
  fromOutput: (hex) => vectorFromBinary(Buffer.from(hex, 'hex')),
};

const BITS: VectorSpace = sentAsText({
  dimensions: (width) => width,
  fit: (vector) => vector.map((value) => Number(value > 0)),
  moved(from, direction, length, random) {
    const varying = range(from.length).filter((index) => entriesOf(direction)[index] !== 0);
    const flipped = new Set(random.shuffled(varying).slice(0, Math.round(length ** 2)));
    return entriesOf(from).map((bit, index) => (flipped.has(index) ? 1 - bit : bit));
  },
  text: (point) => entriesOf(point).join(''),
  parse(text, refuse) {
    if (/^[01]+$/.test(text.trim())) return Float32Array.from(text.trim(), Number);
    if (/^\s*[[{]/.test(text)) return BITS.from(parseNumbers(text, refuse), refuse);
    throw refuse(`${excerpt(text)} is not a string of bits`, 'write each value as 0110');
  },
  from(numbers, refuse) {
    const bits = toFiniteVector(numbers, refuse);
    if (bits.every((bit) => bit === 0 || bit === 1)) return bits;
    throw refuse(
      'this vector holds numbers other than 0 and 1',
      'give one for each bit, as np.unpackbits does',
    );
  },
});

const SPARSE: VectorSpace = sentAsText({
  dimensions: (width) => Math.min(width, SPARSE_ENTRIES),
  fit: (vector, length) => ({ ...toSparse(vector), length }),
  moved,
  text(point) {
    const { indices, values, length } = toSparse(point);
    return `{${indices.map((index, at) => `${index + 1}:${toNineDigits(values[at] ?? 0)}`).join(',')}}/${length}`;
  },
  parse(text, refuse) {
    if (/^\s*\[/.test(text)) return SPARSE.from(parseNumbers(text, refuse), refuse);
    const [, body, width] = /^\s*\{(.*)\}\s*\/\s*(\d+)\s*$/s.exec(text) ?? [];
    const entries = (body?.trim() ? body.split(',') : [])
      .map((entry) => entry.split(':'))
      .sort(([a], [b]) => Number(a) - Number(b));
    if (
      body === undefined ||
      entries.some((entry) => entry.length !== 2 || !/^\s*\d+\s*$/.test(entry[0] ?? ''))
    ) {
      throw refuse(`${excerpt(text)} is not a sparsevec`, 'write each value as "{1:0.5,3:2}/5"');
    }
    return {
      indices: entries.map(([index]) => Number(index) - 1),
      values: Float32Array.from(entries, ([, value = '']) => parseFloat32(value, refuse)),
      length: Number(width),
    };
  },
  from(numbers, refuse) {
    const all = toFiniteVector(numbers, refuse);
    const indices = range(all.length).filter((index) => all[index] !== 0);
    return { indices, values: all.filter((value) => value !== 0), length: all.length };
  },
});

function sentAsText(
  space: Pick<VectorSpace, 'dimensions' | 'fit' | 'moved' | 'text' | 'parse' | 'from'>,
): VectorSpace {
  return {
    ...space,
    wireType: () => 'text',
    toWire: (point) => Buffer.from(space.text(point)),
    outputSql: (value) => `(${value})`,
    fromOutput: (text) => space.parse(text, (message) => new Error(message)),
  };
}
