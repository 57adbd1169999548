import { readFile } from 'node:fs/promises';
import { Worker } from 'node:worker_threads';
import { messageOf } from '../../core/index.js';
import { embeddedWire } from '../bridge/embedded-wire.js';
import { SharedSession } from '../bridge/shared-session.js';
import {
  fromErrorFields,
  type Connection,
  type DatabaseImage,
  type Engine,
  type QueryReply,
  type QueryRequest,
} from '../protocol.js';
import { WASM_FILE } from './embedded-files.js';
import type { WorkerCommand, WorkerResult, WorkerStart } from './embedded-worker.js';
import { cacheDataDir, readCachedDataDir } from './initdb-cache.js';

// Node has this global, but TypeScript declares it only together with the DOM.
declare const WebAssembly: { compile(bytes: Uint8Array): Promise<object> };

// A thread needs compiled JavaScript, also when this file is run from source by the tests.
const WORKER = new URL('../../../dist/postgres/sandbox/embedded-worker.js', import.meta.url);

/** Compiled once, so that every thread shares the machine code that V8 has optimised so far. */
let compiled: Promise<object> | undefined;

/** A database as initdb leaves it. */
let initialised: Blob | undefined;

export function startEmbedded(): Engine {
  let caching: Promise<void> | undefined;
  const keep = (made: Blob) => {
    initialised = made;
    caching = cacheDataDir(made);
  };
  const cached = async () => (initialised ??= await readCachedDataDir());
  const empty: DatabaseImage = {
    connect: () => Promise.resolve(connect(cached(), keep)),
    discard: () => Promise.resolve(),
  };
  return { kind: 'embedded', empty, stop: async () => caching };
}

function imageOf(dataDir: Blob): DatabaseImage {
  return {
    connect: () => Promise.resolve(connect(Promise.resolve(dataDir))),
    discard: () => Promise.resolve(),
  };
}

/** The thread loads its own code while the engine and the data are being read. */
function connect(data: Promise<Blob | undefined>, onInitialised?: (dataDir: Blob) => void): Connection {
  // With no environment, PG* variables meant for some real server cannot reach the client in there.
  const worker = new Worker(WORKER, { env: {}, execArgv: [] });
  const waiting: ((outcome: WorkerResult) => void)[] = [];
  let ended: WorkerResult | undefined;
  const end = (message: string) => {
    ended ??= { error: { message } };
    for (const settle of waiting.splice(0)) settle(ended);
  };
  worker.on('message', (outcome: WorkerResult) => waiting.shift()?.(outcome));
  worker.on('error', (error: Error) => end(`the embedded engine failed: ${error.message}`));
  worker.on('exit', () => end('the embedded engine stopped'));

  const post = async (command: WorkerCommand) => {
    const outcome =
      ended ??
      (await new Promise<WorkerResult>((settle) => {
        waiting.push(settle);
        worker.postMessage(command);
      }));
    if ('error' in outcome) throw fromErrorFields(outcome.error);
    return outcome.result;
  };

  compiled ??= readFile(WASM_FILE).then((bytes) => WebAssembly.compile(bytes));
  const started = Promise.all([compiled, data])
    .then(async ([module, dataDir]) => {
      worker.postMessage({ module, dataDir } satisfies WorkerStart);
      if (!dataDir) onInitialised?.((await post({ kind: 'dump' })) as Blob);
    })
    .catch((error: unknown) => end(messageOf(error)));
  const call = (command: WorkerCommand) => started.then(() => post(command));

  const send = (request: QueryRequest) => call({ kind: 'send', request }) as Promise<QueryReply>;
  const session = new SharedSession({
    query: async (text) => (await send({ text })).rows,
    exchange: (bytes) => call({ kind: 'exchange', bytes }) as Promise<Uint8Array>,
  });

  return {
    name: 'postgres',
    user: 'postgres',
    openWire: (setup, client) => Promise.resolve(embeddedWire(session, setup, client)),
    send,
    copy: (table, data, options) => call({ kind: 'copy', table, data, options }) as Promise<undefined>,
    capture: async () => imageOf((await call({ kind: 'dump' })) as Blob),
    destroy: async () => {
      await worker.terminate();
    },
  };
}
