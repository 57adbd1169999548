import type { Writable } from 'node:stream';
import { AdvisorError } from '../../core/index.js';
import { identifier, type Index } from '../../sql/index.js';
import { ConnectionLostError, DISK_FULL, DiskFullError, SandboxClosedError } from '../errors.js';
import {
  PostgresError,
  type Connection,
  type DatabaseImage,
  type QueryReply,
  type QueryRequest,
  type Wire,
} from '../protocol.js';
import { NO_TIMEOUTS } from '../server.js';
import type { Session, TextRow } from '../session.js';
import type { SandboxHost, Supervisor } from './supervisor.js';

/** The same on both engines, so that they read and plan alike. */
const SESSION_SETUP = `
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
  ) {}

  get host(): SandboxHost {
    return this.supervisor;
  }

  async open(): Promise<Database> {
    const connection = await this.supervisor.counted(this, async () => {
      if (this.supervisor.closed.aborted) throw new SandboxClosedError();
      const made = await this.image.connect();
      this.supervisor.open.add(made);
      return made;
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

  discard(): Promise<void> {
    return this.supervisor.counted(this, () => this.image.discard());
  }
}

/** A session on a throwaway database, which can also be changed and copied. */
export class Database implements Session {
  readonly transaction = { begin: 'BEGIN', rollback: 'ROLLBACK' };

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

  /** The embedded engine ignores RESET SESSION AUTHORIZATION. This does the same on both. */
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
    return this.supervisor.open.has(this.connection);
  }

  get isAlone(): boolean {
    return this.supervisor.gate.isHeldBy(this);
  }

  /** Runs `work` while every other database of the run stands still, so that its times can be trusted. */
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

  /** Undoes whatever a user's script has left in the session. */
  async resetSession(): Promise<void> {
    const memory = `SET maintenance_work_mem = ${Math.floor(this.host.buildMemoryBytes / 1024)}`;
    await this.send({
      text: `${this.resetAuthorization}; RESET ROLE; RESET ALL; ${SESSION_SETUP}; ${memory}`,
    });
  }

  /** Keeps the database as it stands, and goes on in a fresh session. */
  async snapshot(): Promise<Snapshot> {
    const image = await this.supervised(() => this.connection.capture());
    await this.resetSession();
    return new Snapshot(image, this.supervisor);
  }

  async close(): Promise<void> {
    // It stays on the list until its turn comes, so that a sandbox which closes meanwhile still ends it.
    await this.supervisor.counted(this, async () => {
      if (this.supervisor.open.delete(this.connection)) await this.connection.destroy();
    });
  }

  private async supervised<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await this.supervisor.limited(this, work);
    } catch (error) {
      // A caller may take a refusal for an answer about its statement, which a full disk is not.
      if (error instanceof PostgresError) throw error.code === DISK_FULL ? new DiskFullError(error) : error;
      await this.close().catch(() => undefined);
      throw error instanceof AdvisorError ? error : new ConnectionLostError(error, this.host.engine);
    }
  }
}
