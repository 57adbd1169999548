// Proves that two statements ask for the same rows. Whatever it cannot prove counts as a difference.
import { at, minBy, unique, VECTOR_TYPES } from '../../core/index.js';
import { foldCasts, sameTerm, toCondition } from '../proof/condition.js';
import { isNumericType, typeOf } from '../proof/constants.js';
import { implies } from '../proof/implication.js';
import { readRanking } from '../terms/ranking.js';
import type { Conjunct } from '../terms/read-term.js';
import {
  columnsIn,
  compound,
  constant,
  equatedBy,
  mapColumns,
  mapTerm,
  type TableUse,
  type Term,
} from '../terms/term.js';
import { withoutVectorTests, type NormalForm, type RowSource } from './normal-form.js';

/** A normal form, with the occurrence of the table that it searches if that is known. */
export interface SearchNormalForm extends NormalForm {
  readonly searched: TableUse | undefined;
}

export interface FilterDifferences {
  /** The original's conditions that the rewrite is not proved to keep. */
  readonly lost: readonly string[];
  /** The rewrite's conditions that are not proved to follow from the original's. */
  readonly added: readonly string[];
}

interface FormComparison extends FilterDifferences {
  /** The terms of the lost conditions, including those on a table that the rewrite does not read. */
  readonly lostTerms: readonly Term[];
}

/** Maps each row source of one form to the row source of the other that stands for it. */
type SourceMapping = ReadonlyMap<TableUse, RowSource | undefined>;

/** Only a statement that names one table many times reaches this limit. */
const MAX_MAPPINGS = 256;

export function compareNormalForms(original: SearchNormalForm, rewrite: SearchNormalForm): FormComparison {
  const conditions = original.conditions.map(({ text, term }) => ({ text, term: asDistanceBound(term) }));
  const isRestated = conditions.some(({ term }, index) => term !== original.conditions[index]?.term);
  const forms = isRestated ? [original, { ...original, conditions }] : [original];
  const comparisons = forms.map((form) => compareBothWays(form, rewrite));
  return minBy(comparisons, ({ lost, added }) => lost.length + added.length);
}

function compareBothWays(original: SearchNormalForm, rewrite: SearchNormalForm): FormComparison {
  const kept = proveContainment(rewrite, original);
  const { unproved: added, mapping } = proveContainment(original, rewrite);
  const repeating = rewrite.members.filter((member) => canRepeatRows(member, rewrite, mapping));
  const lost = [
    ...kept.unproved,
    ...repeating.map(({ use }) => `each row to one match in ${use.table.name}`),
  ];
  return { lost, added, lostTerms: kept.terms };
}

/**
 * Tries to prove that every row of `given` is a row of `wanted`. That is so if, under some mapping of their
 * row sources, the conditions of `given` imply those of `wanted`. Returns the attempt that leaves the least
 * unproved.
 */
function proveContainment(given: SearchNormalForm, wanted: SearchNormalForm) {
  const stated = given.conditions.map(({ term }) => prepareForProver(term));
  const facts = [...stated, ...transitiveEqualities(stated), ...given.members.flatMap(notNullFacts)];
  const known = toCondition(compound('and', '', ...facts));
  const follows = (term: Term) =>
    stated.some((each) => sameTerm(each, term)) || implies(known, toCondition(term), false);

  const attempts = listMappings(given, wanted).map((mapping) => {
    const absent = wanted.members.filter(({ use }) => !mapping.get(use));
    const isMapped = ({ term }: Conjunct) => columnsIn(term).every(({ use }) => mapping.get(use));
    const failed = withoutVectorTests(wanted).filter(
      (each) => !isMapped(each) || !follows(prepareForProver(applyMapping(each.term, mapping))),
    );
    const unproved = unique([...absent, ...failed.filter(isMapped)].map(({ text }) => text));
    return { mapping, unproved, terms: failed.map(({ term }) => term) };
  });
  return minBy(attempts, ({ unproved }) => unproved.length);
}

/** Lists the ways to map the row sources of `wanted` to those of `given`, keeping the searched tables paired. */
function listMappings(given: SearchNormalForm, wanted: SearchNormalForm): SourceMapping[] {
  let mappings: SourceMapping[] = [new Map()];
  for (const { use, identity } of wanted.members) {
    const isSearched = use === wanted.searched && given.searched !== undefined;
    const matches = given.members.filter(
      (each) => each.identity === identity && (!isSearched || each.use === given.searched),
    );
    const options = matches.length > 0 ? matches : [undefined];
    mappings = mappings
      .flatMap((mapping) => options.map((option) => new Map([...mapping, [use, option]])))
      .slice(0, MAX_MAPPINGS);
  }
  return mappings;
}

function applyMapping(term: Term, mapping: SourceMapping): Term {
  return mapColumns(term, (each) => {
    const use = mapping.get(each.use)?.use;
    const column = use?.table.columns.find(({ name }) => name === each.column.name);
    // A column that is altered, or that only one schema has, is not mapped, and so equals nothing in the
    // other form.
    return use && column && !column.isAltered && !each.column.isAltered
      ? { ...each, use, column }
      : undefined;
  });
}

/** To the prover no two opaque terms are equal, so each becomes a function with the same name. */
function prepareForProver(term: Term): Term {
  const convert = (each: Term): Term => {
    if (!('operands' in each)) return each;
    const operands = each.operands.map(convert);
    if (each.kind === 'opaque') return compound('function', `(${each.name})`, ...operands);
    return { ...each, name: each.kind === 'cast' ? normalizeType(each.name) : each.name, operands };
  };
  return foldCasts(convert(withoutTruthTests(term)));
}

/** Writes the catalog's `_text` as `text[]`, and drops a vector's dimensions, which a cast only checks. */
function normalizeType(type: string): string {
  const bare = type.replace(/\(\d+\)$/, '');
  return VECTOR_TYPES.includes(bare) ? bare : type.replace(/^_(.*)/, '$1[]');
}

/**
 * Rewrites `x IS FALSE` as `NOT x`, and the other truth tests likewise. That keeps the rows if x is a NOT
 * NULL column. It also does if IS TRUE or IS FALSE is the whole condition, because a NULL rejects the row
 * either way.
 */
function withoutTruthTests(condition: Term): Term {
  return mapTerm(condition, (each) => {
    if (each.kind !== 'is' || !/true|false/.test(each.name)) return undefined;
    const tested = at(each.operands, 0);
    const isNeverNull = tested.kind === 'column' && tested.column.notNull;
    if (!isNeverNull && (each !== condition || each.name.startsWith('not'))) return undefined;
    return ['true', 'not false'].includes(each.name) ? tested : compound('not', '', tested);
  });
}

/**
 * Rewrites `1 - distance > 0.2` as `distance < 0.8`, and returns any other condition as it is. This is safe
 * only for the original statement: a zero vector's cosine distance is NaN, which passes the first form but
 * not the second.
 */
function asDistanceBound(condition: Term): Term {
  if (condition.kind !== 'operator' || !['>', '>='].includes(condition.name)) return condition;
  const [similarity, threshold] = condition.operands;
  if (!threshold || similarity?.kind !== 'operator' || similarity.name !== '-') return condition;
  const [one, distance] = similarity.operands;
  if (one?.kind !== 'constant' || one.value !== '1' || !distance || !readRanking(distance)?.bare) {
    return condition;
  }
  return compound('operator', condition.name.replace('>', '<'), distance, oneMinus(threshold));
}

/** Builds `1 - term`, and computes it if the term is a short decimal. */
function oneMinus(term: Term): Term {
  const folded = foldCasts(term);
  const isDecimal = folded.kind === 'constant' && isNumericType(folded.type) && folded.type !== 'float4';
  if (!isDecimal || !/^-?\d{0,3}(\.\d{0,12})?$/.test(folded.value ?? 'null')) {
    return compound('operator', '-', constant('1', 'int4'), term);
  }
  const difference = Number((1 - Number(folded.value)).toFixed(12));
  return constant(String(difference), Number.isInteger(difference) ? 'int4' : 'numeric');
}

function notNullFacts({ use }: RowSource): Term[] {
  return use.table.columns
    .filter(({ notNull }) => notNull)
    .map((column) => compound('is', 'not null', { kind: 'column', use, column }));
}

/** Derives `a = c` from `a = b` and `b = c`, if all three have the same type. */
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

/**
 * Whether the rewrite may return a row several times, because it joins a table that the original only tests
 * with EXISTS or joins less often. That cannot happen if equalities fix a unique key of the table.
 */
function canRepeatRows(
  { use, isJoined }: RowSource,
  rewrite: SearchNormalForm,
  mapping: SourceMapping,
): boolean {
  const counterpart = mapping.get(use);
  if (!isJoined || !counterpart || use === rewrite.searched) return false;
  const joins = rewrite.members.filter((each) => each.isJoined && mapping.get(each.use) === counterpart);
  if (counterpart.isJoined && joins.length === 1) return false;

  const fixed = rewrite.conditions
    .map(({ term }) => equatedBy(term))
    .filter((sides) => sides.flatMap(columnsIn).filter((column) => column.use === use).length === 1)
    .flat()
    .flatMap((side) => (side.kind === 'column' && side.use === use ? side.column.name : []));
  const keys = (use.table.unique ?? []).filter(({ predicate }) => !predicate).map(({ parts }) => parts);
  return ![use.table.key, ...keys].some((key) => key?.every((name) => fixed.includes(name)));
}
