// The embedded engine. Each database is a PGlite in a worker thread, and an image is a tar of its data directory.
import { readdir, readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { at, messageOf } from '../../core/index.js';
import { openEmbeddedWire } from '../bridge/embedded-wire.js';
import { SharedBackend } from '../bridge/shared-backend.js';
import { readCached, writeCached } from '../cache.js';
import { fromErrorFields, type QueryReply, type QueryRequest } from '../protocol.js';
import type { WorkerCommand, WorkerResult, WorkerStart } from './embedded-worker.js';
import type { Connection, DatabaseImage, Engine } from './sandbox.js';

// Node has this global, but TypeScript declares it only together with the DOM.
declare const WebAssembly: { compile(bytes: Uint8Array): Promise<object> };

// A thread needs compiled JavaScript, even when the tests run this file from source.
const WORKER = new URL('../../../dist/postgres/sandbox/embedded-worker.js', import.meta.url);

const { resolve } = createRequire(import.meta.url);
const WASM_FILE = resolve('@electric-sql/pglite/pglite.wasm');

/** Raise this number when the worker prepares a new database differently, so that old cache files are not used. */
const CACHE_FORMAT = 3;

/** Postgres is compiled once, so that every thread shares the machine code that V8 has optimised so far. */
let wasmModule: Promise<object> | undefined;

/** The data directory as initdb leaves it. Running initdb takes seconds here, so this is also cached between runs. */
let emptyDataDir: Blob | undefined;

export function startEmbedded(): Engine {
  let caching: Promise<void> | undefined;
  const loadEmpty = async () => (emptyDataDir ??= await readCachedDataDir());
  const keepEmpty = (dataDir: Blob) => {
    emptyDataDir = dataDir;
    caching = cacheDataDir(dataDir);
  };
  return { kind: 'embedded', empty: createImage(loadEmpty, keepEmpty), stop: async () => caching };
}

export async function readCachedDataDir(): Promise<Blob | undefined> {
  const tar = await readCached(await cacheName());
  return tar && new Blob([tar]);
}

export async function cacheDataDir(dataDir: Blob): Promise<void> {
  await writeCached(await cacheName(), await dataDir.arrayBuffer());
}

async function cacheName(): Promise<string> {
  const pglite = await readPackageVersion(WASM_FILE);
  const pgvector = await readPackageVersion(resolve('@electric-sql/pglite-pgvector'));
  return `initdb-${CACHE_FORMAT}-${pglite}-${pgvector}.tar.gz`;
}

/** PGlite's packages do not export their package.json, so it is found from a file in their dist folder. */
async function readPackageVersion(distFile: string): Promise<string> {
  const manifest = await readFile(join(dirname(distFile), '../package.json'), 'utf8');
  return (JSON.parse(manifest) as { version: string }).version;
}

/** Lists the archives of the contrib extensions and modules that ship with PGlite. */
async function listContribBundles(): Promise<string[]> {
  const folder = dirname(WASM_FILE);
  return (await readdir(folder)).filter((name) => name.endsWith('.tar.gz')).map((name) => join(folder, name));
}

/** If `loadDataDir` finds nothing, the worker runs initdb, and `onInitdb` gets the result. */
function createImage(
  loadDataDir: () => Promise<Blob | undefined>,
  onInitdb?: (dataDir: Blob) => void,
): DatabaseImage {
  return {
    connect: ({ bufferBytes }) => Promise.resolve(startWorker(loadDataDir(), bufferBytes, onInitdb)),
    discard: () => Promise.resolve(),
  };
}

/** Returns at once, so that the thread loads its code while this one reads the WebAssembly and the data directory. */
function startWorker(
  loading: Promise<Blob | undefined>,
  bufferBytes: number,
  onInitdb?: (dataDir: Blob) => void,
): Connection {
  // The environment is empty so that PG* variables, which are meant for a real server, cannot affect the
  // worker's client.
  const worker = new Worker(WORKER, { env: {}, execArgv: [] });
  const waiting: ((outcome: WorkerResult) => void)[] = [];
  let failure: WorkerResult | undefined;
  const fail = (message: string) => {
    failure ??= { error: { message } };
    for (const settle of waiting.splice(0)) settle(failure);
  };
  worker.on('message', (outcome: WorkerResult) => waiting.shift()?.(outcome));
  worker.on('error', (error: Error) => fail(`the embedded engine failed: ${error.message}`));
  worker.on('exit', () => fail('the embedded engine stopped'));

  const post = async (command: WorkerCommand) => {
    const outcome =
      failure ??
      (await new Promise<WorkerResult>((settle) => {
        waiting.push(settle);
        worker.postMessage(command);
      }));
    if ('error' in outcome) throw fromErrorFields(outcome.error);
    return outcome.result;
  };

  wasmModule ??= readFile(WASM_FILE).then((bytes) => WebAssembly.compile(bytes));
  const started = Promise.all([wasmModule, loading, listContribBundles()])
    .then(async ([module, dataDir, bundles]) => {
      worker.postMessage({ module, dataDir, bundles, bufferBytes } satisfies WorkerStart);
      if (!dataDir) onInitdb?.((await post({ kind: 'dump' })) as Blob);
    })
    .catch((error: unknown) => fail(messageOf(error)));
  const call = (command: WorkerCommand) => started.then(() => post(command));

  const sendAll = (requests: readonly QueryRequest[]) =>
    call({ kind: 'send', requests }) as Promise<QueryReply[]>;
  const send = async (request: QueryRequest) => at(await sendAll([request]), 0);
  const backend = new SharedBackend({
    query: async (text) => (await send({ text })).rows,
    exchange: (bytes) => call({ kind: 'exchange', bytes }) as Promise<Uint8Array>,
  });

  return {
    name: 'postgres',
    user: 'postgres',
    openWire: (setup, client) => Promise.resolve(openEmbeddedWire(backend, setup, client)),
    send,
    sendAll,
    copy: (table, data, options) => call({ kind: 'copy', table, data, options }) as Promise<undefined>,
    capture: async () => {
      const dataDir = (await call({ kind: 'dump' })) as Blob;
      return createImage(() => Promise.resolve(dataDir));
    },
    destroy: async () => {
      await worker.terminate();
    },
  };
}
