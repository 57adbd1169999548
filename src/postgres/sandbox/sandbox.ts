// A sandbox is a throwaway Postgres. It runs on one of two engines: PGlite in worker threads, or a server, which
// is either the user's (--server) or a cluster that is started for the run (--pg-bin).
import type { Writable } from 'node:stream';
import { AdvisorError } from '../../core/index.js';
import type { Wire } from '../bridge/messages.js';
import type { QueryReply, QueryRequest } from '../protocol.js';
import { parseServerAddress } from '../server.js';
import { startCluster } from './cluster.js';
import { Snapshot } from './database.js';
import { startEmbedded } from './embedded.js';
import { startServerEngine } from './server-engine.js';
import { Supervisor, TimingGate, type SandboxHost } from './supervisor.js';

export interface SandboxOptions {
  readonly server?: string;
  readonly pgBin?: string;
  readonly timeoutMs?: number;
  readonly signal?: AbortSignal;
  /** Sandboxes that share a gate pause for one another's timings. */
  readonly gate?: TimingGate;
}

export interface Sandbox {
  readonly engine: Engine['kind'];
  readonly empty: Snapshot;
  /** Time spent waiting for Postgres so far, summed over all sessions. */
  postgresMs(): number;
  /** Ends every statement and drops every database. It is safe to call this more than once. */
  close(): Promise<void>;
}

/** What the embedded engine and the server engine each implement. */
export interface Engine {
  readonly kind: 'embedded' | 'server';
  readonly empty: DatabaseImage;
  /** Removes everything that the engine made. */
  stop(): Promise<void>;
}

/** An engine's frozen copy of a database. Each connection gets a new database that starts from it. */
export interface DatabaseImage {
  connect(host: Pick<SandboxHost, 'bufferBytes'>): Promise<Connection>;
  discard(): Promise<void>;
}

/** An engine's connection to one database. Code outside this folder uses `Database`, which wraps it. */
export interface Connection {
  /** The name of the database. */
  readonly name: string;
  /** The role that is logged in. */
  readonly user: string;
  send(request: QueryRequest): Promise<QueryReply>;
  /** Sends several requests in turn, on an engine that can do that faster than one by one. */
  sendAll?(requests: readonly QueryRequest[]): Promise<QueryReply[]>;
  /** Loads bytes with COPY. `options` is the SQL that follows FROM STDIN. */
  copy(table: string, data: Uint8Array, options: string): Promise<void>;
  /** Opens a session for a client of the bridge, and runs `setup` in it. Postgres's replies go to `client`. */
  openWire(setup: string, client: Writable): Promise<Wire>;
  /** Freezes a copy of the database as it stands. This may reconnect, which loses the session's state. */
  capture(): Promise<DatabaseImage>;
  /** Closes the connection and drops the database, even in the middle of a statement. */
  destroy(): Promise<void>;
}

export async function openSandbox(options: SandboxOptions): Promise<Sandbox> {
  const engine = await startEngine(options);
  const closed = new AbortController();
  const supervisor = new Supervisor(engine.kind, options.gate ?? new TimingGate(), closed.signal, options);
  let closing: Promise<void> | undefined;
  const close = async () => {
    closed.abort();
    // These run concurrently, because dropping a database may queue behind work that only `stop` can interrupt.
    const stopped = engine.stop();
    await Promise.allSettled([stopped, ...[...supervisor.connections].map((each) => each.destroy())]);
    await stopped;
  };
  return {
    engine: engine.kind,
    empty: new Snapshot(engine.empty, supervisor),
    postgresMs: () => supervisor.postgresMs,
    close: () => (closing ??= close()),
  };
}

async function startEngine({ server, pgBin, signal }: SandboxOptions): Promise<Engine> {
  if (server !== undefined && pgBin !== undefined) {
    throw new AdvisorError('both a server and a folder of binaries were given', {
      help: 'keep one of --server and --pg-bin',
    });
  }
  if (server !== undefined) return startServerEngine(parseServerAddress(server), { isShared: true, signal });
  if (pgBin === undefined) return startEmbedded();

  const cluster = await startCluster(pgBin, signal);
  try {
    const engine = await startServerEngine(cluster.address, { isShared: false, signal });
    return { ...engine, stop: () => engine.stop().finally(() => cluster.stop()) };
  } catch (error) {
    await cluster.stop();
    throw error;
  }
}
