// Collects hints about which values of a slot are likely to pass, or just fail, the conditions that read it.
import { methodOfSetting, unique } from '../../core/index.js';
import {
  findColumnReads,
  findNodes,
  flattenOverTable,
  helpersNamed,
  namesOf,
  parseArrayLiteral,
  parseExpression,
  readConstant,
  resolveFlatColumn,
  SEARCHED_MENTION,
  tryParseJson,
  type HelperFunction,
} from '../../sql/index.js';
import { columnAt, isSameColumn, tableAt } from './join-graph.js';
import { splitChecks, type RowLayout, type Slot } from './layout.js';
import type { SeedModel } from './model.js';

/** What the schema and the statement suggest for one slot. */
export interface ValueHints {
  /** The constants in the conditions that read the slot. */
  readonly constants: readonly string[];
  /** The JSON values that a filter looks for in the slot, as with `@>`. */
  readonly soughtJson: readonly string[];
  /** A value in each partition, if the slot is a partition key. */
  readonly partitionValues: readonly string[];
  /** The slot's values in the rows that migrations inserted. */
  readonly existing: readonly string[];
  /** Whether the slot refers to a lookup table that migrations filled, whose rows are preferred to new ones. */
  readonly isLookup: boolean;
  /** The flat SQL of each scope whose value the slot may have to copy. */
  readonly scopes: readonly string[];
  /** Whether the slot is part of a unique key, a foreign key or a join. */
  readonly isKey: boolean;
  /** Whether any condition reads the slot. */
  readonly isRead: boolean;
}

/** Returns a function that gives the hints for each slot of a model. */
export function collectHints(model: SeedModel): (slot: Slot) => ValueHints {
  const { layout, filters, keys, existing, query, catalog } = model;
  const { graph } = layout;
  const settings = query.innerSetup.settings.flatMap(({ name, value }) =>
    typeof value === 'string' && name.includes('.') && !methodOfSetting(name) ? value : [],
  );

  const tables = [...graph.mentions];
  const bounds = tables.flatMap(([mention, { table }]) =>
    table.bounds.map((sql) => flattenOverTable(sql, table, mention)),
  );
  const schemaConditions = tables.flatMap(([mention, { table }]) =>
    [...splitChecks(table), ...table.columns.flatMap(({ generated }) => generated ?? [])].map((sql) =>
      flattenOverTable(sql, table, mention),
    ),
  );
  const conditions = [...filters.map(({ sql }) => sql), ...schemaConditions, ...bounds].map((sql) => ({
    sql,
    slots: layout.slotsIn(sql),
  }));
  const inScopes = layout.scopeSlots();

  return (slot) => {
    const refs = graph.equal.of(slot.owner).filter(({ path }) => path.length === 0);
    const readers = conditions.filter(({ slots }) => slots.includes(slot)).map(({ sql }) => sql);
    const domainChecks = refs.flatMap((ref) => columnAt(graph, ref).domainChecks);
    const rows = existing.get(tableAt(graph, slot.owner.mention))?.rows ?? 0;
    return {
      constants: unique(
        [...readers, ...domainChecks].flatMap((sql) => findConstants(sql, catalog.helpers, settings)),
      ),
      soughtJson: readers
        .flatMap(findColumnReads)
        .flatMap((ref) => (isSameColumn(ref, slot.owner) && ref.sought) || []),
      partitionValues: unique(bounds.flatMap((sql) => constantsComparedWith(slot, sql, ['=', '>='], layout))),
      existing: unique(
        refs.flatMap(
          (ref) => existing.get(tableAt(graph, ref.mention))?.values.get(columnAt(graph, ref)) ?? [],
        ),
      ),
      isLookup: rows > 1 && slot.owner.mention !== SEARCHED_MENTION && refs.length > 1,
      scopes: inScopes.includes(slot) || readers.length === 0 ? [] : graph.scopes,
      isKey: refs.length > 1 || keys.some(({ slots }) => slots.includes(slot)),
      isRead: readers.length + domainChecks.length > 0,
    };
  };
}

/** Finds the constants that flat SQL compares a slot with, by any of the given operators. */
export function constantsComparedWith(
  slot: Slot,
  sql: string,
  operators: readonly string[],
  layout: RowLayout,
): string[] {
  return findNodes(parseExpression(sql).node, 'A_Expr').flatMap(({ name, lexpr, rexpr }) => {
    const refs = findNodes(lexpr, 'ColumnRef').flatMap((reference) => resolveFlatColumn(reference) ?? []);
    const readsSlot =
      refs.some((ref) => layout.slotsAt(ref).includes(slot)) &&
      slot.owner.path.every((key) => constantsInTree(lexpr).includes(key));
    const values = readsSlot && operators.includes(namesOf(name).join()) ? constantsInTree(rexpr) : [];
    return values.flatMap((value) =>
      parseArrayLiteral(value).length > 0 ? parseArrayLiteral(value) : value,
    );
  });
}

/**
 * Finds the constants in flat SQL and in the bodies of the functions that it calls. The values of the application's
 * `settings` count too, if the SQL may read them.
 */
function findConstants(
  sql: string,
  helpers: readonly HelperFunction[],
  settings: readonly string[],
): string[] {
  const { node } = parseExpression(sql);
  const calls = findNodes(node, 'FuncCall');
  const bodies = calls.flatMap((call) => helpersNamed(call, helpers)).map(({ body }) => body);
  const keys = findColumnReads(sql).flatMap(({ path }) => path);
  const constants = [
    ...constantsInTree(node).filter((constant) => !keys.includes(constant)),
    ...bodies.flatMap((body) =>
      [...body.matchAll(/'([^']*)'|\b(\d+)\b/g)].map(([, text, number]) => text ?? number ?? ''),
    ),
    ...(bodies.length > 0 || sql.includes('current_setting') ? settings : []),
  ];
  return unique(constants.flatMap((constant) => [constant, ...innerValues(constant)]));
}

function constantsInTree(tree: unknown): string[] {
  // A type modifier, such as the 20 in varchar(20), is not a value.
  const modifiers = findNodes(tree, 'TypeCast').flatMap(({ typeName }) => findNodes(typeName, 'A_Const'));
  return findNodes(tree, 'A_Const')
    .filter((each) => !modifiers.includes(each))
    .flatMap((each) => readConstant(each).value ?? []);
}

/** Finds the values inside a constant: an array's items, the leaves of JSON, or what a jsonpath compares with. */
function innerValues(constant: string): string[] {
  const jsonLeaves = (json: unknown): string[] =>
    typeof json === 'object'
      ? Object.values(json ?? {}).flatMap(jsonLeaves)
      : [typeof json === 'string' ? json : JSON.stringify(json)];
  const json = tryParseJson(constant);
  if (json !== undefined) return jsonLeaves(json);
  const compared = constant.startsWith('$') ? constant.matchAll(/[=<>]\s*("[^"]*"|[-\w.]+)/g) : [];
  return [
    ...parseArrayLiteral(constant),
    ...[...compared].flatMap(([, value]) => jsonLeaves(tryParseJson(value) ?? null)),
  ];
}
