import type { DistanceOperator } from '../sql/index.js';
import {
  addScaled,
  DISTANCES,
  dot,
  float32Error,
  norm,
  squaredDistance,
  withLength,
  type Vector,
} from './vectors.js';

/** A sparsevec can be a billion wide, so only its entries are kept. Indices rise, from 0. */
export interface SparseVector {
  readonly indices: readonly number[];
  readonly values: Vector;
  readonly length: number;
}

/** A value of any of pgvector's types. Bits are a dense vector of zeros and ones. */
export type Point = Vector | SparseVector;

export function distanceBetween(operator: DistanceOperator, a: Point, b: Point): number {
  const { left, right } = aligned(a, b);
  return DISTANCES[operator](left, right);
}

/** The same from each of some points to any other, which under cosine spares two thirds of the work. */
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

/** The straight distance to the nearest of some points that is not the point itself, or 0 without one. */
export function distanceToNearest(from: Point, others: readonly Point[]): number {
  const least = others.reduce((bound: number, other) => {
    const { left, right } = aligned(from, other);
    return Math.min(bound, squaredDistance(left, right, bound) || Infinity);
  }, Infinity);
  return least < Infinity ? Math.sqrt(least) : 0;
}

/** How far Postgres's distance between two points can lie from ours. */
export function distanceTolerance(operator: DistanceOperator, a: Point, b: Point): number {
  const { left, right } = aligned(a, b);
  return float32Error(operator, left, right);
}

/** `a + factor * b`. */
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

/** Two points as dense vectors over the dimensions that either of them uses. */
function aligned(a: Point, b: Point): { left: Vector; right: Vector; indices?: number[] } {
  if (!('indices' in a) && !('indices' in b)) return { left: a, right: b };
  const [x, y] = [toSparse(a), toSparse(b)];
  const most = x.indices.length + y.indices.length;
  const [left, right, indices] = [new Float32Array(most), new Float32Array(most), [] as number[]];
  for (let [i, j] = [0, 0]; i < x.indices.length || j < y.indices.length;) {
    const index = Math.min(x.indices[i] ?? Infinity, y.indices[j] ?? Infinity);
    if (x.indices[i] === index) left[indices.length] = x.values[i++] ?? 0;
    if (y.indices[j] === index) right[indices.length] = y.values[j++] ?? 0;
    indices.push(index);
  }
  return { left: left.subarray(0, indices.length), right: right.subarray(0, indices.length), indices };
}
