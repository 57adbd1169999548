// What one run of advisor holds on a server: its connections, and the databases that it creates and drops.
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type pg from 'pg';
import { messageOf, SandboxError } from '../../core/index.js';
import { identifier } from '../../sql/index.js';
import { registerCleanup } from '../cleanup/registry.js';
import {
  connectionLimitMarker,
  databasePrefix,
  dropDatabase,
  dropOrphanedDatabases,
  dropRunDatabases,
  dropUnusedRoles,
  newRunId,
  takeRunLock,
} from '../cleanup/shared-server.js';
import {
  ConnectionLostError,
  DISK_FULL,
  DiskFullError,
  INSUFFICIENT_PRIVILEGE,
  SandboxClosedError,
} from '../errors.js';
import { closeClient, NO_TIMEOUTS, openClient } from '../server.js';

export interface ServerRunOptions {
  /** Whether the server outlasts the run. A --pg-bin cluster is deleted whole, so it needs no cleanup inside. */
  readonly isShared: boolean;
  readonly signal?: AbortSignal;
}

const PING = { text: 'SELECT', query_timeout: 10_000 };
/** After Ctrl-C, cleanup waits this long for a connection, or longer if the server was slow to connect at the start. */
const INTERRUPTED_CONNECT_MS = 1000;
/** A backend exits well within this time after its client has disconnected. */
const BACKEND_EXIT_MS = 2000;
const POLL_MS = 50;

export class ServerRun {
  private readonly id = newRunId();
  private readonly clients = new Set<pg.Client>();
  private readonly ending = new AbortController();
  private readonly oneAtATime = pLimit(1);
  /** The connection that creates and drops databases. It also holds the lock that shows that the run is alive. */
  private admin: pg.Client | undefined;
  private unregisterCleanup: (() => void) | undefined;
  private copyStrategy = '';
  private databaseCount = 0;
  private firstConnectMs = 0;

  private constructor(
    private readonly address: pg.ClientConfig,
    readonly isShared: boolean,
    private readonly signal: AbortSignal | undefined,
  ) {}

  static async begin(address: pg.ClientConfig, { isShared, signal }: ServerRunOptions): Promise<ServerRun> {
    const run = new ServerRun(address, isShared, signal);
    const disconnect = () => void run.disconnect();
    signal?.addEventListener('abort', disconnect);
    try {
      signal?.throwIfAborted();
      const started = performance.now();
      run.copyStrategy = await run.withAdmin(chooseCopyStrategy);
      run.firstConnectMs = performance.now() - started;
      await run.dropOrphans();
      return run;
    } catch (error) {
      await run.disconnect();
      throw error;
    } finally {
      signal?.removeEventListener('abort', disconnect);
    }
  }

  async connect(database = this.address.database): Promise<pg.Client> {
    if (this.ending.signal.aborted) throw new SandboxClosedError();
    const client = await openClient({ ...this.address, database }, this.ending.signal);
    this.clients.add(client.once('end', () => this.clients.delete(client)));
    return client;
  }

  /** Runs `work` on a new connection. The admin connection could be waiting for a lock that the caller holds. */
  async withNewClient<T>(work: (client: pg.Client) => Promise<T>): Promise<T> {
    const client = await this.connect();
    return work(client).finally(() => closeClient(client));
  }

  /** Copies a template into a new database, and returns the new database's name. */
  createDatabase(template: string): Promise<string> {
    const name = `${databasePrefix(this.id)}${++this.databaseCount}`;
    const text = `CREATE DATABASE ${identifier(name)} TEMPLATE ${identifier(template)} ${this.copyStrategy} CONNECTION LIMIT ${connectionLimitMarker(name)}`;
    return this.withAdmin(async (client) => {
      if (this.ending.signal.aborted) throw new SandboxClosedError();
      if (this.isShared) {
        this.unregisterCleanup ??= registerCleanup({
          kind: 'databases',
          address: this.interruptedAddress,
          run: this.id,
        });
      }
      await client.query(text).catch(rethrowCreateError);
      return name;
    });
  }

  /** Drops one of this run's databases. A failure is ignored, because `end` drops whatever is left. */
  async dropDatabase(name: string): Promise<void> {
    if (!name.startsWith(databasePrefix(this.id)) || this.ending.signal.aborted) return;
    await this.withAdmin((client) => dropDatabase(client, name)).catch(() => undefined);
  }

  /** Closes every connection and, on a shared server, drops every database of the run. */
  async end(): Promise<void> {
    const isInterrupted = this.signal?.aborted;
    // A run that was killed just before this one began may still have looked alive then.
    if (!isInterrupted) await this.dropOrphans();
    await this.disconnect();
    if (this.unregisterCleanup) {
      const address = isInterrupted ? this.interruptedAddress : this.address;
      await dropRunDatabases(address, this.id).finally(this.unregisterCleanup);
    }
  }

  private get interruptedAddress(): pg.ClientConfig {
    return {
      ...this.address,
      connectionTimeoutMillis: Math.max(INTERRUPTED_CONNECT_MS, 2 * this.firstConnectMs),
    };
  }

  private async disconnect(): Promise<void> {
    this.ending.abort();
    await Promise.all([...this.clients].map(closeClient));
  }

  /** Drops the databases and roles that dead runs left behind. This run does not fail if it cannot. */
  private async dropOrphans(): Promise<void> {
    if (!this.isShared) return;
    await this.withAdmin(async (client) => {
      await dropOrphanedDatabases(client, this.signal);
      await dropUnusedRoles(client);
    }).catch(() => undefined);
  }

  /** Runs `work` on the admin connection, one caller at a time. A connection that does not answer is replaced first. */
  private withAdmin<T>(work: (client: pg.Client) => Promise<T>): Promise<T> {
    return this.oneAtATime(async () => {
      const { admin } = this;
      await admin?.query(PING).catch(() => {
        this.admin = undefined;
        return closeClient(admin);
      });
      this.admin ??= await this.connectAdmin();
      return work(this.admin);
    });
  }

  private async connectAdmin(): Promise<pg.Client> {
    const client = await this.connect();
    try {
      if (this.isShared) {
        await this.refusePooler(client);
        await requireTrackCounts(client);
      }
      await client.query(NO_TIMEOUTS);
      await takeRunLock(client, this.id);
    } catch (error) {
      if (error instanceof SandboxError) throw error;
      throw new SandboxError(`cannot start a session on the server: ${messageOf(error)}`, {
        help: 'see its log, and connect to Postgres itself and not to a pooler',
      });
    }
    // A lost connection is replaced at once, because without its lock other runs would take this one for dead.
    return client.once('error', () => void this.withAdmin(() => Promise.resolve()).catch(() => undefined));
  }

  /**
   * Refuses a connection pooler, before anything has been set, locked or created through it. A pooler's backends
   * outlive their clients, so our settings and locks would pass to other programs.
   */
  private async refusePooler(client: pg.Client): Promise<void> {
    // Postgres tells a client its backend's pid at login, and a pooler makes one up.
    if ((await readBackendPid(client)) === (client as { processID?: number }).processID) return;

    // Some plain proxies make one up too. Behind those, a backend still exits when its client disconnects.
    const pid = await this.withNewClient(readBackendPid);
    for (let waited = 0; waited < BACKEND_EXIT_MS; waited += POLL_MS) {
      const { rows } = await client.query(`SELECT FROM pg_catalog.pg_stat_activity WHERE pid = ${pid}`);
      if (rows.length === 0) return;
      await sleep(POLL_MS);
    }
    throw new SandboxError('the server URL leads to a connection pooler, such as PgBouncer', {
      help: 'give --server the host and port of Postgres itself, which hosts call the direct connection, or use --pg-bin',
    });
  }
}

async function readBackendPid(client: pg.Client): Promise<number> {
  const { rows } = await client.query<{ pid: number }>('SELECT pg_catalog.pg_backend_pid() AS pid');
  return rows[0]?.pid ?? 0;
}

/** The commit guard relies on Postgres's counts of the rows that a transaction has written. */
async function requireTrackCounts(client: pg.Client): Promise<void> {
  const { rowCount } = await client.query(`SELECT WHERE current_setting('track_counts') = 'off'`);
  if (!rowCount) return;
  const message = 'track_counts is off on this server, so advisor cannot see what a migration changes there';
  throw new SandboxError(message, { help: 'turn it on, as it is by default, or use --pg-bin' });
}

/** FILE_COPY is a third quicker than the default, but forces two checkpoints, which are cheap only without fsync. */
function chooseCopyStrategy(client: pg.Client): Promise<string> {
  return client.query(`SELECT WHERE current_setting('fsync') = 'off'`).then(
    ({ rowCount }) => (rowCount ? 'STRATEGY FILE_COPY' : ''),
    () => '',
  );
}

function rethrowCreateError(error: unknown): never {
  const { code, severity } = error as Partial<pg.DatabaseError>;
  if (code === DISK_FULL) throw new DiskFullError(error);
  if (severity === undefined || severity === 'FATAL') throw new ConnectionLostError(error, 'server');
  throw new SandboxError(`the server could not create a database: ${messageOf(error)}`, {
    help:
      code === INSUFFICIENT_PRIVILEGE
        ? 'connect as a role with CREATEDB, or leave out --server to use the embedded engine'
        : 'see its log, and check that it is no standby and has disk to spare',
  });
}
