// The databases of a sandbox, and the snapshots that they are copied from. Both work alike on either engine.
import type { Writable } from 'node:stream';
import { AdvisorError } from '../../core/index.js';
import { identifier, type Index } from '../../sql/index.js';
import type { Wire } from '../bridge/messages.js';
import { ConnectionLostError, DISK_FULL, DiskFullError, SandboxClosedError } from '../errors.js';
import { PostgresError, sendInTurn, type QueryReply, type QueryRequest } from '../protocol.js';
import { NO_TIMEOUTS } from '../server.js';
import type { Session, TextRow } from '../session.js';
import type { Connection, DatabaseImage } from './sandbox.js';
import type { SandboxHost, Supervisor } from './supervisor.js';

/** Every session starts with these settings, so that both engines parse values and plan statements alike. */
const BASE_SETTINGS = `
  SET TimeZone = 'UTC';
  SET DateStyle = 'ISO, MDY';
  SET search_path = "$user", public;
  SET client_min_messages = notice;
  SET synchronize_seqscans = off;
  ${NO_TIMEOUTS};
  SET max_parallel_maintenance_workers = 0`;

/** A frozen database, from which any number of isolated copies can be opened. */
export class Snapshot {
  constructor(
    private readonly image: DatabaseImage,
    private readonly supervisor: Supervisor,
    /** A copy that is open already, and that the next call of `open` gets. */
    private spare?: Connection,
  ) {}

  get host(): SandboxHost {
    return this.supervisor;
  }

  async open(): Promise<Database> {
    const connection = await this.supervisor.run(this, async () => {
      if (this.supervisor.closed.aborted) throw new SandboxClosedError();
      const opened = this.takeSpare() ?? (await this.image.connect(this.supervisor));
      this.supervisor.connections.add(opened);
      return opened;
    });
    const database = new Database(connection, this.supervisor);
    await database.resetSession();
    return database;
  }

  /** Runs `work` on a copy, and drops the copy afterwards. */
  async withCopy<T>(work: (database: Database) => Promise<T>): Promise<T> {
    const database = await this.open();
    try {
      return await work(database);
    } finally {
      await database.close();
    }
  }

  async discard(): Promise<void> {
    const spare = this.takeSpare();
    if (spare) await new Database(spare, this.supervisor).close();
    await this.supervisor.run(this, () => this.image.discard());
  }

  private takeSpare(): Connection | undefined {
    const { spare } = this;
    this.spare = undefined;
    return spare;
  }
}

/** A session on a throwaway database, which can also be changed and copied. */
export class Database implements Session {
  readonly transaction = { begin: 'BEGIN', rollback: 'ROLLBACK' };
  private isHandedOver = false;

  constructor(
    private readonly connection: Connection,
    private readonly supervisor: Supervisor,
  ) {}

  get name(): string {
    return this.connection.name;
  }

  get user(): string {
    return this.connection.user;
  }

  /** SQL to use in place of RESET SESSION AUTHORIZATION, which the embedded engine ignores. */
  get resetAuthorization(): string {
    return `SET SESSION AUTHORIZATION ${identifier(this.user)}`;
  }

  /** SQL that drops these indexes, for a transaction that will be rolled back. */
  dropIndexesSql(indexes: readonly Pick<Index, 'sqlName'>[]): string {
    return indexes.map(({ sqlName }) => `DROP INDEX ${sqlName};`).join(' ');
  }

  get host(): SandboxHost {
    return this.supervisor;
  }

  get isOpen(): boolean {
    return !this.isHandedOver && this.supervisor.connections.has(this.connection);
  }

  get isAlone(): boolean {
    return this.supervisor.gate.isHeldBy(this);
  }

  /** Runs `work` while every other database of the run is paused, so that the latencies it measures can be trusted. */
  alone<T>(work: () => Promise<T>): Promise<T> {
    return this.supervisor.gate.alone(this, work);
  }

  send(request: QueryRequest): Promise<QueryReply> {
    return this.supervised(() => this.connection.send(request));
  }

  async query<Row = unknown>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    return (await this.send({ text, values })).rows as Row[];
  }

  queryText(request: Omit<QueryRequest, 'raw'>): Promise<QueryReply<TextRow>> {
    return this.send({ ...request, raw: true }) as Promise<QueryReply<TextRow>>;
  }

  queryTextInTurn(requests: readonly Omit<QueryRequest, 'raw'>[]): Promise<QueryReply<TextRow>[]> {
    const raw = requests.map((request) => ({ ...request, raw: true }));
    const { connection } = this;
    const sendAll = () => connection.sendAll?.(raw) ?? sendInTurn(raw, (request) => connection.send(request));
    return this.supervised(sendAll) as Promise<QueryReply<TextRow>[]>;
  }

  copy(table: string, data: Uint8Array, options = '(FORMAT binary)'): Promise<void> {
    return this.supervised(() => this.connection.copy(table, data, options));
  }

  openWire(setup: string, client: Writable): Promise<Wire> {
    return this.connection.openWire(setup, client);
  }

  async inRolledBackTransaction<T>(work: () => Promise<T>, setup = ''): Promise<T> {
    try {
      await this.send({ text: `BEGIN; ${setup}` });
      return await work();
    } finally {
      if (this.isOpen) await this.send({ text: 'ROLLBACK' });
    }
  }

  /** Resets the role and the settings, which a user's script may have changed. */
  async resetSession(): Promise<void> {
    const memory = `SET maintenance_work_mem = ${Math.floor(this.host.buildMemoryBytes / 1024)}`;
    await this.send({
      text: `${this.resetAuthorization}; RESET ROLE; RESET ALL; ${BASE_SETTINGS}; ${memory}`,
    });
  }

  /** Takes a snapshot of the database as it stands. The database stays open, with its session reset. */
  async snapshot(): Promise<Snapshot> {
    const image = await this.supervised(() => this.connection.capture());
    await this.resetSession();
    return new Snapshot(image, this.supervisor);
  }

  /**
   * Takes a snapshot, and hands this database over as its first copy, which saves starting one. The session goes with
   * it, so none of the user's scripts may have run in it.
   */
  async intoSnapshot(): Promise<Snapshot> {
    await this.send({ text: 'DISCARD ALL' });
    const image = await this.supervised(() => this.connection.capture());
    this.isHandedOver = true;
    return new Snapshot(image, this.supervisor, this.connection);
  }

  /** Drops the database, even in the middle of a statement. */
  async close(): Promise<void> {
    if (this.isHandedOver) return;
    // The connection stays registered while it waits at the gate, so that a sandbox that closes meanwhile destroys it.
    await this.supervisor.run(this, async () => {
      if (this.supervisor.connections.delete(this.connection)) await this.connection.destroy();
    });
  }

  /** Makes a call within the time limit. After a timeout or a lost connection, the database is closed. */
  private async supervised<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await this.supervisor.runWithTimeout(this, work);
    } catch (error) {
      // Callers take a PostgresError to mean that their statement is wrong, so a full disk gets another class.
      if (error instanceof PostgresError) throw error.code === DISK_FULL ? new DiskFullError(error) : error;
      await this.close().catch(() => undefined);
      throw error instanceof AdvisorError ? error : new ConnectionLostError(error, this.host.engine);
    }
  }
}
