// Arithmetic on dense vectors, and pgvector's text and binary forms of them.
import { toSql } from 'pgvector';
import type { DistanceOperator } from '../../sql/index.js';
import type { Random } from '../random.js';

export type Vector = Float32Array;

/** pgvector's distance operators, in double precision. As in pgvector, a zero vector's cosine distance is NaN. */
export const DISTANCES: Record<DistanceOperator, (a: Vector, b: Vector) => number> = {
  '<->': (a, b) => Math.sqrt(squaredDistance(a, b)),
  '<+>': taxicab,
  '<~>': taxicab,
  '<%>': (a, b) => {
    const shared = dot(a, b);
    return shared === 0 ? 1 : 1 - shared / (dot(a, a) + dot(b, b) - shared);
  },
  '<#>': (a, b) => -dot(a, b),
  '<=>': (a, b) => 1 - dot(a, b) / (norm(a) * norm(b)),
};

export function norm(vector: Vector): number {
  return Math.sqrt(dot(vector, vector));
}

export function withLength(vector: Vector, length: number): Vector {
  const factor = length / (norm(vector) || 1);
  return addScaled(new Float32Array(vector.length), vector, factor);
}

/** Adds `factor * addend` to `target`, in place. */
export function addScaled(target: Vector, addend: Vector, factor: number): Vector {
  for (let i = 0; i < target.length; i++) target[i] = (target[i] ?? 0) + factor * (addend[i] ?? 0);
  return target;
}

/** Draws random unit vectors that are at right angles to each other, by the Gram-Schmidt process. */
export function orthonormal(count: number, dimensions: number, random: Random): Vector[] {
  const basis: Vector[] = [];
  while (basis.length < count) {
    const direction = random.normals(dimensions);
    // The second pass removes the rounding error of the first.
    for (const other of [...basis, ...basis]) addScaled(direction, other, -dot(direction, other));
    basis.push(withLength(direction, 1));
  }
  return basis;
}

/**
 * Returns the vector with these coordinates in a basis. It adds four basis vectors a pass, which is three times as
 * fast as adding one.
 */
export function fromCoordinates(coordinates: ArrayLike<number>, basis: readonly Vector[]): Vector {
  const total = new Float32Array(basis[0]?.length ?? 0);
  for (let first = 0; first < basis.length; first += 4) {
    const [a = total, b = a, c = a, d = a] = basis.slice(first, first + 4);
    const [p = 0, q = 0, r = 0, s = 0] = basis.slice(first, first + 4).map((_, n) => coordinates[first + n]);
    for (let i = 0; i < total.length; i++) {
      total[i] = (total[i] ?? 0) + p * (a[i] ?? 0) + q * (b[i] ?? 0) + r * (c[i] ?? 0) + s * (d[i] ?? 0);
    }
  }
  return total;
}

export function vectorText(vector: Vector): string {
  return toSql(Array.from(vector, toNineDigits)) as string;
}

/** Rounds to nine significant digits, which identify a float32 and take half the text of a double. */
export function toNineDigits(value: number): number {
  return Number(value.toPrecision(9));
}

/** Encodes pgvector's binary form: the width, two unused bytes, and big-endian floats. */
export function vectorToBinary(vector: Vector): Buffer {
  const bytes = Buffer.alloc(4 + 4 * vector.length);
  bytes.writeUInt16BE(vector.length);
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  for (let i = 0; i < vector.length; i++) view.setFloat32(4 + 4 * i, vector[i] ?? 0);
  return bytes;
}

export function vectorFromBinary(bytes: Buffer): Vector {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const vector = new Float32Array(view.getUint16(0));
  for (let i = 0; i < vector.length; i++) vector[i] = view.getFloat32(4 + 4 * i);
  return vector;
}

/** The dot product. It keeps two sums, so that the CPU need not finish one addition before it starts the next. */
export function dot(a: Vector, b: Vector): number {
  let even = 0;
  let odd = 0;
  const pairs = a.length & ~1;
  for (let i = 0; i < pairs; i += 2) {
    even += (a[i] ?? 0) * (b[i] ?? 0);
    odd += (a[i + 1] ?? 0) * (b[i + 1] ?? 0);
  }
  return even + odd + (pairs < a.length ? (a[pairs] ?? 0) * (b[pairs] ?? 0) : 0);
}

/** The squared Euclidean distance. It returns a partial sum as soon as that exceeds `bound`. */
export function squaredDistance(a: Vector, b: Vector, bound = Infinity): number {
  let total = 0;
  for (let i = 0; i < a.length && total <= bound; i++) {
    const gap = (a[i] ?? 0) - (b[i] ?? 0);
    total += gap * gap;
  }
  return total;
}

function taxicab(a: Vector, b: Vector): number {
  let total = 0;
  for (let i = 0; i < a.length; i++) total += Math.abs((a[i] ?? 0) - (b[i] ?? 0));
  return total;
}
