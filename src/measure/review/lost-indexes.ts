// A statement with no vector index may be meant as an exact search. This file searches the schema's history and files
// for signs that it was meant to have an index, and lost it or never got it.
import { escapeRegExp, findIndexMethod, list } from '../../core/index.js';
import {
  PostgresError,
  setupSql,
  type BoundQuery,
  type IndexRecord,
  type SchemaHistory,
  type StatementInput,
} from '../../postgres/index.js';
import { hasMeasuredWithoutComment } from '../../project/index.js';
import {
  applyEdits,
  isDeclared,
  isVectorIndex,
  printName,
  runnableText,
  tokensOf,
  type Source,
} from '../../sql/index.js';
import { explainInTransaction, FORCE_INDEX } from '../probe/explain.js';
import type { SandboxSubject, Subject } from '../probe/subject.js';
import { NO_PARTITION_PRUNING, searchedColumns } from './index-use.js';

/** A vector index that the schema means a statement to have, and that the statement does not have. */
export type LostIndex = {
  readonly name: string;
  /** The file in which the index was lost. */
  readonly source?: Source;
  /** Words to look for in that file, to find the line. */
  readonly words: readonly string[];
  /** The SQL after CREATE INDEX that would build the index now. It is undefined if the old definition no longer works. */
  readonly restoration?: string;
} & (
  | { readonly how: 'dropped' }
  /** The index stayed with a column or table that was renamed to `holder`, and a new one took the old name. */
  | { readonly how: 'left-behind'; readonly holder: string }
  /** The index was dropped together with `holder`, which is a column or a table. */
  | { readonly how: 'replaced'; readonly holder: string }
  /** A file has a statement that builds the index, but the statement was skipped, or its error was caught. */
  | { readonly how: 'not-built'; readonly isNameTaken: boolean }
  /** The index exists, but is on `holder`, another column. `isNamedForIt` says that its name mentions only the searched column. */
  | { readonly how: 'other-column'; readonly holder: string; readonly isNamedForIt: boolean }
);

/** A statement, with the history of its schema and one input to ask the planner about. */
export interface SubjectWithHistory extends SandboxSubject<BoundQuery> {
  readonly history: SchemaHistory;
  readonly input: StatementInput;
}

type HistoricIndex = SchemaHistory['indexes'][number];

const NAME = String.raw`(?:"[^"]+"|[\w$]+)`;
/** A pattern is used, and not the parser, so that CREATE INDEX is also found inside a DO block or a program's string. */
const CREATE_INDEX = new RegExp(
  String.raw`create\s+index\s+(?:concurrently\s+)?(?:if\s+not\s+exists\s+)?(?<name>${NAME}\s+)??on\s+(?:only\s+)?` +
    String.raw`(?:(?<schema>${NAME})\.)?(?<table>${NAME})\s+(?<using>using\s+(?<method>\w+)[^;\x60$]*)`,
  'gi',
);

/**
 * For a statement that can use no vector index, returns the last index that it lost. If it lost none, the vector
 * indexes on its table's other columns are returned, since one of them may have been put on the wrong column.
 */
export async function findLostIndexes(subject: SubjectWithHistory): Promise<LostIndex[]> {
  const { table, catalog, history } = subject;
  const columns = searchedColumns(subject);
  const newestFirst = history.indexes
    .filter((old) => isVectorIndex(old) && (old.table === table.oid || old.tableName === table.name))
    .toReversed();

  // These indexes were not lost by accident: they were dropped on purpose, or they still exist and do not fit.
  const accountedFor: string[] = [];
  for (const old of newestFirst) {
    const currentNames = await readCurrentColumnNames(subject, old);
    const isOnColumn = columns.some((name) => [...currentNames.values()].includes(name));
    if (!isOnColumn && !columns.some((name) => currentNames.has(name))) continue;
    const definition = `ON ${table.sqlName} ${usingClause(old, isOnColumn ? currentNames : undefined)}`;
    const lost = classifyLoss(subject, old, isOnColumn ? undefined : list([...currentNames.values()]));
    if (!lost) {
      if (old.droppedIn ?? (old.table === table.oid || !history.madeIn.has(table.oid))) {
        accountedFor.push(definition);
      }
      continue;
    }
    const usable = await canUseIfCreated(subject, definition);
    if (usable === false) continue;
    // If a newer index would serve the statement and was given up on purpose, the older one is not missed.
    for (const newer of accountedFor) if (await canUseIfCreated(subject, newer)) return [];
    const name = lost.how === 'dropped' ? `${printName(old.name)} ` : '';
    return [{ ...lost, restoration: usable && name + definition }];
  }

  const existing = catalog.indexes.filter(
    (each) => each.table === table.oid && isVectorIndex(each) && isDeclared(each),
  );
  const hasOneOnColumn = existing.some((index) => index.columns.some((name) => columns.includes(name)));
  if (accountedFor.length > 0 || hasOneOnColumn) return [];
  const intended = (await findUnbuiltIndex(subject)) ?? (await findReplacedIndex(subject));
  if (intended) return [intended];
  return existing.map(({ name, expression }) => {
    const isInName = (word: string) =>
      new RegExp(`(^|_)${escapeRegExp(word.replaceAll('"', ''))}(_|$)`, 'i').test(name);
    const isNamedForIt = columns.some(isInName) && !isInName(expression);
    return { how: 'other-column', name, words: [], holder: expression, isNamedForIt };
  });
}

/** Whether the migration that dropped an index has the comment which says that the drop was measured. */
export function wasDroppedOnPurpose({ name, droppedIn }: HistoricIndex): boolean {
  return droppedIn?.source !== undefined && hasMeasuredWithoutComment(name, droppedIn.source);
}

/** Returns an index's definition from USING on, with its columns renamed by `newNames`. */
export function usingClause(
  { definition }: Pick<IndexRecord, 'definition'>,
  newNames?: ReadonlyMap<string, string>,
): string {
  const tokens = tokensOf(definition);
  const renamed = tokens.slice(tokens.findIndex(({ keyword }) => keyword === 'USING')).map((token) => {
    const name = newNames?.get(token.text.replace(/^"|"$/g, ''));
    return name === undefined ? token : { ...token, text: printName(name) };
  });
  return applyEdits(definition, renamed).slice(renamed[0]?.start);
}

/**
 * Creates an index in a transaction that is rolled back, and asks the planner whether the statement can use it.
 * It returns undefined if the index cannot be created, as when its column has become too wide.
 */
export async function canUseIfCreated(subject: SubjectWithHistory, definition: string) {
  const { database, table, statement, input } = subject;
  const { whole, source, innerSetup } = statement;
  try {
    return await database.inRolledBackTransaction(async () => {
      // The table is emptied first, so that building the index takes no time.
      await database.query(`TRUNCATE ${table.sqlName} CASCADE`);
      await database.query(`CREATE INDEX ${definition}`);
      await database.query(setupSql(innerSetup, input.scope, { ...FORCE_INDEX, ...NO_PARTITION_PRUNING }));
      return (await explainInTransaction(subject, whole?.script.source ?? source, input)).scansByDistance;
    });
  } catch (error) {
    if (error instanceof PostgresError) return undefined;
    throw error;
  }
}

/** Says how an index was lost, if it was. `renamedTo` is its column's new name, if the searched column took the old one. */
function classifyLoss(
  { table, catalog, files, history }: SubjectWithHistory,
  old: HistoricIndex,
  renamedTo: string | undefined,
): LostIndex | undefined {
  const { name, droppedIn, columns } = old;
  if (droppedIn) {
    const words = [name, ...columns.map((column) => column.name)];
    return wasDroppedOnPurpose(old) ? undefined : { how: 'dropped', name, source: droppedIn.source, words };
  }
  // The index's table counts as replaced only if it was renamed and the schema's files made the searched table.
  // That rules out a table of the same name in another schema, and a table that a candidate swapped in.
  const indexedTable = catalog.tables.find(({ oid }) => oid === old.table)?.name;
  const isReplaced = indexedTable !== table.name && history.madeIn.has(table.oid);
  const holder = old.table === table.oid ? renamedTo : isReplaced ? indexedTable : undefined;
  if (holder === undefined) return undefined;
  const source = files.findLast(
    ({ text }) => /rename/i.test(text) && text.toLowerCase().includes(holder.toLowerCase()),
  );
  return { how: 'left-behind', name, holder, source, words: [holder] };
}

/** Finds the last index that was dropped with a vector column of the table, or with another table that had the searched column. */
async function findReplacedIndex(subject: SubjectWithHistory): Promise<LostIndex | undefined> {
  const { table, catalog, history } = subject;
  const [searched] = searchedColumns(subject);
  for (const old of history.indexes.filter(isVectorIndex).toReversed()) {
    const key = keyColumn(old);
    if (!old.droppedIn || key === undefined || searched === undefined) continue;
    const isTableGone = !catalog.tables.some(({ oid }) => oid === old.table);
    const isSameTable = old.table === table.oid || (isTableGone && old.tableName === table.name);
    const names = await readCurrentColumnNames(subject, old);
    const isColumnGone = isSameTable && !table.columns.some(({ name }) => name === names.get(key));
    if (!isColumnGone && !(isTableGone && !isSameTable && key === searched)) continue;

    // A later vector index shows that the dropped column or table was replaced by something other than what is searched.
    const later = catalog.indexes.filter((each) => isVectorIndex(each) && each.oid > old.oid);
    const hasSuccessor = isSameTable
      ? later.some((each) => each.table === table.oid)
      : table.oid < old.table && later.some(({ columns }) => columns.includes(key));
    if (hasSuccessor) continue;
    if (wasDroppedOnPurpose(old)) return undefined;
    const definition = `ON ${table.sqlName} ${usingClause(old, names.set(key, searched))}`;
    const usable = await canUseIfCreated(subject, definition);
    if (usable === false && !isSameTable) continue;
    const dropped = isSameTable ? key : old.tableName;
    return {
      how: 'replaced',
      name: old.name,
      holder: `the ${isSameTable ? 'column' : 'table'} ${dropped}`,
      source: old.droppedIn.source,
      words: [`drop column ${dropped}`, `drop table ${dropped}`, dropped],
      restoration: usable ? definition : undefined,
    };
  }
  return undefined;
}

/** Returns the column that an index is built from, and not one that only its predicate reads. */
function keyColumn(index: IndexRecord): string | undefined {
  return tokensOf(usingClause(index))
    .map(({ text }) => text.replace(/^"|"$/g, ''))
    .find((word) => index.columns.some(({ name }) => name === word));
}

/** Finds a statement in the schema's files that should have built a vector index on the searched column, and did not. */
async function findUnbuiltIndex(subject: SubjectWithHistory): Promise<LostIndex | undefined> {
  const { table, files, catalog, history } = subject;
  // If another table of the same name has had a vector index, the statement may have built that one.
  const isAmbiguous = history.indexes.some(
    (old) => isVectorIndex(old) && old.tableName === table.name && old.table !== table.oid,
  );
  if (isAmbiguous) return undefined;

  const unquote = (name: string) =>
    name.startsWith('"') ? name.trim().slice(1, -1) : name.trim().toLowerCase();
  const columnNames = searchedColumns(subject).map(escapeRegExp).join('|');
  const onColumn = new RegExp(String.raw`\(\s*"?(${columnNames})(?![\w$])`, 'i');
  for (const source of files.toReversed()) {
    for (const { 0: text, groups = {} } of runnableText(source).matchAll(CREATE_INDEX)) {
      const { schema, using = '', method = '' } = groups;
      const isOnTable =
        unquote(groups.table ?? '') === table.name && (!schema || unquote(schema) === table.schema);
      if (!isOnTable || !findIndexMethod(method.toLowerCase()) || !onColumn.test(using)) continue;
      // Dynamic SQL builds an index for each scope that has rows, so it rightly builds none in an empty schema.
      if (/%[ILs]|\|\||:['"]/.test(using)) continue;

      const definition = `ON ${table.sqlName} ${using.trim().replace(/\)\s*['"].*$/s, ')')}`;
      const usable = await canUseIfCreated(subject, definition);
      if (usable === false) continue;
      const name = unquote(groups.name ?? '');
      const isNameTaken = catalog.indexes.some((index) => index.name === name);
      const restoration = usable && definition;
      return { how: 'not-built', name, isNameTaken, source, words: [text, name], restoration };
    }
  }
  return undefined;
}

/** Maps each of an index's columns to its current name. A dropped column keeps its old name, which a new column may have taken. */
async function readCurrentColumnNames({ database }: Subject<BoundQuery>, { table, columns }: IndexRecord) {
  const rows = await database.query<{ number: number; name: string }>(
    'SELECT attnum AS number, attname AS name FROM pg_attribute WHERE attrelid = $1 AND NOT attisdropped',
    [table],
  );
  return new Map(
    columns.map(({ number, name }) => [name, rows.find((row) => row.number === number)?.name ?? name]),
  );
}
