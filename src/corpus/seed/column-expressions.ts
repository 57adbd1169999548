// The config's `columns`, in which the user gives a column's values as an SQL expression.
import { AdvisorError, didYouMean, listChoices } from '../../core/index.js';
import type { Project } from '../../project/index.js';
import {
  findNodes,
  lastNameOf,
  parseExpression,
  type Catalog,
  type Column,
  type Table,
} from '../../sql/index.js';
import type { Refuse } from '../vectors/space.js';

/** One entry of the config's `columns`. */
export interface ColumnExpression {
  readonly sql: string;
  /** Makes an error that points at this entry of the config. */
  readonly error: Refuse;
}

export const USE_AN_SQL_CORPUS =
  'fill the tables with your own script, by adding this under corpora: own: { kind: sql, file: seed.sql }';

/** Finds the column that each entry of `columns` names, and checks the entry's expression. */
export function parseColumnExpressions(
  { columns, configError }: Project,
  { tables }: Catalog,
): Map<Column, ColumnExpression> {
  const expressions = new Map<Column, ColumnExpression>();
  for (const [key, sql] of Object.entries(columns)) {
    const error: Refuse = (cause, help) => configError(['columns', key], `${key}: ${cause}`, help);
    const parts = key.replaceAll('"', '').split('.');
    const name = parts.pop() ?? '';
    const tableName = parts.join('.');
    if (!tableName) throw error('this names no table', 'write TABLE.COLUMN');

    const [table, other] = findByName(tables, tableName, (each) => [
      each.name,
      `${each.schema}.${each.name}`,
    ]);
    if (!table) throw error(`there is no table ${tableName}`, suggestName(tableName, tables, 'table'));
    if (other) throw error(`several schemas have a table ${tableName}`, `write ${table.schema}.${key}`);
    const [column] = findByName(table.columns, name, (each) => [each.name]);
    if (!column) {
      throw error(`${table.name} has no column ${name}`, suggestName(name, table.columns, 'column'));
    }
    if (column.generated) {
      throw error(
        'Postgres generates this column',
        'give expressions for the columns that it is computed from',
      );
    }
    checkExpression(sql, table, error);
    expressions.set(column, { sql, error });
  }
  return expressions;
}

/** Returns the line of config that gives a column this expression, to show in an error's help. */
export function columnConfigLine(table: Table, column: Column, sql: string, { tables }: Catalog): string {
  const isShared = tables.some((other) => other !== table && other.name === table.name);
  const key = `${isShared ? `${table.schema}.` : ''}${table.name}.${column.name}`;
  return `columns: { ${/^[\w.]+$/.test(key) ? key : JSON.stringify(key)}: ${JSON.stringify(sql)} }`;
}

function checkExpression(sql: string, table: Table, error: Refuse): void {
  let parsed;
  try {
    parsed = parseExpression(sql);
  } catch (thrown) {
    if (!(thrown instanceof AdvisorError)) throw thrown;
    throw error(thrown.message, `write one SQL expression; text needs its own quotes, as in "'live'"`);
  }
  const { script, node } = parsed;
  if (script.statements.length > 1) {
    throw error('this is more than one statement', 'write one SQL expression');
  }
  if (findNodes(node, 'SubLink').length > 0) return;
  const known = ['n', ...table.columns.map(({ name }) => name)];
  for (const { fields } of findNodes(node, 'ColumnRef')) {
    const name = lastNameOf(fields);
    if (known.includes(name)) continue;
    const help = didYouMean(name, known) ?? `if it is text, give it its own quotes: "'${name}'"`;
    throw error(`${table.name} has no column ${name}`, help);
  }
}

/** Finds the items with this name. If there are none, it ignores letter case. */
function findByName<T>(items: readonly T[], name: string, namesOfItem: (item: T) => string[]): T[] {
  const exact = items.filter((item) => namesOfItem(item).includes(name));
  return exact.length > 0
    ? exact
    : items.filter((item) => namesOfItem(item).some((each) => each.toLowerCase() === name.toLowerCase()));
}

function suggestName(name: string, items: readonly { name: string }[], noun: string): string {
  const names = items.map((item) => item.name);
  return didYouMean(name, names) ?? listChoices(names, noun);
}
