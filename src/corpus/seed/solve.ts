import { groupBy } from '../../core/index.js';
import type { Choices, Slot } from './layout.js';

/** Something that the chosen values must meet. */
export interface Constraint {
  /** As an error calls it. */
  readonly text: string;
  readonly slots: readonly Slot[];
  /** It asks only for a value of the column's type, which tells a user little. */
  readonly isPlainType?: boolean;
  isMet(choices: Choices): boolean | Promise<boolean>;
}

/** Where a search got no further: the slot for which nothing fitted, and what stood in its way. */
export interface DeadEnd {
  readonly slot: Slot;
  readonly demands: readonly Constraint[];
}

const MAX_STEPS = 5000;

/**
 * Chooses one option for each slot so that all demands are met, preferring earlier options. From a
 * dead end it jumps straight back to a slot that had a part in it.
 */
export async function solve(
  options: ReadonlyMap<Slot, readonly string[]>,
  demands: readonly Constraint[],
): Promise<Choices | DeadEnd> {
  const slots = [...options.keys()];
  const lastSlotOf = (demand: Constraint) => slots.findLast((slot) => demand.slots.includes(slot));
  const due = new Map(groupBy(demands, lastSlotOf).map((group) => [lastSlotOf(group[0]), group]));
  const choices = new Map<Slot, string>();
  const obstacles = new Map<Slot, Set<Constraint>>();
  let steps = slots.length + MAX_STEPS;

  const firstUnmet = async (slot: Slot) => {
    for (const demand of due.get(slot) ?? []) if (!(await demand.isMet(choices))) return demand;
    return undefined;
  };
  /** Returns the slots that are to blame for a failure. */
  const extend = async (depth: number): Promise<readonly Slot[] | 'solved'> => {
    const slot = slots[depth];
    if (!slot) return 'solved';
    const blamed = new Set<Slot>();
    const inTheWay = obstacles.get(slot) ?? new Set();
    obstacles.set(slot, inTheWay);
    for (const option of options.get(slot) ?? []) {
      if (steps-- <= 0) return [];
      choices.set(slot, option);
      const unmet = await firstUnmet(slot);
      if (unmet) inTheWay.add(unmet);
      const culprits = unmet?.slots ?? (await extend(depth + 1));
      if (culprits === 'solved' || !culprits.includes(slot)) return culprits;
      for (const each of culprits) blamed.add(each);
    }
    return [...blamed];
  };

  const outcome = await extend(0);
  const deepest = [...obstacles].at(-1);
  return outcome === 'solved' || !deepest ? choices : { slot: deepest[0], demands: [...deepest[1]] };
}

export function isSolved(outcome: Choices | DeadEnd): outcome is Choices {
  return !('slot' in outcome);
}
