// The one way to connect to a live database: a session that runs everything in READ ONLY transactions.
import type pg from 'pg';
import type { AdvisorError } from '../../core/index.js';
import { ignorePostgresError } from '../errors.js';
import {
  PostgresError,
  rethrowClientError,
  sendInTurn,
  sendRequest,
  type QueryReply,
  type QueryRequest,
} from '../protocol.js';
import { loadPgvectorSql } from '../query/settings.js';
import { cancelStatement, closeClient, openClient, type ServerAddress } from '../server.js';
import type { Session, TextRow } from '../session.js';

export interface LiveSessionOptions {
  readonly address: ServerAddress;
  /** Aborting it cancels the running statement and closes the connection. */
  readonly signal?: AbortSignal;
  readonly timeouts: {
    /** The longest that one statement may run, and that a transaction may sit idle. */
    readonly statementMs: number;
    /** The longest that a statement may wait for a lock. Default: the server's `lock_timeout`. */
    readonly lockMs?: number;
    /** The longest that the session may last. Default: no limit. */
    readonly sessionMs?: number;
  };
  /** `SET LOCAL` statements that start each transaction. */
  readonly setup?: string;
  /** Makes the error that the user sees when the session fails. `timeout` says which one expired, if any did. */
  readonly explainFailure: (error: unknown, timeout?: 'lock' | 'duration') => AdvisorError;
}

const QUERY_CANCELED = '57014';
const LOCK_NOT_AVAILABLE = '55P03';
/** These say nothing about the statement. The last two are how a standby reports a conflict with recovery. */
const INTERRUPTIONS = [QUERY_CANCELED, LOCK_NOT_AVAILABLE, '40001', '40P01'];
const FETCH_ROWS = 200;
/** Every savepoint has this name, so `ROLLBACK TO` always finds the innermost one. */
const SAVEPOINT = 'advisor';
/** This makes the server stop a scan whose client has gone. Not every server supports it. */
const CHECK_CONNECTION = 'SET LOCAL client_connection_check_interval = 500';

/**
 * A read-only session on a live database. It keeps no state between transactions, so it works through a pooler, and
 * connects again if the connection was lost. A statement outside `inSnapshot` gets a transaction of its own.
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
  /** The time spent waiting for statements. */
  postgresMs = 0;
  /** Once a wait for a lock has timed out, the catalog is read without what is locked, and this names it. */
  skippedNames: Set<string> | undefined;

  private client: pg.Client | undefined;
  private readonly stopped = new AbortController();
  private deadline: NodeJS.Timeout | undefined;
  private isInSnapshot = false;
  private isWaiting = false;
  private cursors = 0;
  /** What each transaction runs after the options' `setup`. It is undefined until the first one has begun. */
  private moreSetup: string[] | undefined;
  private ending = 'ROLLBACK';
  /** The statement that this transaction has prepared, and has not yet deallocated. */
  private prepared: string | undefined;

  private constructor(private readonly options: LiveSessionOptions) {}

  /** Runs `work` in a single transaction, so that all of its statements see the same rows. */
  static run<T>(options: LiveSessionOptions, work: (session: LiveSession) => Promise<T>): Promise<T> {
    return LiveSession.connect(options, (session) => session.inSnapshot(() => work(session)));
  }

  /** Runs `work`, and then disconnects. A PostgresError that `work` does not catch goes through `explainFailure`. */
  static async connect<T>(
    options: LiveSessionOptions,
    work: (session: LiveSession) => Promise<T>,
  ): Promise<T> {
    const { signal, timeouts } = options;
    signal?.throwIfAborted();
    const session = new LiveSession(options);
    signal?.addEventListener('abort', session.stop);
    session.endAfter(timeouts.sessionMs);
    try {
      return await work(session);
    } catch (error) {
      if (error instanceof PostgresError) session.fail(error);
      throw error;
    } finally {
      session.endAfter(undefined);
      signal?.removeEventListener('abort', session.stop);
      if (session.client) await closeClient(session.client);
    }
  }

  get isOpen(): boolean {
    return this.client !== undefined;
  }

  /** Replaces the limit on how long the session may last. */
  endAfter(ms: number | undefined): void {
    clearTimeout(this.deadline);
    if (ms !== undefined) this.deadline = setTimeout(this.stop, ms);
  }

  /** Has each later transaction load pgvector, since behind a pooler each may get another server process. */
  async keepPgvectorLoaded(vectorSchema: string): Promise<void> {
    const sql = loadPgvectorSql(vectorSchema);
    await this.query(sql);
    if (!this.moreSetup?.includes(sql)) this.moreSetup?.push(sql);
  }

  /**
   * Has each later transaction end by discarding cached plans. A function keeps the plans that it made under advisor's
   * settings, and behind a pooler the application would inherit them.
   */
  discardPlansFromNowOn(): void {
    this.ending = 'ROLLBACK; DISCARD PLANS';
  }

  /** Runs `work` in a transaction, unless one is open already. All of its statements see the same rows. */
  async inSnapshot<T>(work: () => Promise<T>): Promise<T> {
    if (this.isInSnapshot) return work();
    if (this.stopped.signal.aborted) this.fail(new Error('the session has ended'));
    this.client ??= await this.open();
    this.isInSnapshot = true;
    try {
      await this.begin();
      return await work();
    } finally {
      this.isInSnapshot = false;
      // A rollback keeps a prepared statement, and behind a pooler it would stay for as long as the server process.
      const { prepared } = this;
      this.prepared = undefined;
      await this.rollBack(prepared ? `DEALLOCATE ${prepared}; ${this.ending}` : this.ending);
    }
  }

  async query<Row = unknown>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    return (await this.send({ text, values })).rows as Row[];
  }

  queryText(request: Omit<QueryRequest, 'raw'>): Promise<QueryReply<TextRow>> {
    return this.send({ ...request, raw: true }) as Promise<QueryReply<TextRow>>;
  }

  queryTextInTurn(requests: readonly Omit<QueryRequest, 'raw'>[]): Promise<QueryReply<TextRow>[]> {
    return sendInTurn(requests, (request) => this.queryText(request));
  }

  inRolledBackTransaction<T>(work: () => Promise<T>, setup?: string): Promise<T> {
    return this.inSnapshot(async () => {
      // The savepoint is sent by itself, because a syntax error in `setup` would keep it from being made.
      await this.query(this.transaction.begin);
      try {
        if (setup) await this.query(setup);
        return await work();
      } finally {
        if (this.isOpen) await this.query(this.transaction.rollback);
      }
    });
  }

  /** Runs a query through a cursor, so that only a few of its rows are in memory at once. It needs an open snapshot. */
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

  private async open(): Promise<pg.Client> {
    const client = await openClient(this.options.address, this.stopped.signal).catch((error: unknown) =>
      this.fail(error),
    );
    return client.on('end', () => this.drop(client));
  }

  /** Starts a transaction. Its settings come before a savepoint, so that recovering from a refusal keeps them. */
  private async begin(): Promise<void> {
    const { timeouts, setup = '' } = this.options;
    const { statementMs, lockMs } = timeouts;
    await this.query(`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
      SET LOCAL statement_timeout = ${statementMs};
      SET LOCAL idle_in_transaction_session_timeout = ${statementMs};
      ${lockMs === undefined ? '' : `SET LOCAL lock_timeout = ${lockMs};`}
      ${[setup, ...(this.moreSetup ?? []), this.transaction.begin].join('; ')}`);
    if (this.moreSetup) return;
    const isSupported = await this.query(`${CHECK_CONNECTION}; ${this.transaction.begin}`).catch(
      ignorePostgresError,
    );
    this.moreSetup = isSupported ? [CHECK_CONNECTION] : [];
  }

  private send(request: QueryRequest): Promise<QueryReply> {
    return this.inSnapshot(async () => {
      const { client } = this;
      if (!client || this.stopped.signal.aborted) return this.fail(new Error('the connection was lost'));
      const started = performance.now();
      this.isWaiting = true;
      try {
        const reply = await sendRequest(client, request).catch(rethrowClientError);
        if (request.text.endsWith(`DEALLOCATE ${this.prepared}`)) this.prepared = undefined;
        else this.prepared = /^PREPARE (\w+)/.exec(request.text)?.[1] ?? this.prepared;
        return reply;
      } catch (error) {
        // After an error, Postgres accepts nothing but a rollback.
        await this.rollBack(`ROLLBACK TO ${SAVEPOINT}`);
        if (error instanceof PostgresError && !INTERRUPTIONS.includes(error.code ?? '')) throw error;
        return this.fail(error);
      } finally {
        this.isWaiting = false;
        this.postgresMs += performance.now() - started;
      }
    });
  }

  /** If even a rollback fails, the state of the connection is unknown, so it is given up. */
  private async rollBack(sql: string): Promise<void> {
    const { client } = this;
    await client?.query(sql).catch(() => this.drop(client));
  }

  private drop(client: pg.Client): void {
    client.connection.stream.destroy();
    if (this.client === client) this.client = undefined;
  }

  /** A pooler passes a cancellation on only while its client is connected, so the connection is closed afterwards. */
  private readonly stop = (): void => {
    this.stopped.abort();
    const { client } = this;
    if (client && this.isWaiting) void cancelStatement(client).then(() => this.drop(client));
    else if (client) this.drop(client);
  };

  private fail(error: unknown): never {
    const { signal, explainFailure } = this.options;
    signal?.throwIfAborted();
    const code = error instanceof PostgresError ? error.code : undefined;
    if (code === LOCK_NOT_AVAILABLE) {
      this.skippedNames ??= new Set();
      throw explainFailure(error, 'lock');
    }
    const isOutOfTime = this.stopped.signal.aborted || code === QUERY_CANCELED;
    throw explainFailure(error, isOutOfTime ? 'duration' : undefined);
  }
}
