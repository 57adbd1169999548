// How to tell which rows of a large joined table the sampled rows lead to.
import { at, uniqueBy } from '../../core/index.js';
import {
  findJoinLinks,
  findJoinRoutes,
  identifier,
  SEARCHED_MENTION,
  type FlatColumn,
  type JoinLink,
  type Table,
  type WideRow,
} from '../../sql/index.js';
import { isTextual } from '../seed/filler.js';

/** A join to a table: its columns, and those that they must equal. */
export interface JoinPath {
  readonly columns: readonly string[];
  readonly from: readonly string[];
  /** The table that has those, and the way to it. Absent for the searched table. */
  readonly via?: { readonly sqlName: string; readonly route: JoinPath };
}

/** `uses` is how often the table is named. Undefined unless each of those is a plain equality join. */
export function routesTo(table: Table, row: WideRow, uses: number): JoinPath[] | undefined {
  const tableOf = (mention: number) => at(row.mentions, mention).table;
  const columnAt = ({ mention, column }: FlatColumn) => at(tableOf(mention).columns, column);
  const familyOf = (place: FlatColumn) =>
    isTextual(columnAt(place)) ? 'text' : columnAt(place).type.replace(/^int\d$/, 'int');
  const isPlain = ([a, b]: JoinLink) =>
    [a, b].every(({ column, path }) => column >= 0 && path.length === 0) && familyOf(a) === familyOf(b);
  // An equality under an OR, or one that NULL meets, leaves other rows in play.
  const links = row.conditions
    .flatMap(({ sql }) => (sql === undefined || /\bdistinct\b/i.test(sql) ? [] : findJoinLinks(sql)))
    .flatMap(({ links, isLink }) => (isLink ? links.filter(isPlain) : []));
  const before = findJoinRoutes(links);

  const routeTo = (mention: number): JoinPath => {
    const previous = before.get(mention) ?? SEARCHED_MENTION;
    const own = links
      .flatMap(([a, b]): JoinLink[] => [
        [a, b],
        [b, a],
      ])
      .filter(([a, b]) => a.mention === previous && b.mention === mention);
    return {
      columns: own.map(([, to]) => columnAt(to).name),
      from: own.map(([from]) => columnAt(from).name),
      via:
        previous === SEARCHED_MENTION
          ? undefined
          : { sqlName: tableOf(previous).sqlName, route: routeTo(previous) },
    };
  };
  const mentions = row.mentions.flatMap((each, mention) => (each.table === table ? mention : []));
  const isKnown = mentions.length >= uses && mentions.every((mention) => before.has(mention));
  return isKnown ? mentions.map(routeTo) : undefined;
}

/** A condition on the joined table's rows. `sampled` gives the values in a column of the searched table. */
export function joinPathCondition(
  routes: readonly JoinPath[],
  sampled: (column: string) => readonly string[],
): { sql: string; values: (readonly string[])[] } {
  const values: (readonly string[])[] = [];
  const listOf = (names: readonly string[]) => names.map(identifier).join(', ');
  const sqlOf = ({ columns, from, via }: JoinPath): string =>
    via
      ? `(${listOf(columns)}) IN (SELECT ${listOf(from)} FROM ${via.sqlName} WHERE ${sqlOf(via.route)})`
      : columns
          .map((name, index) => `${identifier(name)} = ANY ($${values.push(sampled(at(from, index)))})`)
          .join(' AND ');
  const distinct = uniqueBy(routes, (route) => JSON.stringify(route));
  return { sql: distinct.map(sqlOf).join(' OR '), values };
}
