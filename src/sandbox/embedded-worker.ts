// One PGlite database on a thread of its own. PGlite ignores statement_timeout and blocks its
// thread, so ending the thread is the only way to stop a statement.
import { parentPort, workerData } from 'node:worker_threads';
import { PGlite } from '@electric-sql/pglite';
import { vector } from '@electric-sql/pglite-pgvector';
import { createPgConfig } from '@electric-sql/pglite/node-postgres';
import pg from 'pg';
import { errorFields, perform, type ErrorFields, type Request } from './protocol.js';

export interface WorkerStart {
  readonly dataDir: Blob | undefined;
  readonly module: object;
}

export type Command =
  | { readonly kind: 'send'; readonly request: Request }
  | { readonly kind: 'copy'; readonly table: string; readonly data: Uint8Array }
  | { readonly kind: 'dump' };

export type Outcome = { readonly result: unknown } | { readonly error: ErrorFields };

const { dataDir, module } = workerData as WorkerStart;
const database = await PGlite.create({
  extensions: { vector },
  loadDataDir: dataDir,
  pgliteWasmModule: module,
});
const client = new pg.Client(createPgConfig(database));
await client.connect();

// The template databases are never used, and would be over a third of every copy.
if (!dataDir) {
  await client.query('UPDATE pg_database SET datistemplate = false');
  await client.query('DROP DATABASE template0');
  await client.query('DROP DATABASE template1');
}

async function run(command: Command): Promise<unknown> {
  switch (command.kind) {
    case 'send':
      return perform(client, command.request);
    case 'copy':
      // COPY FROM STDIN hangs in PGlite.
      await database.query(`COPY ${command.table} FROM '/dev/blob' (FORMAT binary)`, [], {
        blob: new Blob([command.data]),
      });
      return undefined;
    case 'dump':
      await client.query('CHECKPOINT');
      return new Blob([await database.dumpDataDir('none')]);
  }
}

// Replies carry no id, so commands are answered strictly in order.
let queue = Promise.resolve();
parentPort?.on('message', (command: Command) => {
  queue = queue
    .then(() => run(command))
    .then(
      (result): Outcome => ({ result }),
      (error: unknown): Outcome => ({ error: errorFields(error) }),
    )
    .then((outcome) => parentPort?.postMessage(outcome));
});
