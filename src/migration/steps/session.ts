// The settings under which indexes are built.
import type { TablePlan } from '../plan/plan.js';
import { text } from '../sql-text.js';
import { changes, explained, type Step } from './step.js';

/** How much memory a build should have. */
export interface Memory {
  readonly table: TablePlan;
  /** Of the indexes, as measured, over the rows of the table. */
  readonly bytesPerRow: number;
}

export const BRIEF_LOCK_TIMEOUT = `SET lock_timeout = '5s'`;
export const NO_LOCK_TIMEOUT = 'SET lock_timeout = 0';

/** A graph is a little larger in memory than on disk. */
const HEADROOM = 1.25;

/** Postgres has had transaction_timeout only since 17. */
const whereKnown = (value: string) =>
  `SELECT set_config(name, ${value}, false) FROM pg_settings WHERE name = 'transaction_timeout'`;

export function openSession(memory: Memory | undefined): Step[] {
  const timeouts = ['SET statement_timeout = 0', NO_LOCK_TIMEOUT, whereKnown(`'0'`)];
  return [
    ...explained(
      'A build may take hours, and ends by waiting for older transactions. A timeout would throw that work away. Its waits hold up no reader or writer.',
      timeouts.map((sql) => ({ kind: 'prepares', sql })),
    ),
    ...(memory ? [raiseMemory(memory)] : []),
  ];
}

export function closeSession(memory: Memory | undefined): Step[] {
  const resets = ['RESET statement_timeout', 'RESET lock_timeout', whereKnown('reset_val')];
  const all = memory ? [...resets, 'RESET maintenance_work_mem'] : resets;
  return explained('Later migrations may share this session.', all.map(changes));
}

/** Statements that block the table, though only for a moment once they have their lock. */
export function briefly(why: string, steps: readonly Step[]): Step[] {
  if (steps.length === 0) return [];
  return explained(why, [changes(BRIEF_LOCK_TIMEOUT), ...steps, changes(NO_LOCK_TIMEOUT)]);
}

function raiseMemory({ table, bytesPerRow }: Memory): Step {
  const name = text(table.sqlName);
  const relations = table.partitions
    ? `oid IN (SELECT relid FROM pg_partition_tree(${name}) WHERE isleaf)`
    : `oid = ${name}::regclass`;
  return {
    kind: 'prepares',
    name: 'RAISE_MEMORY',
    why: `A build that outgrows its memory slows sharply. Ask for the measured size of the index and a quarter more, but for no more than shared_buffers.`,
    sql: `SELECT set_config('maintenance_work_mem', (greatest(
    pg_size_bytes(current_setting('maintenance_work_mem')),
    least(pg_size_bytes(current_setting('shared_buffers')), ${Math.ceil(bytesPerRow * HEADROOM)} * max(reltuples)::bigint)
  ) / 1024) || 'kB', false)
FROM pg_class WHERE ${relations}`,
  };
}
