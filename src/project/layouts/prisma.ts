import { posix } from 'node:path';
import { drizzle, MIGRATION_SQL } from './drizzle.js';
import type { MigrationLayout } from './layout.js';

const LOCK = 'migration_lock.toml';

export const prisma: MigrationLayout = {
  id: 'prisma',
  noTransactionHelp: 'give it a migration of its own, without BEGIN',
  evidence(folder) {
    if (folder.has(LOCK)) return LOCK;
    return drizzle.evidence(folder) ? undefined : folder.matching(MIGRATION_SQL)[0];
  },
  // Prisma has sent a file as one query, and in later versions splits it. What either accepts applies.
  read: (folder) => folder.readWhole(folder.matching(MIGRATION_SQL).toSorted(byFolder), 'if-possible'),
};

/** As Prisma sorts them, which puts `20240101_init` before `20240101120000_index`. */
function byFolder(a: string, b: string): number {
  return posix.dirname(a).localeCompare(posix.dirname(b), 'en');
}
