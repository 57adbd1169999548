// Reads a server's URL and connects to the server, both by libpq's rules.
// No message here repeats the URL, because it may hold a password.
import { createConnection, Socket } from 'node:net';
import { userInfo } from 'node:os';
import pg from 'pg';
import { AdvisorError, messageOf, SandboxError, unique } from '../core/index.js';
import { readTlsOptions, requireChannelBinding, resolveTls, tlsAttempts, type TlsSettings } from './tls.js';

export interface ServerAddress extends pg.ClientConfig {
  /** Only `openClient` reads this. If it is absent, the connection does not use TLS. */
  readonly tls?: TlsSettings;
}

/**
 * Turns off the server's timeouts, because a session may sit idle for as long as another takes to build an index.
 * The names are looked up because not every version of Postgres has all of them.
 */
export const NO_TIMEOUTS = `SELECT pg_catalog.set_config(name, '0', false) FROM pg_catalog.pg_settings
  WHERE name IN ('statement_timeout', 'transaction_timeout', 'idle_session_timeout', 'idle_in_transaction_session_timeout')`;

const CONNECT_TIMEOUT_MS = 10_000;
/** A connection is silent during a long build, so without keep-alives a router may drop it. */
const KEEP_ALIVE_MS = 60_000;
const CLOSE_TIMEOUT_MS = 250;
const CANCEL_REQUEST_CODE = 80877102;

/** The message that pg gives for a server that has TLS turned off. */
const NO_TLS = 'The server does not support SSL connections';
const CONNECT_HELP = 'check the URL, and that the server is running and lets this role in';
const URL_HELP = 'write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode the password';

const URL_PARTS = new RegExp(
  [
    '^postgres(?:ql)?://',
    '(?:(?<user>[^:/]*)(?::(?<password>[^/]*))?@)?',
    '(?:\\[(?<ipv6>[^\\]]+)\\]|(?<host>[^:/?]*))(?::(?<port>[^/?]*))?',
    '(?:/(?<dbname>[^?]*))?(?:\\?(?<query>.*))?$',
  ].join(''),
  'is',
);

/** Reads a server's URL as psql does, except that the URL itself must name the host. */
export function parseServerAddress(url: string): ServerAddress {
  const parameters = parseUrlParameters(url);
  // psql would fill gaps from PGHOST, PGPORT, PGDATABASE and PGSERVICE, which often point at production.
  const host = parameters.get('host');
  if (!host) throw new AdvisorError('the server URL names no host', { help: URL_HELP });
  if (host.includes(',') || ['hostaddr', 'service'].some((name) => parameters.has(name))) {
    throw new AdvisorError('the server URL has several hosts, a hostaddr or a service', {
      help: 'name one host',
    });
  }
  const port = Number(parameters.get('port') || 5432);
  const timeoutSeconds = Number(parameters.get('connect_timeout') ?? CONNECT_TIMEOUT_MS / 1000);
  if (!Number.isInteger(port) || port < 1 || port > 65_535 || !Number.isInteger(timeoutSeconds)) {
    throw unreadableUrl();
  }

  const user = parameters.get('user') || process.env.PGUSER || userInfo().username;
  return {
    host,
    port,
    user,
    password: parameters.get('password'),
    database: parameters.get('dbname') || user,
    options: parameters.get('options'),
    application_name: parameters.get('application_name') ?? 'advisor',
    connectionTimeoutMillis: 1000 * timeoutSeconds,
    tls: resolveTls(parameters),
  };
}

/** Connects to a server. Under sslmode `prefer` and `allow`, a refused connection is tried again with TLS toggled. */
export async function openClient(address: ServerAddress, signal?: AbortSignal): Promise<pg.Client> {
  const failures: unknown[] = [];
  for (const usesTls of tlsAttempts(address.tls ?? {}, address.host ?? '')) {
    try {
      return await connect(address, usesTls, signal);
    } catch (error) {
      failures.push(error);
      if (signal?.aborted || !dependsOnTls(error)) break;
    }
  }
  const relevant = failures.filter((error) => failures.length === 1 || messageOf(error) !== NO_TLS);
  throw new SandboxError(`cannot connect to the server: ${unique(relevant.map(messageOf)).join('; then ')}`, {
    help: relevant.map(helpFor).find(Boolean) ?? CONNECT_HELP,
  });
}

/** Closes a connection, without waiting long for a server that no longer answers. */
export async function closeClient(client: pg.Client): Promise<void> {
  const timer = setTimeout(() => client.connection.stream.destroy(), CLOSE_TIMEOUT_MS);
  await client.end();
  clearTimeout(timer);
}

/** Asks the server to cancel the statement that a client is running. It never fails, and does not wait long. */
export function cancelStatement(client: pg.Client): Promise<void> {
  const { host, port, processID, secretKey } = client as pg.Client & { processID: number; secretKey: number };
  const request = Buffer.alloc(16);
  [request.length, CANCEL_REQUEST_CODE, processID, secretKey].forEach((value, index) =>
    request.writeInt32BE(value, 4 * index),
  );
  // The name of a host may lead to several servers, so the request goes to the address that is connected.
  const { stream } = client.connection;
  const remoteAddress = (stream instanceof Socket && stream.remoteAddress) || host;
  const target = host.startsWith('/') ? { path: `${host}/.s.PGSQL.${port}` } : { host: remoteAddress, port };
  return new Promise((resolve) => {
    createConnection({ ...target, signal: AbortSignal.timeout(CLOSE_TIMEOUT_MS) })
      .on('error', () => undefined)
      .on('close', () => resolve())
      .resume()
      .write(request);
  });
}

/** Returns a URL's parameters under libpq's names. pg's own parser gives `sslmode` and `+` other meanings. */
function parseUrlParameters(url: string): Map<string, string> {
  const groups: Partial<Record<string, string>> | undefined = URL_PARTS.exec(url)?.groups;
  if (!groups) throw unreadableUrl();
  const { user, password, ipv6, host = ipv6, port, dbname, query = '' } = groups;

  const parameters = new Map<string, string>();
  for (const [name, value] of Object.entries({ user, password, host, port, dbname })) {
    if (value) parameters.set(name, percentDecode(value));
  }
  for (const pair of query.split('&').filter(Boolean)) {
    const equals = pair.indexOf('=');
    if (equals < 0) throw unreadableUrl();
    const name = percentDecode(pair.slice(0, equals));
    const value = percentDecode(pair.slice(equals + 1));
    // libpq takes these two older spellings as an sslmode.
    if (name === 'ssl' && value === 'true') parameters.set('sslmode', 'require');
    else if (name === 'requiressl') parameters.set('sslmode', value.startsWith('1') ? 'require' : 'prefer');
    else parameters.set(name, value);
  }
  return parameters;
}

function percentDecode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw unreadableUrl();
  }
}

function unreadableUrl(): AdvisorError {
  return new AdvisorError('the server URL cannot be read', { help: URL_HELP });
}

async function connect(
  { tls = {}, ...config }: ServerAddress,
  usesTls: boolean,
  signal?: AbortSignal,
): Promise<pg.Client> {
  const client = new pg.Client({
    application_name: 'advisor',
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    keepAlive: true,
    keepAliveInitialDelayMillis: KEEP_ALIVE_MS,
    ...config,
    ssl: usesTls && readTlsOptions(tls, config.host ?? ''),
    sslnegotiation: usesTls && tls.sslnegotiation === 'direct' ? 'direct' : 'postgres',
    enableChannelBinding: usesTls && tls.channel_binding !== 'disable',
  });
  if (tls.channel_binding === 'require') requireChannelBinding(client, usesTls);
  // A lost connection also fails the statement that is waiting on it, and is reported there.
  client.on('error', () => undefined);
  const abort = () => client.connection.stream.destroy();
  signal?.addEventListener('abort', abort);
  try {
    await client.connect();
  } catch (error) {
    await closeClient(client);
    throw error;
  } finally {
    signal?.removeEventListener('abort', abort);
  }
  return client;
}

/** Whether the same login could succeed with TLS toggled, since pg_hba.conf can have different rules for the two. */
function dependsOnTls(error: unknown): boolean {
  if (error instanceof pg.DatabaseError) {
    return error.code?.startsWith('28') === true || error.code === '08P01';
  }
  const isUnreachable =
    error instanceof AggregateError ||
    ['connect', 'getaddrinfo'].includes((error as NodeJS.ErrnoException).syscall ?? '');
  return !isUnreachable && !/^timeout expired|^channel_binding/.test(messageOf(error));
}

function helpFor(error: unknown): string | undefined {
  if (error instanceof AdvisorError) return error.help;
  if (messageOf(error) === NO_TLS) return 'turn ssl on in the server, or use sslmode=prefer';
  return /certificate/.test(messageOf(error)) && !(error instanceof pg.DatabaseError)
    ? "check that sslrootcert names the authority of the server's certificate, and that the URL's host is a name in it"
    : undefined;
}
