// Counts what a statement had to do, from the statistics that Postgres keeps for the current transaction.
import { findIndexMethod, sum } from '../../core/index.js';
import type { TextRow } from '../../postgres/index.js';
import { isVectorIndex, type Index, type Table } from '../../sql/index.js';
import type { QueryPlan } from './explain.js';
import type { Subject } from './subject.js';

/** What a statement had to do. Work is counted and not timed, so that a noisy machine cannot pick the winner. */
export interface WorkCounts {
  readonly buffers: number;
  readonly rowsRead: number;
  /** An estimate of how many distances between vectors were computed. */
  readonly distances: number;
}

/** What was done to each table and index, by OID. Of the `rows` that an index returned, `liveRows` were not deleted. */
export type StatCounters = ReadonlyMap<
  number,
  { scans: number; rows: number; buffers: number; liveRows: number }
>;

/** The microseconds that each counted thing takes, as fitted by bench/calibrate.js. */
export const WORK_WEIGHTS = { buffer: 0.3, rowRead: 0.05, distance: 0.2, dimension: 0.0007 };

/** Sums up the counters of searches that scanned `vectorIndexes`, and whose filters let `eligibleRows` through in all. */
export function countWork(
  { query, tables, searchedTables }: Subject,
  watched: readonly Index[],
  vectorIndexes: readonly Index[],
  counters: StatCounters,
  eligibleRows: number,
): WorkCounts & { scannedRows: number } {
  const rowsFrom = (oids: readonly number[]) => sum(oids.map((oid) => counters.get(oid)?.rows ?? 0));
  const rowsFromTables = (some: readonly Table[]) => {
    const indexes = watched.filter((index) => some.some(({ oid }) => oid === index.table));
    return rowsFrom([...some.flatMap(({ partitions }) => partitions), ...indexes.map(({ oid }) => oid)]);
  };
  const scannedRows = rowsFrom(vectorIndexes.map(({ oid }) => oid));
  // A row that did not come from a vector index costs one distance, if it passes the filter.
  const searches = 1 + query.furtherSearches.length;
  const sortedRows = Math.min(
    searches * eligibleRows,
    Math.max(0, rowsFromTables(searchedTables) - scannedRows),
  );
  const indexDistances = vectorIndexes.map(
    ({ oid, method }) =>
      (counters.get(oid)?.buffers ?? 0) *
      (findIndexMethod(method)?.distancesPerBuffer(query.column.width ?? 0) ?? 1),
  );
  return {
    scannedRows,
    buffers: sum([...counters.values()].map(({ buffers }) => buffers)),
    rowsRead: rowsFromTables(tables),
    distances: sortedRows + sum(indexDistances),
  };
}

/** Weighs the counts into one figure of work, which is roughly the microseconds that they take on a server. */
export function computeWork({ buffers, rowsRead, distances }: WorkCounts, dimensions: number): number {
  const { buffer, rowRead, distance, dimension } = WORK_WEIGHTS;
  return buffers * buffer + rowsRead * rowRead + distances * (distance + dimensions * dimension);
}

/** Lists the indexes whose counters are read. A table may have thousands of partial vector indexes, so those must be in the plan. */
export function watchedIndexes({ catalog, tables }: Subject, plan: Pick<QueryPlan, 'indexes'>): Index[] {
  return catalog.indexes.filter((index) => {
    const onTable = tables.some(({ oid }) => oid === index.table);
    return plan.indexes.includes(index) || (onTable && !(isVectorIndex(index) && index.predicate));
  });
}

export function countersSql({ tables }: Subject, watched: readonly Index[]): string {
  const oids = [...tables.flatMap(({ storage }) => storage), ...watched.map(({ oid }) => oid)];
  return `SELECT oid, pg_stat_get_xact_numscans(oid), pg_stat_get_xact_tuples_returned(oid), pg_stat_get_xact_blocks_fetched(oid),
      pg_stat_get_xact_tuples_fetched(oid)
    FROM unnest('{${oids.join(',')}}'::oid[]) AS oid`;
}

/** The counters carry over from earlier transactions, so only the difference between two readings means anything. */
export function subtractCounters(before: readonly TextRow[], after: readonly TextRow[]): StatCounters {
  return new Map(
    after.map((row, index) => {
      const increase = (column: number) => Number(row[column]) - Number(before[index]?.[column]);
      return [
        Number(row[0]),
        { scans: increase(1), rows: increase(2), buffers: increase(3), liveRows: increase(4) },
      ];
    }),
  );
}
