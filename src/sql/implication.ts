import { at } from '../core/index.js';
import {
  accepts,
  COMPARISONS,
  isJunction,
  junction,
  MIRROR,
  sameTerm,
  type Atom,
  type ComparisonOperator,
  type Condition,
} from './condition.js';
import { orderOf, type ConstantOrder } from './constants.js';
import type { Term } from './term.js';

/** Operators and functions known to give NULL for a NULL operand. */
const STRICT = new Set([
  ...Object.keys(COMPARISONS),
  ...['+', '-', '*', '/', '%', '~~', '~~*', '!~~', '!~~*', '~', '~*', '!~', '!~*'],
  ...['->', '->>', '#>', '#>>', '@>', '<@', '&&', '?', '?|', '?&', '@@'],
  ...['<->', '<=>', '<#>', '<+>', '<~>', '<%>'],
  ...['lower', 'upper', 'length', 'abs', 'vector_dims', 'vector_norm'],
]);

/**
 * Whether every row that meets `given` meets `wanted`, as far as Postgres's planner can tell.
 *
 * It is no cleverer than the planner on purpose. `n > 1` does mean `n >= 2` for an integer, but the
 * planner does not see that, and a proof that it cannot follow still loses the index.
 */
export function implies(given: Condition, wanted: Condition, dropsNotNull: boolean): boolean {
  const whole = factored(given);
  const parts = whole.kind === 'and' && !whole.list ? whole.parts : [whole];
  return follows(
    junction(
      'and',
      parts.filter((part) => !(dropsNotNull && isRedundant(part))),
    ),
    factored(wanted),
  );
}

/** From version 17, Postgres drops IS NOT NULL on a NOT NULL column from a statement, and then cannot prove it. */
export function isRedundant(condition: Condition): boolean {
  if (condition.kind === 'or') return condition.parts.some(isRedundant);
  return (
    condition.kind === 'null' &&
    condition.negated &&
    condition.subject.kind === 'column' &&
    condition.subject.column.notNull
  );
}

function follows(given: Condition, wanted: Condition): boolean {
  if (wanted.kind === 'and') return wanted.parts.every((part) => follows(given, part));
  if (given.kind === 'or') {
    const options = wanted.kind === 'or' ? wanted.parts : [wanted];
    return given.parts.every((part) => options.some((option) => follows(part, option)));
  }
  if (wanted.kind === 'or' && wanted.parts.some((part) => follows(given, part))) return true;
  if (given.kind === 'and') return given.parts.some((part) => follows(part, wanted));
  return !isJunction(given) && !isJunction(wanted) && atomImplies(given, wanted);
}

function atomImplies(given: Atom, wanted: Atom): boolean {
  if (sameCondition(given, wanted)) return true;
  if (wanted.kind === 'null') return wanted.negated && rejectsNull(given, wanted.subject);
  if (given.kind !== 'compare' || wanted.kind !== 'compare') return false;

  if (sameTerm(given.subject, wanted.value) && sameTerm(given.value, wanted.subject)) {
    return boundImplies(MIRROR[given.operator], wanted.operator, 'equal');
  }
  if (!sameTerm(given.subject, wanted.subject)) return false;
  const constants = given.value.kind === 'constant' && wanted.value.kind === 'constant';
  const order = constants
    ? orderOf(given.value, wanted.value, given.subject)
    : sameTerm(given.value, wanted.value) && 'equal';
  return order ? boundImplies(given.operator, wanted.operator, order) : false;
}

/** Whether `x given a` implies `x wanted b`, where `order` is how a stands to b. */
function boundImplies(given: ComparisonOperator, wanted: ComparisonOperator, order: ConstantOrder): boolean {
  if (order === 'different') return given === '=' && wanted === '<>';
  // Try an x below, at, between and above the two bounds.
  const [a, b] = { less: [1, 3], equal: [2, 2], greater: [3, 1] }[order] as [number, number];
  const holds = (operator: ComparisonOperator, x: number, bound: number) =>
    accepts(operator, x < bound ? 'less' : x > bound ? 'greater' : 'equal');
  return [0, 1, 2, 3, 4].every((x) => !holds(given, x, a) || holds(wanted, x, b));
}

function rejectsNull(given: Atom, term: Term): boolean {
  const strict = (each: Term): boolean => {
    if (sameTerm(each, term)) return true;
    const passesNull =
      each.kind === 'cast' ||
      ((each.kind === 'operator' || each.kind === 'function') && STRICT.has(each.name));
    return passesNull && each.operands.some(strict);
  };
  if (given.kind === 'compare') return strict(given.subject) || strict(given.value);
  if (given.kind === 'null' || given.negated) return false;
  // `x = ANY ($1)` is false or NULL for a NULL x, whatever the array holds.
  const { subject } = given;
  return subject.kind === 'any' && STRICT.has(subject.name)
    ? strict(at(subject.operands, 0))
    : strict(subject);
}

/** The planner turns `(a AND b) OR (a AND c)` into `a AND (b OR c)` first, which changes what it can prove. */
function factored(condition: Condition): Condition {
  if (!isJunction(condition) || condition.list) return condition;
  const flat = junction(condition.kind, condition.parts.map(factored));
  if (flat.kind !== 'or' || flat.list) return flat;

  const arms = flat.parts.map((arm) => (arm.kind === 'and' && !arm.list ? arm.parts : [arm]));
  const isShared = (part: Condition) => arms.every((arm) => arm.some((each) => sameCondition(each, part)));
  const shared = (arms[0] ?? []).filter(isShared);
  if (shared.length === 0) return flat;
  const rest = arms.map((arm) =>
    junction(
      'and',
      arm.filter((part) => !isShared(part)),
    ),
  );
  return junction('and', [...shared, junction('or', rest)]);
}

function sameCondition(a: Condition, b: Condition): boolean {
  if (isJunction(a) || isJunction(b)) {
    if (!isJunction(a) || !isJunction(b) || a.kind !== b.kind || a.parts.length !== b.parts.length) {
      return false;
    }
    return a.parts.every((part, index) => sameCondition(part, at(b.parts, index)));
  }
  if (!sameTerm(a.subject, b.subject)) return false;
  if (a.kind === 'compare') {
    return (
      b.kind === 'compare' &&
      a.operator === b.operator &&
      a.mirrored === b.mirrored &&
      sameTerm(a.value, b.value)
    );
  }
  return a.kind === b.kind && a.negated === b.negated;
}
