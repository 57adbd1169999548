import { uniqueBy } from '../collections.js';
import { placeId, type Place } from '../joins/flat.js';

/** Places that joins and foreign keys make equal. */
export class EqualPlaces {
  private readonly sets = new Map<string, readonly Place[]>();

  /** A place and all that equal it. */
  of(place: Place): readonly Place[] {
    return this.sets.get(placeId(place)) ?? [place];
  }

  has(a: Place, b: Place): boolean {
    return this.of(a).some((each) => placeId(each) === placeId(b));
  }

  add(a: Place, b: Place): void {
    const joined = uniqueBy([...this.of(a), ...this.of(b)], placeId);
    for (const place of joined) this.sets.set(placeId(place), joined);
  }
}
