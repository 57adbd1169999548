// Proves that one condition implies another, and so that a statement can use a partial index.
//
// The prover is deliberately no cleverer than Postgres's planner. For an integer, `n > 1` does mean `n >= 2`,
// but the planner does not see that, and so would not use the index.
import { at, minBy, unique, type Applicability } from '../../core/index.js';
import { DISTANCE_OPERATORS } from '../terms/ranking.js';
import type { Conjunct } from '../terms/read-term.js';
import { compound, constant, withoutCasts, type Term } from '../terms/term.js';
import {
  COMMUTATOR,
  COMPARISONS,
  holdsForOrder,
  isJunction,
  junction,
  sameTerm,
  toCondition,
  type Atom,
  type Bindings,
  type ComparisonOperator,
  type Condition,
} from './condition.js';
import { compareConstants, type ConstantOrder } from './constants.js';

export interface Proof {
  /** The kinds of plan in which the filter implies the predicate. */
  readonly implied: Applicability;
  /** The predicate's conditions that a custom plan cannot prove, or else those that a generic plan cannot. */
  readonly missing: readonly string[];
  /** The parameter values under which the fewest conditions are missing. */
  readonly bindings: Bindings;
  /** True if the statement asks for a different value than the index holds, such as another tenant. */
  readonly otherScope: boolean;
  /** True if a missing condition is IS NOT NULL on a NOT NULL column, so that restating it would not help. */
  readonly redundant: boolean;
  /** Whether this version of Postgres drops such a test from a statement. */
  readonly dropsNotNull: boolean;
}

export interface ProofParameters {
  readonly fixed: Bindings;
  /** The type of each parameter whose value varies from probe to probe. */
  readonly free: ReadonlyMap<number, string>;
}

const MAX_BINDINGS_TRIED = 256;
/**
 * From this version on, Postgres drops IS NOT NULL on a NOT NULL column from a statement, and then cannot
 * prove it.
 */
const DROPS_NOT_NULL_SINCE = 17;

/** These operators and functions are known to return NULL for a NULL operand. */
const STRICT = new Set<string>([
  ...Object.keys(COMPARISONS),
  ...DISTANCE_OPERATORS,
  ...['+', '-', '*', '/', '%', '~~', '~~*', '!~~', '!~~*', '~', '~*', '!~', '!~*'],
  ...['->', '->>', '#>', '#>>', '@>', '<@', '&&', '?', '?|', '?&', '@@'],
  ...['lower', 'upper', 'length', 'abs', 'vector_dims', 'vector_norm'],
]);

/** Tries to prove that a statement's filter implies a partial index's predicate. */
export function provePredicate(
  filter: Term,
  predicate: readonly Conjunct[],
  parameters: ProofParameters,
  postgresVersion = Infinity,
): Proof {
  const dropsNotNull = postgresVersion >= DROPS_NOT_NULL_SINCE;
  const wanted = predicate.map(({ text, term }) => ({ text, condition: toCondition(term) }));
  const attempt = (bindings: Bindings) => {
    const given = toCondition(filter, bindings);
    const missing = wanted.filter(({ condition }) => !implies(given, condition, dropsNotNull));
    return { bindings, given, missing };
  };

  const generic = attempt(new Map());
  const atoms = wanted.flatMap(({ condition }) => atomsIn(condition));
  const attempts = bindingsToTry(generic.given, atoms, parameters).map(attempt);
  const custom = minBy(attempts, ({ missing }) => missing.length);
  const implied =
    generic.missing.length === 0 ? 'always' : custom.missing.length === 0 ? 'custom-plan' : 'never';
  return {
    implied,
    missing: (implied === 'never' ? custom : generic).missing.map(({ text }) => text),
    bindings: custom.bindings,
    dropsNotNull,
    redundant: dropsNotNull && custom.missing.some(({ condition }) => isRedundantNotNull(condition)),
    otherScope: custom.missing.some(({ condition }) => asksForOtherValue(custom.given, condition)),
  };
}

/** For each condition of a predicate, finds a minimal set of the statement's conditions that implies it. */
export function explainProof(given: readonly Conjunct[], predicate: readonly Conjunct[], proof: Proof) {
  return predicate.map(({ text, term }) => {
    const wanted = toCondition(term);
    const suffice = (conjuncts: readonly Conjunct[], bindings: Bindings) => {
      const filter = compound('and', '', ...conjuncts.map((each) => each.term));
      return implies(toCondition(filter, bindings), wanted, proof.dropsNotNull);
    };
    const bindings = [new Map(), proof.bindings].find((each) => suffice(given, each));
    if (!bindings) return { condition: text, implied: 'never' as const, from: [] };
    const implied: Applicability = bindings === proof.bindings ? 'custom-plan' : 'always';
    let needed = given;
    for (const conjunct of given.toReversed()) {
      const others = needed.filter((each) => each !== conjunct);
      if (suffice(others, bindings)) needed = others;
    }
    return { condition: text, implied, from: needed.map((each) => each.text) };
  });
}

/** Whether every row that meets `given` also meets `wanted`, as far as the planner can tell. */
export function implies(given: Condition, wanted: Condition, dropsNotNull: boolean): boolean {
  const kept = andParts(factorOut(given)).filter((part) => !(dropsNotNull && isRedundantNotNull(part)));
  return follows(junction('and', kept), factorOut(wanted));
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
    return boundImplies(COMMUTATOR[given.operator], wanted.operator, 'equal');
  }
  if (!sameTerm(given.subject, wanted.subject)) return false;
  const order =
    given.value.kind === 'constant' && wanted.value.kind === 'constant'
      ? compareConstants(given.value, wanted.value, given.subject)
      : sameTerm(given.value, wanted.value) && 'equal';
  return order ? boundImplies(given.operator, wanted.operator, order) : false;
}

/** Whether `x given a` implies `x wanted b`, where `order` is how a compares with b. */
function boundImplies(given: ComparisonOperator, wanted: ComparisonOperator, order: ConstantOrder): boolean {
  if (order === 'different') return given === '=' && wanted === '<>';
  // Small numbers stand in for the bounds, so that x can be tried below, at, between and above them.
  const [a, b] = { less: [1, 3], equal: [2, 2], greater: [3, 1] }[order] as [number, number];
  const holds = (operator: ComparisonOperator, x: number, bound: number) =>
    holdsForOrder(operator, x < bound ? 'less' : x > bound ? 'greater' : 'equal');
  return [0, 1, 2, 3, 4].every((x) => !holds(given, x, a) || holds(wanted, x, b));
}

/** Whether `given` cannot be true when `term` is NULL, because only strict operations lie between them. */
function rejectsNull(given: Atom, term: Term): boolean {
  const becomesNull = (each: Term): boolean => {
    if (sameTerm(each, term)) return true;
    const isStrict =
      each.kind === 'cast' ||
      ((each.kind === 'operator' || each.kind === 'function') && STRICT.has(each.name));
    return isStrict && each.operands.some(becomesNull);
  };
  if (given.kind === 'compare') return becomesNull(given.subject) || becomesNull(given.value);
  if (given.kind === 'null' || given.negated) return false;
  // `x = ANY ($1)` is false or NULL for a NULL x, whatever the array holds.
  const { subject } = given;
  return becomesNull(subject.kind === 'any' && STRICT.has(subject.name) ? at(subject.operands, 0) : subject);
}

/** Whether a condition is always true because it tests a NOT NULL column with IS NOT NULL. */
function isRedundantNotNull(condition: Condition): boolean {
  if (condition.kind === 'or') return condition.parts.some(isRedundantNotNull);
  if (condition.kind !== 'null' || !condition.negated) return false;
  return condition.subject.kind === 'column' && condition.subject.column.notNull;
}

/**
 * Turns `(a AND b) OR (a AND c)` into `a AND (b OR c)`. The planner does so first, which changes what it can
 * prove.
 */
function factorOut(condition: Condition): Condition {
  if (!isJunction(condition) || condition.list) return condition;
  const flat = junction(condition.kind, condition.parts.map(factorOut));
  if (flat.kind !== 'or' || flat.list) return flat;

  const arms = flat.parts.map(andParts);
  const isShared = (part: Condition) => arms.every((arm) => arm.some((each) => sameCondition(each, part)));
  const shared = (arms[0] ?? []).filter(isShared);
  if (shared.length === 0) return flat;
  const remainders = arms
    .map((arm) => arm.filter((part) => !isShared(part)))
    .map((arm) => junction('and', arm));
  return junction('and', [...shared, junction('or', remainders)]);
}

function sameCondition(a: Condition, b: Condition): boolean {
  if (isJunction(a) || isJunction(b)) {
    if (!isJunction(a) || !isJunction(b) || a.kind !== b.kind || a.parts.length !== b.parts.length) {
      return false;
    }
    return a.parts.every((part, index) => sameCondition(part, at(b.parts, index)));
  }
  if (!sameTerm(a.subject, b.subject)) return false;
  if (a.kind !== 'compare') return a.kind === b.kind && a.negated === b.negated;
  return (
    b.kind === 'compare' &&
    a.operator === b.operator &&
    a.mirrored === b.mirrored &&
    sameTerm(a.value, b.value)
  );
}

function andParts(condition: Condition): readonly Condition[] {
  return condition.kind === 'and' && !condition.list ? condition.parts : [condition];
}

function atomsIn(condition: Condition): Atom[] {
  return isJunction(condition) ? condition.parts.flatMap(atomsIn) : [condition];
}

/** With `tenant = $2` in the filter and `tenant = 'a'` in the predicate, `$2` is tried unbound and as 'a'. */
function bindingsToTry(
  given: Condition,
  wanted: readonly Atom[],
  { fixed, free }: ProofParameters,
): Bindings[] {
  let all: Bindings[] = [fixed];
  for (const [number, type] of free) {
    const subjects = atomsIn(given).flatMap((atom) => {
      const sides = atom.kind === 'compare' ? [atom.subject, atom.value] : [];
      const uncast = sides.map(withoutCasts);
      return uncast.some((side) => side.kind === 'parameter' && side.number === number) ? sides : [];
    });
    const values = wanted.flatMap((atom) => {
      if (atom.kind !== 'compare' || atom.value.kind !== 'constant') return [];
      return subjects.some((each) => sameTerm(each, atom.subject)) ? [atom.value.value] : [];
    });
    const extended = all.flatMap((bindings) =>
      unique(values).map((value) => new Map([...bindings, [number, constant(value, type)]])),
    );
    all = [...all, ...extended].slice(0, MAX_BINDINGS_TRIED);
  }
  return all;
}

/** Whether each atom of `wanted` is `x = constant`, while `given` equates x with another constant. */
function asksForOtherValue(given: Condition, wanted: Condition): boolean {
  const comparisons = (given.kind === 'and' ? given.parts : [given]).filter(
    (part) => part.kind === 'compare',
  );
  return atomsIn(wanted).every((atom) =>
    comparisons.some(({ operator, subject, value }) => {
      if (atom.kind !== 'compare' || atom.operator !== '=' || operator !== '=') return false;
      if (atom.value.kind !== 'constant' || value.kind !== 'constant') return false;
      return sameTerm(subject, atom.subject) && compareConstants(value, atom.value) !== 'equal';
    }),
  );
}
