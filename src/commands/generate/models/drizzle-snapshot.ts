// An index as drizzle-kit records it, and the snapshot that follows a migration.
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { attempt } from '../../../core/index.js';
import { applyEdits, tokensOf } from '../../../sql/index.js';
import type { IndexChange, ModelIndex } from './change.js';
import { parseDefinition, type IndexDefinition, type IndexKey } from './definition.js';

/** drizzle-kit joins the parts of an index with `;`, `--` and `,,`, and splits them there again. */
const SEPARATOR = /;|-(?=-)|,(?=,)|[\p{Cc}\p{Zl}\p{Zp}]/gu;

const SNAPSHOT = z.looseObject({
  version: z.literal('7'),
  dialect: z.literal('postgresql'),
  id: z.string(),
  tables: z.record(z.string(), z.looseObject({ indexes: z.record(z.string(), z.unknown()) })),
});

type Snapshot = z.infer<typeof SNAPSHOT>;

/** The snapshot after a change. It is undefined for another version of snapshot, such as those of Drizzle 1. */
export function nextDrizzleSnapshot(previousSnapshotText: string, change: IndexChange): string | undefined {
  const previous = attempt((): unknown => JSON.parse(previousSnapshotText));
  if (!isSnapshot(previous)) return undefined;
  const tables = Object.entries(previous.tables).map(([key, table]) => {
    const isOwn = (index: ModelIndex) => `${index.table.schema}.${index.table.name}` === key;
    const indexes = new Map(Object.entries(table.indexes));
    for (const { name } of change.drops.filter(isOwn)) indexes.delete(name);
    for (const index of change.builds.filter(isOwn)) {
      const definition = drizzleDefinition(index);
      if (definition && !indexes.has(index.name)) {
        indexes.set(index.name, snapshotEntry(index.name, definition));
      }
    }
    return [key, { ...table, indexes: Object.fromEntries(indexes) }] as const;
  });
  const next = {
    ...previous,
    id: randomUUID(),
    prevId: previous.id,
    tables: Object.fromEntries(tables),
    // This lists what the migration renames.
    _meta: { columns: {}, schemas: {}, tables: {} },
  };
  return JSON.stringify(next, null, 2);
}

/** The definition that both the model and the snapshot hold, or undefined if Drizzle cannot declare the index. */
export function drizzleDefinition({ name, body }: ModelIndex): IndexDefinition | undefined {
  const definition = parseDefinition(body);
  const { keys, included, where } = definition;
  if (included.length > 0 || /[;"]/.test(name)) return undefined;
  // To drizzle-kit push, every key of an index is an expression if one is.
  const hasExpression = keys.some(({ column }) => column === undefined);
  return {
    ...definition,
    keys: hasExpression ? keys.map(asExpression) : keys,
    where: where && withoutSeparators(where),
  };
}

/** This only checks the value, because the copy that zod returns has its keys in another order. */
function isSnapshot(value: unknown): value is Snapshot {
  return SNAPSHOT.safeParse(value).success;
}

function snapshotEntry(name: string, { keys, where, method, options }: IndexDefinition) {
  const columns = keys.map(({ column, sql, isDescending, hasNullsFirst, operatorClass }) => ({
    expression: column ?? sql,
    isExpression: column === undefined,
    asc: !isDescending,
    nulls: hasNullsFirst ? 'first' : 'last',
    opclass: operatorClass || undefined,
  }));
  return {
    name,
    columns,
    isUnique: false,
    where,
    concurrently: false,
    method,
    with: Object.fromEntries(options),
  };
}

/** Drizzle keeps no order or operator class beside an expression, so they become part of its SQL. */
function asExpression({ sql, operatorClass, isDescending, hasNullsFirst }: IndexKey): IndexKey {
  const nulls = hasNullsFirst === isDescending ? '' : `NULLS ${hasNullsFirst ? 'FIRST' : 'LAST'}`;
  const whole = [sql, operatorClass, isDescending ? 'DESC' : '', nulls].filter(Boolean).join(' ');
  return {
    column: undefined,
    sql: withoutSeparators(whole),
    operatorClass: '',
    isDescending: false,
    hasNullsFirst: false,
  };
}

/** The same SQL, with escapes for the separators in its literals and quoted names. */
function withoutSeparators(sql: string): string {
  const escape = (text: string, prefix: string) =>
    text.replace(SEPARATOR, (character) => prefix + character.charCodeAt(0).toString(16).padStart(4, '0'));
  const edits = tokensOf(sql).flatMap((token) => {
    if (token.text.search(SEPARATOR) < 0) return [];
    if (token.text.startsWith('"')) {
      return { ...token, text: `U&${escape(token.text.replaceAll('\\', '\\\\'), '\\')}` };
    }
    // A literal that has a backslash is already an E string.
    return { ...token, text: escape(token.text.replace(/^'/, "E'"), '\\u') };
  });
  return applyEdits(sql, edits);
}
