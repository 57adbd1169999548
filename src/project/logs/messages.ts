// Reads the messages that Postgres logs about statements and connections.
import type { LoggedValue } from './contents.js';
import type { LogEntry } from './entry.js';

export interface LoggedQuery {
  readonly sql: string;
  /** True if the query ran as a named prepared statement of the protocol. */
  readonly isNamed: boolean;
  /** This is present if the query was logged for its duration, after it had succeeded. */
  readonly milliseconds: number | undefined;
}

/** A name may be followed by a slash and a portal's name. The later fetches from a portal are not new calls. */
const QUERY = /^(?:duration: ([\d.]+) ms {2})?(?:statement|execute (?!fetch from )(.{1,200}?)): /;

export function readQuery(message: string): LoggedQuery | undefined {
  const match = QUERY.exec(message);
  if (!match) return undefined;
  const [lead, duration, name] = match;
  return {
    sql: message.slice(lead.length),
    isNamed: name !== undefined && !name.startsWith('<unnamed>'),
    milliseconds: duration === undefined ? undefined : Number(duration),
  };
}

/** Reads bound values from an entry's detail. Postgres ends a truncated value with three dots, inside its quotes. */
export function readParameters(detail = ''): LoggedValue[] {
  const values: LoggedValue[] = [];
  const next = /(?:^[Pp]arameters: |, )\$\d+ = (NULL|')/y;
  for (let match; (match = next.exec(detail));) {
    if (match[1] === 'NULL') {
      values.push(null);
      continue;
    }
    let close = detail.indexOf("'", next.lastIndex);
    while (close >= 0 && detail[close + 1] === "'") close = detail.indexOf("'", close + 2);
    if (close < 0) break;
    const value = detail.slice(next.lastIndex, close).replaceAll("''", "'");
    values.push(value.endsWith('...') ? undefined : value);
    next.lastIndex = close + 1;
  }
  return values;
}

/** Reads the query that prepared a statement, which Postgres gives as the detail of its EXECUTE. */
export function readPreparation(detail = ''): string | undefined {
  return /^[Pp]repare: /.test(detail) ? detail.slice('prepare: '.length) : undefined;
}

/** Reads who has connected, from the message of log_connections. */
export function readConnection(
  message: string,
): Pick<LogEntry, 'user' | 'database' | 'application'> | undefined {
  const match = /^connection authorized: user=(.{1,63}?) database=(\S+)(?: application_name=(\S+))?/.exec(
    message,
  );
  return match ? { user: match[1], database: match[2], application: match[3] } : undefined;
}

/** Whether an entry shows that the earlier session with its process id is over. */
export function endsSession({ severity, message }: LogEntry): boolean {
  return severity === 'FATAL' || /^(?:disconnection|connection (?:received|authorized)): /.test(message);
}
