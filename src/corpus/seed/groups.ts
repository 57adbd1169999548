// Works out which seeded tables get one row for each searched row, and which are parents that many rows share.
import { groupBy, minBy, unique } from '../../core/index.js';
import {
  findJoinRoutes,
  flatName,
  flattenOverTable,
  ROW_PRESENT_COLUMN,
  SEARCHED_MENTION,
} from '../../sql/index.js';
import { columnsOfMention } from './join-graph.js';
import type { RowLayout, Slot } from './layout.js';

/** Values that must differ between a mention's rows: a unique index, or the columns that the mention is joined by. */
export interface UniqueKey {
  readonly name: string;
  readonly mention: number;
  /** The key's columns or expressions, as flat SQL. */
  readonly parts: readonly string[];
  readonly predicate: string | null;
  readonly nullsDistinct: boolean;
  readonly slots: readonly Slot[];
}

/** Mentions whose rows correspond one to one. They get their rows together, under one row number. */
export interface TableGroup {
  readonly mentions: readonly number[];
  readonly slots: readonly Slot[];
  /** The groups that this one depends on, directly or not. Each of its rows belongs to one row of each of them. */
  readonly ancestors: readonly TableGroup[];
}

export function findUniqueKeys(layout: RowLayout): UniqueKey[] {
  const { mentions, links } = layout.graph;
  const routes = findJoinRoutes(links);
  const joins = [...mentions].flatMap(([mention, { table }]) => {
    const parts = links.flatMap(([, to]) =>
      to.mention === mention && to.path.length === 0 ? flatName(mention, to.column) : [],
    );
    // A table that nothing joins gets an empty key, which means that it has one row for the whole corpus.
    const isUnjoined = !routes.has(mention) && layout.mayBeAbsent(mention);
    if (mention === SEARCHED_MENTION || (parts.length === 0 && !isUnjoined)) return [];
    return { name: `the join to ${table.name}`, mention, parts, predicate: null, nullsDistinct: true };
  });
  const indexes = [...mentions].flatMap(([mention, { table }]) =>
    table.unique.map(({ name, parts, predicate, nullsDistinct }) => ({
      name,
      mention,
      parts: parts.map((part) => flattenOverTable(part, table, mention)),
      predicate: predicate && flattenOverTable(predicate, table, mention),
      nullsDistinct,
    })),
  );
  return [...joins, ...indexes].map((key) => ({
    ...key,
    slots: unique(key.parts.flatMap((part) => layout.slotsIn(part))),
  }));
}

/**
 * Groups the mentions, with ancestors before their descendants. A key that has no slot of its own can be unique
 * only if each row has its own parent, so its table joins that parent's group. The same is done for the `oneToOne`
 * keys, which the solver could not otherwise make unique.
 */
export function groupTables(
  layout: RowLayout,
  keys: readonly UniqueKey[],
  given: readonly Slot[],
  oneToOne: readonly UniqueKey[],
): TableGroup[] {
  const { mentions, links } = layout.graph;
  const slotsByMention = new Map<number, Slot[]>();
  for (const [mention, { table }] of mentions) {
    const refs = [{ mention, column: ROW_PRESENT_COLUMN, path: [] }, ...columnsOfMention(table, mention)];
    slotsByMention.set(mention, unique(refs.flatMap((ref) => layout.slotsAt(ref))));
  }
  const owningMentions = (slots: readonly Slot[]) =>
    slots.filter((slot) => slot.kind === 'value' && !given.includes(slot)).map(({ owner }) => owner.mention);
  // An edge leads from a mention to one that it depends on. Mentions that reach each other form a group.
  const edges = [
    ...[...links, ...layout.parents.references].map(([from, to]) => [from.mention, to.mention] as const),
    ...[...slotsByMention].flatMap(([mention, slots]) =>
      owningMentions(slots).map((owner) => [mention, owner] as const),
    ),
  ];
  const reachableFrom = (start: number) => {
    const reached = new Set([start]);
    for (const each of reached) for (const [from, to] of edges) if (from === each) reached.add(to);
    return reached;
  };

  for (const key of keys) {
    const owners = owningMentions(key.slots).filter(
      (owner) => owner !== key.mention || !oneToOne.includes(key),
    );
    if (owners.length === 0 || owners.some((owner) => reachableFrom(owner).has(key.mention))) continue;
    edges.push([minBy(owners, (owner) => -reachableFrom(owner).size), key.mention]);
  }

  const groups: TableGroup[] = [];
  const ancestorsFirst = [...mentions.keys()].sort((a, b) => reachableFrom(a).size - reachableFrom(b).size);
  for (const members of groupBy(ancestorsFirst, (mention) => [...reachableFrom(mention)].sort().join())) {
    const reached = reachableFrom(members[0]);
    groups.push({
      mentions: members,
      slots: unique(members.flatMap((mention) => slotsByMention.get(mention) ?? [])),
      ancestors: groups.filter((group) => group.mentions.some((mention) => reached.has(mention))),
    });
  }
  return groups;
}

/** Returns a mention's group, followed by that group's ancestors. */
export function groupAndAncestors(groups: readonly TableGroup[], mention: number): TableGroup[] {
  return groups
    .filter(({ mentions }) => mentions.includes(mention))
    .flatMap((group) => [group, ...group.ancestors]);
}
