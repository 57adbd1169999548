// The plain layout: numbered SQL files, as a loop over psql or the project's own runner applies them.
import { groupBy } from '../../core/index.js';
import { errorAt, type Source } from '../../sql/index.js';
import type { MigrationFolder } from './folder.js';
import { compareVersions, leadingNumber, USE_A_COMMAND, type MigrationLayout } from './layout.js';

/** Matches the markers with which sql-migrate, Play, MyBatis and tern start the down section of a file. */
const DOWN_MARKER =
  /^[ \t]*(--|#)[ \t-]*(\+?(migrate|goose)[: ]+down\b|!downs|\/\/ ?@undo|create above \/ drop below)/im;
/** Matches a line such as `-- down`, which may be a home-made runner's marker or only a comment. */
const DOWN_HEADING = /^[ \t]*--[ \t-]*(down|undo|rollback)( migration)?[: \t-]*$/im;
const DOWN_SUFFIX = /[_-](down|undo|rollback|revert)\.sql$/i;

export const plainSql: MigrationLayout = {
  id: 'sql',
  noTransactionHelp: 'take it out from between BEGIN and COMMIT',
  resetsSession: true,
  // This layout is the default, for a folder in which no file points to a runner.
  findDistinctiveFile: () => undefined,
  async read(folder) {
    const [nested] = folder.matching(/^\d[^/]*\/.*\.sql$/i);
    if (nested) throw folder.errorIn(nested, 'this migration is in a folder of its own', USE_A_COMMAND);
    const [code] = folder.matching(/^\d[^/]*\.(py|rb|go|exs|php|cs|rs|sh|[cm]?[jt]s)$/i);
    if (code) throw folder.errorIn(code, 'this migration is not SQL', USE_A_COMMAND);

    const names = folder.matching(/^[^/]+\.sql$/i);
    refuseUnnumbered(folder, names);
    const numbers = new Map(groupBy(names, numberPrefix).map((group) => [numberPrefix(group[0]), group]));
    const stems = new Set(names.map((name) => name.replace(/([_-]up)?\.sql$/i, '')));
    const isShared = (name: string) => numbers.get(numberPrefix(name))?.length !== 1;
    const ups = names.filter((name) => !isDownMigration(folder, name, stems, isShared(name))).sort(byNumber);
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

/**
 * Whether a file is a down migration. A name such as 7_scale_down.sql is an ordinary migration, unless another
 * file has the same number.
 */
function isDownMigration(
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
  throw folder.errorIn(name, 'this may be the down migration of another file', help);
}

function numberPrefix(name: string): string | undefined {
  return /^[\d._-]+/.exec(name)?.[0];
}

/** Refuses a file that seems to have a down section, because applying the whole file would undo the migration. */
function refuseDownSection(file: Source): void {
  const hasSql = (text: string) => /^[ \t]*(?!--)\S/m.test(text.replace(/\/\*[^]*?(\*\/|$)/g, ''));
  const heading = DOWN_HEADING.exec(file.text)?.index ?? 0;
  // The heading counts only with SQL on both sides, since many files describe their rollback in comments alone.
  const divides = hasSql(file.text.slice(0, heading)) && hasSql(file.text.slice(heading));
  const start = DOWN_MARKER.exec(file.text)?.index ?? (divides ? heading : undefined);
  if (start !== undefined) {
    throw errorAt(
      file,
      start,
      'this looks like a down migration, in a format that advisor does not know',
      USE_A_COMMAND,
    );
  }
}

function byNumber(a: string, b: string): number {
  // Dates and timestamps are padded to one length, so that they sort together in time order.
  const parseVersion = (name: string) =>
    leadingNumber(name.replace(/^20\d{6,}/, (time) => time.padEnd(17, '0')));
  return compareVersions(parseVersion(a), parseVersion(b)) || a.localeCompare(b, 'en', { numeric: true });
}
