// The one way to connect to a live database: a session inside a single READ ONLY transaction.
import type pg from 'pg';
import type { AdvisorError } from '../../core/index.js';
import { ignorePostgresError } from '../errors.js';
import {
  PostgresError,
  rethrowClientError,
  sendRequest,
  type QueryReply,
  type QueryRequest,
} from '../protocol.js';
import { openClient, type ServerAddress } from '../server.js';
import type { Session, TextRow } from '../session.js';

export interface LiveSessionOptions {
  readonly address: ServerAddress;
  /** Aborting it closes the connection at once, even in the middle of a statement. */
  readonly signal?: AbortSignal;
  readonly timeouts: {
    /** The longest that one statement may run, and that the transaction may sit idle. */
    readonly statementMs: number;
    /** The longest that a statement may wait for a lock. Default: the server's `lock_timeout`. */
    readonly lockMs?: number;
    /** The longest that the connection may stay open. Default: no limit. */
    readonly sessionMs?: number;
  };
  /** `SET LOCAL` statements that hold for the whole session. */
  readonly setup?: string;
  /** Makes the error that the user sees when the session fails. `timeout` says which one expired, if any did. */
  readonly explainFailure: (error: unknown, timeout?: 'lock' | 'duration') => AdvisorError;
}

const QUERY_CANCELED = '57014';
const LOCK_NOT_AVAILABLE = '55P03';
const FETCH_ROWS = 200;
/** Every savepoint has this name, so `ROLLBACK TO` always finds the innermost one. */
const SAVEPOINT = 'advisor';

/**
 * A read-only session on a live database. All of its statements see the same snapshot of the rows.
 *
 * A statement that Postgres refuses throws a PostgresError, and the session is rolled back to its innermost savepoint,
 * so that it stays usable. A timeout or a lost connection throws the error from `explainFailure` instead, since neither
 * says anything about the statement.
 */
export class LiveSession implements Session {
  readonly isAlone = false;
  readonly transaction = {
    begin: `SAVEPOINT ${SAVEPOINT}`,
    rollback: `ROLLBACK TO ${SAVEPOINT}; RELEASE ${SAVEPOINT}`,
  };
  private isConnected = true;
  private cursors = 0;

  private constructor(
    private readonly client: pg.Client,
    private readonly fail: (error: unknown) => never,
  ) {
    client.on('end', () => (this.isConnected = false));
  }

  /** Connects, runs `work` and disconnects. A PostgresError that `work` does not catch goes through `explainFailure`. */
  static async run<T>(options: LiveSessionOptions, work: (session: LiveSession) => Promise<T>): Promise<T> {
    const { address, signal, timeouts, explainFailure } = options;
    signal?.throwIfAborted();
    const deadline = timeouts.sessionMs === undefined ? undefined : AbortSignal.timeout(timeouts.sessionMs);
    const fail = (error: unknown): never => {
      signal?.throwIfAborted();
      const code = error instanceof PostgresError ? error.code : undefined;
      if (code === LOCK_NOT_AVAILABLE) throw explainFailure(error, 'lock');
      throw explainFailure(error, deadline?.aborted || code === QUERY_CANCELED ? 'duration' : undefined);
    };

    let client: pg.Client | undefined;
    const connecting = new AbortController();
    const disconnect = () => {
      connecting.abort();
      client?.connection.stream.destroy();
    };
    for (const each of [signal, deadline]) each?.addEventListener('abort', disconnect);
    try {
      client = await openClient(address, connecting.signal).catch(fail);
      const session = new LiveSession(client, fail);
      await session.begin(options);
      return await work(session);
    } catch (error) {
      if (error instanceof PostgresError) fail(error);
      throw error;
    } finally {
      // Closing the connection rolls the transaction back.
      await client?.end();
      for (const each of [signal, deadline]) each?.removeEventListener('abort', disconnect);
    }
  }

  get isOpen(): boolean {
    return this.isConnected;
  }

  async query<Row = unknown>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    return (await this.send({ text, values })).rows as Row[];
  }

  queryText(request: Omit<QueryRequest, 'raw'>): Promise<QueryReply<TextRow>> {
    return this.send({ ...request, raw: true }) as Promise<QueryReply<TextRow>>;
  }

  async inRolledBackTransaction<T>(work: () => Promise<T>, setup?: string): Promise<T> {
    // The savepoint is sent by itself, because a syntax error in `setup` would keep it from being made.
    await this.query(this.transaction.begin);
    try {
      if (setup) await this.query(setup);
      return await work();
    } finally {
      if (this.isOpen) await this.query(this.transaction.rollback);
    }
  }

  /** Runs a query through a cursor, so that only a few of its rows are in memory at once. Values are Postgres's own text. */
  async *stream(text: string, values?: readonly unknown[]): AsyncGenerator<TextRow> {
    const cursor = `advisor_${++this.cursors}`;
    await this.query(`DECLARE ${cursor} NO SCROLL CURSOR FOR ${text}`, values);
    for (;;) {
      const { rows } = await this.queryText({ text: `FETCH ${FETCH_ROWS} FROM ${cursor}` });
      yield* rows;
      if (rows.length < FETCH_ROWS) break;
    }
    await this.query(`CLOSE ${cursor}`);
  }

  /** Starts the transaction. Its settings come before a savepoint, so that recovering from a refusal keeps them. */
  private async begin({ timeouts: { statementMs, lockMs }, setup = '' }: LiveSessionOptions): Promise<void> {
    await this.query(`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
      SET LOCAL statement_timeout = ${statementMs};
      SET LOCAL idle_in_transaction_session_timeout = ${statementMs};
      ${lockMs === undefined ? '' : `SET LOCAL lock_timeout = ${lockMs};`}
      ${setup}; ${this.transaction.begin}`);
    // This makes the server stop a scan whose client has gone. Not every server supports it.
    const checkConnection = `SET LOCAL client_connection_check_interval = 500; ${this.transaction.begin}`;
    await this.query(checkConnection).catch(ignorePostgresError);
  }

  private async send(request: QueryRequest): Promise<QueryReply> {
    try {
      return await sendRequest(this.client, request).catch(rethrowClientError);
    } catch (error) {
      // After an error, Postgres accepts nothing but a rollback. If that fails too, the session is lost.
      await this.client.query(`ROLLBACK TO ${SAVEPOINT}`).catch(() => (this.isConnected = false));
      const isRefusal =
        error instanceof PostgresError && error.code !== QUERY_CANCELED && error.code !== LOCK_NOT_AVAILABLE;
      if (isRefusal) throw error;
      return this.fail(error);
    }
  }
}
