// Applies node-pg-migrate's migrations with its own runner. That runs the user's JS, so it gets a worker thread
// (migrate-worker.ts), where a migration that loops, exits or throws late cannot take the process with it.
import { AsyncResource } from 'node:async_hooks';
import { basename } from 'node:path';
import { serialize } from 'node:v8';
import { SHARE_ENV, Worker } from 'node:worker_threads';
import { AdvisorError, escapeRegExp, messageOf } from '../../core/index.js';
import { errorIn, type Migration, type Migrations } from '../../project/index.js';
import { parseScript, sliceSource, textOf, type Source } from '../../sql/index.js';
import {
  describePostgresError,
  helpForError,
  MIGRATION_HELP,
  noTransactionErrorHelp,
  rethrowAtSource,
  SandboxClosedError,
  TransientError,
} from '../errors.js';
import { PostgresError, type QueryReply } from '../protocol.js';
import type { Database } from '../sandbox/database.js';
import type { ScriptContext } from './confine.js';
import type {
  FromMigrationWorker,
  MigrationFailure,
  MigrationRequest,
  ToMigrationWorker,
} from './migrate-worker.js';
import { runStatement } from './script.js';

// A thread needs compiled JavaScript, even when the tests run this file from source.
const SCRIPT = new URL('../../../dist/postgres/schema/migrate-worker.js', import.meta.url);

/** A worker that was started early, and has no work yet. */
let idleWorker: Worker | undefined;

/** Starts the worker early, so that it loads node-pg-migrate while Postgres is starting. */
export function prestartMigrationWorker(): void {
  if (idleWorker) return;
  const worker = (idleWorker = startWorker());
  // A worker that fails now is forgotten. Its replacement fails in the same way, and that is reported.
  worker.on('error', () => {
    if (idleWorker === worker) idleWorker = undefined;
  });
  worker.unref();
}

/** Applies the migrations, each in its own transaction, and calls `afterEach` once each has been committed. */
export async function applyNodePgMigrations(
  database: Database,
  migrations: Migrations,
  context: ScriptContext,
  afterEach: (file: Source) => Promise<void>,
): Promise<void> {
  const worker = idleWorker ?? startWorker();
  idleWorker = undefined;
  worker.ref();
  await new MigrationRun(worker, database, migrations, context, afterEach).run();
}

function startWorker(): Worker {
  return new Worker(SCRIPT, { env: SHARE_ENV, execArgv: [] });
}

/** The main thread's side of one run. It answers the worker's requests, and limits the time of the user's code. */
class MigrationRun {
  /** The file that is being loaded or applied. Errors are reported against it. */
  private current: Migration['file'] | undefined;
  /** The file whose `up` ran last. Its SQL is sent after `up` returns, so it is done only when the next begins. */
  private lastStarted: Migration['file'] | undefined;
  /** Where in the current file to look for the next statement, so that a repeated one gets the right line. */
  private searchFrom = 0;
  private timer: NodeJS.Timeout | undefined;
  /** The errors that were sent to the worker, by request. One that comes back uncaught is thrown in its original form. */
  private readonly requestErrors = new Map<number | undefined, Error>();
  /** Ends the run with an error. */
  private fail: (error: unknown) => void = () => undefined;

  constructor(
    private readonly worker: Worker,
    private readonly database: Database,
    private readonly migrations: Migrations,
    private readonly context: ScriptContext,
    private readonly afterEach: (file: Source) => Promise<void>,
  ) {}

  async run(): Promise<void> {
    const { closed } = this.database.host;
    const onClosed = () => this.fail(new SandboxClosedError());
    closed.addEventListener('abort', onClosed);
    try {
      const failure = await new Promise<MigrationFailure | undefined>((resolve, reject) => {
        this.fail = reject;
        const onMessage = (message: FromMigrationWorker) => {
          if (message.kind === 'request') void this.reply(message.id, message.request);
          else if (message.kind === 'console') console[message.method](message.text);
          else resolve(message.failure);
        };
        // Binding keeps this run's async context, through which live values are recorded for masking.
        this.worker.on('message', AsyncResource.bind(onMessage)).on('error', reject);
        this.worker.on('exit', () => reject(new Error('its thread ended')));
        const { folder, list } = this.migrations;
        const files = list.map(({ file: { path, text } }) => ({ path, text }));
        this.post({ kind: 'start', folder: folder.path, files });
        if (closed.aborted) onClosed();
      });
      if (failure) throw this.requestErrors.get(failure.requestId) ?? this.explainFailure(failure);
      if (this.lastStarted) await this.afterEach(this.lastStarted);
    } catch (error) {
      throw this.explainError(error);
    } finally {
      closed.removeEventListener('abort', onClosed);
      clearTimeout(this.timer);
      // This is not awaited, because a thread that is blocked in a call such as execSync stops only afterwards.
      void this.worker.removeAllListeners('message').terminate();
    }
  }

  private async reply(id: number, request: MigrationRequest): Promise<void> {
    try {
      // Unlike a plain message, `serialize` keeps a bytea value a Buffer.
      this.post({ kind: 'result', id, serialized: serialize(await this.answer(request)) });
    } catch (error) {
      if (error instanceof Error) this.requestErrors.set(id, error);
      // A migration may catch the error and look at its SQLSTATE.
      const fields = error instanceof PostgresError ? error.fields : {};
      this.post({ kind: 'error', id, error: { ...fields, message: messageOf(error) } });
    }
  }

  private async answer(request: MigrationRequest): Promise<unknown> {
    if (request.kind === 'query') return this.runQuery(request.text, request.values);
    clearTimeout(this.timer);
    if (request.kind === 'returned') return undefined;
    const file = this.migrations.list.find((each) => each.file.path === request.path)?.file;
    if (!file) throw new Error(`${request.path} is not among the migrations`);
    if (request.kind === 'up') {
      if (this.lastStarted) await this.afterEach(this.lastStarted);
      this.lastStarted = file;
      this.searchFrom = 0;
    }
    this.current = file;
    this.startTimer(file);
    return undefined;
  }

  private startTimer({ file }: Source): void {
    const { timeoutMs } = this.database.host;
    const error = new TransientError(`the migration ran past the limit of ${timeoutMs / 1000} s`, {
      position: { file },
      help: 'raise --timeout, and check that it waits for nothing',
    });
    // The worker keeps the process alive. The timer must not, in case the run has failed meanwhile.
    this.timer = setTimeout(() => this.fail(error), timeoutMs).unref();
  }

  /** Runs the statements one at a time, and looks each up in the current file, so that a failure has a line. */
  private async runQuery(text: string, values: unknown[] | undefined): Promise<unknown> {
    const { current, database, context } = this;
    if (!current || values?.length) return database.send({ text, values });
    const fixes = [noTransactionErrorHelp(this.migrations.layout)];
    const script = locateSql(current, text, 0);
    let reply: QueryReply | undefined;
    for (const statement of parseScript(script).statements) {
      const source = locateSql(current, textOf(script, statement), this.searchFrom);
      this.searchFrom = Math.max(this.searchFrom, current.text.indexOf(source.text, this.searchFrom) + 1);
      reply = await runStatement(database, source, statement.node, context).catch(
        rethrowAtSource(source, MIGRATION_HELP, '', fixes),
      );
    }
    return reply ?? { rows: [], rowCount: 0 };
  }

  private explainError(error: unknown): AdvisorError {
    if (error instanceof AdvisorError) return error;
    if (!(error instanceof PostgresError)) {
      return this.explainFailure({ message: messageOf(error), isUncaught: false });
    }
    const help = helpForError(error) ?? MIGRATION_HELP;
    return errorIn(this.current ?? this.migrations.folder, describePostgresError(error), help);
  }

  /** Explains an error of the user's JS, at the line that its stack gives for the current file. */
  private explainFailure({ message, stack = '', isUncaught }: MigrationFailure): AdvisorError {
    if (isUncaught) {
      return new AdvisorError(`an error was thrown where nothing could catch it: ${message}`, {
        help: 'look for a promise that a JS migration does not await',
      });
    }
    const { file, path } = this.current ?? this.migrations.folder;
    const line = new RegExp(`${escapeRegExp(basename(path))}:(\\d+)`).exec(stack)?.[1];
    const [firstLine = ''] = message.split('\n');
    return new AdvisorError(`the migration failed: ${firstLine.trim()}`, {
      position: { file, line: line === undefined ? undefined : Number(line) },
      help: MIGRATION_HELP,
    });
  }

  private post(message: ToMigrationWorker): void {
    this.worker.postMessage(message);
  }
}

/** Finds SQL in a migration's text, preferably after `from`. SQL that a pgm call generated has no place there. */
function locateSql(file: Source, sql: string, from: number): Source {
  // The runner appends a semicolon.
  const written = sql.replace(/;$/, '');
  const start = [from, 0].map((offset) => file.text.indexOf(written, offset)).find((index) => index >= 0);
  if (start === undefined) return { file: file.file, text: sql, generated: true };
  return sliceSource(file, { start, end: start + written.length });
}
