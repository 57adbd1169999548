// Ranks rows by their exact distance from a query vector, with ties.
import { at } from '../../core/index.js';
import type { RowWindow } from '../../postgres/index.js';
import type { DistanceOperator } from '../../sql/index.js';
import { distancesFrom, distanceTolerance, type Point } from '../vectors/points.js';
import type { Answer } from './source.js';

interface RankRequest extends RowWindow {
  readonly operator: DistanceOperator;
  readonly vector: Point;
  readonly k: number;
  /** The key of the row that the query vector was made from. That row is too easy to find to count towards recall. */
  readonly own?: string;
}

interface Keyed {
  readonly key: string;
}

/** The most distances that are held in memory at once, at 8 bytes each. */
const MAX_DISTANCES = 8e6;

/**
 * Ranks the same rows for each request. All requests must have the same operator. They are handled in batches, and
 * a row's vector is read once for each batch. A row that has no distance (a NULL vector, or a zero vector under
 * cosine distance) is never part of an answer.
 */
export function rankRows<Row extends Keyed>(
  requests: readonly RankRequest[],
  rows: readonly Row[],
  readPoint: (row: Row) => Point | null,
): Answer[] {
  const batchSize = Math.max(1, Math.min(requests.length, Math.floor(MAX_DISTANCES / rows.length)));
  const distances = new Float64Array(batchSize * rows.length);
  const answers = [];
  for (let start = 0; start < requests.length; start += batchSize) {
    const batch = requests.slice(start, start + batchSize);
    const distancesTo = distancesFrom(
      at(batch, 0).operator,
      batch.map(({ vector }) => vector),
    );
    distances.fill(NaN);
    rows.forEach((row, position) => {
      const point = readPoint(row);
      if (point) {
        distancesTo(point).forEach((each, index) => (distances[index * rows.length + position] = each));
      }
    });
    for (const [index, request] of batch.entries()) {
      const own = distances.subarray(index * rows.length, (index + 1) * rows.length);
      answers.push(selectAnswer(request, rows, own, readPoint));
    }
  }
  return answers;
}

/** Picks the answer from rows whose distances are known. `readPoint` is asked only for the size of a rounding error. */
export function selectAnswer<Row extends Keyed>(
  { operator, limit, offset, vector, k, own }: RankRequest,
  rows: readonly Row[],
  distances: Float64Array,
  readPoint: (row: Row) => Point | null,
): Answer {
  const window = smallest(distances, offset + limit).slice(offset);

  /** Finds all rows in the range of these sorted distances, widened by Postgres's rounding error. */
  const rowsTiedWith = (wanted: readonly number[]) => {
    const first = wanted[0];
    const last = wanted.at(-1);
    if (first === undefined || last === undefined) return [];
    const tolerance = (bound: number) =>
      distanceTolerance(operator, vector, readPoint(at(rows, distances.indexOf(bound))) ?? vector);
    return positionsBetween(distances, first - tolerance(first), last + tolerance(last));
  };
  const keysAt = (positions: readonly number[]) => new Set(positions.map((each) => at(rows, each).key));

  const answer = rowsTiedWith(window);
  const ownAt = window.indexOf(distances[answer.find((each) => at(rows, each).key === own) ?? -1] ?? NaN);
  const skipsOwn = own !== undefined && ownAt >= 0 && window.length > 1;
  const top = (skipsOwn ? window.toSpliced(ownAt, 1) : window).slice(0, k);
  const nearest = keysAt(rowsTiedWith(top));
  if (skipsOwn) nearest.delete(own);
  return { rows: window.length, answer: keysAt(answer), k: top.length, nearest };
}

/** Returns the `count` smallest values in order, ignoring NaN. It sorts only values that could be among them. */
function smallest(values: Float64Array, count: number): number[] {
  const trimmed = (some: readonly number[]) => Array.from(Float64Array.from(some).sort().subarray(0, count));
  let kept: number[] = [];
  let bound = Infinity;
  for (const value of values) {
    if (value <= bound) kept.push(value);
    if (kept.length < 2 * count + 64) continue;
    kept = trimmed(kept);
    bound = kept.at(-1) ?? -Infinity;
  }
  return trimmed(kept);
}

function positionsBetween(values: Float64Array, from: number, to: number): number[] {
  const positions = [];
  for (let position = 0; position < values.length; position++) {
    const value = values[position] ?? NaN;
    if (value >= from && value <= to) positions.push(position);
  }
  return positions;
}
