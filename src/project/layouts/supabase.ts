import type { MigrationLayout } from './layout.js';

export const supabase: MigrationLayout = {
  id: 'supabase',
  noTransactionHelp: 'take it out from between BEGIN and COMMIT',
  resetsSession: true,
  // Its files are plain SQL. Only the place of the folder tells.
  evidence: () => undefined,
  read: (folder) => folder.readWhole(folder.matching(/^\d+_[^/]*\.sql$/i), 'if-possible'),
};

/** Whether a path is where the Supabase CLI keeps a project's SQL. */
export function isInSupabaseFolder(path: string): boolean {
  return /[\\/]supabase[\\/](migrations|[^\\/]+\.sql)$/i.test(path);
}
