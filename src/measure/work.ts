/** What a query had to do. It is counted and not timed, so that a noisy machine cannot pick the winner. */
export interface WorkCounts {
  readonly buffers: number;
  readonly rowsRead: number;
  readonly distances: number;
}

/** Microseconds for each, as fitted by bench/calibrate.js. */
export const WORK_WEIGHTS = { buffer: 0.3, rowRead: 0.05, distance: 0.2, dimension: 0.0007 };

export function computeWork({ buffers, rowsRead, distances }: WorkCounts, dimensions: number): number {
  return (
    buffers * WORK_WEIGHTS.buffer +
    rowsRead * WORK_WEIGHTS.rowRead +
    distances * (WORK_WEIGHTS.distance + dimensions * WORK_WEIGHTS.dimension)
  );
}
