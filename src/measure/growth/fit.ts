// The curves that carry a ladder's figures past its last rung.
import { mean, sum } from '../../core/index.js';

export type SizePoint = readonly [rows: number, value: number];
export type Curve = (rows: number) => number;

const BISECTIONS = 30;

/** The least-squares slope of the values against `scale` of the rows. Zero for a single size. */
export function fitSlope(points: readonly SizePoint[], scale: Curve = (rows) => rows): number {
  const [x, y] = [mean(points.map(([rows]) => scale(rows))), mean(points.map(([, value]) => value))];
  const spread = sum(points.map(([rows]) => (scale(rows) - x) ** 2));
  return spread > 1e-12 ? sum(points.map(([rows, value]) => (scale(rows) - x) * (value - y))) / spread : 0;
}

/** Goes on from the last point, at the slope of all. Nothing that is fitted here shrinks as a table grows. */
export function fitLine(points: readonly SizePoint[], scale: Curve = (rows) => rows): Curve {
  const [lastRows, lastValue] = points.at(-1) ?? [1, 0];
  const slope = Math.max(0, fitSlope(points, scale));
  return (rows) => lastValue + slope * (scale(rows) - scale(lastRows));
}

/** The power of the rows that a scan's figure grows by. No scan outgrows its table. */
export function fitExponent(points: readonly SizePoint[]): number {
  const logs = points
    .filter(([, value]) => value > 0)
    .map(([rows, value]): SizePoint => [rows, Math.log(value)]);
  return logs.length > 1 ? Math.min(1, Math.max(0, fitSlope(logs, Math.log))) : 0;
}

/** The least size in a range at which something has come true for good, to two digits. */
export function findFirstSize(
  isPast: (rows: number) => boolean,
  from: number,
  to: number,
): number | undefined {
  if (!isPast(to)) return undefined;
  let [before, after] = [from, to];
  for (let round = 0; round < BISECTIONS; round++) {
    const middle = Math.sqrt(before * after);
    if (isPast(middle)) after = middle;
    else before = middle;
  }
  return Math.max(from, Number(after.toPrecision(2)));
}
