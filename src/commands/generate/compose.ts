import type { Destination } from './destination.js';
import type { GeneratedMigration } from './formats/format.js';
import { migrationHeader, type MigrationFacts } from './header.js';
import { reversePlan } from './plan/plan.js';
import type { BuildMemory } from './steps/session.js';
import { planToStages } from './steps/stages.js';

/** A plan as files, with all that their user should be told. */
export function composeMigration(
  facts: MigrationFacts,
  destination: Destination,
): { migration: GeneratedMigration; notes: string[] } {
  const { format, neighbours, words } = destination;
  const up = planToStages(facts.plan, format, memoriesFor('builtBytes', facts));
  const down = planToStages(reversePlan(facts.plan), format, memoriesFor('droppedBytes', facts));
  const notes = [...facts.notes, ...(up.isLong ? format.notes : [])];
  const rerun = format.isStepwise ? [] : ['If it is interrupted, run it again.'];
  const header = migrationHeader({ ...facts, notes: [...notes, ...rerun] });
  return {
    migration: format.write({ words, header, up, down, neighbours, now: new Date() }),
    notes: [...destination.notes, ...notes],
  };
}

function memoriesFor(
  bytes: 'builtBytes' | 'droppedBytes',
  { sizings, candidate }: MigrationFacts,
): BuildMemory[] {
  // A bare number is in kilobytes for the setting, and in bytes for pg_size_bytes.
  const atLeast = candidate.buildMemory?.replace(/^\d+$/, '$&kB');
  return sizings
    .flatMap(({ tables }) => tables)
    .filter((sizing) => sizing[bytes] > 0 && sizing.rows > 0)
    .map((sizing) => ({ table: sizing.table, bytesPerRow: sizing[bytes] / sizing.rows, atLeast }));
}
