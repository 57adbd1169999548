import { at, minBy } from '../collections.js';
import type { Corpus } from '../corpus/corpus.js';
import type { Groundwork } from '../corpus/groundwork.js';
import { applyCandidate } from '../measure/apply.js';
import type { Candidate } from '../project/candidate.js';
import { readCatalog, type Index } from '../sandbox/catalog.js';
import { countRows } from '../sandbox/schema.js';
import { sum } from '../statistics.js';
import type { Plan, TablePlan } from './plan/plan.js';
import type { Memory } from './steps/session.js';

/** What a candidate's indexes took on one corpus. */
export interface Sizing {
  readonly rows: number;
  readonly bytes: number;
  readonly buildMs: number;
  readonly up: Memory | undefined;
  readonly down: Memory | undefined;
}

/** Builds the candidate once, on the largest corpus. The report has only the size of all indexes together. */
export async function measureSize(
  candidate: Candidate,
  plan: Plan,
  corpora: readonly Corpus[],
  { schema, queries }: Groundwork,
): Promise<Sizing | undefined> {
  const tables = [...plan.builds, ...plan.drops].map(({ table }) => table);
  const table =
    tables.find(({ sqlName }) => queries.some((query) => query.table.sqlName === sqlName)) ?? tables[0];
  if (!table) return undefined;
  const relevant = corpora.filter((corpus) =>
    corpus.queries.some((query) => query.table.sqlName === table.sqlName),
  );
  const { database, workloads } = await minBy(
    relevant.length > 0 ? relevant : corpora,
    ({ size }) => -size,
  ).build();
  try {
    const before = await readCatalog(database);
    const { catalog, ddlMs } = await applyCandidate(
      database,
      candidate,
      at(workloads, 0).query,
      schema.vectorSchema,
    );
    const rows = await countRows(database, table.sqlName);
    const roots = before.indexes.filter(({ name }) => plan.drops.some((each) => each.name === name));
    const old = before.indexes.filter(({ root }) => roots.some(({ oid }) => oid === root));
    // REINDEX keeps an index's OID.
    const kept = before.indexes.filter((index) => !old.includes(index));
    const bytes = bytesOf(catalog.indexes.filter(({ oid }) => !kept.some((each) => each.oid === oid)));
    return {
      rows,
      bytes,
      buildMs: ddlMs,
      up: memoryFor(table, bytes, rows),
      down: memoryFor(table, bytesOf(old), rows),
    };
  } finally {
    await database.close();
  }
}

function bytesOf(indexes: readonly Index[]): number {
  return sum(indexes.map(({ bytes }) => bytes));
}

function memoryFor(table: TablePlan, bytes: number, rows: number): Memory | undefined {
  return bytes > 0 && rows > 0 ? { table, bytesPerRow: bytes / rows } : undefined;
}
