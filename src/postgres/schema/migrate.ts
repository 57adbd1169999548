import { createRequire } from 'node:module';
import { basename, extname } from 'node:path';
import { createJiti } from 'jiti';
import { runner, type MigrationBuilder } from 'node-pg-migrate';
import { getActions } from 'node-pg-migrate/sqlMigration';
import type pg from 'pg';
import { AdvisorError, attempt, escapeRegExp, messageOf } from '../../core/index.js';
import { MIGRATION_EXTENSIONS, type Migration, type Migrations } from '../../project/index.js';
import { parseScript, sliceSource, textOf, type Source } from '../../sql/index.js';
import {
  describePostgresError,
  helpForError,
  MIGRATION_HELP,
  noTransactionErrorHelp,
  rethrowAtSource,
} from '../blame.js';
import { PostgresError, type QueryReply } from '../protocol.js';
import type { Database } from '../sandbox/database.js';
import { inTime } from '../sandbox/in-time.js';
import type { ScriptContext } from './confine.js';
import { runStatement } from './script.js';

const RUNNER = 'node-pg-migrate';

type MigrationFile = Migration['file'];
type Action = (pgm: MigrationBuilder, done?: () => void) => unknown;

/**
 * Applies migrations with node-pg-migrate's own runner, each in its own transaction.
 * `afterEach` runs once each has applied.
 */
export async function applyNodePgMigrations(
  database: Database,
  migrations: Migrations,
  context: ScriptContext,
  afterEach: (file: Source) => Promise<void>,
): Promise<void> {
  const files = migrations.list.map(({ file }) => file);
  const fixes = [noTransactionErrorHelp(migrations.layout)];
  let current: MigrationFile | undefined;
  let applied: MigrationFile | undefined;
  let searchFrom = 0;

  const load = async (file: MigrationFile) => {
    current = file;
    const actions = await inTime(database.host, file, actionsOf(file));
    const up = async (pgm: MigrationBuilder) => {
      if (applied) await afterEach(applied);
      [current, applied, searchFrom] = [file, file, 0];
      await inTime(database.host, file, runAction(actions.up, pgm));
    };
    return {
      id: file.path,
      filePaths: [file.path],
      actions: { shorthands: actions.shorthands, up, down: false as const },
    };
  };

  const loader = async (paths: string[]) => {
    const units = [];
    for (const file of files.filter(({ path }) => paths.includes(path))) {
      units.push(await load(file));
    }
    return units;
  };

  /** Statements go one at a time, and each is looked up in the file, so that a failure has a line. */
  const query = async (given: string | pg.QueryConfig, givenValues?: unknown[]) => {
    const { text, values = givenValues } = typeof given === 'string' ? { text: given } : given;
    if (!current || values?.length) return database.send({ text, values });
    let reply: QueryReply | undefined;
    const whole = locate(current, text, 0);
    for (const statement of parseScript(whole).statements) {
      const own = locate(current, textOf(whole, statement), searchFrom);
      searchFrom = Math.max(searchFrom, current.text.indexOf(own.text, searchFrom) + 1);
      reply = await runStatement(database, own, statement.node, context).catch(
        rethrowAtSource(own, MIGRATION_HELP, '', fixes),
      );
    }
    return reply ?? { rows: [], rowCount: 0 };
  };

  try {
    await runner({
      dbClient: { query } as unknown as pg.ClientBase,
      dir: migrations.folder.path,
      ignorePattern: `(?!(${files.map(({ path }) => escapeRegExp(basename(path))).join('|')})$).*`,
      migrationLoaderStrategies: [{ extensions: MIGRATION_EXTENSIONS, loader }],
      direction: 'up',
      migrationsTable: 'pgmigrations',
      // As its command line does.
      schema: 'public',
      noLock: true,
      log: () => undefined,
    });
    if (applied) await afterEach(applied);
  } catch (error) {
    throw explain(error, current ?? { ...migrations.folder, text: '' });
  }
}

async function actionsOf(file: MigrationFile): Promise<ReturnType<typeof getActions>> {
  if (extname(file.path).toLowerCase() === '.sql') return getActions(file.text);
  // A migration may import from its runner, which a project that runs advisor globally need not have installed.
  const find = (from: string) => attempt(() => createRequire(from).resolve(RUNNER));
  const ours = find(file.path) === undefined ? find(import.meta.url) : undefined;
  const alias = ours === undefined ? undefined : { [RUNNER]: ours };
  return createJiti(file.path, { moduleCache: false, fsCache: false, alias }).import(file.path);
}

async function runAction(action: unknown, pgm: MigrationBuilder): Promise<void> {
  if (typeof action !== 'function') throw new Error('it exports no up function');
  const up = action as Action;
  await (up.length === 2 ? new Promise<void>((done) => void up(pgm, done)) : up(pgm));
}

/** Finds SQL in the migration's text. What a pgm call generated is not there, and has no line. */
function locate(file: Source, sql: string, from: number): Source {
  // The runner appends a semicolon.
  const written = sql.replace(/;$/, '');
  const start = [from, 0].map((offset) => file.text.indexOf(written, offset)).find((index) => index >= 0);
  if (start === undefined) return { file: file.file, text: sql, generated: true };
  return sliceSource(file, { start, end: start + written.length });
}

function explain(thrown: unknown, { file, path }: MigrationFile): AdvisorError {
  const error = thrown instanceof Error && thrown.cause instanceof Error ? thrown.cause : thrown;
  if (error instanceof AdvisorError) return error;
  if (error instanceof PostgresError) {
    return new AdvisorError(describePostgresError(error), {
      position: { file },
      help: helpForError(error) ?? MIGRATION_HELP,
    });
  }

  const line = new RegExp(`${escapeRegExp(basename(path))}:(\\d+)`).exec(
    error instanceof Error ? (error.stack ?? '') : '',
  )?.[1];
  const [cause] = messageOf(error).split('\n');
  return new AdvisorError(`the migration failed: ${cause?.trim() ?? ''}`, {
    position: { file, line: line === undefined ? undefined : Number(line) },
    help: MIGRATION_HELP,
  });
}
