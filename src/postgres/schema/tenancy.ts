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
import { creationFailure, SandboxClosedError } from '../errors.js';
import { Admin } from '../sandbox/admin.js';
import { refusePooler } from '../sandbox/pooler.js';
import { closeClient, NO_TIMEOUTS, openClient } from '../server.js';

export interface TenancyTerms {
  /** The server outlasts the run. A cluster of the run's own is removed whole, so nothing is swept there. */
  readonly isShared: boolean;
  readonly signal?: AbortSignal;
}

/** After Ctrl-C, a server that takes this long to let a client in is given up, unless it has always been slow. */
const HURRIED_CONNECT_MS = 1000;

/** One run's stay on a server: its sessions, and the databases that it makes. */
export class ServerRun {
  private readonly run = newRunId();
  private readonly clients = new Set<pg.Client>();
  private readonly ending = new AbortController();
  private readonly admin = new Admin(() => this.connectAdmin());
  private release: (() => void) | undefined;
  private strategy = '';
  private serial = 0;
  private connectMs = 0;

  private constructor(
    private readonly address: pg.ClientConfig,
    private readonly terms: TenancyTerms,
  ) {}

  static async begin(address: pg.ClientConfig, terms: TenancyTerms): Promise<ServerRun> {
    const tenancy = new ServerRun(address, terms);
    const leave = () => void tenancy.leave();
    terms.signal?.addEventListener('abort', leave);
    try {
      terms.signal?.throwIfAborted();
      const started = performance.now();
      tenancy.strategy = await tenancy.admin.run(copyStrategy);
      tenancy.connectMs = performance.now() - started;
      await tenancy.sweep();
      return tenancy;
    } catch (error) {
      await tenancy.leave();
      throw error;
    } finally {
      terms.signal?.removeEventListener('abort', leave);
    }
  }

  async connect(database = this.address.database): Promise<pg.Client> {
    if (this.ending.signal.aborted) throw new SandboxClosedError();
    const client = await openClient({ ...this.address, database }, this.ending.signal);
    this.clients.add(client.once('end', () => this.clients.delete(client)));
    return client;
  }

  get isShared(): boolean {
    return this.terms.isShared;
  }

  /** The admin session will not do: it may be waiting for a lock that the caller's transaction holds. */
  async inOtherSession<T>(work: (client: pg.Client) => Promise<T>): Promise<T> {
    const client = await this.connect();
    return work(client).finally(() => closeClient(client));
  }

  create(template: string): Promise<string> {
    const name = `${databasePrefix(this.run)}${++this.serial}`;
    const text = `CREATE DATABASE ${identifier(name)} TEMPLATE ${identifier(template)} ${this.strategy} CONNECTION LIMIT ${connectionLimitMarker(name)}`;
    return this.admin.run(async (client) => {
      if (this.ending.signal.aborted) throw new SandboxClosedError();
      if (this.terms.isShared) {
        this.release ??= registerCleanup({ kind: 'databases', address: this.hurriedAddress, run: this.run });
      }
      await client.query(text).catch((error: unknown) => {
        throw creationFailure(error);
      });
      return name;
    });
  }

  /** One that cannot be dropped now waits for the end of the run. */
  async drop(name: string): Promise<void> {
    if (!name.startsWith(databasePrefix(this.run)) || this.ending.signal.aborted) return;
    await this.admin.run((client) => dropDatabase(client, name)).catch(() => undefined);
  }

  /** Ends every session, and drops every database. */
  async end(): Promise<void> {
    const isHurried = this.terms.signal?.aborted;
    // A run that was killed just before this one began may only now have let go.
    if (!isHurried) await this.sweep();
    await this.leave();
    if (this.release) {
      await dropRunDatabases(isHurried ? this.hurriedAddress : this.address, this.run).finally(this.release);
    }
  }

  private get hurriedAddress(): pg.ClientConfig {
    return { ...this.address, connectionTimeoutMillis: Math.max(HURRIED_CONNECT_MS, 2 * this.connectMs) };
  }

  private async leave(): Promise<void> {
    this.ending.abort();
    await Promise.all([...this.clients].map(closeClient));
  }

  /** Others' leftovers are never a reason to fail. */
  private async sweep(): Promise<void> {
    if (!this.terms.isShared) return;
    await this.admin
      .run((client) => dropOrphanedDatabases(client, this.terms.signal).then(() => dropUnusedRoles(client)))
      .catch(() => undefined);
  }

  private async connectAdmin(): Promise<pg.Client> {
    const client = await this.connect();
    try {
      if (this.isShared) await this.checkServer(client);
      await client.query(NO_TIMEOUTS);
      await takeRunLock(client, this.run);
    } catch (error) {
      if (error instanceof SandboxError) throw error;
      throw new SandboxError(`cannot start a session on the server: ${messageOf(error)}`, {
        help: 'see its log, and connect to Postgres itself and not to a pooler',
      });
    }
    return client;
  }

  private async checkServer(client: pg.Client): Promise<void> {
    await refusePooler(client, () => this.connect());
    const { rowCount } = await client.query(`SELECT WHERE current_setting('track_counts') = 'off'`);
    if (rowCount) {
      throw new SandboxError(
        'track_counts is off on this server, so advisor cannot see what a migration changes there',
        {
          help: 'turn it on, as it is by default, or use --pg-bin',
        },
      );
    }
  }
}

/** Copying files is a third quicker than logging each page, but forces two checkpoints, which are cheap only without fsync. */
function copyStrategy(client: pg.Client): Promise<string> {
  return client
    .query(
      `SELECT WHERE current_setting('fsync') = 'off' AND current_setting('server_version_num')::int >= 150000`,
    )
    .then(
      ({ rowCount }) => (rowCount ? 'STRATEGY FILE_COPY' : ''),
      () => '',
    );
}
