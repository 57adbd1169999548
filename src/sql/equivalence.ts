// Proves that two statements ask for the same rows. What it cannot prove counts as a difference.
import { minBy, unique, VECTOR_TYPES } from '../core/index.js';
import { foldCasts, sameTerm, toCondition } from './condition.js';
import { typeOf } from './constants.js';
import { implies } from './implication.js';
import { asDistanceBound, withoutTruthTests } from './restate.js';
import type { Conjunct } from './search.js';
import { withoutVectorTests, type NormalForm, type RowSource } from './selection.js';
import { columnsIn, compound, equatedBy, mapTerm, type TableUse, type Term } from './term.js';

/** A selection, and the mention of the table that it searches where that is known. */
export interface SearchNormalForm extends NormalForm {
  readonly searched: TableUse | undefined;
}

export interface FilterDifferences {
  /** The original's conditions that the rewrite is not proved to keep. */
  readonly lost: readonly string[];
  /** The rewrite's conditions that are not proved to follow from the original's. */
  readonly added: readonly string[];
}

export interface SelectionComparison extends FilterDifferences {
  /** The lost conditions, with those on a table that the rewrite does not read. */
  readonly lostTerms: readonly Term[];
}

/** For each member of one selection, the member of another that stands for it. */
type Mapping = ReadonlyMap<TableUse, RowSource | undefined>;

/** Only a statement that names one table many times has more. */
const MAX_MAPPINGS = 256;

export function compareNormalForms(
  original: SearchNormalForm,
  rewrite: SearchNormalForm,
): SelectionComparison {
  const conditions = original.conditions.map(({ text, term }) => ({ text, term: asDistanceBound(term) }));
  const isRestated = conditions.some(({ term }, index) => term !== original.conditions[index]?.term);
  const forms = isRestated ? [original, { ...original, conditions }] : [original];
  return minBy(
    forms.map((form) => compare(form, rewrite)),
    ({ lost, added }) => lost.length + added.length,
  );
}

function compare(original: SearchNormalForm, rewrite: SearchNormalForm): SelectionComparison {
  const kept = containment(rewrite, original);
  const { unproved: added, mapping } = containment(original, rewrite);
  const repeating = rewrite.members.filter((member) => canRepeatRows(member, rewrite, mapping));
  return {
    lost: [...kept.unproved, ...repeating.map(({ use }) => `each row to one match in ${use.table.name}`)],
    added,
    lostTerms: kept.terms,
  };
}

/** Every row of `given` is a row of `wanted` if, under some mapping of their members, its conditions imply the other's. */
function containment(
  given: SearchNormalForm,
  wanted: SearchNormalForm,
): { unproved: string[]; terms: Term[]; mapping: Mapping } {
  const stated = given.conditions.map(({ term }) => comparable(term));
  const facts = [...stated, ...transitiveEqualities(stated), ...given.members.flatMap(notNullFacts)];
  const known = toCondition(compound('and', '', ...facts), new Map());
  const follows = (term: Term) =>
    stated.some((each) => sameTerm(each, term)) || implies(known, toCondition(term, new Map()), false);

  const attempts = mappingsOf(given, wanted).map((mapping) => {
    const absent = wanted.members.filter(({ use }) => !mapping.get(use));
    const isMapped = ({ term }: Conjunct) => columnsIn(term).every(({ use }) => mapping.get(use));
    const failed = withoutVectorTests(wanted).filter(
      (each) => !isMapped(each) || !follows(comparable(mapped(each.term, mapping))),
    );
    const unproved = unique([...absent, ...failed.filter(isMapped)].map(({ text }) => text));
    return { mapping, unproved, terms: failed.map(({ term }) => term) };
  });
  return minBy(attempts, ({ unproved }) => unproved.length);
}

function mappingsOf(given: SearchNormalForm, wanted: SearchNormalForm): Mapping[] {
  return wanted.members.reduce<Mapping[]>(
    (mappings, { use, identity }) => {
      const isPinned = use === wanted.searched && given.searched !== undefined;
      const options = given.members.filter(
        (member) => member.identity === identity && (!isPinned || member.use === given.searched),
      );
      return mappings
        .flatMap((mapping) =>
          (options[0] ? options : [undefined]).map((option) => new Map([...mapping, [use, option]])),
        )
        .slice(0, MAX_MAPPINGS);
    },
    [new Map()],
  );
}

function mapped(term: Term, mapping: Mapping): Term {
  return mapTerm(term, (each) => {
    const use = each.kind === 'column' ? mapping.get(each.use)?.use : undefined;
    if (each.kind !== 'column' || !use) return undefined;
    // A column that only one schema has, or that is altered, stays as it is, and so equals nothing in the other.
    const column = use.table.columns.find(({ name }) => name === each.column.name);
    return column && !column.isAltered && !each.column.isAltered ? { ...each, use, column } : undefined;
  });
}

/** The prover takes no opaque term to equal another, so each becomes a function of the same name. */
function comparable(term: Term): Term {
  const convert = (each: Term): Term => {
    if (!('operands' in each)) return each;
    const operands = each.operands.map(convert);
    if (each.kind === 'opaque') return compound('function', `(${each.name})`, ...operands);
    return { ...each, name: each.kind === 'cast' ? plainType(each.name) : each.name, operands };
  };
  return foldCasts(convert(withoutTruthTests(term)));
}

/** The catalog calls `text[]` `_text`, and a vector's width is only checked. */
function plainType(type: string): string {
  const bare = type.replace(/\(\d+\)$/, '');
  return VECTOR_TYPES.includes(bare) ? bare : type.replace(/^_(.*)/, '$1[]');
}

function notNullFacts({ use }: RowSource): Term[] {
  return use.table.columns
    .filter(({ notNull }) => notNull)
    .map((column) => compound('is', 'not null', { kind: 'column', use, column }));
}

/** From `a = b` and `b = c` follows `a = c`, where all three are of one type. */
function transitiveEqualities(conditions: readonly Term[]): Term[] {
  let classes: Term[][] = [];
  for (const sides of conditions.map(equatedBy)) {
    const types = unique(sides.map(typeOf)).filter((type) => type !== 'unknown');
    if (sides.length !== 2 || types.length !== 1 || types[0] === undefined) continue;
    const joined = classes.filter((terms) =>
      terms.some((term) => term.kind !== 'constant' && sides.some((side) => sameTerm(side, term))),
    );
    classes = [...classes.filter((terms) => !joined.includes(terms)), [...joined.flat(), ...sides]];
  }
  return classes.flatMap((terms) =>
    terms.flatMap((left, index) =>
      terms.slice(index + 1).map((right) => compound('operator', '=', left, right)),
    ),
  );
}

/** A join that the original does not have as a join returns a row once for each match, unless a unique key decides it. */
function canRepeatRows(member: RowSource, rewrite: SearchNormalForm, mapping: Mapping): boolean {
  const { use, isJoined } = member;
  const counterpart = mapping.get(use);
  if (!isJoined || !counterpart || use === rewrite.searched) return false;
  const sharers = rewrite.members.filter((each) => each.isJoined && mapping.get(each.use) === counterpart);
  if (counterpart.isJoined && sharers.length === 1) return false;

  const fixed = rewrite.conditions
    .map(({ term }) => equatedBy(term))
    .filter((sides) => sides.flatMap(columnsIn).filter((column) => column.use === use).length === 1)
    .flat()
    .flatMap((side) => (side.kind === 'column' && side.use === use ? side.column.name : []));
  const keys = (use.table.unique ?? []).filter(({ predicate }) => !predicate).map(({ parts }) => parts);
  return ![use.table.key, ...keys].some((key) => key?.every((name) => fixed.includes(name)));
}
