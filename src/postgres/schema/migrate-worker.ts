// The worker thread in which node-pg-migrate and the user's JS migrations run. It has no connection of its own:
// it sends each query to migrate.ts on the main thread.
import { Console } from 'node:console';
import { createRequire } from 'node:module';
import { basename, extname } from 'node:path';
import { Writable } from 'node:stream';
import { deserialize } from 'node:v8';
import { parentPort } from 'node:worker_threads';
import { createJiti } from 'jiti';
import { runner } from 'node-pg-migrate';
import { getActions } from 'node-pg-migrate/sqlMigration';
import type pg from 'pg';
import { attempt, escapeRegExp, messageOf } from '../../core/index.js';

interface MigrationText {
  readonly path: string;
  readonly text: string;
}

/** `load` and `up` announce that the user's code in a file is about to run, and `returned` that it has ended. */
export type MigrationRequest =
  | { readonly kind: 'load' | 'up'; readonly path: string }
  | { readonly kind: 'returned' }
  | { readonly kind: 'query'; readonly text: string; readonly values?: unknown[] };

export interface MigrationFailure {
  readonly message: string;
  readonly stack?: string;
  /** Set if the error is the main thread's own answer to this request, and the migration did not catch it. */
  readonly requestId?: number;
  /** The error was thrown where nothing awaited it. */
  readonly isUncaught: boolean;
}

export type FromMigrationWorker =
  | { readonly kind: 'request'; readonly id: number; readonly request: MigrationRequest }
  | { readonly kind: 'console'; readonly method: 'log' | 'error'; readonly text: string }
  | { readonly kind: 'ended'; readonly failure?: MigrationFailure };

export type ToMigrationWorker =
  | { readonly kind: 'start'; readonly folder: string; readonly files: readonly MigrationText[] }
  | { readonly kind: 'result'; readonly id: number; readonly serialized: Uint8Array }
  | { readonly kind: 'error'; readonly id: number; readonly error: { readonly message: string } };

const RUNNER = 'node-pg-migrate';
// This is how pg turns a parameter into text. It runs here, because a message would drop a value's `toPostgres`.
const { prepareValue } = createRequire(import.meta.url)('pg/lib/utils') as {
  prepareValue: (value: unknown) => unknown;
};

const waiting = new Map<number, { resolve(result: unknown): void; reject(error: Error): void }>();
const failedRequests = new Map<unknown, number>();
let lastRequestId = 0;

// A worker's own stdout is buffered, and would lose its last lines when the thread is terminated.
globalThis.console = new Console(forwardTo('log'), forwardTo('error'));
process.on('uncaughtException', (error) => reportFailure(error, true));
// In a worker, process.exit ends only the thread. This handler runs inside the call, so the stack shows its line.
process.on('exit', () => reportFailure(new Error('it calls process.exit')));

parentPort?.on('message', (message: ToMigrationWorker) => {
  if (message.kind === 'start') {
    runMigrations(message.folder, message.files).then(() => post({ kind: 'ended' }), reportFailure);
    return;
  }
  if (message.kind === 'result') waiting.get(message.id)?.resolve(deserialize(message.serialized));
  else {
    const error = Object.assign(new Error(), message.error);
    failedRequests.set(error, message.id);
    waiting.get(message.id)?.reject(error);
  }
  waiting.delete(message.id);
});

async function runMigrations(folder: string, files: readonly MigrationText[]): Promise<void> {
  const loader = async (paths: string[]) => {
    const loaded = [];
    for (const file of files.filter(({ path }) => paths.includes(path))) {
      loaded.push(await loadMigration(file));
    }
    return loaded;
  };
  await runner({
    dbClient: { query } as unknown as pg.ClientBase,
    dir: folder,
    // The runner lists the folder itself. This makes it ignore every file but the given ones.
    ignorePattern: `(?!(${files.map(({ path }) => escapeRegExp(basename(path))).join('|')})$).*`,
    migrationLoaderStrategies: [{ extensions: files.map(({ path }) => extname(path).toLowerCase()), loader }],
    direction: 'up',
    migrationsTable: 'pgmigrations',
    // node-pg-migrate's command line has this default too.
    schema: 'public',
    noLock: true,
    log: () => undefined,
  });
}

async function loadMigration(file: MigrationText) {
  await request({ kind: 'load', path: file.path });
  const actions = await importActions(file);
  await request({ kind: 'returned' });

  const up = async (pgm: unknown) => {
    await request({ kind: 'up', path: file.path });
    if (typeof actions.up !== 'function') throw new Error('it exports no up function');
    const action = actions.up as (pgm: unknown, done?: () => void) => unknown;
    const takesCallback = action.length === 2;
    await (takesCallback ? new Promise<void>((done) => void action(pgm, done)) : action(pgm));
    await request({ kind: 'returned' });
  };
  return {
    id: file.path,
    filePaths: [file.path],
    actions: { shorthands: actions.shorthands, up, down: false as const },
  };
}

async function importActions({ path, text }: MigrationText): Promise<ReturnType<typeof getActions>> {
  if (extname(path).toLowerCase() === '.sql') return getActions(text);
  // A migration may import node-pg-migrate. If the project has not installed that, it gets advisor's copy.
  const findRunner = (from: string) => attempt(() => createRequire(from).resolve(RUNNER));
  const ownCopy = findRunner(path) === undefined ? findRunner(import.meta.url) : undefined;
  const alias = ownCopy === undefined ? undefined : { [RUNNER]: ownCopy };
  return createJiti(path, { moduleCache: false, fsCache: false, alias }).import(path);
}

/** Stands in for `query` of a pg client. */
function query(given: string | pg.QueryConfig, givenValues?: unknown[]): Promise<unknown> {
  const { text, values = givenValues } = typeof given === 'string' ? { text: given } : given;
  return request({ kind: 'query', text, values: values?.map((value) => prepareValue(value)) });
}

function request(body: MigrationRequest): Promise<unknown> {
  const id = ++lastRequestId;
  return new Promise((resolve, reject) => {
    waiting.set(id, { resolve, reject });
    post({ kind: 'request', id, request: body });
  });
}

function reportFailure(thrown: unknown, isUncaught = false): void {
  // The runner wraps an error from loading a file in one of its own.
  const error = thrown instanceof Error && thrown.cause instanceof Error ? thrown.cause : thrown;
  const stack = error instanceof Error ? error.stack : undefined;
  const requestId = failedRequests.get(error);
  post({ kind: 'ended', failure: { message: messageOf(error), stack, requestId, isUncaught } });
}

function forwardTo(method: 'log' | 'error'): Writable {
  return new Writable({
    write(chunk: Buffer, _encoding, done) {
      post({ kind: 'console', method, text: chunk.toString().replace(/\n$/, '') });
      done();
    },
  });
}

function post(message: FromMigrationWorker): void {
  parentPort?.postMessage(message);
}
