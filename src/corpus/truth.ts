import { at } from '../collections.js';
import type { Window } from '../query/query.js';
import type { DistanceOperator } from '../sql/ranking.js';
import type { Eligible } from './eligible.js';
import { distanceBetween, toleranceBetween, type Point } from './points.js';

/** One probe's true answer, as sets of keys. */
export interface Truth {
  /** Any other row that comes back is a leak. */
  readonly eligible: Pick<Eligible, 'has' | 'size'>;
  /** How many rows a right answer has. */
  readonly rows: number;
  /** The rows that a right answer may hold: more than `rows`, where the last is tied. */
  readonly answer: ReadonlySet<string>;
  /** Recall asks for `k` of the rows in `nearest`. */
  readonly k: number;
  readonly nearest: ReadonlySet<string>;
}

export interface Question extends Window {
  readonly operator: DistanceOperator;
  readonly vector: Point;
  readonly k: number;
  /** The row that the query vector was made from. Finding it is too easy to count as a hit. */
  readonly own?: string;
}

/** Ranks the eligible rows. A row with no distance (a NULL vector, or a zero one under cosine) is never owed. */
export function truthOf(eligible: Eligible, { operator, limit, offset, vector, k, own }: Question): Truth {
  const rows = [...eligible.values()];
  const distances = Float64Array.from(rows, (row) =>
    row.ranked ? distanceBetween(operator, vector, row.ranked) : NaN,
  );
  const sorted = distances.filter((value) => !Number.isNaN(value)).sort();
  const window = Array.from(sorted.subarray(offset, offset + limit));

  /** The keys of all rows as near as these distances, to within what Postgres can tell apart. */
  const asNearAs = (wanted: readonly number[]) => {
    const [first, last] = [wanted[0], wanted.at(-1)];
    if (first === undefined || last === undefined) return new Set<string>();
    const slack = (bound: number) =>
      toleranceBetween(operator, vector, at(rows, distances.indexOf(bound)).ranked ?? vector);
    const [from, to] = [first - slack(first), last + slack(last)];
    return new Set(
      rows
        .filter((_, index) => at(distances, index) >= from && at(distances, index) <= to)
        .map(({ key }) => key),
    );
  };

  const ownAt = window.indexOf(distances[rows.findIndex(({ key }) => key === own)] ?? NaN);
  const skipsOwn = own !== undefined && ownAt >= 0 && window.length > 1;
  const top = (skipsOwn ? window.toSpliced(ownAt, 1) : window).slice(0, k);
  const nearest = asNearAs(top);
  if (skipsOwn) nearest.delete(own);
  return { eligible, rows: window.length, answer: asNearAs(window), k: top.length, nearest };
}
