import { at, unique } from '../../core/index.js';
import type { Database, TextRow } from '../../postgres/index.js';
import type { Column, Table } from '../../sql/index.js';
import { isInShare } from '../import.js';
import { loadRows, type SeedData, type SeedRow } from '../load.js';
import { createRowCompleter } from '../seed/file-rows.js';
import { planWithheldColumn } from '../seed/lookalikes.js';
import { readSeedModel, type SeedContext } from '../seed/model.js';
import { SeedSolver } from '../seed/puzzle.js';
import { checkMayLoad } from '../seed/safeguards.js';
import { Staging } from '../seed/staging.js';
import { clearTables } from './clear.js';
import type { TableSampling } from './plan.js';
import type { SampledRows } from './rows.js';
import type { LiveSample } from './sample.js';
import { makeFiller } from './widths.js';

const EXAMPLE_WIDTH = '64 64';

/** Loads the joined tables, and returns the searched one's rows. Only those are cut down to the `share`. */
export async function seedFromSample(
  database: Database,
  sample: LiveSample,
  plans: readonly TableSampling[],
  share: number,
  context: SeedContext,
): Promise<SeedData> {
  const among = plans.map(({ table }) => table);
  await checkMayLoad(database, among, context.refuse);
  const finish = await clearTables(database, among, context.refuse);
  const rowsOf = (table: Table) =>
    at(
      sample.tables.filter(({ sqlName }) => sqlName === table.sqlName),
      0,
    ).rows;
  const seedOf = (table: Table, part: number) =>
    tableSeed(database, table, rowsOf(table), part, { ...context, copying: { table, among } });

  const filled: Table[] = [];
  for (const table of among.slice(1).filter((each) => rowsOf(each).length > 0)) {
    const joined = await seedOf(table, 1);
    await loadRows(database, joined);
    filled.push(...joined.model.tables);
  }
  const seed = await seedOf(context.query.table, share);
  return { ...seed, model: { ...seed.model, tables: unique([...seed.model.tables, ...filled]) }, finish };
}

/** The columns that were not copied, and the parents that were not sampled, are made to meet the constraints. */
async function tableSeed(
  database: Database,
  table: Table,
  sampled: SampledRows,
  share: number,
  context: SeedContext,
): Promise<SeedData> {
  // The sample may have been taken for another version of the schema.
  const columnsFor = (names: readonly string[], offset: number) =>
    table.columns
      .filter(({ name, generated }) => names.includes(name) && !generated)
      .map((column) => ({ column, cell: offset + names.indexOf(column.name) }));
  const copied = columnsFor(sampled.copied, 0);
  const valuesIn = (cells: TextRow) => copied.map(({ cell }) => cells[cell] ?? null);

  const model = await readSeedModel(database, {
    ...context,
    rows: sampled.length,
    file: copied.map(({ column }) => column),
  });
  const puzzle = new SeedSolver(model);
  const [first] = sampled;
  const firstValues = valuesIn(first?.cells ?? []);
  const complete = await createRowCompleter(puzzle, firstValues);
  const usual = await complete(firstValues);

  const measured: { column: Column; cell: number }[] = [];
  const lookalikes = [];
  for (const each of columnsFor(sampled.measured, sampled.copied.length)) {
    const lookalike = await planWithheldColumn(
      model,
      usual,
      each.column,
      makeFiller(each.column, EXAMPLE_WIDTH, ''),
    );
    if (!lookalike) continue;
    measured.push(each);
    lookalikes.push(lookalike);
  }

  const staging = new Staging(puzzle, lookalikes);
  async function* rows(): AsyncGenerator<SeedRow> {
    let number = 0;
    for (const { vector, cells } of sampled) {
      if (!isInShare(number++, share)) continue;
      const values = valuesIn(cells);
      const fillers = measured.map(({ column, cell }) => {
        const width = cells[cell] ?? null;
        return width && (makeFiller(column, width, `${column.name}/${number}`) ?? '');
      });
      yield {
        number,
        vector,
        cells: [...staging.cellsOf(number, await complete(values), values), ...fillers],
      };
    }
  }
  return {
    model,
    staging,
    rows: rows(),
    caveats: [],
    // Postgres's detail would print the row.
    rejected: (_, cause) =>
      context.refuse(
        `${table.name} refused a sampled row: ${cause.replace(/ \((Failing row|Key|Partition key) .*/s, '')}`,
        "check that the schema is the live database's, or name the columns of that constraint under copy",
      ),
  };
}
