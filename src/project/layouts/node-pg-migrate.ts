// node-pg-migrate's layout: numbered SQL, JS or TS files. They are only listed here, and that library applies them.
import { NUMBERED_SQL, USE_A_COMMAND, type MigrationLayout } from './layout.js';
import { refuseUnnumbered } from './plain-sql.js';

const MARKER = /^[ \t]*--[ \t-]*up[ \t]+migration/im;
/** Matches a JS or TS file that is directly in the folder, other than a declaration file. */
export const JS_MIGRATION = /^[^/]+(?<!\.d)\.[cm]?[jt]s$/i;
const OWN_CODE = /\bpgm\b|node-pg-migrate|\bexports\.up\b|\bexport\s+(async\s+)?(function|const)\s+up\b/;
const OTHER_RUNNERS =
  /\bknex\s*[.):]|\bqueryInterface\b|\bMigrationInterface\b|['"](kysely|@mikro-orm\/migrations)['"]|\bexports\._meta\b/;

export const nodePgMigrate: MigrationLayout = {
  id: 'node-pg-migrate',
  noTransactionHelp: 'move it to a JS or TS migration that calls pgm.noTransaction()',
  findDistinctiveFile: async (folder) =>
    (await folder.findText(folder.matching(NUMBERED_SQL), MARKER)) ??
    folder.findText(
      folder.matching(JS_MIGRATION).filter((name) => /^\d/.test(name)),
      OWN_CODE,
    ),
  // The runner sorts the files itself, by their numbers.
  async read(folder) {
    const foreign = await folder.findText(folder.matching(JS_MIGRATION), OTHER_RUNNERS);
    if (foreign) throw folder.errorIn(foreign, 'this migration is not for node-pg-migrate', USE_A_COMMAND);

    const names = [...folder.matching(/^[^/]+\.sql$/i), ...folder.matching(JS_MIGRATION)];
    refuseUnnumbered(folder, names);
    const half = names.find((name) => /\.(up|down)\.sql$/i.test(name));
    if (half) {
      throw folder.errorIn(
        half,
        'by default, node-pg-migrate would apply both the up and the down file',
        USE_A_COMMAND,
      );
    }

    names.sort((a, b) => a.localeCompare(b, 'en', { numeric: true }));
    return (await folder.readAll(names)).map((file) => ({ file, up: [] }));
  },
};
