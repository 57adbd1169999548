import { escapeRegExp, unique } from '../../core/index.js';
import type { Query } from '../../postgres/index.js';
import {
  columnsIn,
  columnsReadBy,
  printName,
  subterms,
  withoutCasts,
  type Catalog,
  type Column,
} from '../../sql/index.js';
import { columnConfigLine, USE_AN_SQL_CORPUS, type ColumnExpression } from './settled.js';

export type Refuse = (cause: string, help: string) => Error;

export interface VectorContext {
  readonly query: Query;
  readonly catalog: Catalog;
  readonly settled: ReadonlyMap<Column, ColumnExpression>;
  readonly refuse: Refuse;
}

const WIDTH = String.raw`(?:vector|halfvec|sparsevec|bit)\((\d+)\)`;

/** The column that takes each row's vector: the searched one, or the one that it is made from. */
export function findVectorSource(context: VectorContext, column = context.query.column): Column {
  const [source, other] = sourcesOf(column, context);
  if (other) throw context.refuse(`${column.name} is made from more than one column`, USE_AN_SQL_CORPUS);
  // The config may settle such a column only to give it a width.
  const entry = context.settled.get(column);
  if (!source && entry && !new RegExp(WIDTH, 'i').test(entry.sql)) {
    throw entry.error("the corpus makes this column's values", 'leave it out');
  }
  return source
    ? findVectorSource({ ...context, settled: without(context.settled, column) }, source)
    : column;
}

/** A column's own width, or else the one that the config, the statement, an index or a CHECK gives it. */
export function findVectorWidth(
  column: Column,
  { query, catalog, settled }: VectorContext,
): number | undefined {
  const casts = query.search.steps
    .flatMap(({ sort }) => (sort ? [sort.ranking.stored, sort.ranking.query] : []))
    .flatMap(subterms)
    .flatMap((term) =>
      term.kind === 'cast' && ['column', 'parameter'].includes(withoutCasts(term).kind) ? term.name : [],
    );
  const name = `\\b${escapeRegExp(column.name)}"?\\)+`;
  const definitions = [
    ...catalog.indexes.filter(({ table }) => table === query.table.oid).map(({ definition }) => definition),
    ...query.table.checks,
  ];
  const widths = [
    ...[settled.get(column)?.sql ?? '', ...casts].map((text) => new RegExp(WIDTH, 'i').exec(text)?.[1]),
    ...definitions.map((text) => new RegExp(`${name}::[\\w."]*?${WIDTH}`).exec(text)?.[1]),
    ...definitions.map((text) => new RegExp(`vector_dims\\("?${name} = (\\d+)`).exec(text)?.[1]),
  ];
  return column.width ?? widths.filter((width) => width !== undefined).map(Number)[0];
}

/** Filler in a column that the statement also ranks by would make its shortlist a matter of chance. */
export function checkOtherVectors(source: Column, given: readonly Column[], context: VectorContext): void {
  const { query, catalog, settled, refuse } = context;
  const follows = (column: Column, seen: readonly Column[] = []): boolean =>
    column === source ||
    (!seen.includes(column) && sourcesOf(column, context).some((each) => follows(each, [...seen, column])));
  const ranked = query.search.steps.flatMap(({ sort }) => (sort ? columnsIn(sort.ranking.stored) : []));

  for (const term of ranked) {
    const column = term.column as Column;
    if (follows(column) || given.includes(column)) continue;
    const cause = `the statement also ranks by ${term.use.table.name}.${column.name}, and nothing says how that follows from ${source.name}`;
    if (term.use.table !== query.table || column.generated) throw refuse(cause, USE_AN_SQL_CORPUS);
    const name = printName(source.name);
    const isNarrower = column.width !== null && column.width < (source.width ?? 0);
    const narrowed = isNarrower ? `subvector(${name}, 1, ${column.width})` : name;
    const line = columnConfigLine(
      query.table,
      column,
      column.type === 'bit' ? `binary_quantize(${narrowed})` : narrowed,
      catalog,
    );
    throw (settled.get(column)?.error ?? refuse)(cause, `say how the application computes it, as in ${line}`);
  }
}

function sourcesOf(column: Column, { query: { table }, settled }: VectorContext): Column[] {
  const sql = column.generated ?? settled.get(column)?.sql ?? 'NULL';
  return unique(columnsReadBy(sql, table)).filter((each) => each !== column);
}

function without(settled: ReadonlyMap<Column, ColumnExpression>, column: Column) {
  return new Map([...settled].filter(([each]) => each !== column));
}
