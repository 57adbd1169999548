import { at } from '../../core/index.js';
import {
  flatColumnNamed,
  SEARCHED_MENTION,
  type FlatColumn,
  type ForeignKey,
  type JoinLink,
  type Table,
} from '../../sql/index.js';
import { columnAt, tableAt, type JoinGraph } from './graph.js';

/** How the foreign keys of a graph's tables are met. */
export interface ForeignKeyPlan {
  /** From each referring column to the one that it refers to. */
  readonly references: readonly JoinLink[];
  /** Columns that stay NULL, because nothing reads them and so they need no parent. */
  readonly unset: readonly FlatColumn[];
  /** Columns that a condition may want to be NULL or not. */
  readonly optional: readonly FlatColumn[];
}

/** Adds to the graph a mention of each parent that its tables need, and of their parents. */
export function addParents(
  graph: JoinGraph,
  tables: readonly Table[],
  isRead: (place: FlatColumn) => boolean,
): ForeignKeyPlan {
  const { mentions, equal } = graph;
  const [references, unset, optional]: [JoinLink[], FlatColumn[], FlatColumn[]] = [[], [], []];
  const children = new Map<number, number>();
  /** Parents that nothing reads can be shared, which keeps a diamond from growing into a tree. */
  const shared = new Map<Table, number>();
  const matters = (place: FlatColumn) =>
    equal.of(place).some(isRead) || graph.links.flat().some((each) => equal.has(each, place));

  const parentFor = (child: number, table: Table, from: readonly FlatColumn[]): number => {
    if (table === tableAt(graph, SEARCHED_MENTION)) return SEARCHED_MENTION;
    for (let each: number | undefined = child; each !== undefined; each = children.get(each)) {
      if (tableAt(graph, each) === table) return each;
    }
    const isPlain = !from.some(matters);
    const known = isPlain ? shared.get(table) : undefined;
    // Two keys of one row, such as a sender and a recipient, may have to differ.
    const isTaken = references.some(([a, b]) => a.mention === child && b.mention === known);
    if (known !== undefined && !isTaken) return known;

    const added = Math.max(...mentions.keys()) + 1;
    mentions.set(added, { table, alias: table.name, by: 'join', inStatement: false });
    children.set(added, child);
    if (isPlain) shared.set(table, added);
    return added;
  };

  for (const [child, { table }] of mentions) {
    // The widest keys come first, since their parents say what the narrower ones' columns hold.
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

      const nullable = from.filter(
        (place) => !columnAt(graph, place).notNull && equal.of(place).length === 1,
      );
      if (joined === undefined && (key.matchFull ? nullable.length === from.length : nullable.length > 0)) {
        const idle = nullable.filter(
          (place) => !isRead(place) && !isInOtherKey(table, key, columnAt(graph, place).name),
        );
        if (idle.length >= (key.matchFull ? from.length : 1)) {
          unset.push(...idle);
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

/** Whether a mention is the parent already. A shared tenant column alone does not make it so. */
function isJoined(graph: JoinGraph, parent: Table, links: readonly JoinLink[]): boolean {
  const met = links.filter(([a, b]) => graph.equal.has(a, b));
  const isLast = (link: JoinLink) =>
    link === links.findLast(([, b]) => !isInOtherKey(parent, undefined, columnAt(graph, b).name));
  return met.length === links.length || met.some(isLast);
}

function isInOtherKey(table: Table, key: ForeignKey | undefined, name: string): boolean {
  return table.foreignKeys.some((other) => other !== key && other.columns.includes(name));
}
