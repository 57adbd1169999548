import type { TextRow } from '../postgres/index.js';
import { isVectorIndex, type Index } from '../sql/index.js';
import type { QueryPlan } from './plan.js';
import type { Subject } from './subject.js';

/** What one run did to one table or index, by Postgres's own statistics. */
export interface Counts {
  readonly scans: number;
  readonly rows: number;
  readonly buffers: number;
}

export type StatCounters = ReadonlyMap<number, Counts>;

/** The indexes to watch. Of the partial vector indexes, which may be thousands, only those in the plan. */
export function watchedIndexes({ catalog, tables }: Subject, plan: QueryPlan): Index[] {
  return catalog.indexes.filter((index) => {
    const onTable = tables.some(({ oid }) => oid === index.table);
    return plan.indexes.includes(index) || (onTable && !(isVectorIndex(index) && index.predicate));
  });
}

export function countersSql({ tables }: Subject, watched: readonly Index[]): string {
  const oids = [...tables.flatMap(({ storage }) => storage), ...watched.map(({ oid }) => oid)];
  return `SELECT oid, pg_stat_get_xact_numscans(oid), pg_stat_get_xact_tuples_returned(oid), pg_stat_get_xact_blocks_fetched(oid)
    FROM unnest('{${oids.join(',')}}'::oid[]) AS oid`;
}

/** The counters carry over from earlier transactions, so only differences mean anything. */
export function counterDeltas(before: readonly TextRow[], after: readonly TextRow[]): StatCounters {
  return new Map(
    after.map((row, index) => {
      const grown = (column: number) => Number(row[column]) - Number(before[index]?.[column]);
      return [Number(row[0]), { scans: grown(1), rows: grown(2), buffers: grown(3) }];
    }),
  );
}
