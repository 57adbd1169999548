// Which tables are sampled, and which of their columns leave the live database.
import type { IndexStmt } from 'libpg-query';
import { didYouMean, list, unique } from '../../core/index.js';
import type { DatabaseCorpus } from '../../project/index.js';
import {
  columnsReadBy,
  findNodes,
  flatColumnsIn,
  namesOf,
  parseExpression,
  parseScript,
  WideRow,
  type Column,
  type Table,
} from '../../sql/index.js';
import type { CorpusContext } from '../generate.js';
import type { SeedContext } from '../seed/model.js';
import { findVectorSource } from '../seed/vector-source.js';
import { UsedColumns } from './reads.js';
import { routesTo, type JoinPath } from './routes.js';

export interface TableSampling {
  readonly table: Table;
  /** Only the searched table has one. */
  readonly vector: Column | undefined;
  readonly copied: readonly Column[];
  /** Those of the copied columns without which the statement cannot be measured. */
  readonly needed: readonly Column[];
  /** Every way in which the statement gets to its rows, if all are known. */
  readonly routes: readonly JoinPath[] | undefined;
}

/** The searched table comes first. */
export function planSampling(
  corpus: DatabaseCorpus,
  context: CorpusContext,
  seedContext: SeedContext,
): TableSampling[] {
  const {
    query,
    project,
    schema: { catalog },
  } = context;
  // Without a role the statement is bound by no policy.
  const policiesOf = ({ policies }: Table) => (query.innerSetup.role === undefined ? [] : policies);
  const reads = new UsedColumns(catalog, query.innerPath, policiesOf);
  const row = new WideRow({ search: query.search, catalog, searchPath: query.innerPath }, policiesOf);
  reads.add(query.whole.script.statements);
  const uses = new Map(reads.tables);
  const rewrites = [
    query.fallback,
    ...project.candidates.map(({ replacements }) => replacements.get(query.name)),
  ];
  for (const source of rewrites) if (source) reads.add(parseScript(source).statements);
  reads.add(query.scopes.map(({ sql }) => parseExpression(sql).node));

  const tables = unique([query.table, ...reads.tables.keys()]);
  const asked = corpus.copy.flatMap((name, index) => columnsNamed(name, index, corpus, context));
  const followed = row.conditions
    .flatMap(({ sql }) => flatColumnsIn(sql ?? ''))
    .flatMap(({ mention, column }) => row.mentions[mention]?.table.columns[column] ?? []);
  const source = findVectorSource(seedContext);

  return tables.map((table) => {
    const isSearched = table === query.table;
    const stored = (columns: readonly Column[]) => storedAs(columns, table).filter((each) => each !== source);
    const needed = [...reads.columnsOf(table), ...followed, ...asked].filter((each) => each !== query.column);
    const useful = [...structuralNames(table, tables), ...(isSearched ? indexedNames(context) : [])];
    return {
      table,
      vector: isSearched ? source : undefined,
      copied: stored([...needed, ...table.columns.filter(({ name }) => useful.includes(name))]),
      needed: stored(needed).filter((column) => !seedContext.settled.has(column)),
      routes: isSearched ? undefined : routesTo(table, row, uses.get(table) ?? Infinity),
    };
  });
}

/** A generated column is copied by way of those that it is made from. */
function storedAs(columns: readonly Column[], table: Table): Column[] {
  const sources = columns
    .filter((column) => table.columns.includes(column))
    .flatMap((column) => (column.generated ? columnsReadBy(column.generated, table) : column));
  return table.columns.filter((column) => sources.includes(column));
}

/** Its key, its partition key, and both ends of each foreign key among the sampled tables. */
function structuralNames(table: Table, tables: readonly Table[]): string[] {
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

/** What the searched table's indexes are built from, those of candidates too. */
function indexedNames({ project, schema, query }: CorpusContext): string[] {
  const ddl = project.candidates.flatMap((candidate) => candidate.ddl);
  const existing = schema.catalog.indexes
    .filter(({ table }) => table === query.table.oid)
    .map(({ name, definition }) => parseScript({ file: name, text: definition }).statements);
  const proposed = ddl.map(({ node }) => node);
  const partsOf = ({ accessMethod = '', indexParams, whereClause }: IndexStmt) =>
    // A text-search index is no reason to take the text along.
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

/** An entry of `copy`. It may be meant for another query's table. */
function columnsNamed(name: string, index: number, corpus: DatabaseCorpus, context: CorpusContext): Column[] {
  const { project, schema, query } = context;
  const all = schema.catalog.tables.flatMap((table) =>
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
  const help =
    didYouMean(
      name,
      all.flatMap(({ names }) => names),
    ) ?? `${query.table.name} has ${list(query.table.columns.map((column) => column.name))}`;
  throw project.configError(
    ['corpora', corpus.name, 'copy', index],
    `there is no column ${name} to copy`,
    help,
  );
}
