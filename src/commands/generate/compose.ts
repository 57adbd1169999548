// Turns a plan into the files of a migration.
import { count, list } from '../../core/index.js';
import { oneLine } from '../../report/index.js';
import { printName } from '../../sql/index.js';
import type { Destination } from './destination.js';
import { layoutForFormat, type GeneratedMigration } from './formats/formats.js';
import type { IndexChange } from './models/index.js';
import {
  fillIndexTemplate,
  isSingleIndex,
  reversePlan,
  type IndexSet,
  type MigrationPlan,
} from './plan/plan.js';
import { qualifiedName, splitQualifiedName } from './sql-text.js';
import type { BuildMemory } from './steps/settings.js';
import { planToStages } from './steps/stages.js';
import { printStages, type MigrationStages } from './steps/step.js';

/** What a migration says of itself. */
export interface MigrationText {
  /** The title, from which the files are named. */
  readonly title: string;
  readonly header: readonly string[];
  readonly declarations?: readonly string[];
  readonly notes?: readonly string[];
}

export interface ComposedMigration extends GeneratedMigration {
  readonly change: IndexChange;
  /** What the user should know about running it with their tool. */
  readonly notes: readonly string[];
}

const MAX_TITLE_LETTERS = 60;
/** How many builds, and how many drops, the summary lists. */
const MAX_LISTED = 3;

export function composeMigration(
  plan: MigrationPlan,
  { format, neighbours, notes: destinationNotes }: Destination,
  { title, header, declarations = [], notes = [] }: MigrationText,
  memories: Record<'up' | 'down', readonly BuildMemory[]> = { up: [], down: [] },
): ComposedMigration {
  const up = planToStages(plan, format, memories.up);
  const down = planToStages(reversePlan(plan), format, plan.drops.length > 0 ? memories.down : []);
  const formatNotes = up.isLongRunning ? format.notes : [];
  const rerun = format.isStepwise ? [] : 'If it is interrupted, run it again.';
  const change = { builds: modelIndexes(plan.builds), drops: modelIndexes(plan.drops) };
  const written = format.write({
    words: fileNameWords(title),
    header: header.map(oneLine),
    declarations,
    summary: summarise(plan).map(oneLine),
    notes: [...notes, ...formatNotes, [describeLocks(plan), rerun].flat().join(' ')].map(oneLine),
    change,
    up,
    down,
    neighbours,
    now: new Date(),
  });
  const script = (stages: MigrationStages) => [
    { sql: { file: 'the migration', text: printStages(stages) }, transaction: 'never' as const },
  ];
  return {
    ...(layoutForFormat(format) === undefined && { up: script(up), down: script(down) }),
    ...written,
    change,
    notes: [...destinationNotes, ...formatNotes, ...(written.notes ?? [])],
  };
}

/** The words are plain letters and digits, because a tool may put a file's name into SQL unquoted. */
function fileNameWords(title: string): string[] {
  const plain = title.normalize('NFKD').replace(/\p{M}/gu, '').toLowerCase().slice(0, MAX_TITLE_LETTERS);
  return plain.match(/[a-z\d]+/g) ?? ['advisor'];
}

function modelIndexes(sets: readonly IndexSet[]): IndexChange['builds'] {
  return sets
    .filter(isSingleIndex)
    .map(({ name, table, body }) => ({ name, table: splitQualifiedName(table.sqlName), body }));
}

/** The statements that change something, one on each line. */
function summarise({ additions, builds, replacements, settings, drops }: MigrationPlan): string[] {
  const create = (set: IndexSet) => {
    const start = `CREATE INDEX CONCURRENTLY ${printName(set.name)}`;
    if (set.kind === 'one') return `${start} ON ${set.table.sqlName} ${set.body}`;
    const body = fillIndexTemplate(set, (column) => `:'${set.columns[column] ?? ''}'`);
    return `${start}_... ON ${set.table.sqlName} ${body}, for each large ${set.columns.join(', ')}`;
  };
  const some = (sets: readonly IndexSet[], print: (set: IndexSet) => string) => {
    const isScope = (set: IndexSet) => Number(set.kind === 'one' && set.scopeSet !== undefined);
    const lines = sets.toSorted((a, b) => isScope(a) - isScope(b)).map(print);
    const rest = lines.length - MAX_LISTED;
    return rest > 1 ? [...lines.slice(0, MAX_LISTED), `... and ${count(rest, 'more', 'more')}`] : lines;
  };
  return [
    ...additions.map(({ name, apply, routine }) => (routine ? `CREATE ${name.slice('the '.length)}` : apply)),
    ...some(builds, create),
    ...replacements.map(({ name, apply, onlySettings }) =>
      onlySettings ? apply.replace(/\n\s*/g, ' ') : `CREATE OR REPLACE ${name.slice('the '.length)}`,
    ),
    ...settings.map(({ name, holder, to }) => {
      const target = holder.kind === 'database' ? 'DATABASE' : 'ROLE';
      return `ALTER ${target} ${'role' in holder ? holder.role : '...'} SET ${name} = ${to.database ?? ''}`;
    }),
    ...some(drops, (set) => `DROP INDEX CONCURRENTLY ${qualifiedName(set)}`),
  ];
}

function describeLocks({ tables, builds, drops }: MigrationPlan): string {
  if (tables.length === 0) return 'It locks no table.';
  const usual = `Locks: SHARE UPDATE EXCLUSIVE on ${list(tables.map(({ sqlName }) => sqlName))}. Reads and writes go on; other DDL and VACUUM wait.`;
  return [...builds, ...drops].some(({ table }) => table.partitions)
    ? `${usual} To attach or drop a partitioned index takes ACCESS EXCLUSIVE for a moment, which holds up reads too. Each such statement gives up after 5 s.`
    : usual;
}
