// Analyses a statement's filters for what can be indexed: by a B-tree or GIN index, by a partial index, or scope by scope.
import { groupBy, unique, uniqueBy } from '../../core/index.js';
import type { Query } from '../../postgres/index.js';
import {
  columnsIn,
  conjunctsIn,
  equatedBy,
  parametersIn,
  printTerm,
  subterms,
  tableStep,
  withoutCasts,
  withoutScalars,
  type Column,
  type Index,
  type Table,
  type TableUse,
  type Term,
} from '../../sql/index.js';

export interface IndexableFilters {
  /**
   * The indexes that would let Postgres apply the filter first, and that the schema lacks. `body` follows `CREATE
   * INDEX ON table`.
   */
  readonly lookups: readonly { readonly table: Table; readonly body: string; readonly isFixed: boolean }[];
  /** The conditions on the searched table that are the same in every search, and so can be the predicate of a partial index. */
  readonly fixed: readonly { readonly sql: string; readonly columns: readonly string[] }[];
  /**
   * The column that every search compares with one parameter. Only such a comparison lets the planner use a scope's
   * partial index.
   */
  readonly splitBy: Column | undefined;
}

/** A comparison of a value with `expression`, which reads the columns of one table, and so could be an index key. */
interface FilterKey {
  readonly use: TableUse;
  readonly expression: Term;
  readonly method: 'btree' | 'gin';
  /**
   * The values of `required` and `optional` keys vary by scope, and those of `fixed` keys do not. An index lists
   * them in that order.
   */
  readonly role: (typeof ROLES)[number];
  readonly isParameter: boolean;
}

const ROLES = ['required', 'optional', 'fixed'] as const;

export function findIndexableFilters(query: Query, indexes: readonly Index[]): IndexableFilters {
  const { use } = query.search.column;
  const { level } = tableStep(query.search);
  const terms = [
    ...query.conditions.map(({ term }) => term),
    ...level.joinConditions.map((node) => level.term(node)),
  ]
    .map(withoutScalars)
    .flatMap(conjunctsIn);
  const keys = terms
    .flatMap((term) => findFilterKeys(term, query))
    .sort((a, b) => ROLES.indexOf(a.role) - ROLES.indexOf(b.role));
  const split = keys.find((key) => key.use === use && key.isParameter && key.role === 'required');
  const joins = keys.some((key) => key.use !== use) ? terms.flatMap((term) => findJoinKeys(term, use)) : [];

  return {
    lookups: [...groupBy(keys, ({ use }) => use), ...joins.map((key) => [key])].flatMap((own) =>
      missingIndexFor(own, indexes),
    ),
    fixed: uniqueBy(terms.filter((term) => isFixed(term, query)).flatMap(asPredicate), ({ sql }) => sql),
    splitBy: split?.expression.kind === 'column' ? (split.expression.column as Column) : undefined,
  };
}

function findFilterKeys(term: Term, query: Query): FilterKey[] {
  if (term.kind === 'or') {
    // An OR with only one branch that reads a column is an optional filter, as in `$3 IS NULL OR project = $3`.
    const [only, other] = term.operands.filter((each) => columnsIn(each).length > 0);
    const keys = only && !other ? findFilterKeys(only, query) : [];
    return keys.flatMap((key) => (key.role === 'fixed' ? [] : { ...key, role: 'optional' as const }));
  }
  if (
    !['operator', 'any', 'in'].includes(term.kind) ||
    !('name' in term) ||
    !['=', '@>'].includes(term.name)
  ) {
    return [];
  }
  const [expression, other] = term.operands.filter((each) => columnsIn(each).length > 0);
  const [column, ...more] = expression ? columnsIn(expression) : [];
  if (
    !expression ||
    other ||
    !column ||
    more.some(({ use }) => use !== column.use) ||
    parametersIn(expression).length > 0
  ) {
    return [];
  }
  // The column must be on the left, unless the operator is a plain `=`, whose sides can be swapped.
  const isSearchable = expression === term.operands[0] || equatedBy(term).length > 0;
  if (!isSearchable) return [];

  const values = term.operands.filter((each) => each !== expression);
  const isScope = (number: number) => query.parameters[number - 1]?.kind === 'scope';
  // A function counts as varying by scope, since that is how a policy gets its value.
  const varies = values
    .flatMap(subterms)
    .some((each) => each.kind === 'function' || (each.kind === 'parameter' && isScope(each.number)));
  const method = term.name === '=' ? 'btree' : 'gin';
  const isParameter =
    term.kind === 'operator' &&
    method === 'btree' &&
    values.every((each) => withoutCasts(each).kind === 'parameter');
  return [{ use: column.use, expression, method, role: varies ? 'required' : 'fixed', isParameter }];
}

/** Finds the searched table's join column. A filter on another table can be applied first only if that column is indexed. */
function findJoinKeys(term: Term, use: TableUse): FilterKey[] {
  const sides = equatedBy(term);
  if (!sides.every((side) => side.kind === 'column')) return [];
  const own = sides.filter((side) => side.use === use);
  return own.length === 1
    ? own.map((expression) => ({ use, expression, method: 'btree', role: 'required', isParameter: false }))
    : [];
}

function missingIndexFor(keys: readonly FilterKey[], indexes: readonly Index[]): IndexableFilters['lookups'] {
  const [first] = keys;
  if (!first) return [];
  const table = first.use.table as Table;
  const parts = unique(
    keys
      .filter((key) => key === first || (key.method === 'btree' && first.method === 'btree'))
      .flatMap(({ expression }) => indexKeySql(expression) ?? []),
  );
  // Casts, parentheses and quotes are ignored, because Postgres prints an index's expression differently than we
  // write it.
  const plain = (sql = '') => sql.replace(/::text|[\s()"]/g, '');
  const exists = indexes.some(
    (index) =>
      index.table === table.oid &&
      index.method === first.method &&
      !index.predicate &&
      plain(index.expression) === plain(parts[0]),
  );
  const using = first.method === 'gin' ? 'USING gin ' : '';
  return exists || parts.length === 0
    ? []
    : [{ table, body: `${using}(${parts.join(', ')})`, isFixed: first.role === 'fixed' }];
}

/** Prints an expression as a key of an index. */
export function indexKeySql(term: Term): string | undefined {
  const sql = printTerm(term);
  return sql && (term.kind === 'column' ? sql : `(${sql})`);
}

function isFixed(term: Term, { search }: Query): boolean {
  const columns = columnsIn(term);
  // Postgres removes IS NOT NULL on a NOT NULL column before it looks at indexes, so it could never prove such a predicate.
  const isAlwaysTrue =
    term.kind === 'is' && term.name === 'not null' && columns.every(({ column }) => column.notNull);
  return (
    !isAlwaysTrue &&
    columns.length > 0 &&
    columns.every(({ use, column }) => use === search.column.use && column !== search.column.column) &&
    subterms(term).every(({ kind }) => !['parameter', 'function', 'opaque'].includes(kind))
  );
}

function asPredicate(term: Term): IndexableFilters['fixed'] {
  const sql = printTerm(term);
  const columns = columnsIn(term).map(({ column }) => column.name);
  return sql ? [{ sql: term.kind === 'or' ? `(${sql})` : sql, columns }] : [];
}
