// Drizzle's layout: SQL files that a journal lists or, from Drizzle 1, a folder for each migration.
import { z } from 'zod';
import { tryParseJson } from '../../sql/index.js';
import type { MigrationFolder } from './folder.js';
import { replaceInSource, type MigrationLayout } from './layout.js';

/** Matches the SQL file of a migration that has its own folder, as in Prisma and Drizzle 1. */
export const MIGRATION_SQL = /^[^/]+\/migration\.sql$/i;

export const DRIZZLE_JOURNAL = 'meta/_journal.json';
const journal = z.object({ entries: z.array(z.object({ tag: z.string() })) });

export const drizzle = {
  id: 'drizzle',
  noTransactionHelp:
    'Drizzle runs every migration in a transaction, so put COMMIT before it and BEGIN after it',
  historyTable: {
    schema: 'drizzle',
    name: '__drizzle_migrations',
    columns: 'id serial PRIMARY KEY, hash text NOT NULL, created_at bigint',
  },
  findDistinctiveFile: (folder) =>
    folder.has(DRIZZLE_JOURNAL)
      ? DRIZZLE_JOURNAL
      : folder.matching(MIGRATION_SQL).find((name) => folder.has(name.replace(/[^/]+$/, 'snapshot.json'))),
  async read(folder) {
    const names = folder.has(DRIZZLE_JOURNAL) ? await readJournal(folder) : folder.matching(MIGRATION_SQL);
    return (await folder.readAll(names)).map((file) => ({
      file,
      // Before a breakpoint, a statement needs no semicolon.
      up: [{ sql: replaceInSource(file, /--> statement-breakpoint/g, () => '\n;'), transaction: 'always' }],
    }));
  },
} satisfies MigrationLayout;

/** Drizzle applies what the journal lists, in the order listed, whatever else is in the folder. */
async function readJournal(folder: MigrationFolder): Promise<string[]> {
  const { text } = await folder.read(DRIZZLE_JOURNAL);
  const parsed = journal.safeParse(tryParseJson(text)).data;
  if (!parsed) {
    throw folder.errorIn(DRIZZLE_JOURNAL, 'this is not a Drizzle journal', 'look for a merge conflict in it');
  }
  const names = parsed.entries.map(({ tag }) => `${tag}.sql`);
  const missing = names.find((name) => !folder.has(name));
  if (!missing) return names;
  const help = 'restore the file, or remove its entry';
  throw folder.errorIn(DRIZZLE_JOURNAL, `it lists ${missing}, which is not there`, help);
}
