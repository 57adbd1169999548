import type { Writable } from 'node:stream';
import type pg from 'pg';
import type { WireMessage } from './bridge/messages.js';

/** One round trip to Postgres. Requests and replies are plain data, so they can cross to a worker thread. */
export interface QueryRequest {
  readonly text: string;
  readonly values?: readonly unknown[];
  /** The OID of each parameter's type. */
  readonly types?: readonly number[];
  /** Return each row as an array of Postgres's own text, not as a parsed object. */
  readonly raw?: boolean;
  /** Lets it change a shared server's catalogs. Only for advisor's own changes to its own roles. */
  readonly isUnchecked?: boolean;
}

export interface Notice {
  readonly code?: string;
  readonly message?: string;
}

export interface QueryReply<Row = unknown> {
  readonly columns: readonly string[];
  readonly rows: Row[];
  readonly rowCount: number;
  readonly notices: readonly Notice[];
  readonly elapsedMs: number;
}

export interface ErrorFields {
  readonly message: string;
  /** The SQLSTATE. An error without one did not come from Postgres. */
  readonly code?: string;
  readonly detail?: string;
  readonly hint?: string;
  readonly position?: string;
}

/** Postgres refused a statement, and the session is still usable. */
export class PostgresError extends Error {
  constructor(readonly fields: ErrorFields) {
    super(fields.message);
  }

  get code(): string | undefined {
    return this.fields.code;
  }
}

/** What an engine provides: one connection to one database. */
export interface Connection {
  /** The name of the database. */
  readonly name: string;
  /** The role that is logged in. */
  readonly user: string;
  send(request: QueryRequest): Promise<QueryReply>;
  /** Loads bytes with COPY. `options` is the SQL that follows the source. */
  copy(table: string, data: Uint8Array, options: string): Promise<void>;
  /** Opens a session for another program, and runs `setup` in it. Postgres's answers go to `client`. */
  openWire(setup: string, client: Writable): Promise<Wire>;
  /** Copies the database as it stands. The session may start anew. */
  capture(): Promise<DatabaseImage>;
  /** Ends the connection and the database at once, even in the middle of a statement. */
  destroy(): Promise<void>;
}

/** A session that is logged in, and takes a client's messages as they come. */
export interface Wire {
  send(message: WireMessage): Promise<void>;
  close(): Promise<void>;
}

/** A frozen database. Each connection to it gets a copy of its own. */
export interface DatabaseImage {
  connect(): Promise<Connection>;
  discard(): Promise<void>;
}

export interface Engine {
  readonly kind: 'embedded' | 'server';
  readonly empty: DatabaseImage;
  /** Removes everything that the engine made. */
  stop(): Promise<void>;
}

/** Runs a request. Where it holds several statements, the reply is that of the last one with columns. */
export async function sendRequest(
  client: pg.Client,
  { text, values, types = [], raw }: QueryRequest,
): Promise<QueryReply> {
  const notices: Notice[] = [];
  const onNotice = ({ code, message }: Notice) => notices.push({ code, message });
  // pg reads this one option both as the parameters' types and as the source of result parsers.
  const asText = Object.assign([...types], { getTypeParser: () => (value: string) => value });
  const query = { text, values: values && [...values], ...(raw && { rowMode: 'array', types: asText }) };

  client.on('notice', onNotice);
  try {
    const started = performance.now();
    const results = [await client.query(query)].flat();
    const elapsedMs = performance.now() - started;
    const result = results.findLast(({ fields }) => fields.length > 0) ?? results.at(-1);
    const columns = result?.fields.map(({ name }) => name) ?? [];
    return { columns, rows: result?.rows ?? [], rowCount: result?.rowCount ?? 0, notices, elapsedMs };
  } finally {
    client.off('notice', onNotice);
  }
}

export function toErrorFields(error: unknown): ErrorFields {
  const {
    message = String(error),
    code,
    detail,
    hint,
    position,
    severity,
  } = error as Partial<pg.DatabaseError>;
  return severity === 'ERROR' ? { message, code, detail, hint, position } : { message };
}

export function fromErrorFields(fields: ErrorFields): Error {
  return fields.code ? new PostgresError(fields) : new Error(fields.message);
}

export function rethrowClientError(error: unknown): never {
  throw fromErrorFields(toErrorFields(error));
}
