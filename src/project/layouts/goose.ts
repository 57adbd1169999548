// goose's layout: numbered SQL files with `-- +goose Up` and `-- +goose Down` sections.
import { firstSpanFrom, type Source } from '../../sql/index.js';
import {
  inVersionOrder,
  missingPlaceholder,
  NUMBERED_SQL,
  replaceInSource,
  upSections,
  USE_A_COMMAND,
  type LayoutOptions,
  type MigrationLayout,
} from './layout.js';

const MARKER = /^--[ \t]*\+goose[ \t]+(up|down)\b/im;
const NO_TRANSACTION = /^--[ \t]*\+goose[ \t]+NO TRANSACTION/im;
const STATEMENT_END = /^--[ \t]*\+goose[ \t]+StatementEnd.*/gim;
const ENVSUB = /^--[ \t]*\+goose[ \t]+ENVSUB[ \t]+(ON|OFF)/gim;
const VARIABLE = /\$\{(\w+)(?::?-([^}]{0,1000})|:?\?[^}]{0,1000})?\}|\$([A-Z_]\w*)/gi;
const GO_MIGRATION = /^\d+_[^/]*(?<!_test)\.go$/;

export const goose: MigrationLayout = {
  id: 'goose',
  noTransactionHelp: 'put -- +goose NO TRANSACTION at the top of the file',
  historyTable: {
    name: 'goose_db_version',
    columns: `id serial PRIMARY KEY, version_id bigint NOT NULL, is_applied boolean NOT NULL,
      tstamp timestamp DEFAULT now()`,
  },
  findDistinctiveFile: async (folder) =>
    (await folder.findText(folder.matching(NUMBERED_SQL), MARKER)) ??
    folder.findText(folder.matching(GO_MIGRATION), /goose\.Add/),
  async read(folder, options) {
    const [code] = folder.matching(GO_MIGRATION);
    if (code) throw folder.errorIn(code, 'this migration is written in Go', USE_A_COMMAND);

    const files = await folder.readAll(inVersionOrder(folder, folder.matching(NUMBERED_SQL)));
    return files.map((file) => ({
      file,
      up: upSections(substitute(file, options), MARKER, '-- +goose Up').map((section) => ({
        // Between StatementBegin and StatementEnd, a statement needs no semicolon.
        sql: replaceInSource(section, STATEMENT_END, () => ';'),
        transaction: NO_TRANSACTION.test(file.text) ? 'never' : 'always',
      })),
    }));
  },
};

/** Fills in the variables between ENVSUB ON and ENVSUB OFF. */
function substitute(file: Source, { placeholders = {} }: LayoutOptions): Source {
  if (!placeholders) return file;
  const switches = Array.from(file.text.matchAll(ENVSUB), ({ 1: state = '', index }) => ({
    start: index,
    isOn: state.toUpperCase() === 'ON',
  }));
  const values = new Map(Object.entries({ ...process.env, ...placeholders }));
  return replaceInSource(file, VARIABLE, ({ 0: written, 1: braced, 2: fallback, 3: bare, index }) => {
    if (!switches[firstSpanFrom(switches, index) - 1]?.isOn) return written;
    const name = braced ?? bare ?? '';
    return values.get(name) ?? fallback ?? missingPlaceholder(file, index, name);
  });
}
