import pg from 'pg';
import { parseIntoClientConfig } from 'pg-connection-string';
import { AdvisorError, messageOf, SandboxError } from '../errors.js';

/** A session may idle for as long as another's build takes. Not every version has each of these settings. */
export const NO_TIMEOUTS = `SELECT pg_catalog.set_config(name, '0', false) FROM pg_catalog.pg_settings
  WHERE name IN ('statement_timeout', 'transaction_timeout', 'idle_session_timeout', 'idle_in_transaction_session_timeout')`;

const CONNECT_TIMEOUT_MS = 10_000;
/** A long build sends nothing, and a router may take the connection for dead. */
const KEEP_ALIVE_MS = 60_000;
const GOODBYE_MS = 250;

/** Reads a server's URL. No message repeats it, because it may hold a password. */
export function serverAddress(url: string): pg.ClientConfig {
  const help = 'write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode the password';
  let config: pg.ClientConfig | undefined;
  try {
    if (/^postgres(ql)?:\/\//i.test(url)) config = parseIntoClientConfig(url);
  } catch {
    // Reported below, without the parser's own message.
  }
  if (!config) throw new AdvisorError('the server URL cannot be read', { help });
  // pg would fill these gaps from PGHOST, PGPORT and PGDATABASE, which often point at production.
  if (!config.host) throw new AdvisorError('the server URL names no host', { help });
  return { ...config, port: config.port || 5432, database: config.database || 'postgres' };
}

export async function openClient(address: pg.ClientConfig, signal?: AbortSignal): Promise<pg.Client> {
  const client = new pg.Client({
    application_name: 'advisor',
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    keepAlive: true,
    keepAliveInitialDelayMillis: KEEP_ALIVE_MS,
    ...address,
  });
  // A lost connection also fails the statement that is waiting on it, and is reported there.
  client.on('error', () => undefined);
  const giveUp = () => client.connection.stream.destroy();
  signal?.addEventListener('abort', giveUp);
  try {
    await client.connect();
  } catch (error) {
    await hangUp(client);
    const help = 'check the URL, and that the server is running and lets this role in';
    throw new SandboxError(`cannot connect to the server: ${messageOf(error)}`, { help });
  } finally {
    signal?.removeEventListener('abort', giveUp);
  }
  return client;
}

/** Ends a session, without waiting long for a server that no longer answers. */
export async function hangUp(client: pg.Client): Promise<void> {
  const timer = setTimeout(() => client.connection.stream.destroy(), GOODBYE_MS);
  await client.end();
  clearTimeout(timer);
}
