import { at, range, uniqueBy } from '../../core/index.js';
import {
  findJoinLinks,
  findJoinRoutes,
  flatColumnsIn,
  flatName,
  flattenOverTable,
  replaceFlatNames,
  type Column,
  type FlatColumn,
  type FlatCondition,
  type JoinLink,
  type Table,
  type TableMention,
} from '../../sql/index.js';
import { EqualPlaces } from './equal-places.js';

/** The tables that are seeded together: those that a statement reads, and the parents that they need. */
export interface JoinGraph {
  /** By their numbers, of which some are missing: two mentions of the same row have become one. */
  readonly mentions: Map<number, TableMention>;
  readonly equal: EqualPlaces;
  /** The statement's joins, each leading away from the searched table. */
  readonly links: readonly JoinLink[];
  /** All else that it asks. */
  readonly conditions: readonly FlatCondition[];
  /** The flat SQL of each of its scopes. */
  readonly scopes: readonly string[];
}

export function buildJoinGraph(
  mentions: readonly TableMention[],
  conditions: readonly FlatCondition[],
  scopes: readonly string[],
): JoinGraph {
  const found = conditions.map(({ sql }) => (sql === undefined ? undefined : findJoinLinks(sql)));
  const links = found.flatMap((each) => each?.links ?? []);
  const same = range(mentions.length);
  const renamed = (place: FlatColumn): FlatColumn => ({ ...place, mention: at(same, place.mention) });
  const rewritten = (sql: string) =>
    replaceFlatNames(sql, ({ mention, column }) => flatName(at(same, mention), column));

  for (;;) {
    const equal = new EqualPlaces();
    const merged = links.map(([a, b]): JoinLink => [renamed(a), renamed(b)]);
    for (const [a, b] of merged) equal.add(a, b);
    const distinct = new Map([...mentions.entries()].filter(([number]) => same[number] === number));
    const [twins] = [...distinct].flatMap((a) =>
      [...distinct].filter((b) => a[0] < b[0] && isSameRow(a, b, equal)).map((b) => [a[0], b[0]] as const),
    );
    if (twins) {
      same.forEach((number, index) => (same[index] = number === twins[1] ? twins[0] : number));
      continue;
    }

    const order = [...findJoinRoutes(merged).keys()];
    const rest = conditions
      .filter((_, index) => !found[index]?.isLink)
      .map((each) => ({ ...each, sql: each.sql && rewritten(each.sql) }));
    return {
      mentions: distinct,
      equal,
      links: merged
        .filter(([a, b]) => a.mention !== b.mention)
        .map(([a, b]) => (order.indexOf(a.mention) > order.indexOf(b.mention) ? [b, a] : [a, b])),
      conditions: uniqueBy(rest, ({ text, sql, outer }) => `${String(outer)} ${sql ?? text}`),
      scopes: scopes.map(rewritten),
    };
  }
}

export function tableAt({ mentions }: JoinGraph, mention: number): Table {
  const found = mentions.get(mention);
  if (!found) throw new RangeError(`there is no mention ${mention}`);
  return found.table;
}

export function columnAt(graph: JoinGraph, { mention, column }: FlatColumn): Column {
  return at(tableAt(graph, mention).columns, column);
}

export function placesOfColumns(table: Table, mention: number): FlatColumn[] {
  return table.columns.map((_, column) => ({ mention, column, path: [] }));
}

/** The columns of each unique index that covers every row. */
export function placesOfKeys(table: Table, mention: number): FlatColumn[][] {
  return table.unique
    .filter(({ predicate }) => predicate === null)
    .map(({ parts }) => parts.flatMap((part) => flatColumnsIn(flattenOverTable(part, table, mention))));
}

/** Policies tend to repeat each other and the statement. Two EXISTS in the statement may want two rows. */
function isSameRow(
  [a, first]: [number, TableMention],
  [b, second]: [number, TableMention],
  equal: EqualPlaces,
): boolean {
  if (first.table !== second.table) return false;
  const isShared = (place: FlatColumn) => equal.has({ ...place, mention: a }, { ...place, mention: b });
  const linked = [a, b]
    .flatMap((each) => placesOfColumns(first.table, each))
    .filter((place) => equal.of(place).length > 1);
  const repeats = !(first.inStatement && second.inStatement) && linked.length > 0 && linked.every(isShared);
  return repeats || placesOfKeys(first.table, a).some((key) => key.every(isShared));
}
