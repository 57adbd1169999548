// Loads a sample of a live database into the sandbox. Columns that were not copied get filler of the same size.
import { unique } from '../../core/index.js';
import { countRows, PostgresError, type Database, type TextRow } from '../../postgres/index.js';
import type { Column, Table } from '../../sql/index.js';
import type { CorpusContext } from '../corpus.js';
import { createRowCompleter, isInShare } from '../import.js';
import { checkMayLoad, loadRows, type SeedData, type SeedRow } from '../load.js';
import { USE_AN_SQL_CORPUS } from '../seed/column-expressions.js';
import { readSeedModel, type SeedContext } from '../seed/model.js';
import { SeedSolver } from '../seed/solver.js';
import { planWithheldColumn, Staging } from '../seed/staging.js';
import type { Refuse } from '../vectors/space.js';
import { makeFiller } from './filler.js';
import type { TableSampling } from './plan.js';
import { findSampledTable, type LiveSample, type SampledRows, type SampledTable } from './sample.js';

/** A size in the format of `valueSizeSql`, for testing whether a column accepts filler. */
const EXAMPLE_SIZE = '64 64';

/**
 * Loads the joined tables, and returns the searched table's rows for the caller to load. Only the searched table is
 * reduced to `share` of its rows.
 */
export async function seedFromSample(
  database: Database,
  sample: LiveSample,
  plans: readonly TableSampling[],
  share: number,
  context: CorpusContext,
): Promise<SeedData> {
  const among = plans.map(({ table }) => table);
  await checkMayLoad(database, among, context.refuse);
  const finish = await clearTables(database, among, context.refuse);
  const rowsOf = (table: Table) => (findSampledTable(sample, table) as SampledTable).rows;
  const seedOf = (table: Table, part: number) =>
    prepareTableRows(database, table, rowsOf(table), part, { ...context, copying: { table, among } });

  const filled: Table[] = [];
  for (const table of among.slice(1).filter((each) => rowsOf(each).length > 0)) {
    const joined = await seedOf(table, 1);
    await loadRows(database, joined);
    filled.push(...joined.model.tables);
  }
  const seed = await seedOf(context.query.table, share);
  return { ...seed, model: { ...seed.model, tables: unique([...seed.model.tables, ...filled]) }, finish };
}

/**
 * Prepares one table's rows. Values are generated for the columns that were not copied, and rows for the parent
 * tables that were not sampled, so that the constraints hold.
 */
async function prepareTableRows(
  database: Database,
  table: Table,
  sampled: SampledRows,
  share: number,
  context: Omit<SeedContext, 'rows'>,
): Promise<SeedData> {
  // The sample may have been taken for another version of the schema.
  const columnsFor = (names: readonly string[], offset: number) =>
    table.columns
      .filter(({ name, generated }) => names.includes(name) && !generated)
      .map((column) => ({ column, cell: offset + names.indexOf(column.name) }));
  const copied = columnsFor(sampled.copied, 0);
  const valuesIn = (cells: TextRow) => copied.map(({ cell }) => cells[cell] ?? null);

  const imported = copied.map(({ column }) => column);
  const model = await readSeedModel(database, { ...context, rows: sampled.length, imported });
  const solver = new SeedSolver(model);
  const [first] = sampled;
  const firstValues = valuesIn(first?.cells ?? []);
  const complete = await createRowCompleter(solver, firstValues);
  const typicalRow = await complete(firstValues);

  const sized: { column: Column; cell: number }[] = [];
  const withheld = [];
  for (const each of columnsFor(sampled.sized, sampled.copied.length)) {
    const example = makeFiller(each.column, EXAMPLE_SIZE, '');
    const planned = await planWithheldColumn(model, typicalRow, each.column, example);
    if (!planned) continue;
    sized.push(each);
    withheld.push(planned);
  }

  const staging = new Staging(solver, withheld);
  async function* rows(): AsyncGenerator<SeedRow> {
    let number = 0;
    for (const { vector, cells } of sampled) {
      if (!isInShare(number++, share)) continue;
      const values = valuesIn(cells);
      const fillers = sized.map(({ column, cell }) => {
        const size = cells[cell] ?? null;
        return size && (makeFiller(column, size, `${column.name}/${number}`) ?? '');
      });
      const staged = staging.stageRow(number, await complete(values), values);
      yield { number, vector, cells: [...staged, ...fillers] };
    }
  }
  return {
    model,
    staging,
    rows: rows(),
    caveats: [],
    // The detail of Postgres's error is cut off, since it would print the live row.
    rejected: (_, cause) =>
      context.refuse(
        `${table.name} refused a sampled row: ${cause.replace(/ \((Failing row|Key|Partition key) .*/s, '')}`,
        "check that the schema is the live database's, or name the columns of that constraint under copy",
      ),
  };
}

const FOREIGN_KEYS = `
  SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', name, conname) AS drop,
    format('ALTER TABLE %s ADD CONSTRAINT %I %s', name, conname, pg_get_constraintdef(k.oid)) AS add
  FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid, format('%s.%I', relnamespace::regnamespace, relname) AS name
  WHERE contype = 'f' AND conparentid = 0 AND confrelid = ANY ($1) ORDER BY k.oid`;

const MATERIALIZED_VIEWS = `SELECT relname AS name FROM pg_class WHERE relkind = 'm' AND oid = ANY ($1)`;

const FOREIGN_KEY_VIOLATION = '23503';
const WRONG_OBJECT_TYPE = '42809';

/**
 * Prepares tables to take sampled rows in any order. It drops the foreign keys that refer to them, and deletes the
 * rows that migrations inserted, since the live database has those too. Returns a function that restores the
 * foreign keys.
 */
async function clearTables(
  database: Database,
  tables: readonly Table[],
  refuse: Refuse,
): Promise<() => Promise<void>> {
  const oids = tables.flatMap(({ partitions }) => partitions);
  const [view] = await database.query<{ name: string }>(MATERIALIZED_VIEWS, [oids]);
  if (view) throw refuse(`${view.name} is a materialized view, which takes no rows`, USE_AN_SQL_CORPUS);

  const keys = await database.query<{ drop: string; add: string }>(FOREIGN_KEYS, [oids]);
  for (const { drop } of keys) await database.query(drop);
  for (const { sqlName } of tables) {
    if ((await countRows(database, sqlName)) > 0) await database.query(`TRUNCATE ${sqlName}`);
  }

  const fails = (sql: string, code: string) =>
    database.query(sql).then(
      () => false,
      (error: unknown) => {
        if (error instanceof PostgresError && error.code === code) return true;
        throw error;
      },
    );
  return async () => {
    for (const { add } of keys) {
      // A row may refer to one that was not sampled, so a key that fails is added as NOT VALID. Before Postgres 18
      // a partitioned table cannot have such a key, and is left without it.
      if (await fails(add, FOREIGN_KEY_VIOLATION)) await fails(`${add} NOT VALID`, WRONG_OBJECT_TYPE);
    }
  };
}
