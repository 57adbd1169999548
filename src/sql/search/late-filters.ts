// Finds the filters that run after a LIMIT has chosen the nearest rows, and so can leave the result short.
import { selectListOffset } from '../syntax/extents.js';
import { printTerm } from '../terms/print.js';
import { distancesIn } from '../terms/ranking.js';
import type { Conjunct } from '../terms/read-term.js';
import {
  columnsIn,
  conjunctsIn,
  constant,
  isWindow,
  mapTerm,
  qualifiedColumnName,
  subterms,
  withoutCasts,
  type Term,
} from '../terms/term.js';
import { findLimitStep, isCorrelated, whereConjuncts, type Search, type SelectStep } from './search.js';

export type LateFilter = Conjunct & { readonly step: SelectStep };

/** Gives one text to all parameters that always have the same value. */
type DescribeParameter = (parameter: number) => string;

/** Finds the filters above the LIMIT that test a row's contents, and that are not also applied below it. */
export function findLateFilters(search: Search, describeParameter: DescribeParameter): LateFilter[] {
  const limitStep = findLimitStep(search);
  if (!limitStep) return [];
  const depth = search.steps.indexOf(limitStep);
  const below = search.steps.slice(depth);
  const keyFor = (term: Term) => printTerm(canonicalize(term, describeParameter));
  const earlyFilters = below.flatMap((step) => stepConditions(search, step));
  const applied = new Set(earlyFilters.flatMap(({ term }) => withOptionalPart(term).map(keyFor)));
  applied.delete(undefined);

  return search.steps.slice(0, depth).flatMap((step) => {
    const { level, through } = step;
    // A LATERAL or correlated search runs once for each row of the relations before it. A filter on those rows only
    // decides which searches run.
    const position = level.relations.includes(through) ? level.relations.indexOf(through) : Infinity;
    const before = below.some(isCorrelated) ? level.relations.slice(0, position) : [];
    const outerUses = before
      .flatMap(({ outputs }) => outputs.flatMap(({ term }) => columnsIn(term)))
      .map(({ use }) => use);
    const isLate = ({ term }: Conjunct) => {
      if (!isContentFilter(term, search) || applied.has(keyFor(term))) return false;
      if (columnsIn(term).every(({ use }) => outerUses.includes(use))) return false;
      // If the search is on the nullable side of an outer join, most conditions are about the other side's
      // rows.
      return !through.optional || ('name' in term && term.name === '=');
    };
    return stepConditions(search, step)
      .filter(isLate)
      .map((conjunct) => ({ ...conjunct, step }));
  });
}

/** A step's own conditions, and those of each subquery or CTE that it has an inner join to. */
function stepConditions(search: Search, step: SelectStep): Conjunct[] {
  const { level, through } = step;
  // A condition that contains the next step, as `id IN (SELECT ...)` may, is the search and not a filter.
  const nextStepOffset = (through.level && selectListOffset(through.level.select)) ?? -1;
  const where = whereConjuncts(search, step).filter(
    ({ start, end }) => nextStepOffset < start || nextStepOffset >= end,
  );
  const joins = level.joinConditions.flatMap((node) => conjunctsIn(level.term(node)));
  const joinedLevels = level.relations
    .filter((each) => each !== through && !each.optional && !through.optional && !level.select.larg)
    .flatMap((each) => (each.level ? { level: each.level } : []))
    .filter((each) => !isCorrelated(each) && each.level.outputs.some(({ term }) => term.kind === 'column'));
  return [
    ...where,
    ...joins.map((term) => ({ term, text: printTerm(term) ?? 'a join condition' })),
    ...joinedLevels.flatMap((each) => whereConjuncts(search, each)),
  ];
}

/** Returns the condition and, if it is like `$2 IS NULL OR tenant = $2`, also `tenant = $2`. */
function withOptionalPart(term: Term): Term[] {
  const onColumns = term.kind === 'or' ? term.operands.filter((each) => columnsIn(each).length > 0) : [];
  return onColumns.length === 1 ? [term, ...onColumns] : [term];
}

/** Whether a condition tests a row's ordinary columns, as opposed to its score, its vector or a join key. */
function isContentFilter(term: Term, { column }: Search): boolean {
  const isScore = distancesIn(term).length > 0 || subterms(term).some(isWindow);
  if (isScore || columnsIn(term).every((each) => each.column === column.column)) return false;
  if (term.kind !== 'operator') return true;
  const isJoin = term.name === '=' && term.operands.every((side) => columnsIn(side).length > 0);
  // `id <> $2` removes one row at most.
  const skipsOneRow =
    term.name === '<>' && columnsIn(term).every(({ use, column }) => use.table.key?.join() === column.name);
  return !isJoin && !skipsOneRow;
}

/** Gives one form to conditions that differ only in casts, aliases and the numbers of their parameters. */
function canonicalize(term: Term, describeParameter: DescribeParameter): Term {
  return mapTerm(term, (each) => {
    if (each.kind === 'cast') return canonicalize(withoutCasts(each), describeParameter);
    if (each.kind === 'parameter') return constant(describeParameter(each.number), 'unknown');
    return each.kind === 'column' ? constant(qualifiedColumnName(each), 'unknown') : undefined;
  });
}
