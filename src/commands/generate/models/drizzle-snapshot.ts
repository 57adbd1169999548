// An index as drizzle-kit records it, and the snapshot that follows a migration.
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { attempt } from '../../../core/index.js';
import { applyEdits, tokensOf } from '../../../sql/index.js';
import type { IndexChange, ModelIndex } from './change.js';
import { parseDefinition, type IndexDefinition, type IndexKey } from './definition.js';

/** drizzle-kit joins the parts of an index with `;`, `--` and `,,`, and splits them there again. */
const SEPARATOR = /;|-(?=-)|,(?=,)|[\p{Cc}\p{Zl}\p{Zp}]/gu;

const VERSION_7 = z.looseObject({
  version: z.literal('7'),
  dialect: z.literal('postgresql'),
  id: z.string(),
  tables: z.record(z.string(), z.looseObject({ indexes: z.record(z.string(), z.unknown()) })),
});

/** The snapshot of Drizzle 1, which is a flat list of objects. */
const VERSION_8 = z.looseObject({
  version: z.literal('8'),
  dialect: z.literal('postgres'),
  id: z.string(),
  ddl: z.array(z.record(z.string(), z.unknown())),
});

/** The snapshot after a change, or undefined if the previous one is not of a known version. */
export function nextDrizzleSnapshot(previousSnapshotText: string, change: IndexChange): string | undefined {
  const previous = attempt((): unknown => JSON.parse(previousSnapshotText));
  const builds = change.builds.flatMap((index) => {
    const definition = drizzleDefinition(index);
    return definition ? { ...index, ...definition } : [];
  });
  // What zod returns has its keys in another order, so the object that it checked is used.
  const matches = <T>(schema: z.ZodType<T>, value: unknown): value is T => schema.safeParse(value).success;
  if (matches(VERSION_7, previous))
    return JSON.stringify(nextVersion7(previous, builds, change.drops), null, 2);
  if (matches(VERSION_8, previous))
    return JSON.stringify(nextVersion8(previous, builds, change.drops), null, 2);
  return undefined;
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

type Build = ModelIndex & IndexDefinition;

function nextVersion7(
  previous: z.infer<typeof VERSION_7>,
  builds: readonly Build[],
  drops: readonly ModelIndex[],
) {
  const tables = Object.entries(previous.tables).map(([key, table]) => {
    const isOwn = (index: ModelIndex) => `${index.table.schema}.${index.table.name}` === key;
    const kept = Object.entries(table.indexes).filter(
      ([name]) => !drops.some((each) => isOwn(each) && each.name === name),
    );
    const added = builds
      .filter((build) => isOwn(build) && !kept.some(([name]) => name === build.name))
      .map(({ name, keys, where, method, options }) => {
        const columns = keys.map(({ column, sql, isDescending, hasNullsFirst, operatorClass }) => ({
          expression: column ?? sql,
          isExpression: column === undefined,
          asc: !isDescending,
          nulls: hasNullsFirst ? 'first' : 'last',
          opclass: operatorClass || undefined,
        }));
        const index = {
          name,
          columns,
          isUnique: false,
          where,
          concurrently: false,
          method,
          with: Object.fromEntries(options),
        };
        return [name, index] as const;
      });
    return [key, { ...table, indexes: Object.fromEntries([...kept, ...added]) }] as const;
  });
  return {
    ...previous,
    id: randomUUID(),
    prevId: previous.id,
    tables: Object.fromEntries(tables),
    // This lists what the migration renames.
    _meta: { columns: {}, schemas: {}, tables: {} },
  };
}

function nextVersion8(
  previous: z.infer<typeof VERSION_8>,
  builds: readonly Build[],
  drops: readonly ModelIndex[],
) {
  const isEntity = (entityType: string, schema: string, name: string) => (entity: Record<string, unknown>) =>
    entity.entityType === entityType && entity.schema === schema && entity.name === name;
  const isIndex = ({ table, name }: ModelIndex) => isEntity('indexes', table.schema, name);
  const kept = previous.ddl.filter((entity) => !drops.some((index) => isIndex(index)(entity)));
  const added = builds
    .filter(
      (build) =>
        kept.some(isEntity('tables', build.table.schema, build.table.name)) && !kept.some(isIndex(build)),
    )
    .map(({ name, table, keys, where, method, options }) => ({
      nameExplicit: true,
      columns: keys.map(({ column, sql, isDescending, hasNullsFirst, operatorClass }) => ({
        value: column ?? sql,
        isExpression: column === undefined,
        asc: !isDescending,
        nullsFirst: hasNullsFirst,
        opclass: operatorClass ? { name: operatorClass, default: false } : null,
      })),
      isUnique: false,
      where: where ?? null,
      with: options.map((option) => option.join('=')).join(', '),
      method,
      concurrently: false,
      name,
      entityType: 'indexes',
      schema: table.schema,
      table: table.name,
    }));
  return { ...previous, id: randomUUID(), prevIds: [previous.id], ddl: [...kept, ...added], renames: [] };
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
    if (token.text.startsWith('"'))
      return { ...token, text: `U&${escape(token.text.replaceAll('\\', '\\\\'), '\\')}` };
    // A literal that has a backslash is already an E string.
    return { ...token, text: escape(token.text.replace(/^'/, "E'"), '\\u') };
  });
  return applyEdits(sql, edits);
}
