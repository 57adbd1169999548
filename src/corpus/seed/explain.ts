// Errors that name a column, and the line of config that settles it.
import { list, unique } from '../../core/index.js';
import { describePostgresError, PostgresError } from '../../postgres/index.js';
import { flattenOverTable } from '../../sql/index.js';
import { exampleFor } from './filler.js';
import { placesOfColumns, tableAt } from './graph.js';
import type { Slot } from './layout.js';
import { configuredExpression, type SeedModel } from './model.js';
import { columnConfigLine, USE_AN_SQL_CORPUS } from './settled.js';
import type { DeadEnd } from './solve.js';

/** Blames the user's own expression where one has a part in a dead end, and otherwise asks for one. */
export async function explainDeadEnd(model: SeedModel, { slot: last, demands }: DeadEnd): Promise<Error> {
  const { layout, trials, refuse, settled } = model;
  const slots = [last, ...demands.flatMap((demand) => demand.slots)];
  const slot =
    slots.find((each) => configuredExpression(model, each)) ??
    slots.find(({ kind }) => kind === 'value') ??
    last;
  const table = tableAt(layout.graph, slot.home.mention);
  const telling = demands.filter(({ isPlainType }) => !isPlainType);
  const unmet = list(unique((telling.length > 0 ? telling : demands).map(({ text }) => text)));

  for (const column of table.columns) {
    const entry = settled.get(column);
    if (!entry) continue;
    const values = await trials.values(
      `${flattenOverTable(entry.sql, table, slot.home.mention)}::${column.sqlType}`,
      [],
      new Map(),
    );
    if (values instanceof PostgresError) {
      return entry.error(describePostgresError(values), `write an SQL expression of type ${column.sqlType}`);
    }
    if (column === slot.column) {
      return entry.error(
        `its values do not meet ${unmet}`,
        'give an expression whose values do, for every n from 1',
      );
    }
  }
  return refuse(
    `no value was found for ${table.name}.${slot.column.name} that meets ${unmet}`,
    helpFor(exampleConfigLine(model, slot)),
  );
}

/** For a row that passed its trials and was refused all the same. Postgres's words say where. */
export function explainRejection(model: SeedModel, cause: string): Error {
  const { layout, keys, refuse } = model;
  const isNamed = (name: string) => cause.split(/["(),] ?/).includes(name);
  const columns = [...layout.graph.mentions]
    .toSorted(([, a], [, b]) => Number(isNamed(b.table.name)) - Number(isNamed(a.table.name)))
    .flatMap(([mention, { table }]) =>
      placesOfColumns(table, mention).flatMap((place) => layout.slotsAt(place)),
    );
  const slot =
    keys.find(({ name }) => isNamed(name))?.slots.at(-1) ??
    columns.find(({ column }) => isNamed(column.name));
  return refuse(
    cause,
    helpFor(slot ? exampleConfigLine(model, slot) : 'columns: { TABLE.COLUMN: "EXPRESSION" }'),
  );
}

export function exampleConfigLine({ layout, catalog }: SeedModel, { home, column }: Slot): string {
  return columnConfigLine(
    tableAt(layout.graph, home.mention),
    column,
    exampleFor(column, home.path),
    catalog,
  );
}

function helpFor(line: string): string {
  return `settle the column with an SQL expression over the row's number n, as in ${line}; or ${USE_AN_SQL_CORPUS}`;
}
