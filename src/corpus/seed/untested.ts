// A filter that rules out no row starves nothing, and would measure as healthy.
import { at, unique } from '../../core/index.js';
import { restorePlaceholders } from '../../sql/index.js';
import { comparesScope, type Decoy } from './decoys.js';
import { exampleConfigLine } from './explain.js';
import type { SeedFilter } from './filters.js';
import { scopeValueSlots, type SeedModel } from './model.js';
import type { SeedSolver } from './puzzle.js';
import type { ScopePlan } from './scope-plan.js';
import { USE_AN_SQL_CORPUS } from './settled.js';

/** A caveat for the filters and scopes that get no decoys. If nothing else gets any, the corpus is refused. */
export function checkFiltersAreTested(
  corpus: string,
  puzzle: SeedSolver,
  scopes: ScopePlan,
  decoys: readonly Decoy[],
  wanted: number,
): string[] {
  const { model } = puzzle;
  const { query, layout, refuse } = model;
  const varied = scopes.slots.filter((_, index) => at(scopes.variety, index).values > 1);
  const lone = layout.graph.scopes
    .map((scope, index) => ({ label: at(query.scopes, index).label, slots: scopeValueSlots(scope, layout) }))
    .filter(({ slots }) => wanted > 1 && !slots.some((slot) => varied.includes(slot)));
  const missed = model.filters.filter(
    (filter) =>
      filter.kind === 'filter' &&
      !comparesScope(puzzle, filter) &&
      !decoys.some((decoy) => decoy.filter === filter),
  );
  const unfailed = describeFilters(
    model,
    missed.filter((filter) => !puzzle.isUsers(filter)),
  );
  const settled = missed.filter((filter) => puzzle.isUsers(filter));

  if (varied.length + decoys.length + settled.length === 0) {
    const [slot] = lone.flatMap(({ slots }) => slots);
    const nothing = 'so nothing would be filtered out';
    if (slot) {
      const help = `give it a value for each n, as in ${exampleConfigLine(model, slot)}`;
      throw refuse(`only one value was found for the scope ${at(lone, 0).label}, ${nothing}`, help);
    }
    if (unfailed) throw refuse(`no row could be made to fail ${unfailed}, ${nothing}`, USE_AN_SQL_CORPUS);
  }
  return [
    ...(unfailed
      ? [
          `No row of ${corpus} could be made to fail ${unfailed}, so that filter of ${query.name} starved nothing.`,
        ]
      : []),
    ...lone.map(
      ({ label }) =>
        `${corpus} has only one value of ${label}, so that scope of ${query.name} starved nothing.`,
    ),
    ...settled.map(
      ({ text }) =>
        `The config's columns decide ${text}, so ${corpus} has no decoys for that filter of ${query.name}.`,
    ),
  ];
}

/** Some filters, and the conditions that were not followed at all, as one phrase. */
export function describeFilters({ layout, query }: SeedModel, filters: readonly SeedFilter[]): string {
  const unfollowed = layout.graph.conditions.filter(({ sql, outer }) => sql === undefined && !outer);
  return unique(
    [...filters, ...unfollowed].map(({ text }) =>
      restorePlaceholders(text, query.placeholders).replace(/\s+/g, ' '),
    ),
  ).join(', or ');
}
