// What a statement's filters offer an index to go by.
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
  /** Indexes that would let the filter run first, and that the schema lacks. */
  readonly lookups: readonly { readonly table: Table; readonly body: string; readonly isFixed: boolean }[];
  /** Conditions that are the same in every search, over the searched table's row. */
  readonly fixed: readonly { readonly sql: string; readonly columns: readonly string[] }[];
  /** The column that every search asks for one value of, by a parameter. Only that can prove a scope's own predicate. */
  readonly splitBy: Column | undefined;
}

/** A comparison of part of one table's row with a value. */
interface Key {
  readonly use: TableUse;
  readonly row: Term;
  readonly method: 'btree' | 'gin';
  /** `required` and `optional` keys vary by scope. In this order they make up an index. */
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
    .flatMap((term) => keysIn(term, query))
    .sort((a, b) => ROLES.indexOf(a.role) - ROLES.indexOf(b.role));
  const split = keys.find((key) => key.use === use && key.isParameter && key.role === 'required');
  const joins = keys.some((key) => key.use !== use) ? terms.flatMap((term) => joinKeysIn(term, use)) : [];

  return {
    lookups: [...groupBy(keys, ({ use }) => use), ...joins.map((key) => [key])].flatMap((own) =>
      lookupsFor(own, indexes),
    ),
    fixed: uniqueBy(terms.filter((term) => isFixed(term, query)).flatMap(asPredicate), ({ sql }) => sql),
    splitBy: split?.row.kind === 'column' ? (split.row.column as Column) : undefined,
  };
}

function keysIn(term: Term, query: Query): Key[] {
  if (term.kind === 'or') {
    // As in `$3 IS NULL OR project = $3`.
    const [only, other] = term.operands.filter((each) => columnsIn(each).length > 0);
    const keys = only && !other ? keysIn(only, query) : [];
    return keys.flatMap((key) => (key.role === 'fixed' ? [] : { ...key, role: 'optional' as const }));
  }
  if (
    !['operator', 'any', 'in'].includes(term.kind) ||
    !('name' in term) ||
    !['=', '@>'].includes(term.name)
  ) {
    return [];
  }
  const [row, other] = term.operands.filter((each) => columnsIn(each).length > 0);
  const [column, ...more] = row ? columnsIn(row) : [];
  if (
    !row ||
    other ||
    !column ||
    more.some(({ use }) => use !== column.use) ||
    parametersIn(row).length > 0
  ) {
    return [];
  }
  // Only a plain `=` can be turned round.
  const isSearchable = row === term.operands[0] || equatedBy(term).length > 0;
  if (!isSearchable) return [];

  const values = term.operands.filter((each) => each !== row);
  const isScope = (number: number) => query.parameters[number - 1]?.kind === 'scope';
  // A policy takes its value from a function.
  const varies = values
    .flatMap(subterms)
    .some((each) => each.kind === 'function' || (each.kind === 'parameter' && isScope(each.number)));
  const method = term.name === '=' ? 'btree' : 'gin';
  const isParameter =
    term.kind === 'operator' &&
    method === 'btree' &&
    values.every((each) => withoutCasts(each).kind === 'parameter');
  return [{ use: column.use, row, method, role: varies ? 'required' : 'fixed', isParameter }];
}

/** A filter on another table reaches the searched one only through an index on the join. */
function joinKeysIn(term: Term, use: TableUse): Key[] {
  const sides = equatedBy(term);
  if (!sides.every((side) => side.kind === 'column')) return [];
  const own = sides.filter((side) => side.use === use);
  return own.length === 1
    ? own.map((row) => ({ use, row, method: 'btree', role: 'required', isParameter: false }))
    : [];
}

function lookupsFor(keys: readonly Key[], indexes: readonly Index[]): IndexableFilters['lookups'] {
  const [first] = keys;
  if (!first) return [];
  const table = first.use.table as Table;
  const parts = unique(
    keys
      .filter((key) => key === first || (key.method === 'btree' && first.method === 'btree'))
      .flatMap(({ row }) => indexKeySql(row) ?? []),
  );
  // Postgres prints an index with other casts, parentheses and quotes than are written here.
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

/** An expression as one key of an index. */
export function indexKeySql(term: Term): string | undefined {
  const sql = printTerm(term);
  return sql && (term.kind === 'column' ? sql : `(${sql})`);
}

function isFixed(term: Term, { search }: Query): boolean {
  const columns = columnsIn(term);
  // Postgres drops IS NOT NULL on a NOT NULL column before it looks at indexes, so it could never be proved.
  const isIdle =
    term.kind === 'is' && term.name === 'not null' && columns.every(({ column }) => column.notNull);
  return (
    !isIdle &&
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
