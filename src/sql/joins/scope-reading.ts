import type { ColumnRef } from 'libpg-query';
import { AdvisorError, at } from '../../core/index.js';
import { namesOf } from '../parse.js';
import { identifier, literal } from '../quote.js';
import {
  flatColumnNamed,
  flatColumnsIn,
  flatName,
  replaceFlatNames,
  SEARCHED_MENTION,
  type FlatColumn,
} from './flat.js';
import { flatten, NotFollowed } from './flatten.js';
import { findJoinLinks, findJoinRoutes } from './places.js';
import type { WideRow } from './wide-row.js';

/** A `scope:` of the config as flat SQL. A bare name is a column of the first table that has it. */
export function flatScope(
  expression: string,
  row: WideRow,
  searchPath: readonly string[],
): string | undefined {
  const find = (name = '', qualifier?: string) => {
    const candidates = [...row.mentions.entries()].filter(([, { table }]) =>
      table.columns.some((column) => column.name === name),
    );
    const found =
      candidates.find(([, { alias }]) => alias === (qualifier ?? alias)) ??
      candidates.find(([, { table }]) => table.name === qualifier);
    return found && flatName(found[0], flatColumnNamed(found[1].table, found[0], name).column);
  };
  const column = ({ fields }: ColumnRef) => find(...namesOf(fields).reverse());
  // YAML drops the quotes around "tenantId", so a name as it stands comes first.
  const named =
    find(expression) ??
    (/^\w+\.\w+$/.test(expression) ? find(...expression.split('.').reverse()) : undefined);
  try {
    return named ?? flatten(expression, { column, searchPath, ctes: [], within: [] }, row);
  } catch (error) {
    if (error instanceof NotFollowed || error instanceof AdvisorError) return undefined;
    throw error;
  }
}

/** SQL over the searched table alone for flat SQL. Other tables are reached by a correlated subquery. */
export function selectableSql(flat: string, row: WideRow): string | undefined {
  const columnAt = ({ mention, column }: FlatColumn) => at(at(row.mentions, mention).table.columns, column);
  if (flatColumnsIn(flat).some(({ column }) => column < 0)) return undefined;
  if (flatColumnsIn(flat).every(({ mention }) => mention === SEARCHED_MENTION)) {
    return replaceFlatNames(flat, (place) => identifier(columnAt(place).name));
  }

  const links = row.conditions.flatMap(({ sql }) => (sql === undefined ? [] : findJoinLinks(sql).links));
  const routes = findJoinRoutes(links);
  const needed = new Set([SEARCHED_MENTION, ...flatColumnsIn(flat).map(({ mention }) => mention)]);
  for (const mention of needed) needed.add(routes.get(mention) ?? -1);
  if (needed.has(-1)) return undefined;

  const aliasOf = (mention: number) =>
    mention === SEARCHED_MENTION ? at(row.mentions, SEARCHED_MENTION).table.sqlName : `joined_${mention}`;
  const valueAt = (place: FlatColumn) => {
    const column = `${aliasOf(place.mention)}.${identifier(columnAt(place).name)}`;
    return place.path.length > 0 ? `(${column} #>> ARRAY[${place.path.map(literal).join(', ')}])` : column;
  };
  const tables = [...needed]
    .slice(1)
    .map((each) => `${at(row.mentions, each).table.sqlName} AS ${aliasOf(each)}`);
  const equalities = links
    .filter((link) => link.every(({ mention }) => needed.has(mention)))
    .map((link) => {
      const [left, right] = link.map((place) => columnAt(place).type.replace(/^int\d$/, 'int'));
      return link.map((place) => valueAt(place) + (left === right ? '' : '::text')).join(' = ');
    });
  // A row may have several, as when its team has many members. Any one of them can see it.
  return `(SELECT ${replaceFlatNames(flat, valueAt)} FROM ${tables.join(', ')} WHERE ${equalities.join(' AND ')} ORDER BY 1 LIMIT 1)`;
}
