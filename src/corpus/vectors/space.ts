// How each of pgvector's types is generated, parsed, printed and sent to Postgres.
import { count, formatInteger, range } from '../../core/index.js';
import { tryParseJson } from '../../sql/index.js';
import type { Random } from '../random.js';
import { toNineDigits, vectorFromBinary, vectorText, vectorToBinary, type Vector } from './dense.js';
import { addPoints, entriesOf, scaledTo, toSparse, type Point } from './points.js';

/** Makes the error for a problem in the user's input. The function itself knows which file and line to name. */
export type Refuse = (message: string, help: string) => Error;

/** Everything that differs between dense, sparse and bit vectors. */
export interface VectorSpace {
  /** How many dimensions a generator should fill in a column of this width. */
  dimensions(width: number): number;
  /** Converts a generated vector to the point that a column of this width would hold. */
  fit(vector: Vector, width: number): Point;
  /** Returns a point that is about `length` away from `from`, along `direction`. */
  moved(from: Point, direction: Point, length: number, random: Random): Point;
  text(point: Point): string;
  /** Parses a vector as Postgres prints it, or as other programs export it. */
  parse(text: string, refuse: Refuse): Point;
  /** Makes a point from one number for each dimension. */
  from(numbers: ArrayLike<number>, refuse: Refuse): Point;
  /** The SQL type in which binary COPY sends points. They are then cast to the column's own type. */
  wireType(vectorSchema: string): string;
  toWire(point: Point): Buffer;
  /** Returns SQL that prints a value for `fromOutput`. For dense vectors that is hex, which is quicker to parse. */
  outputSql(value: string, vectorSchema: string): string;
  fromOutput(text: string): Point;
}

const MAX_DENSE_WIDTH = 16_000;
/** HNSW indexes a sparsevec of up to 1,000 entries, and real ones have about this many. */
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
    const help = 'give one number for each bit, as np.unpackbits does';
    throw refuse('this vector holds numbers other than 0 and 1', help);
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
    const isEntry = (entry: string[]) => entry.length === 2 && /^\s*\d+\s*$/.test(entry[0] ?? '');
    if (body === undefined || !entries.every(isEntry)) {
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

const NUMBER = /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i;
/** Matches Python's repr of a numpy array or a tensor. */
const WRAPPED = /^(?:array|tensor)\((\[[^\]]*\])[^\]]*\)$/;
/** Matches one of numpy's scalars, or a number that JSON holds as a string. */
const SCALAR = /^(?:np\.\w+\(|")(.*)[)"]$/;

/** Matches numbers that are separated by semicolons or by spaces alone, so that any comma is a decimal comma. */
const DECIMAL_COMMAS = /;|^(?!.*,\s)(?!.*\s,)(?=.*,).*\d\s+[-\d]/s;

/** Parses a list of numbers, as Postgres, JSON or Python prints it. */
function parseNumbers(text: string, refuse: Refuse): ArrayLike<number> {
  const trimmed = text.trim();
  const list = WRAPPED.exec(trimmed)?.[1] ?? trimmed;
  if (!['[]', '{}', '()'].includes(list.charAt(0) + list.slice(-1))) {
    const isCut = /^[[{]/.test(list) && !/[\]}]/.test(list);
    throw refuse(
      `${excerpt(text)} is not a vector${isCut ? ': it is never closed' : ''}`,
      `write each vector as "[0.1,0.2,0.3]"${isCut ? ', and look for what cut it short' : ''}`,
    );
  }
  const body = list.slice(1, -1).trim();
  if (body.includes('...') || body.includes('…')) {
    throw refuse('the middle of this vector was left out as "..."', 'export vector.tolist(), or use np.save');
  }
  const parts = () =>
    DECIMAL_COMMAS.test(body)
      ? body.replaceAll(',', '.').split(/\s*;\s*|\s+/)
      : body.split(body.includes(',') ? ',' : /\s+/);
  return (
    parseAsJson(body) ?? parts().map((part) => parseFloat32(SCALAR.exec(part.trim())?.[1] ?? part, refuse))
  );
}

function parseFloat32(text: string, refuse: Refuse): number {
  const value = Math.fround(Number(text));
  if (NUMBER.test(text.trim()) && Number.isFinite(value)) return value;
  throw notFiniteError(text, refuse);
}

function toFiniteVector(numbers: ArrayLike<number>, refuse: Refuse): Vector {
  if (numbers.length === 0) throw refuse('this vector is empty', 'write NULL for a row that has no vector');
  const vector = new Float32Array(numbers);
  for (let index = 0; index < vector.length; index++) {
    if (!Number.isFinite(vector[index])) throw notFiniteError(String(numbers[index]), refuse);
  }
  return vector;
}

/** Shortens a value to quote in a message. */
export function excerpt(text: string): string {
  return text.trim().slice(0, 30).replace(/\s/g, ' ');
}

/** Nearly every vector is valid JSON, and `JSON.parse` is by far the quickest way to parse one. */
function parseAsJson(body: string): number[] | undefined {
  const items = tryParseJson(`[${body}]`) as unknown[] | undefined;
  return items?.every((item) => typeof item === 'number') ? items : undefined;
}

function notFiniteError(text: string, refuse: Refuse): Error {
  return refuse(
    `this vector holds "${excerpt(text)}", which is not a finite number in float32`,
    'correct it, or leave the row out',
  );
}
