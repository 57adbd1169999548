// The tables that are seeded together, and how their rows are tied to each other by joins and foreign keys. A "mention"
// is one use of a table, so a table that is joined twice has two. The searched table is mention 0.
import { at, range, uniqueBy } from '../../core/index.js';
import {
  findJoinLinks,
  findJoinRoutes,
  flatColumnId,
  flatColumnNamed,
  flatColumnsIn,
  flatName,
  flattenOverTable,
  replaceFlatNames,
  SEARCHED_MENTION,
  type Column,
  type FlatColumn,
  type FlatCondition,
  type ForeignKey,
  type JoinLink,
  type Table,
  type TableMention,
} from '../../sql/index.js';

/** The tables that are seeded together: those that a statement reads, and the parents that they need. */
export interface JoinGraph {
  /** The mentions by number. A number is missing if its mention was merged with another that needs the same row. */
  readonly mentions: Map<number, TableMention>;
  readonly equal: EqualColumns;
  /** The equalities of the statement's joins, each pointing away from the searched table. */
  readonly links: readonly JoinLink[];
  /** The other conditions of the statement and its policies. */
  readonly conditions: readonly FlatCondition[];
  /** The flat SQL of each of the statement's scopes. */
  readonly scopes: readonly string[];
}

/** How the foreign keys of a graph's tables are met. */
export interface ForeignKeyPlan {
  /** The links from each referencing column to the column that it references. */
  readonly references: readonly JoinLink[];
  /** Nullable foreign key columns that nothing reads. They stay NULL, and so need no parent. */
  readonly unset: readonly FlatColumn[];
  /** Nullable foreign key columns that something reads. The solver decides whether each is set or NULL. */
  readonly optional: readonly FlatColumn[];
}

/** The sets of columns that joins and foreign keys make equal. */
class EqualColumns {
  private readonly sets = new Map<string, readonly FlatColumn[]>();

  /** Returns a column together with all columns that equal it. */
  of(ref: FlatColumn): readonly FlatColumn[] {
    return this.sets.get(flatColumnId(ref)) ?? [ref];
  }

  /** Whether any other column must equal this one. */
  isShared(ref: FlatColumn): boolean {
    return this.of(ref).length > 1;
  }

  has(a: FlatColumn, b: FlatColumn): boolean {
    return includesColumn(this.of(a), b);
  }

  add(a: FlatColumn, b: FlatColumn): void {
    const joined = uniqueBy([...this.of(a), ...this.of(b)], flatColumnId);
    for (const ref of joined) this.sets.set(flatColumnId(ref), joined);
  }
}

/** Builds the graph of a statement. Mentions that need the same row are merged, pair by pair, until none is left. */
export function buildJoinGraph(
  mentions: readonly TableMention[],
  conditions: readonly FlatCondition[],
  scopes: readonly string[],
): JoinGraph {
  const found = conditions.map(({ sql }) => (sql === undefined ? undefined : findJoinLinks(sql)));
  const links = found.flatMap((each) => each?.links ?? []);
  // For each mention, this is the number of the mention that it has been merged into, or else its own.
  let mergedInto = range(mentions.length);
  const renamed = (ref: FlatColumn): FlatColumn => ({ ...ref, mention: at(mergedInto, ref.mention) });
  const rewritten = (sql: string) =>
    replaceFlatNames(sql, ({ mention, column }) => flatName(at(mergedInto, mention), column));

  for (;;) {
    const equal = new EqualColumns();
    const merged = links.map(([a, b]): JoinLink => [renamed(a), renamed(b)]);
    for (const [a, b] of merged) equal.add(a, b);
    const distinct = new Map([...mentions.entries()].filter(([number]) => mergedInto[number] === number));
    const [duplicates] = [...distinct].flatMap((a) =>
      [...distinct].filter((b) => a[0] < b[0] && isSameRow(a, b, equal)).map((b) => [a[0], b[0]] as const),
    );
    if (duplicates) {
      const [kept, dropped] = duplicates;
      mergedInto = mergedInto.map((number) => (number === dropped ? kept : number));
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

/** Adds to the graph a mention of each parent table that its foreign keys need, and of those tables' parents. */
export function addParents(
  graph: JoinGraph,
  tables: readonly Table[],
  isRead: (ref: FlatColumn) => boolean,
): ForeignKeyPlan {
  const { mentions, equal } = graph;
  const references: JoinLink[] = [];
  const unset: FlatColumn[] = [];
  const optional: FlatColumn[] = [];
  const childOf = new Map<number, number>();
  /** Children share a parent whose key nothing reads, so that a diamond of foreign keys does not grow into a tree. */
  const shared = new Map<Table, number>();
  const matters = (ref: FlatColumn) =>
    equal.of(ref).some(isRead) || graph.links.flat().some((each) => equal.has(each, ref));

  const parentFor = (child: number, table: Table, from: readonly FlatColumn[]): number => {
    if (table === tableAt(graph, SEARCHED_MENTION)) return SEARCHED_MENTION;
    for (let each: number | undefined = child; each !== undefined; each = childOf.get(each)) {
      if (tableAt(graph, each) === table) return each;
    }
    const isUnread = !from.some(matters);
    const known = isUnread ? shared.get(table) : undefined;
    // Two foreign keys of one row, such as a sender and a recipient, may have to differ.
    const isTaken = references.some(([a, b]) => a.mention === child && b.mention === known);
    if (known !== undefined && !isTaken) return known;

    const added = Math.max(...mentions.keys()) + 1;
    mentions.set(added, { table, alias: table.name, by: 'join', inStatement: false });
    childOf.set(added, child);
    if (isUnread) shared.set(table, added);
    return added;
  };

  for (const [child, { table }] of mentions) {
    // The widest keys come first, since their parents also decide the columns of the narrower keys.
    for (const key of table.foreignKeys.toSorted((a, b) => b.columns.length - a.columns.length)) {
      const parentTable = tables.find(({ oid }) => oid === key.parent);
      if (!parentTable) continue;
      const from = key.columns.map((name) => flatColumnNamed(table, child, name));
      const linksTo = (parent: number) =>
        key.parentColumns.map((name, index): JoinLink => [
          at(from, index),
          flatColumnNamed(parentTable, parent, name),
        ]);
      const joined = [...mentions.keys()].find(
        (each) =>
          each !== child &&
          tableAt(graph, each) === parentTable &&
          isJoined(graph, parentTable, linksTo(each)),
      );

      const nullable = from.filter((ref) => !columnAt(graph, ref).notNull && !equal.isShared(ref));
      if (joined === undefined && (key.matchFull ? nullable.length === from.length : nullable.length > 0)) {
        const unread = nullable.filter(
          (ref) => !isRead(ref) && !isInOtherKey(table, key, columnAt(graph, ref).name),
        );
        if (unread.length >= (key.matchFull ? from.length : 1)) {
          unset.push(...unread);
          continue;
        }
        if (!key.matchFull || from.length === 1) optional.push(...nullable);
      }
      for (const [a, b] of linksTo(joined ?? parentFor(child, parentTable, from))) {
        equal.add(a, b);
        references.push([a, b]);
      }
    }
  }
  return { references, unset, optional };
}

export function tableAt({ mentions }: JoinGraph, mention: number): Table {
  const found = mentions.get(mention);
  if (!found) throw new RangeError(`there is no mention ${mention}`);
  return found.table;
}

export function columnAt(graph: JoinGraph, { mention, column }: FlatColumn): Column {
  return at(tableAt(graph, mention).columns, column);
}

export function isSameColumn(a: FlatColumn, b: FlatColumn): boolean {
  return flatColumnId(a) === flatColumnId(b);
}

export function includesColumn(refs: readonly FlatColumn[], ref: FlatColumn): boolean {
  return refs.some((each) => isSameColumn(each, ref));
}

export function columnsOfMention(table: Table, mention: number): FlatColumn[] {
  return table.columns.map((_, column) => ({ mention, column, path: [] }));
}

/** The columns of each unique index that is not partial. */
export function keysOfMention(table: Table, mention: number): FlatColumn[][] {
  return table.unique
    .filter(({ predicate }) => predicate === null)
    .map(({ parts }) => parts.flatMap((part) => flatColumnsIn(flattenOverTable(part, table, mention))));
}

/**
 * Whether two mentions of a table need the same row. They do if they are joined on a whole unique key. They also do
 * if one comes from a policy and has the same joins as the other, since policies tend to repeat each other and the
 * statement. That second rule excludes the statement's own mentions, because two EXISTS may want two rows.
 */
function isSameRow(
  [a, first]: [number, TableMention],
  [b, second]: [number, TableMention],
  equal: EqualColumns,
): boolean {
  if (first.table !== second.table) return false;
  const isEqualInBoth = (ref: FlatColumn) => equal.has({ ...ref, mention: a }, { ...ref, mention: b });
  const linked = [a, b]
    .flatMap((each) => columnsOfMention(first.table, each))
    .filter((ref) => equal.isShared(ref));
  const repeats =
    !(first.inStatement && second.inStatement) && linked.length > 0 && linked.every(isEqualInBoth);
  return repeats || keysOfMention(first.table, a).some((key) => key.every(isEqualInBoth));
}

/** Whether the statement already joins a mention as this key's parent. A shared tenant column alone is not enough. */
function isJoined(graph: JoinGraph, parent: Table, links: readonly JoinLink[]): boolean {
  const met = links.filter(([a, b]) => graph.equal.has(a, b));
  const isLast = (link: JoinLink) =>
    link === links.findLast(([, b]) => !isInOtherKey(parent, undefined, columnAt(graph, b).name));
  return met.length === links.length || met.some(isLast);
}

function isInOtherKey(table: Table, key: ForeignKey | undefined, name: string): boolean {
  return table.foreignKeys.some((other) => other !== key && other.columns.includes(name));
}
