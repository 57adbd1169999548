import type { Node } from 'libpg-query';
import { minBy, uniqueBy, type Applicability } from '../core/index.js';
import { splitConjuncts } from './clauses.js';
import { isJunction, sameTerm, toCondition, type Atom, type Bindings, type Condition } from './condition.js';
import { orderOf } from './constants.js';
import { implies, isRedundant } from './implication.js';
import { namesOf, tokenize } from './parse.js';
import { readTerm } from './read-term.js';
import { parseCondition, type Conjunct } from './search.js';
import { textOf } from './source.js';
import {
  compound,
  constant,
  unknownTerm,
  withoutCasts,
  type Constant,
  type TableUse,
  type Term,
} from './term.js';

export interface Proof {
  readonly implied: Applicability;
  /** The conditions of the predicate that do not follow in a custom plan, or else in a generic one. */
  readonly missing: readonly string[];
  /** The parameter values under which the most of the predicate follows. */
  readonly bindings: Bindings;
  /** The statement asks for another value than the index holds, so the index serves some other scope. */
  readonly otherScope: boolean;
  /** A missing condition tests a NOT NULL column for NULL, so restating it would not help. */
  readonly redundant: boolean;
  /** Whether this version of Postgres drops such a test from a statement. */
  readonly dropsNotNull: boolean;
}

export interface ProofParameters {
  readonly fixed: Bindings;
  /** Those that vary by probe, with their types. */
  readonly free: ReadonlyMap<number, string>;
}

const MAX_BINDINGS_TRIED = 256;
const DROPS_NOT_NULL_SINCE = 17;

/** Proves that a statement's filter implies a partial index's predicate. */
export function provePredicate(
  filter: Term,
  predicate: readonly Conjunct[],
  parameters: ProofParameters,
  postgresVersion = Infinity,
): Proof {
  const dropsNotNull = postgresVersion >= DROPS_NOT_NULL_SINCE;
  const wanted = predicate.map(({ text, term }) => ({ text, condition: toCondition(term, new Map()) }));
  const attempt = (bindings: Bindings) => {
    const given = toCondition(filter, bindings);
    return {
      bindings,
      given,
      missing: wanted.filter(({ condition }) => !implies(given, condition, dropsNotNull)),
    };
  };

  const generic = attempt(new Map());
  const atoms = wanted.flatMap(({ condition }) => atomsOf(condition));
  const attempts = bindingsToTry(generic.given, atoms, parameters).map(attempt);
  const custom = minBy(attempts, ({ missing }) => missing.length);
  const implied =
    generic.missing.length === 0 ? 'always' : custom.missing.length === 0 ? 'custom-plan' : 'never';
  return {
    implied,
    missing: (implied === 'never' ? custom : generic).missing.map(({ text }) => text),
    bindings: custom.bindings,
    dropsNotNull,
    redundant: dropsNotNull && custom.missing.some(({ condition }) => isRedundant(condition)),
    otherScope: custom.missing.some(({ condition }) => pinsElsewhere(custom.given, condition)),
  };
}

/** For each condition of a predicate, those of the statement that it follows from, with none to spare. */
export function explainProof(
  given: readonly Conjunct[],
  predicate: readonly Conjunct[],
  { bindings, dropsNotNull }: Proof,
) {
  return predicate.map(({ text, term }) => {
    const wanted = toCondition(term, new Map());
    const suffice = (some: readonly Conjunct[], known: Bindings) =>
      implies(
        toCondition(compound('and', '', ...some.map((each) => each.term)), known),
        wanted,
        dropsNotNull,
      );
    const known = [new Map(), bindings].find((each) => suffice(given, each));
    const implied: Applicability = !known ? 'never' : known === bindings ? 'custom-plan' : 'always';
    if (!known) return { condition: text, implied, from: [] };
    const needed = given.reduceRight((kept, one) => {
      const rest = kept.filter((each) => each !== one);
      return suffice(rest, known) ? rest : kept;
    }, given);
    return { condition: text, implied, from: needed.map((each) => each.text) };
  });
}

/** Reads an expression over one table's columns, such as a predicate or a CHECK, as its conjuncts. */
export function readConjuncts(text: string, use: TableUse): Conjunct[] {
  const source = { file: use.table.name, text };
  return splitConjuncts(tokenize(source).tokens).map((span) => {
    const own = textOf(source, span);
    return { text: own, term: readTermOverTable(parseCondition(own), use) };
  });
}

/** Reads an expression whose columns are all one table's. */
export function readTermOverTable(node: Node | undefined, use: TableUse): Term {
  return readTerm(node, ({ fields }) => {
    const column = use.table.columns.find(({ name }) => name === namesOf(fields).at(-1));
    return column ? { kind: 'column', use, column } : unknownTerm();
  });
}

function atomsOf(condition: Condition): Atom[] {
  return isJunction(condition) ? condition.parts.flatMap(atomsOf) : [condition];
}

/** Each free parameter is tried with each value that the predicate compares its column with. */
function bindingsToTry(
  given: Condition,
  wanted: readonly Atom[],
  { fixed, free }: ProofParameters,
): Bindings[] {
  let all: Bindings[] = [fixed];
  for (const [number, type] of free) {
    const subjects = atomsOf(given).flatMap((atom) => {
      const sides = atom.kind === 'compare' ? [atom.subject, atom.value] : [];
      const bare = sides.map(withoutCasts);
      return bare.some((side) => side.kind === 'parameter' && side.number === number) ? sides : [];
    });
    const values = wanted.flatMap((atom): Constant[] =>
      atom.kind === 'compare' &&
      atom.value.kind === 'constant' &&
      subjects.some((each) => sameTerm(each, atom.subject))
        ? [constant(atom.value.value, type)]
        : [],
    );
    const options = uniqueBy(values, ({ value }) => value);
    const extended = all.flatMap((bindings) =>
      options.map((value) => new Map([...bindings, [number, value]])),
    );
    all = [...all, ...extended].slice(0, MAX_BINDINGS_TRIED);
  }
  return all;
}

function pinsElsewhere(given: Condition, wanted: Condition): boolean {
  const pins = (given.kind === 'and' ? given.parts : [given]).filter((part) => part.kind === 'compare');
  return atomsOf(wanted).every((atom) =>
    pins.some((pin) => {
      if (atom.kind !== 'compare' || atom.operator !== '=' || pin.operator !== '=') return false;
      if (atom.value.kind !== 'constant' || pin.value.kind !== 'constant') return false;
      return sameTerm(pin.subject, atom.subject) && orderOf(pin.value, atom.value) !== 'equal';
    }),
  );
}
