// Finds how the project creates its schema: a folder of migrations, one SQL file, or a runner's command.
import { basename, join, posix } from 'node:path';
import { ignoreRefusal, METHOD_PATTERN, unique } from '../../core/index.js';
import {
  detectLayout,
  isSqlFile,
  JS_MIGRATION,
  readMatchingFiles,
  readMigrations,
} from '../../project/index.js';
import { withAddress } from './address-variables.js';
import type { Repository } from './applications.js';
import type { DraftSchema } from './draft.js';
import { findRunner, VECTOR, type FoundRunner } from './runners.js';
import { joinCommands } from './shell.js';

const MAX_TRIED = 4;
const RUNS_CODE =
  'JS or TS, and not run until you delete this comment. They must open no database connection of their own';
const VECTOR_TABLE = new RegExp(
  String.raw`^(?=[^]*\bCREATE\s+(?:\w+\s+)?TABLE\b)[^]*(?:\b(?:vector|halfvec|sparsevec)\b|\b${METHOD_PATTERN}\b)`,
  'i',
);

/** Matches a path with a word that marks test data, such as `e2e/init.sql` or `schema.fixture.sql`. */
const TEST_DATA = /(?:^|[/._-])(?:tests?|testing|testutils?|fixtures?|mocks?|e2e)(?:[/._-]|$)/i;
/** Matches Prisma's lock file for migrations that are written for another database. */
const OTHER_PROVIDER = /^\s*provider\s*=\s*"(?!postgres)/m;
/** The names under which frameworks dump the whole schema. */
const DUMP = /(?:^|\/)(?:structure|[\w-]*schema)\.sql$/;

/** The ways in which the schema may be created, the likeliest first. The list is empty if none is found. */
export async function findSchemas(root: string, repository: Repository): Promise<DraftSchema[]> {
  const files = repository.chosen.schemaFiles;
  const runner = await findRunner(root, files);
  const found = await findSchemasBeside(runner, root, files);
  if (!runner) return found;
  const guess = `for ${runner.name}, and not run until you delete this comment. It must migrate the database in DATABASE_URL and no other`;
  return [...found, { value: { command: await withAddress(root, repository, joinCommands(runner)) }, guess }];
}

/** The likeliest folders of migrations and SQL files, given the project's runner of migrations in code. */
export async function findSchemasBeside(
  runner: FoundRunner | undefined,
  root: string,
  files: readonly string[],
): Promise<DraftSchema[]> {
  // Beside migrations in code, a loose SQL file is likely to be an old or partial copy of the schema.
  const isLoose = ({ value: { file } }: DraftSchema) => file !== undefined && !DUMP.test(file);
  return (await findSqlSchemas(root, files, runner === undefined))
    .filter((schema) => !(runner?.isAboutVectors && isLoose(schema)))
    .slice(0, MAX_TRIED);
}

/**
 * The folders of migrations and the SQL files that mention vectors, without those that are test data.
 *
 * @param includesUnread Whether to include folders of migrations whose layout is not known.
 */
export async function findSqlSchemas(
  root: string,
  files: readonly string[],
  includesUnread = true,
): Promise<DraftSchema[]> {
  const locks = files.filter((file) => posix.basename(file) === 'migration_lock.toml');
  const foreign = (await readMatchingFiles(root, locks, OTHER_PROVIDER)).map(({ file }) =>
    file.replace(/[^/]+$/, ''),
  );
  const mayMigrate = files
    .filter((file) => !foreign.some((folder) => file.startsWith(folder)))
    .filter((file) => isSqlFile(file) || /(?:^|\/)\d[^/]*\.[cm]?[jt]s$/.test(file))
    // A migration's own name may well be about tests, as in 7_add_test_runs.sql.
    .filter((file) => !TEST_DATA.test(file.replace(/(?:^|\/)[VBR]?\d[^/]*(?:\/[^/]*)?$/, '')));
  const aboutVectors = await readMatchingFiles(root, mayMigrate, VECTOR);

  // A file's grandparent folder is tried too, as some runners give each migration a folder and Flyway searches
  // subfolders.
  const parents = aboutVectors.map(({ file }) => posix.dirname(file));
  const folders: string[] = [];
  for (const folder of unique(parents.flatMap((parent) => [posix.dirname(parent), parent]))) {
    const isCovered = folders.some((outer) => outer !== '.' && folder.startsWith(`${outer}/`));
    if (!isCovered && (await detectLayout(join(root, folder)))) folders.push(folder);
  }
  const scripts = aboutVectors
    .filter(({ file, text }) => isSqlFile(file) && VECTOR_TABLE.test(text))
    .map(({ file }) => file)
    .filter(
      (file) => !folders.some((folder) => file.startsWith(`${folder}/`) || posix.dirname(file) === folder),
    );
  // A file in a migrations folder of no known layout is not the whole schema. The folder is tried instead, so that
  // the user sees why it cannot be applied.
  const unread = unique(scripts.flatMap((file) => /^(?:.*\/)?migrat[^/]*(?=\/)/i.exec(file) ?? []));
  const whole = scripts.filter((file) => !unread.some((folder) => file.startsWith(`${folder}/`)));

  const fromFolder = async (migrations: string): Promise<DraftSchema> => ({
    value: { migrations },
    guess: (await holdsCode(root, migrations)) ? RUNS_CODE : undefined,
  });
  return [
    ...(await Promise.all(folders.map(fromFolder))),
    ...whole.map((file) => ({ value: { file } })),
    ...(includesUnread ? await Promise.all(unread.map(fromFolder)) : []),
  ];
}

/** Whether applying a folder would run JS or TS. A folder that cannot be read runs nothing. */
async function holdsCode(root: string, folder: string): Promise<boolean> {
  const migrations = await readMigrations(root, folder).catch(ignoreRefusal);
  return migrations?.list.some(({ file }) => JS_MIGRATION.test(basename(file.path))) ?? false;
}
