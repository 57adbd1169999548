// golang-migrate's layout: pairs of files named VERSION_TITLE.up.sql and VERSION_TITLE.down.sql.
import { inVersionOrder, NUMBERED_SQL, type MigrationLayout } from './layout.js';

const UP = /^\d+_[^/]*\.up\.[a-z]*sql$/i;

export const golangMigrate: MigrationLayout = {
  id: 'golang-migrate',
  noTransactionHelp: 'give it a file of its own; with x-multi-statement, set schema.layout to sql',
  historyTable: { name: 'schema_migrations', columns: 'version bigint PRIMARY KEY, dirty boolean NOT NULL' },
  findDistinctiveFile: (folder) => folder.matching(UP)[0],
  async read(folder) {
    const stray = folder.matching(NUMBERED_SQL).find((name) => !UP.test(name) && !/\.down\.sql$/i.test(name));
    if (stray) {
      const help = 'name it VERSION_TITLE.up.sql, or set schema.layout to sql to apply both kinds of file';
      throw folder.errorIn(stray, 'golang-migrate would skip this file', help);
    }
    return folder.readWhole(inVersionOrder(folder, folder.matching(UP)), 'implicit');
  },
};
