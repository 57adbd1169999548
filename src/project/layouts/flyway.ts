// Flyway's layout: versioned (V), baseline (B) and repeatable (R) scripts, with callbacks and placeholders.
import { basename } from 'node:path';
import type { Source } from '../../sql/index.js';
import type { MigrationFolder } from './folder.js';
import {
  compareVersions,
  inVersionOrder,
  missingPlaceholder,
  replaceInSource,
  USE_A_COMMAND,
  type LayoutOptions,
  type Migration,
  type MigrationLayout,
  type Version,
} from './layout.js';

const scriptPattern = (start: string, ending = '[sS][qQ][lL]') =>
  new RegExp(`(^|/)${start}(__[^/]*)?\\.${ending}$`);
const VERSION = String.raw`\d+([._]\d+)*`;
/** Holds the place of the role that applies the migrations, until `withFlywayUser` puts in the sandbox's role. */
const USER = 'advisor_flyway_user';
/** Flyway's own placeholders. Any database name will do, since it is redirected to the sandbox. */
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
  historyTable: {
    name: 'flyway_schema_history',
    columns: `installed_rank integer CONSTRAINT flyway_schema_history_pk PRIMARY KEY, version varchar(50),
      description varchar(200) NOT NULL, type varchar(20) NOT NULL, script varchar(1000) NOT NULL, checksum integer,
      installed_by varchar(100) NOT NULL, installed_on timestamp NOT NULL DEFAULT now(),
      execution_time integer NOT NULL, success boolean NOT NULL`,
  },
  resetsSession: true,
  findDistinctiveFile: (folder) => folder.matching(scriptPattern(`[VB]${VERSION}`))[0],
  async read(folder, options) {
    const [code] = folder.matching(scriptPattern(`([VB]${VERSION}|R)`, '(java|kt|scala|sh|ps1|py|bat|cmd)'));
    if (code) throw folder.errorIn(code, 'this migration is not SQL', USE_A_COMMAND);
    const misnamed = folder
      .matching(/(^|\/)v\d[^/]*\.sql$/i)
      .find((name) => !scriptPattern(`V${VERSION}`).test(name));
    if (misnamed) {
      throw folder.errorIn(misnamed, 'Flyway would skip this file', 'give it a name such as V1__title.sql');
    }

    const migrations = [];
    for (const name of orderScripts(folder)) migrations.push(...(await readScript(folder, name, options)));
    return migrations;
  },
};

export function withFlywayUser(sql: Source, user: string): Source {
  return replaceInSource(sql, new RegExp(USER, 'g'), () => user);
}

/**
 * The scripts in the order in which Flyway runs them. On an empty database, the newest baseline replaces every
 * version up to its own.
 */
function orderScripts(folder: MigrationFolder): string[] {
  const versioned = (prefix: string) =>
    inVersionOrder(folder, folder.matching(scriptPattern(prefix + VERSION)), parseVersion);
  const described = (start: string) =>
    folder.matching(scriptPattern(start)).sort((a, b) => (sortKey(a) < sortKey(b) ? -1 : 1));

  const baseline = versioned('B').slice(-1);
  const later = versioned('V').filter((name) =>
    baseline.every((base) => compareVersions(parseVersion(name), parseVersion(base)) > 0),
  );
  const beforeEach = described('beforeEachMigrate');
  const afterEach = described('afterEachMigrate');
  return [
    ...described('beforeMigrate'),
    ...[...baseline, ...later, ...described('R')].flatMap((name) => [...beforeEach, name, ...afterEach]),
    ...described('afterMigrate'),
  ];
}

function parseVersion(name: string): Version {
  return (new RegExp(VERSION).exec(basename(name))?.[0] ?? '0').split(/[._]/).map(BigInt);
}

function sortKey(name: string): string {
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

/** Fills in the `${name}` placeholders. Flyway ignores the letter case of their names. */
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
