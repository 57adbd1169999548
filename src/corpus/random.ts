import { createHash } from 'node:crypto';
import { uniformFloat64 } from 'pure-rand/distribution/uniformFloat64';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import { at } from '../core/index.js';

/** A seeded stream of random numbers. Each purpose has its own stream, so one use cannot shift another's draws. */
export class Random {
  private readonly generator;

  constructor(
    private readonly seed: number,
    private readonly purpose: string,
  ) {
    const digest = createHash('sha256').update(`${seed}:${purpose}`).digest();
    this.generator = xoroshiro128plus(digest.readInt32BE(0));
    // The generator's first numbers are correlated with its seed, so they are skipped.
    this.generator.jump();
  }

  /** Returns an independent stream for a part of this stream's purpose. */
  fork(part: string): Random {
    return new Random(this.seed, `${this.purpose}/${part}`);
  }

  /** Draws a number that is at least 0 and less than 1. */
  fraction(): number {
    return uniformFloat64(this.generator);
  }

  below(limit: number): number {
    return Math.floor(this.fraction() * limit);
  }

  pick<T>(items: ArrayLike<T>): T {
    return at(items, this.below(items.length));
  }

  /** Draws standard normal numbers, by the Box-Muller transform. */
  normals(length: number): Float32Array {
    return new Float32Array(length).map(
      () => Math.sqrt(-2 * Math.log(1 - this.fraction())) * Math.cos(2 * Math.PI * this.fraction()),
    );
  }

  shuffled<T>(items: readonly T[]): T[] {
    return items
      .map((item) => ({ item, rank: this.fraction() }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ item }) => item);
  }
}
