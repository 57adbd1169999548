// Prisma's layout: a folder for each migration, which holds migration.sql.
import { posix } from 'node:path';
import { drizzle, MIGRATION_SQL } from './drizzle.js';
import type { MigrationLayout } from './layout.js';

const LOCK = 'migration_lock.toml';

export const prisma: MigrationLayout = {
  id: 'prisma',
  noTransactionHelp: 'give it a migration of its own, without BEGIN',
  historyTable: {
    name: '_prisma_migrations',
    columns: `id varchar(36) PRIMARY KEY, checksum varchar(64) NOT NULL, finished_at timestamptz,
      migration_name varchar(255) NOT NULL, logs text, rolled_back_at timestamptz,
      started_at timestamptz NOT NULL DEFAULT now(), applied_steps_count integer NOT NULL DEFAULT 0`,
  },
  findDistinctiveFile(folder) {
    if (folder.has(LOCK)) return LOCK;
    return drizzle.findDistinctiveFile(folder) ? undefined : folder.matching(MIGRATION_SQL)[0];
  },
  // Older versions of Prisma send a file as one query, and newer ones split it. This mode accepts what either does.
  read: (folder) => folder.readWhole(folder.matching(MIGRATION_SQL).toSorted(byFolder), 'if-possible'),
};

/** Sorts by folder name as Prisma does, which puts `20240101_init` before `20240101120000_index`. */
function byFolder(a: string, b: string): number {
  return posix.dirname(a).localeCompare(posix.dirname(b), 'en');
}
