// Seeding and linting work on one search of one table. This file gives them such a search for each part of a statement
// that needs rows: its further searches, the table that its query vector is read from, and a function that cannot be read.
import { at, unique, uniqueBy } from '../../core/index.js';
import {
  DISTANCE_PATTERN,
  findDistanceOperator,
  findSearches,
  flatColumnsIn,
  flatScope,
  identifier,
  isVectorColumn,
  printTerm,
  searchConjuncts,
  syntheticSource,
  WideRow,
  type Column,
  type ColumnShape,
  type ColumnTerm,
  type DistanceOperator,
  type KnownParameters,
  type Search,
  type Source,
  type Table,
} from '../../sql/index.js';
import { findStatementDependencies, mentionsName, type DependencyContext } from './dependencies.js';
import type { BoundQuery } from './query.js';
import { inferScope, resolveScope } from './scopes.js';

/** A search that needs rows of its own, as a query with the statement's parameters. */
export interface SearchPart<Q extends BoundQuery> {
  readonly query: Q;
  /** For the SQL of each of its scopes, that of the statement's own scope which has the same value. */
  readonly origins: ReadonlyMap<string, string>;
}

/** Lists the searches that need rows beside the statement's first. */
export function findFurtherParts<Q extends BoundQuery>(query: Q): SearchPart<Q>[] {
  const { queryRow, table, source } = query;
  const searches = [...query.furtherSearches];
  if (queryRow && queryRow.vector.use.table !== table) {
    const { use, column } = queryRow.vector;
    const conditions = queryRow.conditions.flatMap((term) => printTerm(term) ?? []).map((sql) => `(${sql})`);
    searches.push(writeSearch(source, use.table as Table, column, '<->', conditions));
  }
  return searches.map((search) => toSearchPart(query, search));
}

/** The columns that hold the statement's searched vectors and its query vector. That of its first search comes first. */
export function listVectorColumns({ search, furtherSearches, queryRow }: BoundQuery): ColumnTerm[] {
  return [
    ...[search, ...furtherSearches].map(({ column }) => column),
    ...(queryRow ? [queryRow.vector] : []),
  ];
}

export function listVectorTables(query: BoundQuery): Table[] {
  return unique(listVectorColumns(query).map(({ use }) => use.table as Table));
}

/**
 * Guesses the searches inside functions that could not be inlined, from the names and operators in their text and in the
 * values that they are given. Indexed columns come first. The guess has no filter, and only says where rows are needed.
 */
export function guessHiddenSearches(
  source: Source,
  known: KnownParameters,
  context: DependencyContext,
): Search[] {
  const { tables, indexes } = context.catalog;
  const bodies = findStatementDependencies(source, context).dependencies.map(({ text }) => text);
  const text = [source.text, ...bodies, ...known.map(({ value }) => value ?? '')].join('\n');
  const [written] = DISTANCE_PATTERN.exec(text) ?? [];
  if (written === undefined) return [];
  const preferring = <T>(items: readonly T[], isLikely: (item: T) => boolean) =>
    items.some(isLikely) ? items.filter(isLikely) : items;

  const all = tables
    .filter(({ oid }) => !tables.some((parent) => parent.oid !== oid && parent.partitions.includes(oid)))
    .flatMap((table) =>
      table.columns.filter(isVectorColumn).map((column) => {
        const index = indexes.find(
          (each) => each.isVector && each.table === table.oid && each.columns.includes(column.name),
        );
        return { table, column, index };
      }),
    );
  const named = all.filter(({ table }) => all.length === 1 || mentionsName(text, table.name));
  const likely = preferring(
    preferring(named, ({ column }) => mentionsName(text, column.name)),
    ({ index }) => index !== undefined,
  );
  const operator = findDistanceOperator(written.replace(/[\s(]/g, '').toLowerCase()) ?? '<#>';
  return likely.map(({ table, column }) => writeSearch(source, table, column, operator));
}

function writeSearch(
  source: Source,
  table: Table,
  column: ColumnShape,
  operator: DistanceOperator,
  conditions: readonly string[] = [],
): Search {
  const where = conditions.length > 0 ? ` WHERE ${conditions.join(' AND ')}` : '';
  const text = `SELECT 1 FROM ${table.sqlName}${where} ORDER BY ${identifier(column.name)} ${operator} NULL`;
  return at(
    findSearches(syntheticSource(source, 0, text), () => table),
    0,
  );
}

/** A parameter's scope is whatever this search compares it with, or else the expression of the same name, if it has one. */
export function toSearchPart<Q extends BoundQuery>(query: Q, search: Search): SearchPart<Q> {
  const context = { search, catalog: query.catalog, searchPath: query.innerPath };
  const row = new WideRow(context, ({ policies }) => policies);
  const pairs = query.scopes.flatMap((origin) => {
    const number =
      1 + query.parameters.findIndex((each) => each.kind === 'scope' && each.scope.sql === origin.sql);
    const expression = inferScope(number, context) ?? origin.label;
    const flat = flatScope(expression, row, context.searchPath);
    return flat !== undefined && flatColumnsIn(flat).length > 0
      ? { origin, scope: resolveScope(expression, context) }
      : [];
  });
  const parameters = query.parameters.map((each) => {
    const scope = each.kind === 'scope' && pairs.find(({ origin }) => origin.sql === each.scope.sql)?.scope;
    return scope ? { ...each, scope } : each;
  });
  return {
    query: {
      ...query,
      search,
      furtherSearches: [],
      queryRow: undefined,
      table: search.column.use.table as Table,
      column: search.column.column as Column,
      conditions: searchConjuncts(search),
      parameters,
      scopes: uniqueBy(
        pairs.map(({ scope }) => scope),
        ({ sql }) => sql,
      ),
    },
    origins: new Map(pairs.map(({ scope, origin }) => [scope.sql, origin.sql])),
  };
}
