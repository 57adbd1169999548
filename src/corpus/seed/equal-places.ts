import { uniqueBy } from '../../core/index.js';
import { flatColumnId, type FlatColumn } from '../../sql/index.js';

/** Places that joins and foreign keys make equal. */
export class EqualPlaces {
  private readonly sets = new Map<string, readonly FlatColumn[]>();

  /** A place and all that equal it. */
  of(place: FlatColumn): readonly FlatColumn[] {
    return this.sets.get(flatColumnId(place)) ?? [place];
  }

  has(a: FlatColumn, b: FlatColumn): boolean {
    return this.of(a).some((each) => flatColumnId(each) === flatColumnId(b));
  }

  add(a: FlatColumn, b: FlatColumn): void {
    const joined = uniqueBy([...this.of(a), ...this.of(b)], flatColumnId);
    for (const place of joined) this.sets.set(flatColumnId(place), joined);
  }
}
