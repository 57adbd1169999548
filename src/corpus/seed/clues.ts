import { methodOfSetting, unique } from '../../core/index.js';
import {
  findColumnReads,
  findNodes,
  flatColumnId,
  flattenOverTable,
  namesOf,
  parseArrayLiteral,
  parseExpression,
  resolveFlatColumn,
  SEARCHED_MENTION,
} from '../../sql/index.js';
import { splitChecks } from './definitions.js';
import { columnAt, tableAt } from './graph.js';
import type { RowLayout, Slot } from './layout.js';
import type { SeedModel } from './model.js';
import type { ValueHints } from './options.js';
import { constantsIn, wordsIn } from './words.js';

/** Gathers what the statement and the schema say of each slot. */
export function collectHints({
  layout,
  filters,
  keys,
  existing,
  query,
  catalog,
}: SeedModel): (slot: Slot) => ValueHints {
  const { graph } = layout;
  const settings = query.innerSetup.settings.flatMap(({ name, value }) =>
    typeof value === 'string' && name.includes('.') && !methodOfSetting(name) ? value : [],
  );
  const hearsay = { helpers: catalog.helpers, settings };
  const tables = [...graph.mentions];
  const bounds = tables.flatMap(([mention, { table }]) =>
    table.bounds.map((sql) => flattenOverTable(sql, table, mention)),
  );
  const own = tables.flatMap(([mention, { table }]) =>
    [...splitChecks(table), ...table.columns.flatMap(({ generated }) => generated ?? [])].map((sql) =>
      flattenOverTable(sql, table, mention),
    ),
  );
  const conditions = [...filters.map(({ sql }) => sql), ...own, ...bounds].map((sql) => ({
    sql,
    slots: layout.slotsIn(sql),
  }));
  const inScopes = graph.scopes.flatMap((scope) => layout.slotsIn(scope));

  return (slot) => {
    const places = graph.equal.of(slot.home).filter(({ path }) => path.length === 0);
    const reading = conditions.filter(({ slots }) => slots.includes(slot)).map(({ sql }) => sql);
    const domainChecks = places.flatMap((place) => columnAt(graph, place).domainChecks);
    const rows = existing.get(tableAt(graph, slot.home.mention))?.rows ?? 0;
    return {
      words: unique([...reading, ...domainChecks].flatMap((sql) => wordsIn(sql, hearsay))),
      sought: reading
        .flatMap(findColumnReads)
        .flatMap((place) => (flatColumnId(place) === flatColumnId(slot.home) && place.sought) || []),
      landings: unique(bounds.flatMap((sql) => valuesComparedWith(slot, sql, ['=', '>='], layout))),
      existing: unique(
        places.flatMap(
          (place) => existing.get(tableAt(graph, place.mention))?.values.get(columnAt(graph, place)) ?? [],
        ),
      ),
      isLookup: rows > 1 && slot.home.mention !== SEARCHED_MENTION && places.length > 1,
      scopes: inScopes.includes(slot) || reading.length === 0 ? [] : graph.scopes,
      isKey: places.length > 1 || keys.some(({ slots }) => slots.includes(slot)),
      isRead: reading.length + domainChecks.length > 0,
    };
  };
}

/** The constants that flat SQL compares a slot with, by one of some operators. */
export function valuesComparedWith(
  slot: Slot,
  sql: string,
  operators: readonly string[],
  layout: RowLayout,
): string[] {
  return findNodes(parseExpression(sql).node, 'A_Expr').flatMap(({ name, lexpr, rexpr }) => {
    const places = findNodes(lexpr, 'ColumnRef').flatMap((reference) => resolveFlatColumn(reference) ?? []);
    const isIt =
      places.some((place) => layout.slotsAt(place).includes(slot)) &&
      slot.home.path.every((key) => constantsIn(lexpr).includes(key));
    const values = isIt && operators.includes(namesOf(name).join()) ? constantsIn(rexpr) : [];
    return values.flatMap((value) =>
      parseArrayLiteral(value).length > 0 ? parseArrayLiteral(value) : value,
    );
  });
}
