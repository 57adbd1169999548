// Decides which tables are sampled, which of their columns are copied out of the live database, and how the rows of
// a joined table are selected.
import type { IndexStmt } from 'libpg-query';
import { at, didYouMean, list, unique, uniqueBy } from '../../core/index.js';
import { listVectorTables } from '../../postgres/index.js';
import type { DatabaseCorpus } from '../../project/index.js';
import {
  columnsReadBy,
  findJoinLinks,
  findJoinRoutes,
  findNodes,
  flatColumnsIn,
  identifier,
  namesOf,
  parseExpression,
  parseScript,
  SEARCHED_MENTION,
  WideRow,
  type Column,
  type FlatColumn,
  type JoinLink,
  type Table,
} from '../../sql/index.js';
import type { CorpusContext } from '../corpus.js';
import { isTextual } from '../seed/options.js';
import { findVectorSource, findVectorWidth } from '../seed/vector-source.js';
import { UsedColumns } from './used-columns.js';

/** What to read of one table. */
export interface TableSampling {
  readonly table: Table;
  /** The column that the vectors are read from. Only the searched table has one. */
  readonly vector: Column | undefined;
  /** The number of dimensions that the schema requires of those vectors, if it declares one. */
  readonly width: number | undefined;
  /** The columns whose values are copied. Of the other columns, only the sizes are read. */
  readonly copied: readonly Column[];
  /** The copied columns without which the statement cannot be measured. */
  readonly needed: readonly Column[];
  /** Every join by which the statement reaches this table. Undefined if some use of the table is not such a join. */
  readonly joinPaths: readonly JoinPath[] | undefined;
  /** Whether the statement searches it too, or reads its query vector from it, so that a sample of it will do. */
  readonly holdsVectors: boolean;
}

/** Returns a plan for each table that the statement or one of its rewrites reads. The searched table comes first. */
export function planSampling(corpus: DatabaseCorpus, context: CorpusContext): TableSampling[] {
  const { query, project, catalog } = context;
  // No policy applies to a statement that has no role.
  const policiesOf = ({ policies }: Table) => (query.innerSetup.role === undefined ? [] : policies);
  const used = new UsedColumns(catalog, query.innerPath, policiesOf);
  const row = new WideRow({ search: query.search, catalog, searchPath: query.innerPath }, policiesOf);
  used.add((query.whole?.script ?? parseScript(query.source)).statements);
  const uses = new Map(used.tables);
  const rewrites = [
    query.fallback,
    ...project.candidates.map(({ replacements }) => replacements.get(query.name)),
  ];
  for (const source of rewrites) if (source) used.add(parseScript(source).statements);
  used.add(query.scopes.map(({ sql }) => parseExpression(sql).node));

  const tables = unique([query.table, ...used.tables.keys()]);
  const listedInConfig = corpus.copy.flatMap((name, index) =>
    resolveCopyEntry(name, ['corpora', corpus.name, 'copy', index], context),
  );
  const inConditions = row.conditions
    .flatMap(({ sql }) => flatColumnsIn(sql ?? ''))
    .flatMap(({ mention, column }) => row.mentions[mention]?.table.columns[column] ?? []);
  const source = findVectorSource(context);

  return tables.map((table) => {
    const isSearched = table === query.table;
    const stored = (columns: readonly Column[]) =>
      storedColumns(columns, table).filter((each) => each !== source);
    const needed = [...used.columnsOf(table), ...inConditions, ...listedInConfig].filter(
      (each) => each !== query.column,
    );
    const useful = [...keyColumnNames(table, tables), ...(isSearched ? indexedColumnNames(context) : [])];
    return {
      table,
      vector: isSearched ? source : undefined,
      width: isSearched ? findVectorWidth(source, context) : undefined,
      copied: stored([...needed, ...table.columns.filter(({ name }) => useful.includes(name))]),
      needed: stored(needed).filter((column) => !context.expressions.has(column)),
      holdsVectors: listVectorTables(query).includes(table),
      joinPaths: isSearched ? undefined : findJoinPaths(table, row, uses.get(table) ?? Infinity),
    };
  });
}

/** Keeps the columns that belong to `table`, and replaces each generated one with the columns that it is computed from. */
function storedColumns(columns: readonly Column[], table: Table): Column[] {
  const sources = columns
    .filter((column) => table.columns.includes(column))
    .flatMap((column) => (column.generated ? columnsReadBy(column.generated, table) : column));
  return table.columns.filter((column) => sources.includes(column));
}

/**
 * Names the columns of the table's key, of its partition key, and at both ends of each foreign key among the
 * sampled tables.
 */
function keyColumnNames(table: Table, tables: readonly Table[]): string[] {
  return [
    ...(table.key ?? []),
    ...table.bounds.flatMap((bound) => columnsReadBy(bound, table)).map(({ name }) => name),
    ...table.foreignKeys.flatMap(({ parent, columns }) =>
      tables.some(({ oid }) => oid === parent) ? columns : [],
    ),
    ...tables
      .flatMap(({ foreignKeys }) => foreignKeys)
      .flatMap(({ parent, parentColumns }) => (parent === table.oid ? parentColumns : [])),
  ];
}

/** Names the columns that the searched table's indexes are built from, and those that candidates index or partition by. */
function indexedColumnNames({ project, schema, query }: CorpusContext): string[] {
  const ddl = project.candidates.flatMap((candidate) => candidate.ddl);
  const existing = schema.catalog.indexes
    .filter(({ table }) => table === query.table.oid)
    .map(({ name, definition }) => parseScript({ file: name, text: definition }).statements);
  const proposed = ddl.map(({ node }) => node);
  const partsOf = ({ accessMethod = '', indexParams, whereClause }: IndexStmt) =>
    // The keys of GIN and GiST indexes are skipped, since a text-search index is no reason to copy the text.
    ['gin', 'gist'].includes(accessMethod) ? [whereClause] : [indexParams, whereClause];
  const parts = [
    ...findNodes([existing, proposed], 'IndexStmt').map(partsOf),
    ...findNodes(proposed, 'PartitionElem').map((PartitionElem) => ({ PartitionElem })),
  ];
  return [
    ...[...findNodes(parts, 'IndexElem'), ...findNodes(parts, 'PartitionElem')].flatMap(
      ({ name }) => name ?? [],
    ),
    ...findNodes(parts, 'ColumnRef').flatMap(({ fields }) => namesOf(fields)),
    ...ddl.flatMap(({ forEach }) => forEach?.columns ?? []),
  ];
}

/** Resolves one entry of the corpus's `copy` list. The entry may name a column of another query's table. */
function resolveCopyEntry(name: string, keyPath: readonly PropertyKey[], context: CorpusContext): Column[] {
  const { project, catalog, query } = context;
  const all = catalog.tables.flatMap((table) =>
    table.columns.map((column) => {
      const qualified = `${table.name}.${column.name}`;
      return { table, column, names: [column.name, qualified, `${table.schema}.${qualified}`] };
    }),
  );
  const found = all.filter(({ names }) => names.includes(name));
  if (found.length > 0) {
    return found.flatMap(({ table, column }) =>
      column.name !== name || table === query.table ? column : [],
    );
  }
  const known = all.flatMap(({ names }) => names);
  const own = query.table.columns.map((column) => column.name);
  const help = didYouMean(name, known) ?? `${query.table.name} has ${list(own)}`;
  throw project.configError(keyPath, `there is no column ${name} to copy`, help);
}

/** A chain of equality joins from the searched table to another table. In the last join, `columns` equal `from`. */
export interface JoinPath {
  readonly columns: readonly string[];
  readonly from: readonly string[];
  /** The table that has the `from` columns, and the path to that table. Absent if it is the searched table. */
  readonly via?: { readonly sqlName: string; readonly path: JoinPath };
}

/**
 * Finds the path to each use of `table`. `uses` is how often the SQL names the table. Returns undefined unless
 * every use is a plain equality join.
 */
function findJoinPaths(table: Table, row: WideRow, uses: number): JoinPath[] | undefined {
  const tableOf = (mention: number) => at(row.mentions, mention).table;
  const columnAt = ({ mention, column }: FlatColumn) => at(tableOf(mention).columns, column);
  const familyOf = (place: FlatColumn) =>
    isTextual(columnAt(place)) ? 'text' : columnAt(place).type.replace(/^int\d$/, 'int');
  const isPlain = ([a, b]: JoinLink) =>
    [a, b].every(({ column, path }) => column >= 0 && path.length === 0) && familyOf(a) === familyOf(b);
  // An equality inside an OR, or one that NULLs can satisfy, does not limit the join to the matching rows.
  const links = row.conditions
    .flatMap(({ sql }) => (sql === undefined || /\bdistinct\b/i.test(sql) ? [] : findJoinLinks(sql)))
    .flatMap(({ links, isLink }) => (isLink ? links.filter(isPlain) : []));
  const before = findJoinRoutes(links);

  const pathTo = (mention: number): JoinPath => {
    const previous = before.get(mention) ?? SEARCHED_MENTION;
    const own = links
      .flatMap(([a, b]): JoinLink[] => [
        [a, b],
        [b, a],
      ])
      .filter(([a, b]) => a.mention === previous && b.mention === mention);
    return {
      columns: own.map(([, to]) => columnAt(to).name),
      from: own.map(([from]) => columnAt(from).name),
      via:
        previous === SEARCHED_MENTION
          ? undefined
          : { sqlName: tableOf(previous).sqlName, path: pathTo(previous) },
    };
  };
  const mentions = row.mentions.flatMap((each, mention) => (each.table === table ? mention : []));
  const isKnown = mentions.length >= uses && mentions.every((mention) => before.has(mention));
  return isKnown ? mentions.map(pathTo) : undefined;
}

/**
 * Writes a condition that selects the rows of a joined table which the sampled rows join to. `sampled` returns the
 * sampled values of a column of the searched table.
 */
export function joinPathCondition(
  joinPaths: readonly JoinPath[],
  sampled: (column: string) => readonly string[],
): { sql: string; values: (readonly string[])[] } {
  const values: (readonly string[])[] = [];
  const listOf = (names: readonly string[]) => names.map(identifier).join(', ');
  const sqlOf = ({ columns, from, via }: JoinPath): string =>
    via
      ? `(${listOf(columns)}) IN (SELECT ${listOf(from)} FROM ${via.sqlName} WHERE ${sqlOf(via.path)})`
      : columns
          .map((name, index) => `${identifier(name)} = ANY ($${values.push(sampled(at(from, index)))})`)
          .join(' AND ');
  const distinct = uniqueBy(joinPaths, (path) => JSON.stringify(path));
  return { sql: distinct.map(sqlOf).join(' OR '), values };
}
