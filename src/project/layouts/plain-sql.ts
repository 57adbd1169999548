import { groupBy } from '../../core/index.js';
import { errorAt, type Source } from '../../sql/index.js';
import type { MigrationFolder } from './folder.js';
import { USE_A_COMMAND, type MigrationLayout } from './layout.js';
import { compareVersions, leadingNumber } from './versions.js';

/** How sql-migrate, Play, MyBatis and tern start the down half of a file. */
const DOWN_MARKER =
  /^[ \t]*(--|#)[ \t-]*(\+?(migrate|goose)[: ]+down\b|!downs|\/\/ ?@undo|create above \/ drop below)/im;
/** A home-made runner's marker, or just a comment. */
const DOWN_HEADING = /^[ \t]*--[ \t-]*(down|undo|rollback)( migration)?[: \t-]*$/im;
const DOWN_SUFFIX = /[_-](down|undo|rollback|revert)\.sql$/i;

/** Numbered SQL files, as a loop over psql or a runner of the project's own applies them. */
export const plainSql: MigrationLayout = {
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
    const numbers = new Map(groupBy(names, numberOf).map((group) => [numberOf(group[0]), group]));
    const stems = new Set(names.map((name) => name.replace(/([_-]up)?\.sql$/i, '')));
    const isShared = (name: string) => numbers.get(numberOf(name))?.length !== 1;
    const ups = names.filter((name) => !isDownHalf(folder, name, stems, isShared(name))).sort(byNumber);
    const migrations = await folder.readWhole(ups, 'if-possible');
    for (const { file } of migrations) refuseDownSection(file);
    return migrations;
  },
};

export function refuseUnnumbered(folder: MigrationFolder, names: readonly string[]): void {
  const name = names.find((each) => !/^\d/.test(each));
  if (name === undefined) return;
  const message = 'the name does not start with a number, so its place in the order is unknown';
  throw folder.errorIn(name, message, 'number it or move it out of the folder, or use schema.command');
}

/** 7_scale_down.sql is a migration like any other, unless another file has its number. */
function isDownHalf(
  folder: MigrationFolder,
  name: string,
  stems: ReadonlySet<string>,
  sharesNumber: boolean,
): boolean {
  if (/\.(down|undo|rollback)\./i.test(name)) return true;
  if (!DOWN_SUFFIX.test(name)) return false;
  if (stems.has(name.replace(DOWN_SUFFIX, ''))) return true;
  if (!sharesNumber) return false;
  const help = 'end its name with .down.sql if it is one, or give it a number of its own';
  throw folder.errorIn(name, 'this may be the down half of another file', help);
}

function numberOf(name: string): string | undefined {
  return /^[\d._-]+/.exec(name)?.[0];
}

function refuseDownSection(file: Source): void {
  const hasSql = (text: string) => /^[ \t]*(?!--)\S/m.test(text.replace(/\/\*[^]*?(\*\/|$)/g, ''));
  const heading = DOWN_HEADING.exec(file.text)?.index ?? 0;
  // Many files describe their way back in comments alone.
  const divides = hasSql(file.text.slice(0, heading)) && hasSql(file.text.slice(heading));
  const start = DOWN_MARKER.exec(file.text)?.index ?? (divides ? heading : undefined);
  if (start !== undefined) {
    throw errorAt(file, start, 'this looks like the down half of an unknown runner', USE_A_COMMAND);
  }
}

function byNumber(a: string, b: string): number {
  // A date keeps its place among timestamps.
  const versionOf = (name: string) =>
    leadingNumber(name.replace(/^20\d{6,}/, (time) => time.padEnd(17, '0')));
  return compareVersions(versionOf(a), versionOf(b)) || a.localeCompare(b, 'en', { numeric: true });
}
