// Finds the column that a corpus's vectors are written to, and its width.
import { escapeRegExp, groupBy, unique } from '../../core/index.js';
import { listVectorColumns } from '../../postgres/index.js';
import { columnsIn, columnsReadBy, printName, subterms, withoutCasts, type Column } from '../../sql/index.js';
import type { CorpusContext } from '../corpus.js';
import { columnConfigLine, USE_AN_SQL_CORPUS } from './column-expressions.js';

type WidthContext = Pick<CorpusContext, 'query' | 'catalog' | 'expressions'>;

const WIDTH = String.raw`(?:vector|halfvec|sparsevec|bit)\((\d+)\)`;

/** Finds the column that takes each row's vector: the searched column, or the one from which it is computed. */
export function findVectorSource(context: CorpusContext, column = context.query.column): Column {
  const [source, other] = inputColumns(column, context);
  if (other) throw context.refuse(`${column.name} is made from more than one column`, USE_AN_SQL_CORPUS);
  // The config may give the source column an expression only as a cast that states its width.
  const entry = context.expressions.get(column);
  if (!source && entry && !new RegExp(WIDTH, 'i').test(entry.sql)) {
    throw entry.error('advisor fills this column with the test vectors', 'leave it out');
  }
  if (!source) return column;
  const others = new Map([...context.expressions].filter(([each]) => each !== column));
  return findVectorSource({ ...context, expressions: others }, source);
}

/** Finds a column's width: its own, or else one that the config, the statement, an index or a CHECK gives it. */
export function findVectorWidth(
  column: Column,
  { query, catalog, expressions }: WidthContext,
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
    ...[expressions.get(column)?.sql ?? '', ...casts].map((text) => new RegExp(WIDTH, 'i').exec(text)?.[1]),
    ...definitions.map((text) => new RegExp(`${name}::[\\w."]*?${WIDTH}`).exec(text)?.[1]),
    ...definitions.map((text) => new RegExp(`vector_dims\\("?${name} = (\\d+)`).exec(text)?.[1]),
  ];
  return column.width ?? widths.filter((width) => width !== undefined).map(Number)[0];
}

/** The line of config that gives the searched column a width, with a common width as an example. */
export function widthConfigLine({ query: { table, column }, catalog }: WidthContext): string {
  return columnConfigLine(table, column, `${printName(column.name)}::${column.type}(1536)`, catalog);
}

/**
 * Refuses a statement that also ranks by a second vector which is neither given nor computed from the source. That
 * column would get filler, and the shortlist that it selects would be random.
 */
export function checkOtherVectors(source: Column, given: readonly Column[], context: CorpusContext): void {
  const { query, catalog, expressions, refuse } = context;
  const isFromSource = (column: Column, seen: readonly Column[] = []): boolean =>
    column === source ||
    (!seen.includes(column) &&
      inputColumns(column, context).some((each) => isFromSource(each, [...seen, column])));
  // A sort above a UNION reads a column of each arm, and the other arms are seeded as searches of their own.
  const { steps } = query.search;
  const inArm = steps.slice(steps.findLastIndex(({ level }) => level.select.larg) + 1);
  const ranked = inArm.flatMap(({ sort }) => (sort ? columnsIn(sort.ranking.stored) : []));

  for (const term of ranked) {
    const column = term.column as Column;
    if (isFromSource(column) || given.includes(column)) continue;
    const cause = `the statement also ranks by ${term.use.table.name}.${column.name}, and nothing says how that follows from ${source.name}`;
    if (term.use.table !== query.table || column.generated) throw refuse(cause, USE_AN_SQL_CORPUS);
    const sql = convertedVectorSql(source, column);
    const help = `say how the application computes it, as in ${columnConfigLine(query.table, column, sql, catalog)}`;
    throw (expressions.get(column)?.error ?? refuse)(cause, help);
  }
}

/**
 * A row has one vector. So where a statement searches further columns of a table, or reads its query vector from one,
 * those are computed from the first, unless the config, the schema or `given` supplies them.
 */
export function withCopiedVectors(context: CorpusContext, given: readonly Column[] = []): CorpusContext {
  const { query, refuse } = context;
  const expressions = new Map(context.expressions);
  for (const inTable of groupBy(listVectorColumns(query), ({ use }) => use.table)) {
    const [first, ...others] = unique(inTable.map(({ column }) => column as Column));
    for (const column of others.filter(
      (each) => !each.generated && !expressions.has(each) && !given.includes(each),
    )) {
      expressions.set(column, { sql: convertedVectorSql(first as Column, column), error: refuse });
    }
  }
  return { ...context, expressions };
}

function convertedVectorSql(from: Column, to: Column): string {
  const name = printName(from.name);
  const extra = (to.width ?? 0) - (from.width ?? to.width ?? 0);
  const fitted =
    extra === 0 || to.width === null
      ? name
      : extra < 0
        ? `subvector(${name}, 1, ${to.width})`
        : `${name}::real[] || array_fill(0::real, ARRAY[${extra}])`;
  return to.type === 'bit' && from.type !== 'bit' ? `binary_quantize(${fitted})` : fitted;
}

function inputColumns(column: Column, { query: { table }, expressions }: CorpusContext): Column[] {
  const sql = column.generated ?? expressions.get(column)?.sql ?? 'NULL';
  return unique(columnsReadBy(sql, table)).filter((each) => each !== column);
}
