import { basename } from 'node:path';
import type { Source } from '../../sql/index.js';
import type { MigrationFolder } from './folder.js';
import { USE_A_COMMAND, type LayoutOptions, type Migration, type MigrationLayout } from './layout.js';
import { missingPlaceholder, replaceInSource } from './markers.js';
import { compareVersions, inVersionOrder, type Version } from './versions.js';

const named = (start: string, ending = '[sS][qQ][lL]') => new RegExp(`(^|/)${start}(__[^/]*)?\\.${ending}$`);
const VERSION = String.raw`\d+([._]\d+)*`;
/** Stands for the role that applies the migrations, until the sandbox is known. */
const USER = 'advisor_flyway_user';
/** A statement that names a database is pointed at the sandbox, whatever the name. */
const BUILT_IN = {
  'flyway:defaultSchema': 'public',
  'flyway:table': 'flyway_schema_history',
  'flyway:database': 'app',
  'flyway:user': USER,
  'flyway:workingDirectory': '.',
  'flyway:environment': 'default',
  'flyway:timestamp': '2000-01-01 00:00:00',
};

export const flyway: MigrationLayout = {
  id: 'flyway',
  noTransactionHelp: 'set executeInTransaction=false in the .conf file beside it',
  resetsSession: true,
  evidence: (folder) => folder.matching(named(`[VB]${VERSION}`))[0],
  async read(folder, options) {
    const [code] = folder.matching(named(`([VB]${VERSION}|R)`, '(java|kt|scala|sh|ps1|py|bat|cmd)'));
    if (code) throw folder.errorIn(code, 'this migration is not SQL', USE_A_COMMAND);
    const misnamed = folder
      .matching(/(^|\/)v\d[^/]*\.sql$/i)
      .find((name) => !named(`V${VERSION}`).test(name));
    if (misnamed) {
      throw folder.errorIn(misnamed, 'Flyway would pass over this file', 'name it as V1__title.sql is named');
    }

    const migrations = [];
    for (const name of inOrder(folder)) migrations.push(...(await readScript(folder, name, options)));
    return migrations;
  },
};

export function withFlywayUser(sql: Source, user: string): Source {
  return replaceInSource(sql, new RegExp(USER, 'g'), () => user);
}

/** On an empty database, the newest baseline takes the place of every version up to its own. */
function inOrder(folder: MigrationFolder): string[] {
  const versioned = (prefix: string) =>
    inVersionOrder(folder, folder.matching(named(prefix + VERSION)), versionOf);
  const described = (start: string) =>
    folder.matching(named(start)).sort((a, b) => (descriptionOf(a) < descriptionOf(b) ? -1 : 1));

  const baseline = versioned('B').slice(-1);
  const later = versioned('V').filter((name) =>
    baseline.every((base) => compareVersions(versionOf(name), versionOf(base)) > 0),
  );
  const [beforeEach, afterEach] = [described('beforeEachMigrate'), described('afterEachMigrate')];
  return [
    ...described('beforeMigrate'),
    ...[...baseline, ...later, ...described('R')].flatMap((name) => [...beforeEach, name, ...afterEach]),
    ...described('afterMigrate'),
  ];
}

function versionOf(name: string): Version {
  return (new RegExp(VERSION).exec(basename(name))?.[0] ?? '0').split(/[._]/).map(BigInt);
}

function descriptionOf(name: string): string {
  return basename(name).slice(0, -'.sql'.length).replaceAll('_', ' ');
}

async function readScript(
  folder: MigrationFolder,
  name: string,
  options: LayoutOptions,
): Promise<Migration[]> {
  const file = await folder.read(name);
  const confName = `${name}.conf`;
  const conf = folder.has(confName) ? (await folder.read(confName)).text : '';
  const option = (key: string) =>
    new RegExp(`^[ \\t]*${key}[ \\t]*=(.*)`, 'm').exec(conf)?.[1]?.trim().toLowerCase();

  const condition = option('shouldExecute') ?? 'true';
  if (condition === 'false') return [];
  if (condition !== 'true') throw folder.errorIn(confName, 'shouldExecute is an expression', USE_A_COMMAND);

  const sql = option('placeholderReplacement') === 'false' ? file : substitute(file, options);
  const wrapped = option('executeInTransaction');
  const transaction = wrapped === undefined ? 'if-possible' : wrapped === 'true' ? 'always' : 'never';
  return [{ file, up: [{ sql, transaction }] }];
}

/** Flyway ignores the case of a placeholder's name. */
function substitute(file: Source, { placeholders = {} }: LayoutOptions): Source {
  if (!placeholders) return file;
  const values = new Map(
    Object.entries({ ...BUILT_IN, 'flyway:filename': basename(file.file), ...placeholders }).map(
      ([name, value]) => [name.toLowerCase(), value],
    ),
  );
  return replaceInSource(
    file,
    /\$\{([^{}\n]+)\}/g,
    ({ 1: name = '', index }) => values.get(name.toLowerCase()) ?? missingPlaceholder(file, index, name),
  );
}
