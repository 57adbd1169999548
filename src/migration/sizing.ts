import { at, groupBy, minBy, uniqueBy } from '../collections.js';
import type { Corpus } from '../corpus/corpus.js';
import type { Groundwork } from '../corpus/groundwork.js';
import { applyCandidate } from '../measure/apply.js';
import type { Candidate } from '../project/candidate.js';
import { readCatalog, type Catalog, type Index } from '../sandbox/catalog.js';
import { countRows } from '../sandbox/schema.js';
import { sum } from '../statistics.js';
import type { Plan, TablePlan } from './plan/plan.js';

/** What a candidate's DDL took on one corpus. */
export interface Sizing {
  readonly buildMs: number;
  readonly tables: readonly TableSizing[];
}

export interface TableSizing {
  readonly table: TablePlan;
  readonly rows: number;
  readonly builtBytes: number;
  readonly droppedBytes: number;
}

/** Builds the candidate on the largest corpus of each table. The report has only the size of all indexes together. */
export async function measureSizes(
  candidate: Candidate,
  plan: Plan,
  corpora: readonly Corpus[],
  { schema }: Groundwork,
): Promise<Sizing[]> {
  const corpusFor = ({ sqlName }: TablePlan) => {
    const own = corpora.filter(({ queries }) => queries.some(({ table }) => table.sqlName === sqlName));
    return minBy(own.length > 0 ? own : corpora, ({ size }) => -size);
  };
  const indexed = uniqueBy([...plan.builds, ...plan.drops], ({ table }) => table.sqlName).map(
    ({ table }) => table,
  );

  const sizings = [];
  for (const group of groupBy(indexed, corpusFor)) {
    const { database, workloads } = await corpusFor(group[0]).build();
    const before = await readCatalog(database);
    const { catalog, ddlMs } = await applyCandidate(
      database,
      candidate,
      at(workloads, 0).query,
      schema.vectorSchema,
    );
    const tables = [];
    for (const table of group) {
      tables.push({
        table,
        rows: await countRows(database, table.sqlName),
        ...bytesOn(table, plan, before, catalog),
      });
    }
    sizings.push({ buildMs: ddlMs, tables });
    await database.close();
  }
  return sizings;
}

function bytesOn({ sqlName }: TablePlan, { drops }: Plan, before: Catalog, after: Catalog) {
  const oid = before.tables.find((table) => table.sqlName === sqlName)?.oid;
  const bytesOf = (indexes: readonly Index[]) =>
    sum(indexes.filter(({ table }) => table === oid).map(({ bytes }) => bytes));
  // REINDEX keeps an index's OID, so the old ones go by name.
  const oldRoots = before.indexes
    .filter(({ name }) => drops.some((each) => each.name === name))
    .map((each) => each.oid);
  const isOld = ({ root }: Index) => oldRoots.includes(root);
  const isNew = (index: Index) => isOld(index) || !before.indexes.some((each) => each.oid === index.oid);
  return {
    builtBytes: bytesOf(after.indexes.filter(isNew)),
    droppedBytes: bytesOf(before.indexes.filter(isOld)),
  };
}
