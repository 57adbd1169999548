// Translates a `scope:` expression of the config, which may name columns of joined tables, into flat SQL, and
// from there into SQL that can be selected from the searched table.
import type { ColumnRef } from 'libpg-query';
import { at } from '../../core/index.js';
import { namesOf } from '../syntax/parse.js';
import { identifier, literal } from '../terms/print.js';
import {
  findJoinLinks,
  findJoinRoutes,
  flatColumnNamed,
  flatColumnsIn,
  flatName,
  replaceFlatNames,
  SEARCHED_MENTION,
  type FlatColumn,
} from './flat-sql.js';
import { flattenExpression, tryFlatten } from './flatten.js';
import type { WideRow } from './wide-row.js';

/** Returns a scope expression as flat SQL. An unqualified name is a column of the first table that has it. */
export function flatScope(
  expression: string,
  row: WideRow,
  searchPath: readonly string[],
): string | undefined {
  const findColumn = (name = '', qualifier?: string) => {
    const owners = [...row.mentions.entries()].filter(([, { table }]) =>
      table.columns.some((column) => column.name === name),
    );
    const owner =
      owners.find(([, { alias }]) => alias === (qualifier ?? alias)) ??
      owners.find(([, { table }]) => table.name === qualifier);
    if (!owner) return undefined;
    const [mention, { table }] = owner;
    return flatName(mention, flatColumnNamed(table, mention, name).column);
  };
  const column = ({ fields }: ColumnRef) => findColumn(...namesOf(fields).reverse());
  // YAML drops the quotes around "tenantId", so the text is first tried as a case-sensitive name.
  const named =
    findColumn(expression) ??
    (/^\w+\.\w+$/.test(expression) ? findColumn(...expression.split('.').reverse()) : undefined);
  return (
    named ??
    tryFlatten(() => flattenExpression(expression, { column, searchPath, ctes: [], expanding: [] }, row))
  );
}

/**
 * Rewrites flat SQL as an expression over the searched table. It reaches other tables through a correlated
 * subquery, and returns undefined if no chain of equalities leads to one of them.
 */
export function selectableSql(flat: string, row: WideRow): string | undefined {
  const tableAt = (mention: number) => at(row.mentions, mention).table;
  const columnAt = ({ mention, column }: FlatColumn) => at(tableAt(mention).columns, column);
  const columns = flatColumnsIn(flat);
  if (columns.some(({ column }) => column < 0)) return undefined;
  if (columns.every(({ mention }) => mention === SEARCHED_MENTION)) {
    return replaceFlatNames(flat, (column) => identifier(columnAt(column).name));
  }

  const links = row.conditions.flatMap(({ sql }) => (sql === undefined ? [] : findJoinLinks(sql).links));
  const routes = findJoinRoutes(links);
  const needed = new Set([SEARCHED_MENTION, ...columns.map(({ mention }) => mention)]);
  for (const mention of needed) {
    const previous = routes.get(mention);
    if (previous === undefined) return undefined;
    needed.add(previous);
  }

  const aliasFor = (mention: number) =>
    mention === SEARCHED_MENTION ? tableAt(mention).sqlName : `joined_${mention}`;
  const valueSql = (column: FlatColumn) => {
    const sql = `${aliasFor(column.mention)}.${identifier(columnAt(column).name)}`;
    return column.path.length > 0 ? `(${sql} #>> ARRAY[${column.path.map(literal).join(', ')}])` : sql;
  };
  const tables = [...needed].slice(1).map((each) => `${tableAt(each).sqlName} AS ${aliasFor(each)}`);
  const equalities = links
    .filter((link) => link.every(({ mention }) => needed.has(mention)))
    .map((link) => {
      const [leftType, rightType] = link.map((column) => columnAt(column).type.replace(/^int\d$/, 'int'));
      return link.map((column) => valueSql(column) + (leftType === rightType ? '' : '::text')).join(' = ');
    });
  // A row may be in several scopes, as when its team has many members. Any of them can see it, so the least
  // is taken.
  return `(SELECT ${replaceFlatNames(flat, valueSql)} FROM ${tables.join(', ')} WHERE ${equalities.join(' AND ')} ORDER BY 1 LIMIT 1)`;
}
