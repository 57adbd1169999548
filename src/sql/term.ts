import type { RangeVar } from 'libpg-query';
import { at } from '../core/index.js';

/** What the SQL reader needs to know of a table. */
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
  /** Whether a candidate changes its values, or how they compare. */
  readonly isAltered?: boolean;
}

/** One mention of a table in a FROM clause. A self-join has two. */
export interface TableUse {
  readonly table: TableShape;
  readonly node: RangeVar;
}

export interface ColumnTerm {
  readonly kind: 'column';
  readonly use: TableUse;
  readonly column: ColumnShape;
}

export interface Constant {
  readonly kind: 'constant';
  readonly value: string | null;
  /** `unknown` for a quoted literal that nothing has given a type yet. */
  readonly type: string;
}

export interface ParameterTerm {
  readonly kind: 'parameter';
  readonly number: number;
}

/**
 * `name` is the operator, the function, the type cast to, or the test after IS (`not null`).
 * An `opaque` term is one that is not understood: it equals nothing, not even itself. A few have a name:
 * a `case`, a `scalar` subquery that reads no table, any other scalar `subquery`, a row's `rank` by its operand, the
 * `min` of its operand over all rows, and any other `window` function.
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
  readonly name: string;
  /** Where the name is written with one. */
  readonly schema?: string;
  readonly operands: readonly Term[];
}

/** An expression with its names resolved: aliases, subqueries and CTEs are followed to the table. */
export type Term = ColumnTerm | Constant | ParameterTerm | Compound;

export function compound(kind: Compound['kind'], name: string, ...operands: Term[]): Compound {
  return { kind, name, operands };
}

export function opaque(name: string, ...operands: Term[]): Term {
  return compound('opaque', name, ...operands);
}

export function constant(value: string | null, type: string): Constant {
  return { kind: 'constant', value, type };
}

/** A term of which nothing is known, not even what it reads. */
export function unknownTerm(): Compound {
  return compound('opaque', '');
}

/** The conditions that AND joins, at any depth. */
export function conjunctsIn(term: Term): Term[] {
  return term.kind === 'and' ? term.operands.flatMap(conjunctsIn) : [term];
}

/** The two sides of an `=`. Any other term has none. */
export function equatedBy(term: Term): readonly Term[] {
  return term.kind === 'operator' && term.name === '=' ? term.operands : [];
}

export function subterms(term: Term): Term[] {
  return 'operands' in term ? [term, ...term.operands.flatMap(subterms)] : [term];
}

export function columnsIn(term: Term): ColumnTerm[] {
  return subterms(term).filter((each) => each.kind === 'column');
}

export function parametersIn(term: Term): number[] {
  return subterms(term).flatMap((each) => (each.kind === 'parameter' ? [each.number] : []));
}

export function withoutCasts(term: Term): Term {
  return term.kind === 'cast' && term.operands[0] ? withoutCasts(term.operands[0]) : term;
}

/** A term with some of its parts replaced, outermost first. */
export function mapTerm(term: Term, replace: (term: Term) => Term | undefined): Term {
  const replaced = replace(term);
  if (replaced || !('operands' in term)) return replaced ?? term;
  return { ...term, operands: term.operands.map((operand) => mapTerm(operand, replace)) };
}

/** The same value, without subqueries that read no table, such as `(SELECT $1)`. */
export function withoutScalars(term: Term): Term {
  return mapTerm(term, (each) => (isScalar(each) ? withoutScalars(at(each.operands, 0)) : undefined));
}

export function isScalar(term: Term): term is Compound & { name: 'scalar' } {
  return term.kind === 'opaque' && term.name === 'scalar';
}

export function isWindow(term: Term): boolean {
  return term.kind === 'opaque' && ['rank', 'min', 'window'].includes(term.name);
}

export function sameColumn(a: Term, b: Term): boolean {
  return a.kind === 'column' && b.kind === 'column' && a.use === b.use && a.column === b.column;
}
