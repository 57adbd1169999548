import { uniqueBy } from '../../core/index.js';
import { placeId, type ColumnPlace } from '../../sql/index.js';

/** Places that joins and foreign keys make equal. */
export class EqualPlaces {
  private readonly sets = new Map<string, readonly ColumnPlace[]>();

  /** A place and all that equal it. */
  of(place: ColumnPlace): readonly ColumnPlace[] {
    return this.sets.get(placeId(place)) ?? [place];
  }

  has(a: ColumnPlace, b: ColumnPlace): boolean {
    return this.of(a).some((each) => placeId(each) === placeId(b));
  }

  add(a: ColumnPlace, b: ColumnPlace): void {
    const joined = uniqueBy([...this.of(a), ...this.of(b)], placeId);
    for (const place of joined) this.sets.set(placeId(place), joined);
  }
}
