// The settings under which indexes are built.
import type { PlannedTable } from '../plan/plan.js';
import { oneLineLiteral } from '../sql-text.js';
import { changeStep, withComment, type MigrationStep } from './step.js';

/** How much memory the builds on one table should have. */
export interface BuildMemory {
  readonly table: PlannedTable;
  /** Of the indexes, as measured, over the rows of the table. */
  readonly bytesPerRow: number;
  /** What the candidate asks for, as pg_size_bytes reads it. */
  readonly atLeast?: string;
}

/** lock_timeout would count each lock by itself, while those already taken hold others up. */
export const BRIEF_TIMEOUT = `SET statement_timeout = '5s'`;
export const NO_TIMEOUT = 'SET statement_timeout = 0';

/** A graph is a little larger in memory than on disk. */
const HEADROOM = 1.25;

/** Postgres has had transaction_timeout only since 17. */
const CHANGED = `FROM pg_settings
WHERE name IN ('statement_timeout', 'lock_timeout', 'transaction_timeout', 'maintenance_work_mem')`;

export function sessionSetupSteps(memories: readonly BuildMemory[]): MigrationStep[] {
  const timeouts = [
    NO_TIMEOUT,
    'SET lock_timeout = 0',
    `SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'transaction_timeout'`,
  ];
  return [
    {
      kind: 'prepares',
      name: 'SAVE_SETTINGS',
      why: 'A build may take hours, and ends by waiting for older transactions. A timeout would throw that work away. Its waits hold up no reader or writer.',
      sql: `SELECT set_config('advisor.' || name, setting, false) ${CHANGED}`,
    },
    ...timeouts.map((sql): MigrationStep => ({ kind: 'prepares', sql })),
    ...withComment(
      'A build that outgrows its memory slows sharply. Ask for the measured size of the index and a quarter more, up to shared_buffers.',
      memories.map(raiseMemory),
    ),
  ];
}

export const RESTORE_SESSION: MigrationStep = {
  kind: 'changes',
  name: 'RESTORE_SETTINGS',
  why: 'Later migrations may share this session.',
  sql: `SELECT set_config(name, coalesce(nullif(current_setting('advisor.' || name, true), ''), reset_val), false) ${CHANGED}`,
};

/** Statements that block the table, though only for a moment once they have their locks. */
export function withBriefTimeout(what: string, steps: readonly MigrationStep[]): MigrationStep[] {
  if (steps.length === 0) return [];
  const why = `${what} blocks reads and writes for a moment, so it gives up rather than queue behind a long query.`;
  return withComment(why, [changeStep(BRIEF_TIMEOUT), ...steps, changeStep(NO_TIMEOUT)]);
}

function raiseMemory({ table, bytesPerRow, atLeast }: BuildMemory): MigrationStep {
  const name = oneLineLiteral(table.sqlName);
  const relations = table.partitions
    ? `oid IN (SELECT relid FROM pg_partition_tree(${name}) WHERE isleaf)`
    : `oid = ${name}::regclass`;
  const floor = atLeast === undefined ? '' : ` pg_size_bytes(${oneLineLiteral(atLeast)}),`;
  return {
    kind: 'prepares',
    name: 'RAISE_MEMORY',
    sql: `SELECT set_config('maintenance_work_mem', (greatest(
    pg_size_bytes(current_setting('maintenance_work_mem')),${floor}
    least(pg_size_bytes(current_setting('shared_buffers')), ${Math.ceil(bytesPerRow * HEADROOM)} * max(reltuples)::bigint)
  ) / 1024) || 'kB', false)
FROM pg_class WHERE ${relations}`,
  };
}
