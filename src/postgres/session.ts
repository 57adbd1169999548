// The read-only connection that measuring runs on.

import type { QueryReply, QueryRequest } from './protocol.js';

/** A row as Postgres prints it, with no parsing. */
export type TextRow = (string | null)[];

/**
 * A connection that is only read from. It is all that probing a statement needs, so probes can run on a sandbox or
 * on a live database. Code that runs DDL, even in a transaction that is rolled back, takes a sandbox's `Database`.
 */
export interface Session {
  /** False once the connection has been closed or lost. */
  readonly isOpen: boolean;
  /** Whether all other work on the server is held back, so that latencies can be trusted. */
  readonly isAlone: boolean;
  /** SQL that starts a transaction and SQL that rolls it back, for code that sends them along with other statements. */
  readonly transaction: { readonly begin: string; readonly rollback: string };

  /** Runs SQL and returns its rows as parsed objects. */
  query<Row = unknown>(text: string, values?: readonly unknown[]): Promise<Row[]>;
  /** Runs SQL and returns its rows as Postgres's own text. */
  queryText(request: Omit<QueryRequest, 'raw'>): Promise<QueryReply<TextRow>>;
  /** The same for several requests, one after another. It stops at the first that fails. */
  queryTextInTurn(requests: readonly Omit<QueryRequest, 'raw'>[]): Promise<QueryReply<TextRow>[]>;
  /** Runs `setup` and then `work` in a transaction that is always rolled back. */
  inRolledBackTransaction<T>(work: () => Promise<T>, setup?: string): Promise<T>;
}
