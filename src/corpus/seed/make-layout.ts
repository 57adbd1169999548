import {
  findColumnReads,
  flatColumnId,
  flatName,
  flattenOverTable,
  SEARCHED_MENTION,
  type Column,
  type FlatColumn,
  type Table,
} from '../../sql/index.js';
import { definitionsOf } from './definitions.js';
import { columnAt, tableAt, type JoinGraph } from './graph.js';
import { RowLayout } from './layout.js';
import type { SeedContext } from './model.js';
import { addParents } from './parents.js';

/** Adds the parents that a graph needs, and settles which columns are given, follow from others or are free. */
export function makeLayout(graph: JoinGraph, source: Column, context: SeedContext): RowLayout {
  const { catalog, settled, file = [], copying } = context;
  const known = new Map<Table, Map<Column, string>>();
  const definitionsIn = (table: Table) => {
    const definitions = known.get(table) ?? definitionsOf(table, settled, [source, ...file]);
    known.set(table, definitions);
    return definitions;
  };
  const ownSql = (mention: number) => {
    const table = tableAt(graph, mention);
    const indexed = table.unique.flatMap(({ parts }) => parts.filter((part) => part.includes('(')));
    return [...table.checks, ...table.bounds, ...indexed, ...definitionsIn(table).values()].map((sql) =>
      flattenOverTable(sql, table, mention),
    );
  };
  const asked = [...graph.conditions.flatMap(({ sql }) => sql ?? []), ...graph.scopes];
  const isGiven = (place: FlatColumn) => [...settled.keys(), ...file].includes(columnAt(graph, place));
  const isRead = (place: FlatColumn) =>
    isGiven(place) ||
    [...asked, ...ownSql(place.mention)].some((sql) => sql.includes(flatName(place.mention, place.column)));

  const parents = addParents(
    graph,
    catalog.tables.filter((table) => !copying?.among.includes(table)),
    isRead,
  );
  const places = [
    ...[...asked, ...[...graph.mentions.keys()].flatMap(ownSql)].flatMap(findColumnReads),
    ...graph.links.flat(),
  ];
  const wholeScopes = graph.scopes.flatMap(findColumnReads).map(flatColumnId);
  const flats = new Map<string, string | undefined>();
  return new RowLayout(graph, parents, {
    vector: {
      mention: SEARCHED_MENTION,
      column: tableAt(graph, SEARCHED_MENTION).columns.indexOf(source),
      path: [],
    },
    isGiven,
    paths: places
      .filter((place) => place.path.length > 0 && !wholeScopes.includes(flatColumnId({ ...place, path: [] })))
      .map(({ mention, column, path }) => ({ mention, column, path })),
    definitionOf(place) {
      if (!flats.has(flatColumnId(place))) {
        const table = tableAt(graph, place.mention);
        const sql = definitionsIn(table).get(columnAt(graph, place));
        flats.set(flatColumnId(place), sql && flattenOverTable(sql, table, place.mention));
      }
      return flats.get(flatColumnId(place));
    },
  });
}
