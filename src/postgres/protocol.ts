// Requests to Postgres, with their replies and errors. They are plain data, so they can cross to a worker thread.
import type pg from 'pg';

/** One round trip to Postgres. */
export interface QueryRequest {
  readonly text: string;
  readonly values?: readonly unknown[];
  /** The OID of each parameter's type. */
  readonly types?: readonly number[];
  /** Whether each row comes back as an array of Postgres's own text, and not as a parsed object. */
  readonly raw?: boolean;
  /** Whether the request skips the commit guard of a shared server. Only advisor's changes to its own roles may. */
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

/** Runs a request. If it holds several statements, the reply is that of the last one that returns columns. */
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

/** Turns an error of pg's into plain data. A FATAL error loses its SQLSTATE, because it has ended the session. */
export function toErrorFields(error: unknown): ErrorFields {
  const { code, detail, hint, position, severity } = error as Partial<pg.DatabaseError>;
  const { message = String(error) } = error as Partial<Error>;
  return severity === 'ERROR' ? { message, code, detail, hint, position } : { message };
}

export function fromErrorFields(fields: ErrorFields): Error {
  return fields.code ? new PostgresError(fields) : new Error(fields.message);
}

/** Throws an error of pg's again: as a `PostgresError` if the session is still usable, and else as a plain one. */
export function rethrowClientError(error: unknown): never {
  throw fromErrorFields(toErrorFields(error));
}

/** Sends each request once the one before it has succeeded. */
export async function sendInTurn<Reply>(
  requests: readonly QueryRequest[],
  send: (request: QueryRequest) => Promise<Reply>,
): Promise<Reply[]> {
  const replies = [];
  for (const request of requests) replies.push(await send(request));
  return replies;
}
