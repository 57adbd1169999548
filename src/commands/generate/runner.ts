// Applies a migration's files to a sandbox, as its own runner would.
import {
  applyScript,
  runStatement,
  type Database,
  type QueryReply,
  type SchemaRoles,
} from '../../postgres/index.js';
import { readMigrations, type MigrationSection } from '../../project/index.js';
import { parseScript, textOf } from '../../sql/index.js';
import type { GeneratedMigration, MigrationFormat } from './formats/format.js';

export type MigrationDirection = 'up' | 'down';

/** The schema in which the runner records the rehearsal. */
export const REHEARSAL_SCHEMA = 'advisor_rehearsal';

/** `folder` holds the migration's files and nothing else. */
export async function applyGeneratedMigration(
  database: Database,
  direction: MigrationDirection,
  { format, migration, folder }: { format: MigrationFormat; migration: GeneratedMigration; folder: string },
  roles: SchemaRoles,
): Promise<void> {
  await database.resetSession();
  if (format.id === 'node-pg-migrate') await runNodePgMigrate(database, direction, folder, roles);
  else {
    const sections = direction === 'up' ? await upSections(format, folder) : migration.down;
    for (const { sql, transaction } of sections) await applyScript(database, sql, { roles, transaction });
  }
  await database.resetSession();
}

async function upSections({ layout }: MigrationFormat, folder: string): Promise<MigrationSection[]> {
  return (await readMigrations(folder, '.', { layout })).list.flatMap(({ up }) => up);
}

/** The real runner, set as its command line sets it, and with a table of its own for what has run. */
async function runNodePgMigrate(
  database: Database,
  direction: MigrationDirection,
  dir: string,
  roles: SchemaRoles,
): Promise<void> {
  const { runner } = await import('node-pg-migrate');
  // Each statement is confined to the sandbox, as the project's own migrations are.
  const query = async (text: string, values?: unknown[]) => {
    if (values?.length) return database.send({ text, values });
    const whole = { file: 'the migration', text, generated: true };
    let reply: QueryReply | undefined;
    for (const statement of parseScript(whole).statements) {
      reply = await runStatement(database, { ...whole, text: textOf(whole, statement) }, statement.node, {
        roles,
      });
    }
    return reply ?? { rows: [], rowCount: 0 };
  };
  await runner({
    dbClient: { query } as never,
    dir,
    direction,
    schema: 'public',
    singleTransaction: true,
    migrationsSchema: REHEARSAL_SCHEMA,
    createMigrationsSchema: true,
    migrationsTable: 'pgmigrations',
    log: () => undefined,
  });
}
