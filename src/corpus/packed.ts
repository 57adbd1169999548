// Points as bytes, for a spool. They never leave the process, so its own byte order serves.
import { entriesOf, type Point } from './points.js';

const DENSE = -1;

/** A word that says which kind it is (a sparse one's width), the values, and any indices. No bytes for NULL. */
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

/** The point shares the bytes' memory. */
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

/** 52 bits, so that two of a million different points share one in about one table of 10,000. */
export function hashPoint(point: Point): number {
  const { buffer, byteOffset, length } = entriesOf(point);
  const words = new Int32Array(buffer, byteOffset, length);
  const all = 'indices' in point ? Int32Array.from([...words, ...point.indices]) : words;
  let [high, low] = [1, 1];
  for (let i = 0; i < all.length; i++) {
    high = Math.imul(high ^ (all[i] ?? 0), 0x9e3779b1);
    high ^= high >>> 15;
    low = Math.imul(low ^ (all[i] ?? 0), 0x85ebca6b);
    low ^= low >>> 13;
  }
  return (high >>> 12) * 2 ** 32 + (low >>> 0);
}
