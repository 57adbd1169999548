/** What a query had to do. It is counted and not timed, so that a noisy machine cannot pick the winner. */
export interface WorkCounts {
  readonly buffers: number;
  readonly rowsRead: number;
  readonly distances: number;
}

/** Microseconds for each, as fitted by bench/calibrate.js. */
export const WEIGHTS = { buffer: 0.3, rowRead: 0.05, distance: 0.2, dimension: 0.0007 };

export function workOf({ buffers, rowsRead, distances }: WorkCounts, dimensions: number): number {
  return (
    buffers * WEIGHTS.buffer +
    rowsRead * WEIGHTS.rowRead +
    distances * (WEIGHTS.distance + dimensions * WEIGHTS.dimension)
  );
}
