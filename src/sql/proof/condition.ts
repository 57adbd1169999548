// Simplifies a boolean term as Postgres's planner does before it tries to prove a partial index's predicate.
import { parse as parseArray } from 'postgres-array';
import { at } from '../../core/index.js';
import { compound, constant, sameColumn, type Constant, type Term } from '../terms/term.js';
import {
  castForComparison,
  castListItems,
  castTo,
  compareConstants,
  isNumericType,
  typeOf,
  type ConstantOrder,
} from './constants.js';

/** The values of the parameters that the planner can see, by number. A generic plan sees none. */
export type Bindings = ReadonlyMap<number, Constant>;

/** A boolean expression with NOT pushed down to its leaves. */
export type Condition = Junction | Atom;

/** An AND or an OR. With no parts, an AND is TRUE and an OR is FALSE. */
interface Junction {
  readonly kind: 'and' | 'or';
  readonly parts: readonly Condition[];
  /** True for an IN list, which the planner does not merge into the AND or OR around it. */
  readonly list?: boolean;
}

/** A comparison, a test for NULL, or (as `holds`) any other boolean term. */
export type Atom =
  ComparisonAtom | { readonly kind: 'null' | 'holds'; readonly subject: Term; readonly negated: boolean };

interface ComparisonAtom {
  readonly kind: 'compare';
  readonly operator: ComparisonOperator;
  readonly subject: Term;
  readonly value: Term;
  /** True if it was written with the constant on the left, and the sides have been swapped. */
  readonly mirrored: boolean;
}

/** For each comparison, the orders of its two sides that make it true. */
export const COMPARISONS = {
  '<': ['less'],
  '<=': ['less', 'equal'],
  '=': ['equal'],
  '>=': ['equal', 'greater'],
  '>': ['greater'],
  '<>': ['less', 'greater', 'different'],
} as const satisfies Record<string, readonly ConstantOrder[]>;
export type ComparisonOperator = keyof typeof COMPARISONS;

const NEGATOR = { '<': '>=', '<=': '>', '=': '<>', '>=': '<', '>': '<=', '<>': '=' } as const;
/** For each comparison, the one that means the same with its sides swapped. */
export const COMMUTATOR = { '<': '>', '<=': '>=', '=': '=', '>=': '<=', '>': '<', '<>': '<>' } as const;

/** The planner does not look inside an IN list that is longer than this. */
const MAX_LIST_LENGTH = 100;

export function toCondition(term: Term, bindings?: Bindings): Condition {
  return pushDownNot(foldCasts(term, bindings), false);
}

/** Replaces each bound parameter with its value, and removes the casts that the planner would remove. */
export function foldCasts(term: Term, bindings?: Bindings): Term {
  if (term.kind === 'parameter') return bindings?.get(term.number) ?? term;
  if (!('operands' in term)) return term;
  const operands = term.operands.map((operand) => foldCasts(operand, bindings));
  return term.kind === 'cast' ? castTo(term.name, at(operands, 0)) : { ...term, operands };
}

/** Builds an AND or an OR. It flattens parts of the same kind, and simplifies away TRUE and FALSE. */
export function junction(kind: Junction['kind'], given: readonly Condition[]): Condition {
  const parts = given.flatMap((part) =>
    isJunction(part) && part.kind === kind && !part.list ? part.parts : part,
  );
  const decisive = parts.find((part) => isJunction(part) && !part.list && part.parts.length === 0);
  return decisive ?? (parts.length === 1 ? at(parts, 0) : { kind, parts });
}

export function isJunction(condition: Condition): condition is Junction {
  return condition.kind === 'and' || condition.kind === 'or';
}

export function holdsForOrder(operator: ComparisonOperator, order: ConstantOrder): boolean {
  return COMPARISONS[operator].some((each) => each === order);
}

/**
 * Whether two terms are the same expression. Columns match only within one `TableUse`, so an index's
 * expressions must be read over the same one as the statement's.
 */
export function sameTerm(a: Term, b: Term): boolean {
  if (a.kind === 'column') return sameColumn(a, b);
  if (a.kind === 'parameter') return b.kind === 'parameter' && a.number === b.number;
  if (a.kind === 'constant') {
    if (b.kind !== 'constant' || a.value !== b.value) return false;
    // Postgres prints `'a'::text` where people write `'a'`, so an untyped literal matches any type but a
    // number.
    const types = [a.type, b.type];
    return a.type === b.type || (types.includes('unknown') && !types.some(isNumericType));
  }
  if (a.kind === 'opaque' || b.kind !== a.kind || a.name !== b.name) return false;
  return (
    a.operands.length === b.operands.length &&
    a.operands.every((each, index) => sameTerm(each, at(b.operands, index)))
  );
}

function pushDownNot(term: Term, negated: boolean): Condition {
  // In a filter, both NULL and NOT NULL reject the row.
  if (term.kind === 'constant') return always(term.value !== null && isTrue(term) !== negated);
  const whole: Atom = { kind: 'holds', subject: term, negated };
  if (!('operands' in term)) return whole;
  if (term.kind === 'and' || term.kind === 'or') {
    const parts = term.operands.map((operand) => pushDownNot(operand, negated));
    return junction((term.kind === 'and') !== negated ? 'and' : 'or', parts);
  }

  const [first, ...rest] = term.operands;
  if (!first) return whole;
  if (term.kind === 'not') return pushDownNot(first, !negated);
  if (term.kind === 'is') {
    const test = term.name.replace('not ', '');
    const inverted = term.name.startsWith('not ') !== negated;
    if (test !== 'null') return { kind: 'holds', subject: compound('is', test, first), negated: inverted };
    if (first.kind === 'constant') return always((first.value === null) !== inverted);
    return { kind: 'null', subject: first, negated: inverted };
  }

  if (!Object.hasOwn(COMPARISONS, term.name) || !rest[0]) return whole;
  const operator = negated ? NEGATOR[term.name as ComparisonOperator] : (term.name as ComparisonOperator);
  if (term.kind === 'operator') return foldComparison(operator, first, rest[0]);

  const items = term.kind === 'in' ? castListItems(first, rest) : arrayElements(rest[0]);
  if (!items || items.length > MAX_LIST_LENGTH) return whole;
  if (term.kind === 'in' && items.length === 1) return foldComparison(operator, first, at(items, 0));
  // Postgres casts a varchar array to text[] as a whole, which hides its items unless all are constants.
  const isCast = [first, ...items].some((each) => typeOf(each) === 'varchar');
  if (isCast && items.some(({ kind }) => kind !== 'constant')) return whole;
  const matchesAny = term.kind === 'any' || (term.kind === 'in' && term.name === '=');
  const parts = items.map((item) => comparisonAtom(operator, first, item));
  return { kind: matchesAny !== negated ? 'or' : 'and', list: true, parts };
}

/** Builds a comparison, and simplifies it if it is with NULL, with a boolean or between two constants. */
function foldComparison(operator: ComparisonOperator, left: Term, right: Term): Condition {
  const atom = comparisonAtom(operator, left, right);
  const { subject, value } = atom;
  if (value.kind !== 'constant') return atom;
  if (value.value === null || (subject.kind === 'constant' && subject.value === null)) return always(false);
  if (value.type === 'bool' && (operator === '=' || operator === '<>')) {
    return pushDownNot(subject, isTrue(value) !== (operator === '='));
  }
  const order = subject.kind === 'constant' ? compareConstants(subject, value) : undefined;
  const isDecided = order && (order !== 'different' || operator === '=' || operator === '<>');
  return isDecided ? always(holdsForOrder(operator, order)) : atom;
}

function comparisonAtom(operator: ComparisonOperator, left: Term, right: Term): ComparisonAtom {
  const mirrored = left.kind === 'constant' && right.kind !== 'constant';
  const [subject, value] = mirrored ? castForComparison(right, left) : castForComparison(left, right);
  return { kind: 'compare', operator: mirrored ? COMMUTATOR[operator] : operator, subject, value, mirrored };
}

function always(truth: boolean): Condition {
  return { kind: truth ? 'and' : 'or', parts: [] };
}

function isTrue({ value }: Constant): boolean {
  return /^\s*(t|y|on|1)/i.test(value ?? '');
}

function arrayElements(array: Term): readonly Term[] | undefined {
  if (array.kind === 'array') return array.operands;
  if (array.kind !== 'constant' || !/^\{[^{]*\}$/.test(array.value ?? '')) return undefined;
  const type = array.type.replace('[]', '');
  return (parseArray(array.value ?? '') as (string | null)[]).map((value) => constant(value, type));
}
