// Migration runners whose files are code, so that only the runner itself can apply them.
import { posix } from 'node:path';
import { shellWord } from '../../core/index.js';
import { readMatchingFiles } from '../../project/index.js';

interface Runner {
  readonly name: string;
  readonly file: RegExp;
  /** What that file holds, where its name is not enough. */
  readonly text?: RegExp;
  readonly command: string;
}

const RUNNERS: readonly Runner[] = [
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

export async function findRunner(
  root: string,
  files: readonly string[],
): Promise<Pick<Runner, 'name' | 'command'> | undefined> {
  for (const { name, file, text = /^/, command } of RUNNERS) {
    const [found] = await readMatchingFiles(
      root,
      files.filter((each) => file.test(posix.basename(each))),
      text,
    );
    if (!found) continue;
    const folder = posix.dirname(found.file);
    return { name, command: folder === '.' ? command : `cd ${quoted(`./${folder}`)} && ${command}` };
  }
  return undefined;
}

/** The config is shared, and on Windows the command runs in cmd.exe, which knows only double quotes. */
function quoted(path: string): string {
  const word = shellWord(path);
  return word === path || /["$`\\%!]/.test(path) ? word : `"${path}"`;
}
