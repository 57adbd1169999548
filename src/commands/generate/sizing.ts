import { minBy, sum, unique, uniqueBy } from '../../core/index.js';
import type { Runner } from '../../measure/index.js';
import { countRows, readCatalog } from '../../postgres/index.js';
import type { Candidate } from '../../project/index.js';
import type { Catalog, Index } from '../../sql/index.js';
import type { MigrationPlan, PlannedTable } from './plan/plan.js';

/** What a candidate's DDL took on one corpus. */
export interface IndexSizes {
  readonly buildMs: number;
  readonly tables: readonly TableIndexSizes[];
}

export interface TableIndexSizes {
  readonly table: PlannedTable;
  readonly rows: number;
  readonly builtBytes: number;
  readonly droppedBytes: number;
}

/** Builds the candidate on the largest corpus of each table. The report has only the size of all indexes together. */
export function measureIndexSizes(
  runner: Runner,
  candidate: Candidate,
  plan: MigrationPlan,
): Promise<IndexSizes[]> {
  const { corpora } = runner;
  const corpusFor = ({ sqlName }: PlannedTable) => {
    const own = corpora.filter(({ queries }) => queries.some(({ table }) => table.sqlName === sqlName));
    return minBy(own.length > 0 ? own : corpora, ({ size }) => -size);
  };
  const indexed = uniqueBy([...plan.builds, ...plan.drops], ({ table }) => table.sqlName).map(
    ({ table }) => table,
  );

  const purpose = 'to measure the size of the indexes';
  const tasks = unique(indexed.map(corpusFor)).map((corpus) => ({ corpus, number: 1, purpose }));
  return runner.run(tasks, async (build, { corpus }) => {
    const before = await readCatalog(build.database);
    const { database, catalog, ddlMs } = await build.apply(candidate);
    const tables = [];
    for (const table of indexed.filter((each) => corpusFor(each) === corpus)) {
      const rows = await countRows(database, table.sqlName);
      tables.push({ table, rows, ...bytesOn(table, plan, before, catalog) });
    }
    return { buildMs: ddlMs, tables };
  });
}

function bytesOn({ sqlName }: PlannedTable, { drops }: MigrationPlan, before: Catalog, after: Catalog) {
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
