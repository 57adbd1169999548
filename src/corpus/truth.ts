import { at } from '../core/index.js';
import type { RowWindow } from '../postgres/index.js';
import type { DistanceOperator } from '../sql/index.js';
import { distancesFrom, distanceTolerance, type Point } from './points.js';

/** One probe's true answer, as sets of keys. */
export interface Truth extends TrueAnswer {
  /** Any other row that comes back is a leak. */
  readonly eligible: { readonly size: number; has(key: string): boolean };
}

export interface TrueAnswer {
  /** How many rows a right answer has. */
  readonly rows: number;
  /** The rows that a right answer may hold: more than `rows`, where the last is tied. */
  readonly answer: ReadonlySet<string>;
  /** Recall asks for `k` of the rows in `nearest`. */
  readonly k: number;
  readonly nearest: ReadonlySet<string>;
}

export interface Question extends RowWindow {
  readonly operator: DistanceOperator;
  readonly vector: Point;
  readonly k: number;
  /** The row that the query vector was made from. Finding it is too easy to count as a hit. */
  readonly own?: string;
}

interface Keyed {
  readonly key: string;
}

/** How many distances are held at once, at 8 bytes each. */
const MAX_DISTANCES = 8e6;

/**
 * Ranks the same rows by the same operator for each question, and reads each row's vector once for many of them. A row with
 * no distance (a NULL vector, or a zero one under cosine) is never owed.
 */
export function rankRows<Row extends Keyed>(
  questions: readonly Question[],
  rows: readonly Row[],
  pointOf: (row: Row) => Point | null,
): TrueAnswer[] {
  const together = Math.max(1, Math.min(questions.length, Math.floor(MAX_DISTANCES / rows.length)));
  const distances = new Float64Array(together * rows.length);
  const answers = [];
  for (let start = 0; start < questions.length; start += together) {
    const batch = questions.slice(start, start + together);
    const distancesTo = distancesFrom(
      at(batch, 0).operator,
      batch.map(({ vector }) => vector),
    );
    distances.fill(NaN);
    rows.forEach((row, position) => {
      const point = pointOf(row);
      if (point) {
        distancesTo(point).forEach((each, index) => (distances[index * rows.length + position] = each));
      }
    });
    for (const [index, question] of batch.entries()) {
      const own = distances.subarray(index * rows.length, (index + 1) * rows.length);
      answers.push(answerTo(question, rows, own, pointOf));
    }
  }
  return answers;
}

function answerTo<Row extends Keyed>(
  { operator, limit, offset, vector, k, own }: Question,
  rows: readonly Row[],
  distances: Float64Array,
  pointOf: (row: Row) => Point | null,
): TrueAnswer {
  const window = smallest(distances, offset + limit).slice(offset);

  /** The positions of all rows as near as these distances, to within what Postgres can tell apart. */
  const asNearAs = (wanted: readonly number[]) => {
    const [first, last] = [wanted[0], wanted.at(-1)];
    if (first === undefined || last === undefined) return [];
    const slack = (bound: number) =>
      distanceTolerance(operator, vector, pointOf(at(rows, distances.indexOf(bound))) ?? vector);
    return between(distances, first - slack(first), last + slack(last));
  };
  const keysAt = (positions: readonly number[]) => new Set(positions.map((each) => at(rows, each).key));

  const answer = asNearAs(window);
  const ownAt = window.indexOf(distances[answer.find((each) => at(rows, each).key === own) ?? -1] ?? NaN);
  const skipsOwn = own !== undefined && ownAt >= 0 && window.length > 1;
  const top = (skipsOwn ? window.toSpliced(ownAt, 1) : window).slice(0, k);
  const nearest = keysAt(asNearAs(top));
  if (skipsOwn) nearest.delete(own);
  return { rows: window.length, answer: keysAt(answer), k: top.length, nearest };
}

/** In order, and without NaN. It sorts only the few that can still be among them. */
function smallest(values: Float64Array, count: number): number[] {
  const trimmed = (some: readonly number[]) => Array.from(Float64Array.from(some).sort().subarray(0, count));
  let [kept, bound] = [[] as number[], Infinity];
  for (const value of values) {
    if (!(value <= bound) || kept.push(value) < 2 * count + 64) continue;
    kept = trimmed(kept);
    bound = kept.at(-1) ?? -Infinity;
  }
  return trimmed(kept);
}

function between(values: Float64Array, from: number, to: number): number[] {
  const positions = [];
  for (let position = 0; position < values.length; position++) {
    const value = values[position] ?? NaN;
    if (value >= from && value <= to) positions.push(position);
  }
  return positions;
}
