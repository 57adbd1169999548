// A point is a value of any of pgvector's types, dense or sparse. This file has their arithmetic and their packing.
import type { DistanceOperator } from '../../sql/index.js';
import { addScaled, DISTANCES, dot, norm, squaredDistance, withLength, type Vector } from './dense.js';

/** A sparsevec can be a billion wide, so only its entries are kept. The indices start at 0 and ascend. */
interface SparseVector {
  readonly indices: readonly number[];
  readonly values: Vector;
  readonly length: number;
}

/** A value of any of pgvector's types. Bits are a dense vector of zeros and ones. */
export type Point = Vector | SparseVector;

/** The first word of a packed dense point. A packed sparse point has its width there. */
const DENSE = -1;

export function distanceBetween(operator: DistanceOperator, a: Point, b: Point): number {
  const { left, right } = aligned(a, b);
  return DISTANCES[operator](left, right);
}

/**
 * Returns a function that gives the distance from each of `points` to another point. For cosine distance it
 * computes each norm only once, which saves two thirds of the work.
 */
export function distancesFrom(
  operator: DistanceOperator,
  points: readonly Point[],
): (other: Point) => number[] {
  if (operator !== '<=>') return (other) => points.map((point) => distanceBetween(operator, point, other));
  const norms = points.map((point) => norm(entriesOf(point)));
  return (other) => {
    const length = norm(entriesOf(other));
    return points.map((point, index) => {
      const { left, right } = aligned(point, other);
      return 1 - dot(left, right) / ((norms[index] ?? NaN) * length);
    });
  };
}

/** The Euclidean distance to the nearest of `others` that differs from `from`, or 0 if none differs. */
export function distanceToNearest(from: Point, others: readonly Point[]): number {
  const least = others.reduce((bound: number, other) => {
    const { left, right } = aligned(from, other);
    return Math.min(bound, squaredDistance(left, right, bound) || Infinity);
  }, Infinity);
  return least < Infinity ? Math.sqrt(least) : 0;
}

/** Estimates how far Postgres's distance can be from ours. It sums in float32, whose error grows as a random walk. */
export function distanceTolerance(operator: DistanceOperator, a: Point, b: Point): number {
  if (operator === '<~>' || operator === '<%>') return 1e-12;
  const { left, right } = aligned(a, b);
  const magnitude =
    operator === '<=>' ? 1 : operator === '<#>' ? norm(left) * norm(right) : DISTANCES[operator](left, right);
  return 2 ** -22 * Math.sqrt(left.length) * magnitude;
}

/** Returns `a + factor * b`. */
export function addPoints(a: Point, b: Point, factor: number): Point {
  const { left, right, indices } = aligned(a, b);
  const values = addScaled(left.slice(), right, factor);
  return indices ? { indices, values, length: a.length } : values;
}

export function scaledTo(point: Point, length: number): Point {
  const values = withLength(entriesOf(point), length);
  return 'indices' in point ? { ...point, values } : values;
}

export function entriesOf(point: Point): Vector {
  return 'indices' in point ? point.values : point;
}

export function toSparse(point: Point): SparseVector {
  return 'indices' in point ? point : { indices: [...point.keys()], values: point, length: point.length };
}

/**
 * Packs a point for a `Spool`: one header word, the values, and any indices. NULL takes no bytes. The bytes never
 * leave the process, so they are in the machine's own byte order.
 */
export function packPoint(point: Point | null): Uint8Array {
  if (!point) return new Uint8Array();
  const values = entriesOf(point);
  const indices = 'indices' in point ? point.indices : [];
  const words = new Int32Array(1 + values.length + indices.length);
  words[0] = 'indices' in point ? point.length : DENSE;
  new Float32Array(words.buffer).set(values, 1);
  words.set(indices, 1 + values.length);
  return new Uint8Array(words.buffer);
}

/** Reverses `packPoint`. The values of the result are a view of the given bytes. */
export function unpackPoint({ buffer, byteOffset, length }: Uint8Array): Point | null {
  if (length === 0) return null;
  const words = new Int32Array(buffer, byteOffset, length / 4);
  const [width = DENSE] = words;
  const entries = width === DENSE ? words.length - 1 : (words.length - 1) / 2;
  const values = new Float32Array(buffer, byteOffset + 4, entries);
  return width === DENSE
    ? values
    : { values, indices: Array.from(words.subarray(1 + entries)), length: width };
}

export function isZeroVector(point: Point): boolean {
  return entriesOf(point).every((value) => value === 0);
}

/** Hashes a point to 52 bits. Of tables with a million different points, about 1 in 10,000 has a collision. */
export function hashPoint(point: Point): number {
  const { buffer, byteOffset, length } = entriesOf(point);
  const words = new Int32Array(buffer, byteOffset, length);
  const all = 'indices' in point ? Int32Array.from([...words, ...point.indices]) : words;
  let high = 1;
  let low = 1;
  for (let i = 0; i < all.length; i++) {
    high = Math.imul(high ^ (all[i] ?? 0), 0x9e3779b1);
    high ^= high >>> 15;
    low = Math.imul(low ^ (all[i] ?? 0), 0x85ebca6b);
    low ^= low >>> 13;
  }
  return (high >>> 12) * 2 ** 32 + (low >>> 0);
}

/** Returns two points as dense vectors over the dimensions that either of them uses. */
function aligned(a: Point, b: Point): { left: Vector; right: Vector; indices?: number[] } {
  if (!('indices' in a) && !('indices' in b)) return { left: a, right: b };
  const x = toSparse(a);
  const y = toSparse(b);
  const left = new Float32Array(x.indices.length + y.indices.length);
  const right = new Float32Array(left.length);
  const indices: number[] = [];
  for (let i = 0, j = 0; i < x.indices.length || j < y.indices.length;) {
    const index = Math.min(x.indices[i] ?? Infinity, y.indices[j] ?? Infinity);
    if (x.indices[i] === index) left[indices.length] = x.values[i++] ?? 0;
    if (y.indices[j] === index) right[indices.length] = y.values[j++] ?? 0;
    indices.push(index);
  }
  return { left: left.subarray(0, indices.length), right: right.subarray(0, indices.length), indices };
}
