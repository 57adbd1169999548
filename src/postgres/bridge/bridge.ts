// The bridge is a local port through which another program, such as a migration runner, reaches one sandbox
// database. It is used on a server too, so that the program never learns the server's password, and so that the
// program's statements are confined to the sandbox like any others.
import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { AdvisorError, messageOf } from '../../core/index.js';
import { literal } from '../../sql/index.js';
import { USE_STORED_SEARCH_PATH } from '../catalog/roles.js';
import type { Database } from '../sandbox/database.js';
import {
  encodeError,
  encodeMessage,
  encodeMessages,
  int32,
  MessageReader,
  takeString,
  wireMessage,
  type WireMessage,
} from './messages.js';

export interface BridgeEndpoint {
  readonly host: string;
  readonly port: number;
  readonly user: string;
  readonly password: string;
  readonly database: string;
}

interface Bridge {
  readonly endpoint: BridgeEndpoint;
  /** How many clients have logged in. */
  logins(): number;
  /** The first error for which the sandbox disconnected a client, if there was one. */
  failure(): AdvisorError | undefined;
  close(): Promise<void>;
}

/** The codes of SSLRequest and GSSENCRequest. */
const ENCRYPTION_REQUESTS = [80877103, 80877104];
const PROTOCOL_MAJOR = 3;
const AUTHENTICATION_OK = 0;
const AUTHENTICATION_CLEARTEXT_PASSWORD = 3;

/** Migration runners connect to these to ask whether their own database exists. They get the sandbox database. */
const MAINTENANCE_DATABASES = ['postgres', 'template1'];

/** The settings that a server reports to each new client. */
const REPORTED_SETTINGS = `
  SELECT name, current_setting(name) AS value
  FROM unnest('{server_version, server_encoding, client_encoding, DateStyle, IntervalStyle, TimeZone,
                integer_datetimes, standard_conforming_strings, is_superuser}'::text[]) AS name`;

/** Opens a bridge to a database. The SQL of every query passes through `rewrite` on its way there. */
export async function openBridge(database: Database, rewrite: (sql: string) => string): Promise<Bridge> {
  const reported = await database.query<{ name: string; value: string }>(REPORTED_SETTINGS);
  // After a login, a server sends ParameterStatus messages, BackendKeyData and ReadyForQuery.
  const greeting = encodeMessages([
    ...reported.map(({ name, value }) => wireMessage('S', name, value)),
    wireMessage('K', int32(0), int32(0)),
    wireMessage('Z', Buffer.from('I')),
  ]);
  const credentials = {
    database: database.name,
    user: database.user,
    password: randomBytes(24).toString('hex'),
  };
  const clients = new Map<Socket, Promise<void>>();
  let logins = 0;
  let failure: AdvisorError | undefined;

  const serve = async (socket: Socket) => {
    const reader = new MessageReader(socket);
    const parameters = await logIn(socket, reader, credentials);
    if (!parameters) return;
    logins++;
    const wire = await database.openWire(startupSql(parameters), socket);
    try {
      socket.write(greeting);
      for (let next = await reader.next(); next && next.type !== 'X'; next = await reader.next()) {
        await wire.send(rewriteMessage(next, rewrite));
      }
    } finally {
      await wire.close();
    }
  };

  const server = createServer({ noDelay: true }, (socket) => {
    // A socket error also rejects the pending read in `serve`, and is handled there.
    socket.on('error', () => undefined);
    const served = serve(socket)
      .catch((error: unknown) => {
        if (error instanceof AdvisorError) failure ??= error;
        endWithError(socket, '08006', messageOf(error));
      })
      .finally(() => socket.end());
    clients.set(socket, served);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { address: host, port } = server.address() as AddressInfo;

  return {
    endpoint: { ...credentials, host, port },
    logins: () => logins,
    failure: () => failure,
    close: async () => {
      server.close();
      for (const socket of clients.keys()) socket.destroy();
      // A client may have left a statement running. If that outlasts the time limit, closing the database ends it.
      const timer = setTimeout(() => void database.close(), database.host.timeoutMs);
      await Promise.all(clients.values());
      clearTimeout(timer);
    },
  };
}

/** Authenticates a client. Returns the parameters of its startup message, or undefined if it is refused. */
async function logIn(
  socket: Socket,
  reader: MessageReader,
  credentials: Pick<BridgeEndpoint, 'database' | 'password'>,
): Promise<Map<string, string> | undefined> {
  let startup = await reader.next('startup');
  while (startup && ENCRYPTION_REQUESTS.includes(startup.body.readInt32BE())) {
    socket.write('N');
    startup = await reader.next('startup');
  }
  if (startup?.body.readInt16BE() !== PROTOCOL_MAJOR) return undefined;
  // A client that asks for a later minor version is told to speak 3.0.
  if (startup.body.readInt16BE(2) > 0) {
    socket.write(encodeMessage(wireMessage('v', int32(PROTOCOL_MAJOR << 16), int32(0))));
  }

  const parameters = new Map(matchPairs(startup.body.toString('utf8', 4), /([^\0]+)\0([^\0]*)\0/g));
  socket.write(encodeMessage(wireMessage('R', int32(AUTHENTICATION_CLEARTEXT_PASSWORD))));
  const answer = await reader.next('password');
  if (answer?.type !== 'p') return undefined;

  const database = parameters.get('database') ?? credentials.database;
  if (!timingSafeEqual(sha256(takeString(answer.body)[0]), sha256(credentials.password))) {
    endWithError(socket, '28P01', 'password authentication failed');
  } else if (![credentials.database, ...MAINTENANCE_DATABASES].includes(database)) {
    endWithError(socket, '3D000', `database "${database}" does not exist`);
  } else {
    socket.write(encodeMessage(wireMessage('R', int32(AUTHENTICATION_OK))));
    return parameters;
  }
  return undefined;
}

/** SQL that applies the settings which a client asked for in its startup message. */
function startupSql(parameters: ReadonlyMap<string, string>): string {
  const options = matchPairs(parameters.get('options') ?? '', /(?:-c\s*|--)([\w.]+)=(\S+)/g);
  // client_encoding is ignored because the bridge reads statements as UTF-8, as its greeting tells the client.
  const calls = [...new Map([...options, ...parameters])]
    .filter(([name]) => !/^(user|database|options|replication|client_encoding|_pq_\..*)$/.test(name))
    .map(([name, value]) => `pg_catalog.set_config(${literal(name)}, ${literal(value)}, false)`);
  return `${USE_STORED_SEARCH_PATH}; SELECT ${calls.join(', ')}`;
}

/** Rewrites the SQL in a Query, which starts with it, or in a Parse, which has it after the statement's name. */
function rewriteMessage(original: WireMessage, rewrite: (sql: string) => string): WireMessage {
  const { type, body } = original;
  if (type !== 'Q' && type !== 'P') return original;
  const start = type === 'P' ? body.indexOf(0) + 1 : 0;
  const [sql, rest] = takeString(body.subarray(start));
  const changed = rewrite(sql);
  return changed === sql ? original : wireMessage(type, body.subarray(0, start), changed, rest);
}

function endWithError(socket: Socket, code: string, message: string): void {
  socket.end(encodeError('FATAL', { code, message }));
}

/** Returns the two groups of each match of a pattern. */
function matchPairs(text: string, pattern: RegExp): [string, string][] {
  return [...text.matchAll(pattern)].map(([, name = '', value = '']) => [name, value]);
}

function sha256(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}
