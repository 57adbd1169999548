import { randomBytes } from 'node:crypto';
import { Readable, type Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import pg from 'pg';
import { parseIntoClientConfig } from 'pg-connection-string';
import { from as copyFrom } from 'pg-copy-streams';
import { AdvisorError, messageOf, SandboxError } from '../errors.js';
import { identifier } from '../sql/quote.js';
import { list } from '../words.js';
import { Admin } from './admin.js';
import { encode, message } from './bridge/messages.js';
import {
  errorFields,
  errorFrom,
  perform,
  type Connection,
  type Engine,
  type Image,
  type Wire,
} from './protocol.js';

const DATABASE_PREFIX = 'advisor_sandbox_';
const CONNECT_TIMEOUT_MS = 10_000;
/** A long build sends nothing, and a router may take the connection for dead. */
const KEEP_ALIVE_MS = 60_000;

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

/** Works in databases of its own on a running server, and drops only those that it made. */
export async function connectServer(address: pg.ClientConfig): Promise<Engine> {
  const admin = new Admin(() => openClient(address));
  const strategy = await admin.run(copyStrategy);
  const runId = randomBytes(6).toString('hex');
  const made = new Set<string>();
  let [serial, stopped] = [0, false];

  const create = async (template: string) => {
    if (stopped) throw new SandboxError('the sandbox is closed', { help: 'run it again' });
    const name = `${DATABASE_PREFIX}${runId}_${++serial}`;
    made.add(name);
    await admin.run((client) =>
      client
        .query(`CREATE DATABASE ${identifier(name)} TEMPLATE ${identifier(template)} ${strategy}`)
        .catch((error: unknown) => {
          const help = 'connect as a role with CREATEDB, on a server with disk to spare';
          throw new SandboxError(`the server could not create a database: ${messageOf(error)}`, { help });
        }),
    );
    return name;
  };

  // One that cannot be dropped now stays on the list, for the end of the run.
  const drop = async (name: string) => {
    if (!made.has(name)) return;
    await admin
      .run((client) => client.query(`DROP DATABASE IF EXISTS ${identifier(name)} WITH (FORCE)`))
      .then(
        () => made.delete(name),
        () => undefined,
      );
  };

  const imageOf = (template: string): Image => ({
    discard: () => drop(template),
    connect: async (): Promise<Connection> => {
      const database = await create(template);
      let client = await openClient({ ...address, database });
      return {
        name: database,
        user: client.user ?? '',
        openWire: async (setup, other) => handOver(await openClient({ ...address, database }), setup, other),
        send: (request) => perform(client, request).catch(rethrow),
        copy: (table, data, options) =>
          pipeline(
            Readable.from([data]),
            client.query(copyFrom(`COPY ${table} FROM STDIN ${options}`)),
          ).catch(rethrow),
        capture: async () => {
          // A database cannot be copied while anyone is connected to it.
          await client.end();
          const copy = await create(database);
          client = await openClient({ ...address, database });
          return imageOf(copy);
        },
        destroy: () => client.end().then(() => drop(database)),
      };
    },
  });

  return {
    kind: 'server',
    empty: imageOf('template0'),
    stop: async () => {
      stopped = true;
      await Promise.all([...made].map(drop));
      await admin.end();
      if (made.size === 0) return;
      throw new SandboxError(`${list([...made])} could not be dropped`, {
        help: 'once the server is back, remove each with DROP DATABASE',
      });
    },
  };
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

export async function openClient(address: pg.ClientConfig): Promise<pg.Client> {
  const client = new pg.Client({
    application_name: 'advisor',
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    keepAlive: true,
    keepAliveInitialDelayMillis: KEEP_ALIVE_MS,
    ...address,
  });
  // A lost connection also fails the statement that is waiting on it, and is reported there.
  client.on('error', () => undefined);
  try {
    await client.connect();
  } catch (error) {
    await client.end();
    const help = 'check the URL, and that the server is running and lets this role in';
    throw new SandboxError(`cannot connect to the server: ${messageOf(error)}`, { help });
  }
  return client;
}

/** pg has done the logging in, TLS included. From here on its socket is another client's. */
async function handOver(client: pg.Client, setup: string, other: Writable): Promise<Wire> {
  await client.query(setup).catch(async (error: unknown) => {
    await client.end();
    throw error;
  });
  const { stream } = client.connection;
  stream.removeAllListeners('data').pipe(other);
  return {
    send: (next) => new Promise((sent) => stream.write(encode(next), () => sent())),
    close: () => {
      stream.end(encode(message('X')), () => stream.destroy());
      return Promise.resolve();
    },
  };
}

function rethrow(error: unknown): never {
  throw errorFrom(errorFields(error));
}
