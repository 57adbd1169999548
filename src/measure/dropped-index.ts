// A search with no vector index is exact on purpose only if nothing in the schema shows that one was meant for it.
import { escapeRegExp, list } from '../core/index.js';
import {
  PostgresError,
  setupSql,
  type BoundQuery,
  type IndexRecord,
  type SchemaHistory,
  type StatementInput,
} from '../postgres/index.js';
import { measuredWithoutComment } from '../project/index.js';
import {
  applyEdits,
  isDeclared,
  isVectorIndex,
  printName,
  runnableText,
  tokensOf,
  type Source,
} from '../sql/index.js';
import { explainInTransaction, FORCE_INDEX } from './explain.js';
import { NO_PARTITION_PRUNING, searchedColumns } from './index-use.js';
import type { SandboxSubject, Subject } from './subject.js';

/** A vector index that the schema means a statement to have, and that it does not have. */
export type LostIndex = {
  readonly name: string;
  /** The file in which it was lost, and words that find the place there. */
  readonly source?: Source;
  readonly words: readonly string[];
  /** What follows CREATE INDEX to build it now. Undefined if that no longer applies. */
  readonly restoration?: string;
} & (
  | { readonly how: 'dropped' }
  /** It stayed with a column or table that was renamed, and `holder` is what that is called now. */
  | { readonly how: 'left-behind'; readonly holder: string }
  /** It went with a column or table that was dropped, and `holder` names that. */
  | { readonly how: 'replaced'; readonly holder: string }
  /** A file has the statement that builds it, but that was skipped, or failed and was caught. */
  | { readonly how: 'not-built'; readonly isNameTaken: boolean }
  | { readonly how: 'other-column'; readonly holder: string; readonly isNamedForIt: boolean }
);

type HistoricIndex = SchemaHistory['indexes'][number];

const NAME = String.raw`(?:"[^"]+"|[\w$]+)`;
/** It also finds the statement inside a DO block or a program's string. */
const CREATE_INDEX = new RegExp(
  String.raw`create\s+index\s+(?:concurrently\s+)?(?:if\s+not\s+exists\s+)?(?<name>${NAME}\s+)??on\s+(?:only\s+)?` +
    String.raw`(?:(?<schema>${NAME})\.)?(?<table>${NAME})\s+(?<method>using\s+(?<kind>\w+)[^;\x60$]*)`,
  'gi',
);

/** For a statement that can use no vector index: the last one that it lost, or else those on its table's other columns. */
export async function findLostIndexes(
  subject: SandboxSubject<BoundQuery>,
  history: SchemaHistory,
  input: StatementInput,
): Promise<LostIndex[]> {
  const { table, catalog } = subject;
  const columns = searchedColumns(subject);
  const onTable = history.indexes
    .filter((old) => isVectorIndex(old) && (old.table === table.oid || old.tableName === table.name))
    .toReversed();

  /** Those that a candidate or a measured migration took away, or that are there and do not fit. */
  const accountedFor: string[] = [];
  for (const old of onTable) {
    const now = await currentNames(subject, old);
    const isOnColumn = columns.some((name) => [...now.values()].includes(name));
    if (!isOnColumn && !columns.some((name) => now.has(name))) continue;
    const target = `ON ${table.sqlName} ${usingClause(old, isOnColumn ? now : undefined)}`;
    const lost = howLost(subject, history, old, isOnColumn ? undefined : list([...now.values()]));
    if (!lost) {
      if (old.droppedIn ?? (old.table === table.oid || !history.madeIn.has(table.oid))) {
        accountedFor.push(target);
      }
      continue;
    }
    const usable = await canUseIfCreated(subject, target, input);
    if (usable === false) continue;
    for (const newer of accountedFor) if (await canUseIfCreated(subject, newer, input)) return [];
    const name = lost.how === 'dropped' ? `${printName(old.name)} ` : '';
    return [{ ...lost, restoration: usable && name + target }];
  }

  const own = catalog.indexes.filter(
    (each) => each.table === table.oid && isVectorIndex(each) && isDeclared(each),
  );
  if (accountedFor.length > 0 || own.some((index) => index.columns.some((name) => columns.includes(name)))) {
    return [];
  }
  const meant =
    (await findUnbuiltIndex(subject, history, input)) ?? (await findReplacedIndex(subject, history, input));
  if (meant) return [meant];
  return own.map(({ name, expression }) => {
    const has = (word: string) =>
      new RegExp(`(^|_)${escapeRegExp(word.replaceAll('"', ''))}(_|$)`, 'i').test(name);
    return {
      how: 'other-column',
      name,
      words: [],
      holder: expression,
      isNamedForIt: columns.some(has) && !has(expression),
    };
  });
}

/** `renamedTo` is set where its column has given its name up to the searched one. */
function howLost(
  { table, catalog, files }: Subject<BoundQuery>,
  history: SchemaHistory,
  old: HistoricIndex,
  renamedTo: string | undefined,
): LostIndex | undefined {
  const { name, droppedIn, columns } = old;
  if (droppedIn) {
    const words = [name, ...columns.map((column) => column.name)];
    return wasDroppedOnPurpose(old) ? undefined : { how: 'dropped', name, source: droppedIn.source, words };
  }
  // Another schema can have a table of the same name, and a candidate can put a table of its own in this one's place.
  const former = catalog.tables.find(({ oid }) => oid === old.table)?.name;
  const isReplaced = former !== table.name && history.madeIn.has(table.oid);
  const holder = old.table === table.oid ? renamedTo : isReplaced ? former : undefined;
  if (holder === undefined) return undefined;
  const source = files.findLast(
    ({ text }) => /rename/i.test(text) && text.toLowerCase().includes(holder.toLowerCase()),
  );
  return { how: 'left-behind', name, holder, source, words: [holder] };
}

export function wasDroppedOnPurpose({ name, droppedIn }: HistoricIndex): boolean {
  return droppedIn?.source?.text.includes(`${measuredWithoutComment(name)}\n`) ?? false;
}

/** An index's definition from USING on, with its columns under new names. */
export function usingClause(
  { definition }: Pick<IndexRecord, 'definition'>,
  names?: ReadonlyMap<string, string>,
): string {
  const tokens = tokensOf(definition);
  const renamed = tokens.slice(tokens.findIndex(({ keyword }) => keyword === 'USING')).map((token) => {
    const name = names?.get(token.text.replace(/^"|"$/g, ''));
    return name === undefined ? token : { ...token, text: printName(name) };
  });
  return applyEdits(definition, renamed).slice(renamed[0]?.start);
}

/** The last index that went with a dropped vector column of the table, or with a dropped table that had the searched column. */
async function findReplacedIndex(
  subject: SandboxSubject<BoundQuery>,
  history: SchemaHistory,
  input: StatementInput,
): Promise<LostIndex | undefined> {
  const { table, catalog } = subject;
  const [searched] = searchedColumns(subject);
  for (const old of history.indexes.filter(isVectorIndex).toReversed()) {
    const key = keyColumnOf(old);
    if (!old.droppedIn || key === undefined || searched === undefined) continue;
    const isTableGone = !catalog.tables.some(({ oid }) => oid === old.table);
    const isOwn = old.table === table.oid || (isTableGone && old.tableName === table.name);
    const names = await currentNames(subject, old);
    const isColumnGone = isOwn && !table.columns.some(({ name }) => name === names.get(key));
    if (!isColumnGone && !(isTableGone && !isOwn && key === searched)) continue;

    // A later index shows that something else took its place: another column, or a table that is not the older one.
    const later = catalog.indexes.filter((each) => isVectorIndex(each) && each.oid > old.oid);
    const hasSuccessor = isOwn
      ? later.some((each) => each.table === table.oid)
      : table.oid < old.table && later.some(({ columns }) => columns.includes(key));
    if (hasSuccessor) continue;
    if (wasDroppedOnPurpose(old)) return undefined;
    const target = `ON ${table.sqlName} ${usingClause(old, names.set(key, searched))}`;
    const usable = await canUseIfCreated(subject, target, input);
    if (usable === false && !isOwn) continue;
    const dropped = isOwn ? key : old.tableName;
    return {
      how: 'replaced',
      name: old.name,
      holder: `the ${isOwn ? 'column' : 'table'} ${dropped}`,
      source: old.droppedIn.source,
      words: [`drop column ${dropped}`, `drop table ${dropped}`, dropped],
      restoration: usable ? target : undefined,
    };
  }
  return undefined;
}

/** The column that an index is built from, as against those that its predicate reads. */
function keyColumnOf(index: IndexRecord): string | undefined {
  return tokensOf(usingClause(index))
    .map(({ text }) => text.replace(/^"|"$/g, ''))
    .find((word) => index.columns.some(({ name }) => name === word));
}

/** A statement in the schema's files that builds a vector index on the searched column, where none was ever made. */
async function findUnbuiltIndex(
  subject: SandboxSubject<BoundQuery>,
  history: SchemaHistory,
  input: StatementInput,
): Promise<LostIndex | undefined> {
  const { table, files, catalog } = subject;
  const unquoted = (name: string) =>
    name.startsWith('"') ? name.trim().slice(1, -1) : name.trim().toLowerCase();
  const column = new RegExp(
    String.raw`\(\s*"?(${searchedColumns(subject).map(escapeRegExp).join('|')})(?![\w$])`,
    'i',
  );
  for (const source of files.toReversed()) {
    for (const { 0: text, groups = {} } of runnableText(source).matchAll(CREATE_INDEX)) {
      const { schema, method = '', kind = '' } = groups;
      const name = unquoted(groups.name ?? '');
      const isOnTable =
        unquoted(groups.table ?? '') === table.name && (!schema || unquoted(schema) === table.schema);
      // A template builds an index for each scope that has rows, and a sandbox's schema has none.
      const isTemplate = /%[ILs]|\|\||:['"]/.test(method);
      if (
        !isOnTable ||
        !isVectorIndex({ method: kind.toLowerCase() }) ||
        !column.test(method) ||
        isTemplate
      ) {
        continue;
      }
      // Without a schema, the statement may have built its index on another table of the same name.
      if (
        history.indexes.some(
          (old) => isVectorIndex(old) && old.tableName === table.name && old.table !== table.oid,
        )
      ) {
        continue;
      }

      const target = `ON ${table.sqlName} ${method.trim().replace(/\)\s*['"].*$/s, ')')}`;
      const usable = await canUseIfCreated(subject, target, input);
      if (usable === false) continue;
      const isNameTaken = catalog.indexes.some((index) => index.name === name);
      return {
        how: 'not-built',
        name,
        isNameTaken,
        source,
        words: [text, name],
        restoration: usable && target,
      };
    }
  }
  return undefined;
}

/** What each of an index's columns is called now. One that was dropped may have come back under its old name. */
async function currentNames({ database }: Subject<BoundQuery>, { table, columns }: IndexRecord) {
  const rows = await database.query<{ number: number; name: string }>(
    'SELECT attnum AS number, attname AS name FROM pg_attribute WHERE attrelid = $1 AND NOT attisdropped',
    [table],
  );
  return new Map(
    columns.map(({ number, name }) => [name, rows.find((row) => row.number === number)?.name ?? name]),
  );
}

/** Builds the index to ask the planner. Undefined where it cannot be built, as when its column has become too wide. */
export async function canUseIfCreated(
  subject: SandboxSubject<BoundQuery>,
  target: string,
  input: StatementInput,
) {
  const { database, table, statement } = subject;
  const { whole, source, innerSetup } = statement;
  try {
    return await database.inRolledBackTransaction(async () => {
      // On an empty table the build costs nothing.
      await database.query(`TRUNCATE ${table.sqlName} CASCADE`);
      await database.query(`CREATE INDEX ${target}`);
      await database.query(setupSql(innerSetup, input.scope, { ...FORCE_INDEX, ...NO_PARTITION_PRUNING }));
      return (await explainInTransaction(subject, whole?.script.source ?? source, input, {})).scansByDistance;
    });
  } catch (error) {
    if (error instanceof PostgresError) return undefined;
    throw error;
  }
}
