// A term is an expression whose column names have been resolved, through aliases, subqueries and CTEs, to
// the tables that they come from. Most of sql/ reasons about terms and not about parse trees.
import type { RangeVar, SortBy } from 'libpg-query';
import { at, VECTOR_TYPES } from '../../core/index.js';
import { isAggregateName } from '../syntax/parse.js';

/** The part of a `Table` that is needed to resolve names and compare conditions. */
export interface TableShape {
  readonly name: string;
  readonly columns: readonly ColumnShape[];
  readonly key?: readonly string[] | null;
  readonly unique?: readonly { readonly parts: readonly string[]; readonly predicate: string | null }[];
}

export interface ColumnShape {
  readonly name: string;
  /** The base type's internal name without modifiers: `int4`, `varchar`, `text[]`. */
  readonly type: string;
  readonly notNull: boolean;
  readonly width?: number | null;
  /** An enum's labels, in order. */
  readonly labels?: readonly string[] | null;
  readonly collation?: string;
  /** Whether a candidate changes the column's values, or how they compare. */
  readonly isAltered?: boolean;
}

/** One occurrence of a table in a FROM clause. The two of a self-join are told apart by object identity. */
export interface TableUse {
  readonly table: TableShape;
  readonly node: RangeVar;
}

export type Term = ColumnTerm | Constant | ParameterTerm | Compound;

export interface ColumnTerm {
  readonly kind: 'column';
  readonly use: TableUse;
  readonly column: ColumnShape;
  /** Whether it has one value for a whole scan: it is of an enclosing SELECT, a scalar subquery, or a row that its key picks. */
  readonly isFixed?: boolean;
}

export interface Constant {
  readonly kind: 'constant';
  readonly value: string | null;
  /** The type is `unknown` for a quoted literal that has not been given one yet. */
  readonly type: string;
}

interface ParameterTerm {
  readonly kind: 'parameter';
  readonly number: number;
}

/**
 * An operation on other terms. An `opaque` term is an expression that is not understood. It equals no term,
 * not even itself, and its operands are what it depends on. Some opaque terms have a name:
 * - `case` is a CASE. Its conditions and results alternate, and the last operand is the ELSE.
 * - `scalar` is a subquery that reads no table, and `subquery` is one that reads a CTE or a vector.
 * - `rank` is a row's position when all rows are sorted by the first operand.
 * - `min` is a value from the row in which the first operand is least.
 * - `window` is any other window function.
 * - `union` is a column of a set operation, and has that of each arm as an operand.
 */
export interface Compound {
  readonly kind:
    | 'operator'
    | 'function'
    | 'cast'
    | 'array'
    | 'in'
    | 'any'
    | 'all'
    | 'is'
    | 'and'
    | 'or'
    | 'not'
    | 'opaque';
  /** The operator, the function, the type cast to, or the test after IS, such as `not null`. */
  readonly name: string;
  /** The schema, if the name is written with one other than pg_catalog. */
  readonly schema?: string;
  readonly operands: readonly Term[];
}

/** A result column of a SELECT, or a column of a table. */
export interface NamedTerm {
  readonly name: string;
  readonly term: Term;
}

export function compound(kind: Compound['kind'], name: string, ...operands: Term[]): Compound {
  return { kind, name, operands };
}

export function opaque(name: string, ...operands: Term[]): Term {
  return compound('opaque', name, ...operands);
}

export function constant(value: string | null, type: string): Constant {
  return { kind: 'constant', value, type };
}

/** A term about which nothing is known, not even which columns it reads. */
export function unknownTerm(): Compound {
  return compound('opaque', '');
}

/** Negates a descending sort key, so that the result always grows from the first row to the last. */
export function ascendingKey(term: Term, { sortby_dir }: SortBy): Term {
  return sortby_dir === 'SORTBY_DESC' ? compound('operator', '-', term) : term;
}

/** The conditions that AND joins, at any depth. */
export function conjunctsIn(term: Term): Term[] {
  return term.kind === 'and' ? term.operands.flatMap(conjunctsIn) : [term];
}

/** The two sides of an `=`, or an empty list for any other term. */
export function equatedBy(term: Term): readonly Term[] {
  return term.kind === 'operator' && term.name === '=' ? term.operands : [];
}

/** The term itself and all the terms inside it. */
export function subterms(term: Term): Term[] {
  return 'operands' in term ? [term, ...term.operands.flatMap(subterms)] : [term];
}

export function columnsIn(term: Term): ColumnTerm[] {
  return subterms(term).filter((each) => each.kind === 'column');
}

export function isVectorColumn({ type }: Pick<ColumnShape, 'type'>): boolean {
  return [...VECTOR_TYPES, 'bit', 'varbit'].includes(type);
}

export function parametersIn(term: Term): number[] {
  return subterms(term).flatMap((each) => (each.kind === 'parameter' ? [each.number] : []));
}

/** Strips the casts around a term, but not those inside it. */
export function withoutCasts(term: Term): Term {
  return term.kind === 'cast' && term.operands[0] ? withoutCasts(term.operands[0]) : term;
}

/**
 * Replaces each subterm for which `replace` returns a term, outermost first. A replacement is not searched
 * again.
 */
export function mapTerm(term: Term, replace: (term: Term) => Term | undefined): Term {
  const replaced = replace(term);
  if (replaced || !('operands' in term)) return replaced ?? term;
  return { ...term, operands: term.operands.map((operand) => mapTerm(operand, replace)) };
}

/** Like `mapTerm`, but `replace` is asked only about columns. */
export function mapColumns(term: Term, replace: (column: ColumnTerm) => Term | undefined): Term {
  return mapTerm(term, (each) => (each.kind === 'column' ? replace(each) : undefined));
}

/** Replaces each subquery that reads no table, such as `(SELECT $1)`, with its value. */
export function withoutScalars(term: Term): Term {
  return mapTerm(term, (each) => (isScalar(each) ? withoutScalars(at(each.operands, 0)) : undefined));
}

/** Returns the terms that a column of a set operation takes its values from, or else the term itself. */
export function unionArms(term: Term): Term[] {
  return term.kind === 'opaque' && term.name === 'union' ? term.operands.flatMap(unionArms) : [term];
}

export function isScalar(term: Term): term is Compound & { name: 'scalar' } {
  return term.kind === 'opaque' && term.name === 'scalar';
}

export function isWindow(term: Term): boolean {
  return term.kind === 'opaque' && ['rank', 'min', 'window'].includes(term.name);
}

/** Whether a term depends on other rows, through a window function or an aggregate. */
export function readsOtherRows(term: Term): boolean {
  return subterms(term).some(
    (each) => isWindow(each) || (each.kind === 'function' && isAggregateName(each.name)),
  );
}

export function sameColumn(a: Term, b: Term): boolean {
  return a.kind === 'column' && b.kind === 'column' && a.use === b.use && a.column === b.column;
}

/** A column's name as `table.column`, whatever alias the table has. */
export function qualifiedColumnName({ use, column }: ColumnTerm): string {
  return `${use.table.name}.${column.name}`;
}
