// The Supabase CLI's layout: numbered SQL files in supabase/migrations.
import type { MigrationLayout } from './layout.js';

export const supabase: MigrationLayout = {
  id: 'supabase',
  noTransactionHelp: 'take it out from between BEGIN and COMMIT',
  historyTable: {
    schema: 'supabase_migrations',
    name: 'schema_migrations',
    columns: 'version text PRIMARY KEY, statements text[], name text',
  },
  resetsSession: true,
  // The files are plain SQL, so this layout is recognised only by the folder's path.
  findDistinctiveFile: () => undefined,
  read: (folder) => folder.readWhole(folder.matching(/^\d+_[^/]*\.sql$/i), 'if-possible'),
};

/** Whether a path is where the Supabase CLI keeps a project's SQL. */
export function isInSupabaseFolder(path: string): boolean {
  return /[\\/]supabase[\\/](migrations|[^\\/]+\.sql)$/i.test(path);
}
