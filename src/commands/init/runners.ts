// Finds the runner of migrations that are code, which only the runner's own command can apply.
import { join, posix } from 'node:path';
import { METHOD_PATTERN } from '../../core/index.js';
import { isSqlFile, isSqlOrSourceFile, readMatchingFiles } from '../../project/index.js';
import type { Source } from '../../sql/index.js';
import { isInFolder } from './packages.js';
import { findPythonPrefix, findScriptCommand, quotePath, type FolderCommand } from './shell.js';

export interface FoundRunner extends FolderCommand {
  readonly name: string;
  /** Whether a migration in code mentions vectors. */
  readonly isAboutVectors: boolean;
  /** Whether the stack's test command applies the migrations by itself. */
  readonly runsWithTests: boolean;
}

interface MigrationRunner {
  readonly name: string;
  readonly file: RegExp;
  /** What that file must contain, if its name alone does not identify the runner. */
  readonly text?: RegExp;
  /** The command for the file's folder. A function is given the file and the absolute path of that folder. */
  readonly command: string | ((file: Source, folder: string) => string);
  readonly runsWithTests?: boolean;
}

export const VECTOR = new RegExp(String.raw`(?<!ts)vector|halfvec|sparsevec|\b${METHOD_PATTERN}\b`, 'i');
const MIGRATION_PATH = /migrat|alembic|(?:^|\/)versions\//i;

/** Runs Alembic with no config file. The folder of env.py is the program's argument. */
const ALEMBIC_WITHOUT_CONFIG = [
  'import os, sys',
  'from alembic import command, config',
  'c = config.Config()',
  "c.set_main_option('script_location', sys.argv[1])",
  "c.set_main_option('sqlalchemy.url', os.environ['DATABASE_URL'])",
  "command.upgrade(c, 'head')",
].join('; ');

const python = (line: string) => (_: Source, folder: string) => findPythonPrefix(folder) + line;

const RUNNERS: readonly MigrationRunner[] = [
  {
    name: 'Alembic',
    file: /^alembic\.ini$/,
    text: /^script_location/m,
    command: python('alembic upgrade head'),
  },
  {
    name: 'Alembic',
    file: /^pyproject\.toml$/,
    text: /^\[tool\.alembic\]/m,
    command: python('alembic upgrade head'),
  },
  {
    name: 'Alembic',
    file: /\.(?:ini|cfg)$/,
    text: /^\[alembic\][^]*^script_location/m,
    command: ({ file }, folder) =>
      `${findPythonPrefix(folder)}alembic -c ${quotePath(posix.basename(file))} upgrade head`,
  },
  {
    name: 'Django',
    file: /^manage\.py$/,
    text: /django/i,
    command: python('python manage.py migrate'),
    runsWithTests: true,
  },
  {
    name: 'Rails',
    file: /^Gemfile$/,
    text: /['"]rails['"]/,
    command: 'bundle exec rails db:migrate',
    runsWithTests: true,
  },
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
  {
    name: 'TypeORM',
    file: /^package\.json$/,
    text: /"migration:run"/,
    command: (_, folder) => findScriptCommand(folder, 'migration:run'),
  },
  { name: 'Ecto', file: /^mix\.exs$/, text: /:ecto_sql/, command: 'mix ecto.migrate', runsWithTests: true },
  {
    name: 'Laravel',
    file: /^artisan$/,
    command: 'DB_URL="$DATABASE_URL" php artisan migrate',
    runsWithTests: true,
  },
  { name: 'Diesel', file: /^diesel\.toml$/, command: 'diesel migration run' },
  {
    name: 'Entity Framework',
    file: /\.csproj$/,
    text: /EntityFrameworkCore\.Design/,
    command: 'dotnet ef database update',
  },
];

/** Finds the project's migration runner. One whose migrations mention vectors wins over any other. */
export async function findRunner(root: string, files: readonly string[]): Promise<FoundRunner | undefined> {
  const named = (name: RegExp, text = /^/) =>
    readMatchingFiles(
      root,
      files.filter((file) => name.test(posix.basename(file))),
      text,
    );
  const found: Omit<FoundRunner, 'isAboutVectors'>[] = [];
  for (const { name, file, text, command, runsWithTests = false } of RUNNERS) {
    for (const source of await named(file, text)) {
      const folder = posix.dirname(source.file);
      const line = typeof command === 'string' ? command : command(source, join(root, folder));
      found.push({ name, folder, line, runsWithTests });
    }
  }
  const environments = await named(/^env\.py$/, /^from alembic import .*\bcontext\b/m);
  found.push(...environments.map((source) => alembicWithoutConfig(root, source, files)));
  if (found.length === 0) return undefined;

  const migrations = files.filter(
    (file) => MIGRATION_PATH.test(file) && isSqlOrSourceFile(file) && !isSqlFile(file),
  );
  const aboutVectors = await readMatchingFiles(root, migrations, VECTOR);
  const runners = found.map((runner) => ({
    ...runner,
    isAboutVectors: aboutVectors.some(({ file }) => isInFolder(runner.folder, file)),
  }));
  return runners.find(({ isAboutVectors }) => isAboutVectors) ?? runners[0];
}

/** The command for an Alembic environment that Flask-Migrate, or the project's own code, configures. */
function alembicWithoutConfig(root: string, { file, text }: Source, files: readonly string[]) {
  const manifests = files.filter((each) =>
    /^(?:pyproject\.toml|setup\.py|requirements\.txt)$/.test(posix.basename(each)),
  );
  const folder =
    manifests.map((each) => posix.dirname(each)).findLast((each) => isInFolder(each, file)) ?? '.';
  const scripts = quotePath(posix.relative(folder, posix.dirname(file)) || '.');
  const line = text.includes('current_app')
    ? `flask db upgrade --directory ${scripts}`
    : `python -c "${ALEMBIC_WITHOUT_CONFIG}" ${scripts}`;
  return { name: 'Alembic', folder, line: findPythonPrefix(join(root, folder)) + line, runsWithTests: false };
}
