import type { Destination } from './destination.js';
import type { Migration } from './formats/format.js';
import { headerOf, type Facts } from './header.js';
import { reversed } from './plan/plan.js';
import { stagesOf } from './steps/stages.js';
import { needsNoTransaction } from './steps/step.js';

const MAX_TITLE_LETTERS = 60;

/** A plan as files, with all that their user should be told. */
export function compose(
  facts: Facts,
  destination: Destination,
  now = new Date(),
): { migration: Migration; notes: string[] } {
  const { entry, plan, sizing } = facts;
  const { format, neighbours } = destination;
  const up = stagesOf(plan, format, sizing?.up);
  const down = stagesOf(reversed(plan), format, sizing?.down);
  const notes = [...facts.notes, ...destination.notes, ...(needsNoTransaction(up) ? format.notes : [])];
  const rerun = format.isStepwise ? [] : ['If it is interrupted, run it again.'];
  const header = headerOf({ ...facts, notes: [...notes, ...rerun] });

  // A runner may put the name into SQL as it is.
  const words = entry.name
    .normalize('NFKD')
    .toLowerCase()
    .slice(0, MAX_TITLE_LETTERS)
    .replace(/\p{M}/gu, '')
    .match(/[a-z\d]+/g) ?? ['advisor'];
  return { migration: format.write({ words, header, up, down, neighbours, now }), notes };
}
