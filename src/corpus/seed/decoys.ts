import { filterConstraint, isConstantKey } from './demands.js';
import type { SeedFilter } from './filters.js';
import { groupAndAncestors } from './groups.js';
import type { Choices } from './layout.js';
import type { SeedSolver } from './puzzle.js';
import type { Constraint } from './solve.js';

/** A row that the schema allows and one filter rules out. */
export interface Decoy {
  readonly filter: SeedFilter;
  readonly choices: Choices;
  /** What makes it so, for finding its like in another scope. */
  readonly demands: readonly Constraint[];
}

/** A decoy for each filter that a row in scope can be made to fail. */
export async function findDecoys(puzzle: SeedSolver, passing: Choices): Promise<Decoy[]> {
  const { model, filterDemands } = puzzle;
  const pinned = pinnedDemands(puzzle, passing);
  const decoys: Decoy[] = [];
  for (const filter of filterDemands.keys()) {
    const open = filter.slots.filter((slot) => !model.given.includes(slot));
    if (filter.kind !== 'filter' || comparesScope(puzzle, filter)) continue;
    // Where another filter implies this one, a row has to fail both.
    const overlapping = [...filterDemands.keys()].filter(
      (other) => !comparesScope(puzzle, other) && other.slots.some((slot) => open.includes(slot)),
    );
    for (const waived of [[filter], overlapping]) {
      const kept = puzzle.demands.filter(
        (demand) => !waived.some((each) => filterDemands.get(each) === demand),
      );
      const demands = [...kept, filterConstraint(model, filter, 'none')];
      const choices = await puzzle.near(passing, [...pinned, ...demands]);
      if (!choices) continue;
      decoys.push({ filter, choices, demands });
      break;
    }
  }
  return decoys;
}

/** Whether a filter compares a scope with the probe's, and so has the other scopes' rows for decoys. */
export function comparesScope({ model }: SeedSolver, { readsProbe, slots }: SeedFilter): boolean {
  return readsProbe && slots.some((slot) => model.given.includes(slot));
}

/** A decoy that shares a parent with the passing rows cannot have that parent differ: a tenant is active or not. */
function pinnedDemands({ model, groups }: SeedSolver, passing: Choices): Constraint[] {
  return model.keys
    .filter((key) => isConstantKey(key, passing))
    .flatMap((key) =>
      groupAndAncestors(groups, key.mention)
        .flatMap((group) => group.slots)
        .map((slot) => ({
          text: key.name,
          slots: [...key.slots, slot],
          isMet: (choices: Choices) =>
            choices.get(slot) === passing.get(slot) ||
            key.slots.some((part) => choices.get(part) !== passing.get(part)),
        })),
    );
}
