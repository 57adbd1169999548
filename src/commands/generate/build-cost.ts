// Measures what a candidate's indexes cost to build in the sandbox, and estimates what they will cost in production.
import {
  count,
  formatBytes,
  formatDuration,
  indexMethod,
  isListMethod,
  minBy,
  range,
  sum,
  unique,
  uniqueBy,
} from '../../core/index.js';
import type { Runner } from '../../measure/index.js';
import { countRows, readCatalog, type Database } from '../../postgres/index.js';
import type { Candidate } from '../../project/index.js';
import type { Catalog, Index } from '../../sql/index.js';
import { indexBody, type MigrationPlan, type PlannedTable } from './plan/plan.js';
import type { BuildMemory } from './steps/settings.js';

/** The time and space that a candidate's DDL took on one corpus. */
export interface IndexSizes {
  readonly buildMs: number;
  readonly tables: readonly TableIndexSizes[];
}

interface TableIndexSizes {
  readonly table: PlannedTable;
  readonly rows: number;
  readonly builtBytes: number;
  readonly droppedBytes: number;
  /** The time that a build takes to scan the table once. */
  readonly scanMs: number;
}

/** The build time of a graph index grows with this power of its rows. docs/benchmarks.md has the measurements. */
const BUILD_TIME_EXPONENT = 1.25;
const SCAN_ROUNDS = 3;

/** Measures the indexes that the candidate builds and drops, on each table's largest corpus. A report has only the total of all indexes. */
export function measureIndexSizes(
  runner: Runner,
  candidate: Candidate,
  plan: MigrationPlan,
): Promise<IndexSizes[]> {
  const { corpora } = runner;
  const corpusFor = ({ sqlName }: PlannedTable) => {
    const onTable = corpora.filter(({ queries }) => queries.some(({ table }) => table.sqlName === sqlName));
    return minBy(onTable.length > 0 ? onTable : corpora, ({ size }) => -size);
  };
  const tables = [...plan.builds, ...plan.drops].map(({ table }) => table);
  const indexed = uniqueBy(tables, ({ sqlName }) => sqlName);

  const purpose = 'to measure the size of the indexes';
  const tasks = unique(indexed.map(corpusFor)).map((corpus) => ({ corpus, number: 1, purpose }));
  return runner.run(tasks, async (build, { corpus }) => {
    const before = await readCatalog(build.database);
    const { database, catalog, ddlMs } = await build.apply(candidate);
    const sizes = [];
    for (const table of indexed.filter((each) => corpusFor(each) === corpus)) {
      const rows = await countRows(database, table.sqlName);
      const scanMs = await timeScan(database, table);
      sizes.push({ table, rows, scanMs, ...changedIndexBytes(table.sqlName, plan, before, catalog) });
    }
    return { buildMs: ddlMs, tables: sizes };
  });
}

/** Times the build of an index that takes no row, less that of one on no rows, so that only the scan is left. */
async function timeScan(database: Database, { sqlName }: PlannedTable): Promise<number> {
  const timeBuild = async (table: string) => {
    const times = [];
    for (const text of range(SCAN_ROUNDS).map(() => `CREATE INDEX ON ${table} ((1)) WHERE false`)) {
      times.push((await database.send({ text })).elapsedMs);
    }
    return Math.min(...times);
  };
  return database.inRolledBackTransaction(
    async () => Math.max(0, (await timeBuild(sqlName)) - (await timeBuild('pg_temp.advisor_empty'))),
    'SET LOCAL max_parallel_maintenance_workers = 0; CREATE TEMP TABLE advisor_empty ()',
  );
}

function changedIndexBytes(table: string, { drops }: MigrationPlan, before: Catalog, after: Catalog) {
  const oid = before.tables.find(({ sqlName }) => sqlName === table)?.oid;
  const totalBytes = (indexes: readonly Index[]) =>
    sum(indexes.filter((index) => index.table === oid).map(({ bytes }) => bytes));
  // REINDEX keeps an index's OID, so the plan's list of drops decides which indexes are the old ones.
  const oldRoots = before.indexes
    .filter(({ name }) => drops.some((each) => each.name === name))
    .map((each) => each.oid);
  const isOld = ({ root }: Index) => oldRoots.includes(root);
  const isNew = (index: Index) => isOld(index) || !before.indexes.some((each) => each.oid === index.oid);
  return {
    builtBytes: totalBytes(after.indexes.filter(isNew)),
    droppedBytes: totalBytes(before.indexes.filter(isOld)),
  };
}

/** The memory that the builds of each direction should have. The down migration builds what the up migration drops. */
export function buildMemories(
  indexSizes: readonly IndexSizes[],
  { buildMemory }: Candidate,
): Record<'up' | 'down', BuildMemory[]> {
  // maintenance_work_mem reads a bare number as kilobytes, but pg_size_bytes would read it as bytes.
  const atLeast = buildMemory?.replace(/^\d+$/, '$&kB');
  const memories = (bytes: 'builtBytes' | 'droppedBytes') =>
    indexSizes
      .flatMap(({ tables }) => tables)
      .filter((sizes) => sizes[bytes] > 0 && sizes.rows > 0)
      .map((sizes) => ({ table: sizes.table, bytesPerRow: sizes[bytes] / sizes.rows, atLeast }));
  return { up: memories('builtBytes'), down: memories('droppedBytes') };
}

/** `tableRows` is the size of production's table. */
export function describeBuildCost(
  { tables, buildMs }: IndexSizes,
  { builds }: MigrationPlan,
  tableRows: number,
): string[] {
  const bytes = sum(tables.map(({ builtBytes }) => builtBytes));
  const { table, rows, scanMs } = minBy(tables, ({ builtBytes }) => -builtBytes);
  if (bytes === 0) return [];
  if (rows === 0) return [`Build: not measured, since no corpus has rows in ${table.sqlName}.`];

  const measured = `Build: ${formatDuration(buildMs)} and ${formatBytes(bytes)}, measured on ${count(rows, 'row')} of ${table.sqlName}.`;
  const scale = Math.max(1, tableRows / rows);
  const listMethod = builds.map((set) => /^USING (\w+)/.exec(indexBody(set))?.[1]).find(isListMethod);
  if (listMethod && scale > 1) {
    return [
      `${measured} At that size an ${indexMethod(listMethod).label} index is mostly its lists, so nothing follows for a larger table.`,
    ];
  }
  const onTable = builds.filter((set) => set.table.sqlName === table.sqlName);
  const indexes = sum(
    onTable.map((set) =>
      set.kind === 'one' ? 1 : Math.min(set.maxScopes ?? Infinity, Math.ceil((rows * scale) / set.minRows)),
    ),
  );
  const scansMs = 2 * indexes * scanMs * scale;
  const time = describeTime(buildMs * scale ** BUILD_TIME_EXPONENT + scansMs);
  const space = formatBytes(Number((bytes * scale).toPrecision(2))).replace('.0 ', ' ');
  const most = onTable.some(({ kind }) => kind === 'per-scope') ? 'up to ' : '';
  return [
    `${measured} Estimated for ${count(rows * scale, 'row')}, on one such core and with the table in memory: ${time} and ${space}. That counts ${most}${count(2 * indexes, 'scan')} of the whole table, two for each index, which take ${describeTime(scansMs)}.`,
  ];
}

function describeTime(ms: number): string {
  const minutes = ms / 60_000;
  return minutes < 1 ? 'under a minute' : `about ${count(Number(minutes.toPrecision(1)), 'minute')}`;
}
