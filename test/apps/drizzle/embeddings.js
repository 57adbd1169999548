import { createHash } from 'node:crypto';

export const DIMENSIONS = 32;

/** Stands in for an embedding service. Texts that share words get vectors that are close together. */
export function embed(text) {
  const hashes = text.split(' ').map((word) => createHash('sha512').update(word).digest());
  const sums = Array.from({ length: DIMENSIONS }, (_, i) =>
    hashes.reduce((sum, hash) => sum + hash[i] - 127.5, 0),
  );
  const length = Math.hypot(...sums);
  return sums.map((sum) => Number((sum / length).toFixed(6)));
}
