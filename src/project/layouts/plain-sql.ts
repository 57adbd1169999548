import { errorAt } from '../../sql/source.js';
import type { Folder } from './folder.js';
import { USE_A_COMMAND, type Layout } from './layout.js';
import { compareVersions, leadingNumber } from './versions.js';

/** How runners that have no layout here start the down half of a file. */
const DOWN_MARKER =
  /^[ \t]*(--|#)[ \t-]*(\+?(migrate|goose)[: ]+down\b.*|!downs|\/\/ ?@undo|create above \/ drop below|(down|undo|rollback)( migration)?:?)[ \t-]*$/im;

/** Numbered SQL files, as a loop over psql or a runner of the project's own applies them. */
export const plainSql: Layout = {
  id: 'sql',
  noTransactionHelp: 'take it out from between BEGIN and COMMIT',
  resetsSession: true,
  // It is what remains when nothing points to a runner.
  evidence: () => undefined,
  async read(folder) {
    const [nested] = folder.matching(/^\d[^/]*\/.*\.sql$/i);
    if (nested) throw folder.errorIn(nested, 'this migration is in a folder of its own', USE_A_COMMAND);
    const [code] = folder.matching(/^\d[^/]*\.(py|rb|go|exs|php|cs|rs|sh|[cm]?[jt]s)$/i);
    if (code) throw folder.errorIn(code, 'this migration is not SQL', USE_A_COMMAND);

    const names = folder.matching(/^[^/]+\.sql$/i);
    refuseUnnumbered(folder, names);
    const ups = names.filter((name) => !isDownHalf(name, names)).sort(byNumber);
    const migrations = await folder.readWhole(ups, 'if-possible');
    for (const { file } of migrations) {
      const marker = DOWN_MARKER.exec(file.text);
      // Many files describe their way back in comments alone.
      if (marker && /^[ \t]*(?!--|#)\S/m.test(withoutBlockComments(file.text.slice(marker.index)))) {
        throw errorAt(
          file,
          marker.index,
          'this looks like the down half of an unknown runner',
          USE_A_COMMAND,
        );
      }
    }
    return migrations;
  },
};

export function refuseUnnumbered(folder: Folder, names: readonly string[]): void {
  const name = names.find((each) => !/^\d/.test(each));
  if (name === undefined) return;
  const message = 'the name does not start with a number, so its place in the order is unknown';
  throw folder.errorIn(name, message, 'number it or move it out of the folder, or use schema.command');
}

/** 7_scale_down.sql is a migration like any other, unless another file has its number. */
function isDownHalf(name: string, names: readonly string[]): boolean {
  if (/\.(down|undo|rollback)\./i.test(name)) return true;
  const isTwin = (other: string) =>
    other !== name && compareVersions(leadingNumber(other), leadingNumber(name)) === 0;
  return /[_-](down|undo|rollback|revert)\.sql$/i.test(name) && names.some(isTwin);
}

function byNumber(a: string, b: string): number {
  return compareVersions(leadingNumber(a), leadingNumber(b)) || a.localeCompare(b, 'en', { numeric: true });
}

function withoutBlockComments(text: string): string {
  return text.replace(/\/\*[^]*?(\*\/|$)/g, '');
}
