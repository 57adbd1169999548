import { selectListOffset } from './clauses.js';
import type { Relation } from './level.js';
import { isCorrelated } from './obstacles.js';
import { printTerm } from './print.js';
import { distancesIn } from './ranking.js';
import { findLimitStep, whereConjuncts, type Conjunct, type Search, type SelectStep } from './search.js';
import {
  columnsIn,
  conjunctsIn,
  constant,
  isWindow,
  mapTerm,
  subterms,
  withoutCasts,
  type TableUse,
  type Term,
} from './term.js';

export type LateFilter = Conjunct & { readonly step: SelectStep };

/**
 * The filters that run only once a LIMIT has chosen the nearest rows, and that rule out rows by what
 * they hold. `meaningOf` gives one text to parameters that always have the same value.
 */
export function findLateFilters(search: Search, meaningOf: (parameter: number) => string): LateFilter[] {
  const cut = findLimitStep(search);
  if (!cut) return [];
  const depth = search.steps.indexOf(cut);
  const below = search.steps.slice(depth);
  const wording = (term: Term) => printTerm(canonical(term, meaningOf));
  const applied = new Set(
    below.flatMap((step) => conditionsOf(search, step)).flatMap(({ term }) => formsOf(term).map(wording)),
  );
  applied.delete(undefined);

  return search.steps.slice(0, depth).flatMap((step) => {
    const { relations } = step.level;
    // A LATERAL search runs once for each row before it, and a filter on those rows only picks the searches.
    const drivers = below.some(isCorrelated)
      ? relations.slice(0, relations.indexOf(step.through)).flatMap(usesOf)
      : [];
    return (
      conditionsOf(search, step)
        .filter(({ term }) => isScopeFilter(term, search) && !applied.has(wording(term)))
        .filter(({ term }) => !columnsIn(term).every(({ use }) => drivers.includes(use)))
        // Beside an outer join, most conditions are about the other side's rows.
        .filter(({ term }) => !step.through.optional || ('name' in term && term.name === '='))
        .map((conjunct) => ({ ...conjunct, step }))
    );
  });
}

/** A step's own conditions, and those of each subquery or CTE that it has an inner join to. */
function conditionsOf(search: Search, step: SelectStep): Conjunct[] {
  const { level, through } = step;
  const below = (through.level && selectListOffset(through.level.select)) ?? -1;
  const joined = level.joinConditions.flatMap((node) => conjunctsIn(level.term(node)));
  const narrowed = level.relations.filter(
    (each) => each !== through && !each.optional && !through.optional && !level.select.larg,
  );
  return [
    ...whereConjuncts(search, step).filter(({ start, end }) => below < start || below >= end),
    ...joined.map((term) => ({ term, text: printTerm(term) ?? 'a join condition' })),
    ...narrowed.flatMap((each) =>
      each.level && !isCorrelated({ level: each.level }) && each.level.outputs.some(isTableColumn)
        ? whereConjuncts(search, { level: each.level })
        : [],
    ),
  ];
}

function isTableColumn({ term }: { term: Term }): boolean {
  return term.kind === 'column';
}

function usesOf({ outputs }: Relation): TableUse[] {
  return outputs.flatMap(({ term }) => columnsIn(term)).map(({ use }) => use);
}

/** A condition, and for an optional filter such as `$2 IS NULL OR tenant = $2` the part that reads the row. */
function formsOf(term: Term): Term[] {
  const reading = term.kind === 'or' ? term.operands.filter((each) => columnsIn(each).length > 0) : [];
  return reading.length === 1 ? [term, ...reading] : [term];
}

function isScopeFilter(term: Term, { column }: Search): boolean {
  const isScore = distancesIn(term).length > 0 || subterms(term).some(isWindow);
  if (isScore || columnsIn(term).every((each) => each.column === column.column)) return false;
  if (term.kind !== 'operator') return true;
  const isJoin = term.name === '=' && term.operands.every((side) => columnsIn(side).length > 0);
  // `id <> $2` costs one row at most.
  const skipsOneRow =
    term.name === '<>' && columnsIn(term).every(({ use, column }) => use.table.key?.join() === column.name);
  return !isJoin && !skipsOneRow;
}

/** The same for conditions that differ only in casts, aliases and the numbers of their parameters. */
function canonical(term: Term, meaningOf: (parameter: number) => string): Term {
  return mapTerm(term, (each) => {
    if (each.kind === 'cast') return canonical(withoutCasts(each), meaningOf);
    if (each.kind === 'parameter') return constant(meaningOf(each.number), 'unknown');
    return each.kind === 'column'
      ? constant(`${each.use.table.name}.${each.column.name}`, 'unknown')
      : undefined;
  });
}
