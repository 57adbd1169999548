// Fits curves to the figures of a size sweep, to extend them to larger tables.
import { mean, sum } from '../../core/index.js';

export type SizePoint = readonly [rows: number, value: number];
export type Curve = (rows: number) => number;

const BISECTIONS = 30;

/** Returns the least-squares slope of the values against `scale` of the rows. It is zero if there is only one size. */
export function fitSlope(points: readonly SizePoint[], scale: Curve = (rows) => rows): number {
  const x = mean(points.map(([rows]) => scale(rows)));
  const y = mean(points.map(([, value]) => value));
  const spread = sum(points.map(([rows]) => (scale(rows) - x) ** 2));
  return spread > 1e-12 ? sum(points.map(([rows, value]) => (scale(rows) - x) * (value - y))) / spread : 0;
}

/** Returns a line through the last point, with the slope of all points. It never falls, since no fitted figure shrinks as a table grows. */
export function fitLine(points: readonly SizePoint[], scale: Curve = (rows) => rows): Curve {
  const [lastRows, lastValue] = points.at(-1) ?? [1, 0];
  const slope = Math.max(0, fitSlope(points, scale));
  return (rows) => lastValue + slope * (scale(rows) - scale(lastRows));
}

/** Returns the power of the row count that a figure grows by. It is from 0 to 1, since no scan grows faster than its table. */
export function fitExponent(points: readonly SizePoint[]): number {
  const logs = points
    .filter(([, value]) => value > 0)
    .map(([rows, value]): SizePoint => [rows, Math.log(value)]);
  return logs.length > 1 ? Math.min(1, Math.max(0, fitSlope(logs, Math.log))) : 0;
}

/** Finds the smallest size in a range at which `holds` is true, to two significant digits. Once true, it must stay true. */
export function findFirstSize(
  holds: (rows: number) => boolean,
  from: number,
  to: number,
): number | undefined {
  if (!holds(to)) return undefined;
  let low = from;
  let high = to;
  for (let round = 0; round < BISECTIONS; round++) {
    const middle = Math.sqrt(low * high);
    if (holds(middle)) high = middle;
    else low = middle;
  }
  return Math.max(from, Number(high.toPrecision(2)));
}
