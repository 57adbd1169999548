import { at } from '../../core/index.js';
import { flatColumnNamed, literal, SEARCHED_MENTION } from '../../sql/index.js';
import type { GeneratorSpec, ScopeNumbers } from '../generated.js';
import { evaluateScope, filterConstraint } from './demands.js';
import { groupAndAncestors } from './groups.js';
import type { Choices, Slot } from './layout.js';
import type { SeedSolver } from './puzzle.js';
import { isOptional, scopeValues, seriesFor, startsOf } from './scope-values.js';
import type { Constraint } from './solve.js';

/** How generated rows are put in scopes. */
export interface ScopePlan {
  /** A row of the first scope that meets every filter, and no other scope's. */
  readonly passing: Choices;
  /** The slots that decide the scopes, in the order of `variety`. */
  readonly slots: readonly Slot[];
  readonly variety: GeneratorSpec['scopes'];
  /** The value of each of the model's given slots. */
  valuesOf(numbers: ScopeNumbers): (string | null)[];
}

/** `sizes` are how many values are wanted of the main scope, and of each other. */
export async function planScopes(
  puzzle: SeedSolver,
  predicates: readonly string[],
  sizes: { main: number; other: number },
): Promise<ScopePlan> {
  const { model } = puzzle;
  const { query, layout, given } = model;
  const optional = (slot: Slot) =>
    isOptional(query, (name) =>
      layout.slotsAt(flatColumnNamed(query.table, SEARCHED_MENTION, name)).includes(slot),
    );
  const slots = given.toSorted((a, b) => Number(optional(a)) - Number(optional(b)));
  const series = slots.map((slot) => seriesFor(puzzle, slot, predicates));
  const starts = new Map<Slot, string[]>();
  for (const [index, slot] of slots.entries()) starts.set(slot, await startsOf(at(series, index)));
  const first = await puzzle.first(starts, presenceDemands(puzzle));

  // A project lies in one tenant, so each pair of their numbers needs a project of its own.
  const sizeOf = (slot: Slot) => (slot === slots[0] ? sizes.main : sizes.other);
  const digitsOf = (slot: Slot) => [slot, ...decidedBy(puzzle, slot)];
  const baseOf = (digit: Slot, slot: Slot) => sizeOf(digit) + Number(digit !== slot && optional(digit));
  const values: string[][] = [];
  for (const [index, slot] of slots.entries()) {
    const wanted = digitsOf(slot).reduce((product, digit) => product * baseOf(digit, slot), 1);
    values.push(await scopeValues(puzzle, slot, at(series, index), first, wanted));
  }
  const valueOf = (slot: Slot, numbers: ScopeNumbers) => {
    const numberOf = (digit: Slot) => numbers[slots.indexOf(digit)] ?? null;
    const index = digitsOf(slot).reduceRight(
      (sum, digit) => sum * baseOf(digit, slot) + (numberOf(digit) ?? sizeOf(digit)),
      0,
    );
    const own = at(values, slots.indexOf(slot));
    return numberOf(slot) === null ? null : at(own, index % own.length);
  };

  // Under `tenant = $2 OR is_public`, only a row that is not public keeps to its scope.
  const wishes: Constraint[] = [];
  for (const [index, slot] of slots.entries()) {
    const other = at(values, index)[1];
    if (other === undefined) continue;
    const probe = await evaluateScope(model, new Map([...first, [slot, literal(other)]]));
    const reading = model.filters.filter((filter) => filter.readsProbe && filter.slots.includes(slot));
    wishes.push(...reading.map((filter) => filterConstraint(model, filter, 'none', probe)));
  }

  return {
    passing: await puzzle.granting(first, wishes),
    slots,
    variety: slots.map((slot, index) => ({
      values: Math.min(sizeOf(slot), at(values, index).length),
      optional: optional(slot),
    })),
    valuesOf: (numbers) => given.map((slot) => valueOf(slot, numbers)),
  };
}

function presenceDemands({ model: { layout, query, trials } }: SeedSolver): Constraint[] {
  return layout.graph.scopes.map((scope, index) => {
    const slots = layout.slotsIn(scope);
    return {
      text: `the scope ${at(query.scopes, index).label}`,
      slots,
      isMet: async (choices) => (await trials.test(`${scope} IS NOT NULL`, slots, choices)) === 'all',
    };
  });
}

/** The other given slots whose values follow from this one's, because it is the key of a row that has them. */
function decidedBy({ model: { keys, given }, groups }: SeedSolver, slot: Slot): Slot[] {
  const above = keys
    .filter((key) => key.mention !== SEARCHED_MENTION && key.slots.length === 1 && key.slots[0] === slot)
    .flatMap(({ mention }) => groupAndAncestors(groups, mention));
  return given.filter((other) => other !== slot && above.some((group) => group.slots.includes(other)));
}
