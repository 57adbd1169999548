import { groupBy, minBy, unique } from '../../core/index.js';
import {
  findJoinRoutes,
  flatName,
  flattenOverTable,
  ROW_PRESENT_COLUMN,
  SEARCHED_MENTION,
} from '../../sql/index.js';
import { placesOfColumns } from './graph.js';
import type { RowLayout, Slot } from './layout.js';

/** Values that tell a mention's rows apart: a unique index, or the columns that it is joined by. */
export interface UniqueKey {
  readonly name: string;
  readonly mention: number;
  /** As flat SQL. */
  readonly parts: readonly string[];
  readonly predicate: string | null;
  readonly nullsDistinct: boolean;
  readonly slots: readonly Slot[];
}

/** Mentions that are one to one: they get their rows together, under one number. */
export interface TableGroup {
  readonly mentions: readonly number[];
  readonly slots: readonly Slot[];
  /** The other groups of which each of its rows has one row. */
  readonly above: readonly TableGroup[];
}

export function findUniqueKeys(layout: RowLayout): UniqueKey[] {
  const { mentions, links } = layout.graph;
  const routes = findJoinRoutes(links);
  const joins = [...mentions]
    .filter(([mention]) => mention !== SEARCHED_MENTION)
    .flatMap(([mention, { table }]) => {
      const parts = links.flatMap(([, to]) =>
        to.mention === mention && to.path.length === 0 ? flatName(mention, to.column) : [],
      );
      // A table that nothing joins has no key but the empty one: it has one row for all.
      const isLoose = !routes.has(mention) && layout.mayBeAbsent(mention);
      const name = `the join to ${table.name}`;
      return parts.length > 0 || isLoose
        ? { name, mention, parts, predicate: null, nullsDistinct: true }
        : [];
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
 * Groups the mentions, those highest above the searched table first. A key with no value of its own,
 * or a `tight` one, can only tell rows apart if each has a parent to itself.
 */
export function groupTables(
  layout: RowLayout,
  keys: readonly UniqueKey[],
  given: readonly Slot[],
  tight: readonly UniqueKey[],
): TableGroup[] {
  const { mentions, links } = layout.graph;
  const slotsOf = new Map(
    [...mentions].map(([mention, { table }]) => [
      mention,
      unique(
        [{ mention, column: ROW_PRESENT_COLUMN, path: [] }, ...placesOfColumns(table, mention)].flatMap(
          (place) => layout.slotsAt(place),
        ),
      ),
    ]),
  );
  const homesOf = (slots: readonly Slot[]) =>
    slots.filter((slot) => slot.kind === 'value' && !given.includes(slot)).map(({ home }) => home.mention);
  const edges = [
    ...[...links, ...layout.parents.references].map(([from, to]) => [from.mention, to.mention] as const),
    ...[...slotsOf].flatMap(([mention, slots]) => homesOf(slots).map((home) => [mention, home] as const)),
  ];
  const reach = (start: number) => {
    const reached = new Set([start]);
    for (const each of reached) for (const [from, to] of edges) if (from === each) reached.add(to);
    return reached;
  };

  for (const key of keys) {
    const homes = homesOf(key.slots).filter((home) => home !== key.mention || !tight.includes(key));
    if (homes.length === 0 || homes.some((home) => reach(home).has(key.mention))) continue;
    edges.push([minBy(homes, (home) => -reach(home).size), key.mention]);
  }

  const groups: TableGroup[] = [];
  const highestFirst = [...mentions.keys()].sort((a, b) => reach(a).size - reach(b).size);
  for (const members of groupBy(highestFirst, (mention) => [...reach(mention)].sort().join())) {
    groups.push({
      mentions: members,
      slots: unique(members.flatMap((mention) => slotsOf.get(mention) ?? [])),
      above: groups.filter((group) => group.mentions.some((mention) => reach(members[0]).has(mention))),
    });
  }
  return groups;
}

/** A mention's group, and those above it. */
export function groupAndAncestors(groups: readonly TableGroup[], mention: number): TableGroup[] {
  return groups
    .filter(({ mentions }) => mentions.includes(mention))
    .flatMap((group) => [group, ...group.above]);
}
