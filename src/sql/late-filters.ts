import { selectListOffset } from './clauses.js';
import { printTerm } from './print.js';
import { distancesIn } from './ranking.js';
import { cutOf, whereOf, type Conjunct, type Search, type Step } from './search.js';
import { columnsIn, isWindow, mapTerm, subterms, withoutCasts, type Term } from './term.js';

/** The filters that run only once a LIMIT has chosen the nearest rows, and that rule out rows by what they hold. */
export function lateFiltersOf(search: Search): (Conjunct & { step: Step })[] {
  const cut = cutOf(search);
  if (!cut) return [];
  const depth = search.steps.indexOf(cut);
  const early = search.steps.slice(depth).flatMap((step) => conditionsOf(search, step));
  const applied = new Set(early.flatMap(({ term }) => subterms(term)).map(wording));

  return search.steps.slice(0, depth).flatMap((step) =>
    conditionsOf(search, step)
      .filter(({ term }) => isScopeFilter(term, search) && !(wording(term) && applied.has(wording(term))))
      // Beside an outer join, most conditions are about the other side's rows.
      .filter(({ term }) => !step.through.optional || ('name' in term && term.name === '='))
      .map((conjunct) => ({ ...conjunct, step })),
  );
}

function conditionsOf(search: Search, step: Step): Conjunct[] {
  const { level, through } = step;
  const below = (through.level && selectListOffset(through.level.select)) ?? -1;
  const joined = level.joinConditions.flatMap((node) => conjuncts(level.term(node)));
  return [
    ...whereOf(search, step).filter(({ start, end }) => below < start || below >= end),
    ...joined.map((term) => ({ term, text: printTerm(term) ?? 'a join condition' })),
  ];
}

function conjuncts(term: Term): readonly Term[] {
  return term.kind === 'and' ? term.operands.flatMap(conjuncts) : [term];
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

function wording(term: Term): string | undefined {
  const uncast = (each: Term): Term =>
    mapTerm(each, (part) => (part.kind === 'cast' ? uncast(withoutCasts(part)) : undefined));
  return printTerm(uncast(term));
}
