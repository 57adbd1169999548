import type { Destination } from './destination.js';
import type { GeneratedMigration } from './formats/format.js';
import { headerOf, type Facts } from './header.js';
import { reversed } from './plan/plan.js';
import type { Memory } from './steps/session.js';
import { stagesOf } from './steps/stages.js';

/** A plan as files, with all that their user should be told. */
export function compose(
  facts: Facts,
  destination: Destination,
): { migration: GeneratedMigration; notes: string[] } {
  const { format, neighbours, words } = destination;
  const up = stagesOf(facts.plan, format, memoriesFor('builtBytes', facts));
  const down = stagesOf(reversed(facts.plan), format, memoriesFor('droppedBytes', facts));
  const notes = [...facts.notes, ...(up.isLong ? format.notes : [])];
  const rerun = format.isStepwise ? [] : ['If it is interrupted, run it again.'];
  const header = headerOf({ ...facts, notes: [...notes, ...rerun] });
  return {
    migration: format.write({ words, header, up, down, neighbours, now: new Date() }),
    notes: [...destination.notes, ...notes],
  };
}

function memoriesFor(bytes: 'builtBytes' | 'droppedBytes', { sizings, candidate }: Facts): Memory[] {
  // A bare number is in kilobytes for the setting, and in bytes for pg_size_bytes.
  const atLeast = candidate.buildMemory?.replace(/^\d+$/, '$&kB');
  return sizings
    .flatMap(({ tables }) => tables)
    .filter((sizing) => sizing[bytes] > 0 && sizing.rows > 0)
    .map((sizing) => ({ table: sizing.table, bytesPerRow: sizing[bytes] / sizing.rows, atLeast }));
}
