import { parse as parseArray } from 'postgres-array';
import { at } from '../core/index.js';
import {
  castTo,
  comparable,
  isNumericType,
  orderOf,
  typeOf,
  withCommonType,
  type ConstantOrder,
} from './constants.js';
import { compound, constant, sameColumn, type Constant, type Term } from './term.js';

/** The values of parameters that the planner can see. A generic plan sees none. */
export type Bindings = ReadonlyMap<number, Constant>;

export interface Junction {
  readonly kind: 'and' | 'or';
  readonly parts: readonly Condition[];
  /** An IN list. The planner does not merge one into the AND or OR around it. */
  readonly list?: boolean;
}

export type Atom =
  | {
      readonly kind: 'compare';
      readonly operator: ComparisonOperator;
      readonly subject: Term;
      readonly value: Term;
      /** It was written with the constant on the left. */
      readonly mirrored: boolean;
    }
  | { readonly kind: 'null' | 'holds'; readonly subject: Term; readonly negated: boolean };

/** A boolean expression in the form that the planner reasons about, with NOT pushed to the leaves. */
export type Condition = Junction | Atom;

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

const OPPOSITE = { '<': '>=', '<=': '>', '=': '<>', '>=': '<', '>': '<=', '<>': '=' } as const;
export const MIRROR = { '<': '>', '<=': '>=', '=': '=', '>=': '<=', '>': '<', '<>': '<>' } as const;

/** The planner takes a longer list as one opaque condition. */
const MAX_LIST_LENGTH = 100;

export function toCondition(term: Term, bindings: Bindings): Condition {
  return normalise(simplify(term, bindings), false);
}

/** A term without the casts that change nothing. */
export function foldCasts(term: Term): Term {
  return simplify(term, new Map());
}

export function isJunction(condition: Condition): condition is Junction {
  return condition.kind === 'and' || condition.kind === 'or';
}

export function accepts(operator: ComparisonOperator, order: ConstantOrder): boolean {
  return COMPARISONS[operator].some((each) => each === order);
}

/** Whether two terms are the same expression. An index has no alias, so its columns are bound beforehand. */
export function sameTerm(a: Term, b: Term): boolean {
  if (a.kind === 'column') return sameColumn(a, b);
  if (a.kind === 'parameter') return b.kind === 'parameter' && a.number === b.number;
  if (a.kind === 'constant') {
    // Postgres prints each literal with its type, and people do not.
    const quoted =
      b.kind === 'constant' &&
      [a, b].some(({ type }) => type === 'unknown') &&
      ![a, b].some(({ type }) => isNumericType(type));
    return b.kind === 'constant' && a.value === b.value && (a.type === b.type || quoted);
  }
  if (a.kind === 'opaque' || b.kind !== a.kind || a.name !== b.name) return false;
  return (
    a.operands.length === b.operands.length &&
    a.operands.every((each, index) => sameTerm(each, at(b.operands, index)))
  );
}

function simplify(term: Term, bindings: Bindings): Term {
  if (term.kind === 'parameter') return bindings.get(term.number) ?? term;
  if (!('operands' in term)) return term;
  const operands = term.operands.map((operand) => simplify(operand, bindings));
  return term.kind === 'cast' ? castTo(term.name, at(operands, 0)) : { ...term, operands };
}

function normalise(term: Term, negated: boolean): Condition {
  if (term.kind === 'constant') {
    // In a filter, NULL rejects the row whichever way it is negated.
    return fixed(term.value !== null && truthOf(term) !== negated);
  }
  const plain: Atom = { kind: 'holds', subject: term, negated };
  if (!('operands' in term)) return plain;
  if (term.kind === 'and' || term.kind === 'or') {
    const parts = term.operands.map((operand) => normalise(operand, negated));
    return junction((term.kind === 'and') !== negated ? 'and' : 'or', parts);
  }

  const [first, ...rest] = term.operands;
  if (!first) return plain;
  if (term.kind === 'not') return normalise(first, !negated);
  if (term.kind === 'is') {
    const [test, inverted] = [term.name.replace('not ', ''), term.name.startsWith('not ') !== negated];
    if (test !== 'null') return { kind: 'holds', subject: compound('is', test, first), negated: inverted };
    if (first.kind === 'constant') return fixed((first.value === null) !== inverted);
    return { kind: 'null', subject: first, negated: inverted };
  }

  if (!Object.hasOwn(COMPARISONS, term.name) || !rest[0]) return plain;
  const operator = negated ? OPPOSITE[term.name as ComparisonOperator] : (term.name as ComparisonOperator);
  if (term.kind === 'operator') return comparison(operator, first, rest[0]);

  const items = term.kind === 'in' ? withCommonType(first, rest) : elementsOf(rest[0]);
  if (!items || items.length > MAX_LIST_LENGTH) return plain;
  if (term.kind === 'in' && items.length === 1) return comparison(operator, first, at(items, 0));
  // An array of varchar is converted to text[] as a whole, which hides its items unless all are constants.
  const converted = [first, ...items].some((each) => typeOf(each) === 'varchar');
  if (converted && items.some(({ kind }) => kind !== 'constant')) return plain;
  const some = term.kind === 'any' || (term.kind === 'in' && term.name === '=');
  return {
    kind: some !== negated ? 'or' : 'and',
    list: true,
    parts: items.map((item) => atom(operator, first, item)),
  };
}

function comparison(operator: ComparisonOperator, left: Term, right: Term): Condition {
  const compared = atom(operator, left, right);
  const { subject, value } = compared;
  if (value.kind !== 'constant') return compared;
  if (value.value === null || (subject.kind === 'constant' && subject.value === null)) return fixed(false);
  if (value.type === 'bool' && (operator === '=' || operator === '<>')) {
    return normalise(subject, truthOf(value) !== (operator === '='));
  }
  const order = subject.kind === 'constant' ? orderOf(subject, value) : undefined;
  const decided = order && (order !== 'different' || operator === '=' || operator === '<>');
  return decided ? fixed(accepts(operator, order)) : compared;
}

function atom(operator: ComparisonOperator, left: Term, right: Term): Extract<Atom, { kind: 'compare' }> {
  const mirrored = left.kind === 'constant' && right.kind !== 'constant';
  const [subject, value] = mirrored ? comparable(right, left) : comparable(left, right);
  return { kind: 'compare', operator: mirrored ? MIRROR[operator] : operator, subject, value, mirrored };
}

export function junction(kind: Junction['kind'], given: readonly Condition[]): Condition {
  const parts = given.flatMap((part) =>
    isJunction(part) && part.kind === kind && !part.list ? part.parts : part,
  );
  const decisive = parts.find((part) => isJunction(part) && !part.list && part.parts.length === 0);
  return decisive ?? (parts.length === 1 ? at(parts, 0) : { kind, parts });
}

function fixed(truth: boolean): Condition {
  return { kind: truth ? 'and' : 'or', parts: [] };
}

function truthOf({ value }: Constant): boolean {
  return /^\s*(t|y|on|1)/i.test(value ?? '');
}

function elementsOf(array: Term): readonly Term[] | undefined {
  if (array.kind === 'array') return array.operands;
  if (array.kind !== 'constant' || !/^\{[^{]*\}$/.test(array.value ?? '')) return undefined;
  const type = array.type.replace('[]', '');
  return (parseArray(array.value ?? '') as (string | null)[]).map((value) => constant(value, type));
}
