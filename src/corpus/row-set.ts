import type { StoredRow } from './stored-rows.js';

/** Some of a table's rows, at one bit for each. */
export class RowSet {
  size = 0;
  private readonly bits: Uint8Array;

  /** `positions` has the position of each of the table's rows, by its key. */
  constructor(private readonly positions: ReadonlyMap<string, number>) {
    this.bits = new Uint8Array(Math.ceil(positions.size / 8));
  }

  add({ position }: StoredRow): void {
    this.size += Number(!this.holds(position));
    this.bits[position >> 3] = (this.bits[position >> 3] ?? 0) | (1 << (position & 7));
  }

  has(key: string): boolean {
    return this.holds(this.positions.get(key) ?? -1);
  }

  holds(position: number): boolean {
    return ((this.bits[position >> 3] ?? 0) & (1 << (position & 7))) !== 0;
  }

  equals(other: RowSet): boolean {
    return Buffer.compare(this.bits, other.bits) === 0;
  }
}
