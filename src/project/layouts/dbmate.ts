// dbmate's layout: numbered SQL files with `-- migrate:up` and `-- migrate:down` sections.
import { NUMBERED_SQL, upSections, type MigrationLayout } from './layout.js';

const MARKER = /^--[ \t]*migrate:(up|down)\b/im;

export const dbmate: MigrationLayout = {
  id: 'dbmate',
  noTransactionHelp: 'put it alone under -- migrate:up transaction:false',
  historyTable: { name: 'schema_migrations', columns: 'version varchar(128) PRIMARY KEY' },
  findDistinctiveFile: (folder) => folder.findText(folder.matching(NUMBERED_SQL), MARKER),
  // dbmate sorts by name, not by number.
  read: async (folder) =>
    (await folder.readAll(folder.matching(NUMBERED_SQL))).map((file) => ({
      file,
      up: upSections(file, MARKER, '-- migrate:up').map((sql) => ({
        sql,
        transaction: /^.*\stransaction:false\b/i.test(sql.text) ? 'implicit' : 'always',
      })),
    })),
};
