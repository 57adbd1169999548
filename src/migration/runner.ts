// Applies a migration's files to a sandbox, as its own runner would.
import type { Section } from '../project/layouts/layout.js';
import { readMigrations } from '../project/migrations.js';
import type { Database } from '../sandbox/database.js';
import { Roles } from '../sandbox/roles.js';
import { applyScript } from '../sandbox/script.js';
import type { Format, Migration } from './formats/format.js';

export type Direction = 'up' | 'down';

/** The schema in which the runner records the rehearsal. */
export const BOOKKEEPING = 'advisor_rehearsal';

/** `folder` holds the migration's files and nothing else. */
export async function runMigration(
  database: Database,
  direction: Direction,
  { format, migration, folder }: { format: Format; migration: Migration; folder: string },
): Promise<void> {
  await database.resetSession();
  if (format.id === 'node-pg-migrate') await runNodePgMigrate(database, direction, folder);
  else {
    const sections = direction === 'up' ? await upSections(format, folder) : migration.down;
    const roles = new Roles(database.host.isShared);
    for (const { sql, transaction } of sections) await applyScript(database, sql, { roles, transaction });
  }
  await database.resetSession();
}

async function upSections({ layout }: Format, folder: string): Promise<Section[]> {
  return (await readMigrations(folder, '.', { layout })).list.flatMap(({ up }) => up);
}

/** The real runner, set as its command line sets it, and with a table of its own for what has run. */
async function runNodePgMigrate(database: Database, direction: Direction, dir: string): Promise<void> {
  const { runner } = await import('node-pg-migrate');
  const query = (text: string, values?: unknown[]) => database.send({ text, values });
  await runner({
    dbClient: { query } as never,
    dir,
    direction,
    schema: 'public',
    singleTransaction: true,
    migrationsSchema: BOOKKEEPING,
    createMigrationsSchema: true,
    migrationsTable: 'pgmigrations',
    log: () => undefined,
  });
}
