import { userInfo } from 'node:os';
import pg from 'pg';
import { AdvisorError, messageOf, SandboxError, unique } from '../core/index.js';
import { parseServerUrl, unreadableUrl, URL_HELP } from './server-url.js';
import { requireChannelBinding, resolveTls, tlsAttempts, tlsOptions, type TlsSettings } from './tls.js';

/** Only `openClient` honours `tls`. Without it, a connection is plain. */
export interface ServerAddress extends pg.ClientConfig {
  readonly tls?: TlsSettings;
}

/** A session may idle for as long as another's build takes. Not every version has each of these settings. */
export const NO_TIMEOUTS = `SELECT pg_catalog.set_config(name, '0', false) FROM pg_catalog.pg_settings
  WHERE name IN ('statement_timeout', 'transaction_timeout', 'idle_session_timeout', 'idle_in_transaction_session_timeout')`;

const CONNECT_TIMEOUT_MS = 10_000;
/** A long build sends nothing, and a router may take the connection for dead. */
const KEEP_ALIVE_MS = 60_000;
const GOODBYE_MS = 250;

/** pg's words for a server that has TLS turned off. */
const NO_TLS = 'The server does not support SSL connections';
const CONNECT_HELP = 'check the URL, and that the server is running and lets this role in';

/** Reads a server's URL as psql does. No message repeats it, because it may hold a password. */
export function parseServerAddress(url: string): ServerAddress {
  const parameters = parseServerUrl(url);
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

/** Under sslmode `prefer` and `allow`, a server that refuses one kind of connection is tried with the other. */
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
  const telling = failures.filter((error) => failures.length === 1 || messageOf(error) !== NO_TLS);
  throw new SandboxError(`cannot connect to the server: ${unique(telling.map(messageOf)).join('; then ')}`, {
    help: telling.map(helpFor).find(Boolean) ?? CONNECT_HELP,
  });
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
    ssl: usesTls && tlsOptions(tls, config.host ?? ''),
    sslnegotiation: usesTls && tls.sslnegotiation === 'direct' ? 'direct' : 'postgres',
    enableChannelBinding: usesTls && tls.channel_binding !== 'disable',
  });
  if (tls.channel_binding === 'require') requireChannelBinding(client, usesTls);
  // A lost connection also fails the statement that is waiting on it, and is reported there.
  client.on('error', () => undefined);
  const giveUp = () => client.connection.stream.destroy();
  signal?.addEventListener('abort', giveUp);
  try {
    await client.connect();
  } catch (error) {
    await closeClient(client);
    throw error;
  } finally {
    signal?.removeEventListener('abort', giveUp);
  }
  return client;
}

/** Whether the same login could succeed with TLS turned the other way. pg_hba.conf can tell the two apart. */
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

/** Ends a session, without waiting long for a server that no longer answers. */
export async function closeClient(client: pg.Client): Promise<void> {
  const timer = setTimeout(() => client.connection.stream.destroy(), GOODBYE_MS);
  await client.end();
  clearTimeout(timer);
}
