// Finds how the project creates its schema: a folder of migrations, one SQL file, or a runner's command.
import { basename, join, posix } from 'node:path';
import { ignoreRefusal, METHOD_PATTERN, shellWord, unique } from '../../core/index.js';
import {
  detectLayout,
  isSqlFile,
  JS_MIGRATION,
  readMatchingFiles,
  readMigrations,
} from '../../project/index.js';
import type { DraftSchema } from './draft.js';

const MAX_TRIED = 4;
const RUNS_CODE =
  'JS or TS, and not run until you delete this comment. They must open no database connection of their own';
const VECTOR = new RegExp(String.raw`vector|halfvec|sparsevec|\b${METHOD_PATTERN}\b`, 'i');
const VECTOR_TABLE = new RegExp(
  String.raw`^(?=[^]*\bCREATE\s+(?:\w+\s+)?TABLE\b)[^]*(?:\b(?:vector|halfvec|sparsevec)\b|\b${METHOD_PATTERN}\b)`,
  'i',
);

/** The ways in which the schema may be created, the likeliest first. If none is found, it guesses schema.sql. */
export async function findSchemas(
  root: string,
  files: readonly string[],
): Promise<[DraftSchema, ...DraftSchema[]]> {
  const mayMigrate = files.filter((file) => isSqlFile(file) || /(?:^|\/)\d[^/]*\.[cm]?[jt]s$/.test(file));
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

  const runner = await findRunner(root, files);
  const fromFolder = async (migrations: string): Promise<DraftSchema> => ({
    value: { migrations },
    guess: (await holdsCode(root, migrations)) ? RUNS_CODE : undefined,
  });
  const found: DraftSchema[] = [
    ...(await Promise.all(folders.map(fromFolder))),
    ...whole.map((file) => ({ value: { file } })),
    ...(runner ? [] : await Promise.all(unread.map(fromFolder))),
  ].slice(0, MAX_TRIED);
  if (runner) {
    const guess = `for ${runner.name}, and not run until you delete this comment. It must migrate the database in DATABASE_URL and no other`;
    found.push({ value: { command: runner.command }, guess });
  }
  const [first = { value: { file: 'schema.sql' }, guess: 'make it with pg_dump --schema-only' }, ...others] =
    found;
  return [first, ...others];
}

/** Whether applying a folder would run JS or TS. A folder that cannot be read runs nothing. */
async function holdsCode(root: string, folder: string): Promise<boolean> {
  const migrations = await readMigrations(root, folder).catch(ignoreRefusal);
  return migrations?.list.some(({ file }) => JS_MIGRATION.test(basename(file.path))) ?? false;
}

/** A migration runner whose migrations are code, so that only its own command can apply them. */
interface MigrationRunner {
  readonly name: string;
  readonly file: RegExp;
  /** What that file must contain, if its name alone does not identify the runner. */
  readonly text?: RegExp;
  readonly command: string;
}

const RUNNERS: readonly MigrationRunner[] = [
  { name: 'Alembic', file: /^alembic\.ini$/, command: 'alembic upgrade head' },
  { name: 'Django', file: /^manage\.py$/, text: /django/i, command: 'python manage.py migrate' },
  { name: 'Rails', file: /^Gemfile$/, text: /['"]rails['"]/, command: 'bin/rails db:migrate' },
  { name: 'Knex', file: /^knexfile\.[cm]?[jt]s$/, command: 'npx --no knex migrate:latest' },
  {
    name: 'Sequelize',
    file: /^package\.json$/,
    text: /"sequelize-cli"/,
    command: 'npx --no sequelize-cli db:migrate',
  },
  {
    name: 'Kysely',
    file: /^package\.json$/,
    text: /"kysely-ctl"/,
    command: 'npx --no kysely migrate:latest',
  },
  { name: 'MikroORM', file: /^mikro-orm\.config\.[jt]s$/, command: 'npx --no mikro-orm migration:up' },
  { name: 'TypeORM', file: /^package\.json$/, text: /"migration:run"/, command: 'npm run migration:run' },
  { name: 'Ecto', file: /^mix\.exs$/, text: /:ecto_sql/, command: 'mix ecto.migrate' },
  { name: 'Laravel', file: /^artisan$/, command: 'DB_URL="$DATABASE_URL" php artisan migrate' },
  { name: 'Diesel', file: /^diesel\.toml$/, command: 'diesel migration run' },
  {
    name: 'Entity Framework',
    file: /\.csproj$/,
    text: /EntityFrameworkCore\.Design/,
    command: 'dotnet ef database update',
  },
];

/** Finds the project's migration runner, and the command that runs it from the root. */
async function findRunner(root: string, files: readonly string[]) {
  for (const { name, file, text = /^/, command } of RUNNERS) {
    const named = files.filter((each) => file.test(posix.basename(each)));
    const [found] = await readMatchingFiles(root, named, text);
    if (!found) continue;
    const folder = posix.dirname(found.file);
    return { name, command: folder === '.' ? command : `cd ${quotePath(`./${folder}`)} && ${command}` };
  }
  return undefined;
}

/** Quotes a path for a shell. It prefers double quotes, since cmd.exe has no others. */
function quotePath(path: string): string {
  const word = shellWord(path);
  return word === path || /["$`\\%!]/.test(path) ? word : `"${path}"`;
}
