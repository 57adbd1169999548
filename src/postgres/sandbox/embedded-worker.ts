// One PGlite database on a thread of its own. PGlite ignores statement_timeout and blocks its
// thread, so ending the thread is the only way to stop a statement.
// Every database loads this file anew, so it imports as little as it can.
import { on } from 'node:events';
import { pathToFileURL } from 'node:url';
import { parentPort } from 'node:worker_threads';
import { PGlite, type Extension } from '@electric-sql/pglite';
import { vector } from '@electric-sql/pglite-pgvector';
import { createPgConfig } from '@electric-sql/pglite/node-postgres';
import pg from 'pg';
import { sendInTurn, sendRequest, toErrorFields, type ErrorFields, type QueryRequest } from '../protocol.js';

/** The first message that the worker gets. Every later one is a `WorkerCommand`. */
export interface WorkerStart {
  /** A tar of the data directory to start from. Without one, PGlite runs initdb. */
  readonly dataDir: Blob | undefined;
  /** Postgres, as a compiled WebAssembly module. */
  readonly module: object;
  /** The paths of the extensions' archives. */
  readonly bundles: readonly string[];
  readonly bufferBytes: number;
}

export type WorkerCommand =
  | { readonly kind: 'send'; readonly requests: readonly QueryRequest[] }
  | { readonly kind: 'copy'; readonly table: string; readonly data: Uint8Array; readonly options: string }
  | { readonly kind: 'exchange'; readonly bytes: Uint8Array }
  | { readonly kind: 'dump' };

export type WorkerResult = { readonly result: unknown } | { readonly error: ErrorFields };

/**
 * Defers compiling each extension's library until Postgres loads it. Compiling all at the start takes half a
 * second.
 */
const onDemand: Extension = {
  name: 'on-demand',
  setup: (_, options: object) => Promise.resolve({ emscriptenOpts: { ...options, noWasmDecoding: true } }),
};
if (!parentPort) throw new Error('this file runs only as a worker thread');
const messages = on(parentPort, 'message');
const [{ dataDir, module, bundles, bufferBytes }] = (await messages.next()).value as [WorkerStart];
const contrib = Object.fromEntries(bundles.map((file) => [file, pathToFileURL(file)]));
const database = await PGlite.create({
  extensions: { ...contrib, vector, onDemand },
  loadDataDir: dataDir,
  pgliteWasmModule: module,
  startParams: [
    // With -O, a table could be created in pg_catalog, which a real server refuses.
    ...PGlite.defaultStartParams.filter((flag) => flag !== '-O'),
    `--shared_buffers=${Math.ceil(bufferBytes / 1024)}kB`,
    // Used WAL segments are removed and not kept for later, so that snapshots do not carry them.
    '--wal_recycle=off',
  ],
  // A WAL segment of the default 16 MB would make up two thirds of every snapshot.
  initDbStartParams: ['--wal-segsize=1'],
});
const client = new pg.Client(createPgConfig(database));
await client.connect();

// The template databases are never used, and would make up over a third of every snapshot.
if (!dataDir) {
  await client.query('UPDATE pg_database SET datistemplate = false');
  await client.query('DROP DATABASE template0');
  await client.query('DROP DATABASE template1');
}

async function run(command: WorkerCommand): Promise<unknown> {
  switch (command.kind) {
    case 'send':
      return sendInTurn(command.requests, (request) => sendRequest(client, request));
    case 'copy':
      // COPY FROM STDIN hangs in PGlite.
      await database.query(`COPY ${command.table} FROM '/dev/blob' ${command.options}`, [], {
        blob: new Blob([command.data]),
      });
      return undefined;
    case 'exchange': {
      const replies: Uint8Array[] = [];
      await database.execProtocolRawStream(command.bytes, {
        onRawData: (bytes) => replies.push(bytes.slice()),
      });
      return Buffer.concat(replies);
    }
    case 'dump':
      await client.query('CHECKPOINT');
      return new Blob([await database.dumpDataDir('none')]);
  }
}

// Replies carry no id, so commands are answered strictly in order.
for await (const [command] of messages) {
  const outcome = await run(command as WorkerCommand).then(
    (result): WorkerResult => ({ result }),
    (error: unknown): WorkerResult => ({ error: toErrorFields(error) }),
  );
  parentPort.postMessage(outcome);
}
