// The bridge is a local port through which another program, such as a migration runner or a test suite, reaches the
// sandbox. It is used on a server too, so that the program never learns the server's password, and so that the
// program's statements are confined to the sandbox like any others.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { AdvisorError, messageOf } from '../../core/index.js';
import { literal } from '../../sql/index.js';
import { USE_STORED_SEARCH_PATH } from '../catalog/roles.js';
import { ignorePostgresError, onPostgresError } from '../errors.js';
import { PostgresError } from '../protocol.js';
import type { Database } from '../sandbox/database.js';
import type { SandboxHost } from '../sandbox/supervisor.js';
import { decodeClientMessage, type ClientMessage } from './client-messages.js';
import { logIn, type ClientLogin } from './login.js';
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
import { Relay } from './relay.js';
import type { CompletedRequest } from './requests.js';

/** What lies behind a bridge. */
export interface BridgeTarget extends Pick<BridgeEndpoint, 'user' | 'database' | 'keepsNames'> {
  readonly host: SandboxHost;
  /** Whether a client may log in with a password other than the bridge's own. */
  knowsPassword?(user: string, password: string): boolean;
  /** Returns undefined if the client's database does not exist. */
  connect(login: ClientLogin): Promise<BridgeSession | undefined>;
  /** Ends every statement that is running, by closing the databases. */
  stop(): Promise<void>;
}

/** Where one client's statements go. */
export interface BridgeSession {
  readonly database: Database;
  /** The role that the client acts as. Default: the sandbox's own. */
  readonly role?: string;
  /** The SQL of every query passes through this on its way to the database. */
  rewrite(sql: string): string | Promise<string>;
  /** Is called after each request. The client's next one waits for it. */
  onRequest?(request: CompletedRequest, relay: Relay): Promise<void>;
}

export interface BridgeEndpoint {
  readonly host: string;
  readonly port: number;
  readonly user: string;
  readonly password: string;
  readonly database: string;
  /** Whether an address that is redirected keeps its own user, database and session options. */
  readonly keepsNames?: boolean;
}

interface Bridge {
  readonly endpoint: BridgeEndpoint;
  /** How many clients have logged in. */
  logins(): number;
  /** Why a client's password was last refused, if one was. */
  refusedLogin(): string | undefined;
  /** The first error for which the sandbox disconnected a client, if there was one. */
  failure(): AdvisorError | undefined;
  /** Disconnects the clients. A statement that one has left running is ended if it takes longer than `waitMs`. */
  close(waitMs: number): Promise<void>;
}

/** The settings that a server reports to each new client. */
const REPORTED_SETTINGS = `
  SELECT name, current_setting(name) AS value
  FROM unnest('{server_version, server_encoding, client_encoding, DateStyle, IntervalStyle, TimeZone,
                integer_datetimes, standard_conforming_strings, is_superuser}'::text[]) AS name`;

/** On a server these return a session to the settings that it began with. Here they undo those too. */
const RESETS_SESSION = /\b(?:RESET|DISCARD)\s+ALL[\s;]*$/i;

export async function openBridge(target: BridgeTarget): Promise<Bridge> {
  const password = randomBytes(24).toString('hex');
  const greetings = new WeakMap<Database, Promise<Buffer>>();
  const clients = new Map<Socket, Promise<void>>();
  let logins = 0;
  let refusedLogin: string | undefined;
  let failure: AdvisorError | undefined;

  const serve = async (socket: Socket) => {
    const reader = new MessageReader(socket);
    const login = await logIn(socket, reader, target, password).catch(
      onPostgresError((error): never => {
        refusedLogin = error.message;
        throw error;
      }),
    );
    if (!login) return;
    const session = await target.connect(login);
    if (!session) {
      throw new PostgresError({ code: '3D000', message: `database "${login.database}" does not exist` });
    }
    logins++;
    // A database's greeting is read before it has any client, since on the embedded engine they share one session.
    const { database } = session;
    if (!greetings.has(database)) greetings.set(database, readGreeting(database));
    await relayClient(socket, reader, session, login, (await greetings.get(database)) ?? '');
  };

  const server = createServer({ noDelay: true }, (socket) => {
    // A socket error also rejects the pending read in `serve`, and is handled there.
    socket.on('error', () => undefined);
    const served = serve(socket)
      .catch((error: unknown) => {
        if (error instanceof AdvisorError) failure ??= error;
        const code = error instanceof PostgresError ? error.code : '08006';
        socket.end(encodeError('FATAL', { code, message: messageOf(error) }));
      })
      .finally(() => {
        socket.end();
      });
    clients.set(socket, served);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { address: host, port } = server.address() as AddressInfo;
  const { user, database, keepsNames } = target;

  return {
    endpoint: { host, port, user, password, database, keepsNames },
    logins: () => logins,
    refusedLogin: () => refusedLogin,
    failure: () => failure,
    close: async (waitMs) => {
      server.close();
      for (const socket of clients.keys()) socket.destroy();
      const timer = setTimeout(() => void target.stop(), waitMs);
      await Promise.all(clients.values());
      clearTimeout(timer);
    },
  };
}

/** Serves a client that has logged in, until it disconnects. */
async function relayClient(
  socket: Socket,
  reader: MessageReader,
  session: BridgeSession,
  { settings }: ClientLogin,
  greeting: Buffer | string,
): Promise<void> {
  const calls = [...settings, ...(session.role === undefined ? [] : [['role', session.role] as const])].map(
    ([name, value]) => `pg_catalog.set_config(${literal(name)}, ${literal(value)}, false)`,
  );
  const setup = [USE_STORED_SEARCH_PATH, `SELECT ${calls.join(', ')}`];
  const relay = await Relay.open(session.database, setup.join('; '), (reply) =>
    socket.write(encodeMessage(reply)),
  );
  try {
    socket.write(greeting);
    for (let next = await reader.next(); next && next.type !== 'X'; next = await reader.next()) {
      const decoded = decodeClientMessage(next);
      const request = await relay.forward(await rewriteMessage(next, decoded, session), decoded);
      if (!request) continue;
      await session.onRequest?.(request, relay);
      if (request.executions.some(({ sql }) => RESETS_SESSION.test(sql))) {
        await relay.run(...setup).catch(ignorePostgresError);
      }
    }
  } finally {
    await relay.close();
  }
}

/** After a login, a server sends AuthenticationOk, ParameterStatus messages, BackendKeyData and ReadyForQuery. */
async function readGreeting(database: Database): Promise<Buffer> {
  const reported = await database.query<{ name: string; value: string }>(REPORTED_SETTINGS);
  return encodeMessages([
    wireMessage('R', int32(0)),
    ...reported.map(({ name, value }) => wireMessage('S', name, value)),
    wireMessage('K', int32(0), int32(0)),
    wireMessage('Z', Buffer.from('I')),
  ]);
}

/** Rewrites the SQL in a Query, which starts with it, or in a Parse, which has it after the statement's name. */
async function rewriteMessage(
  original: WireMessage,
  decoded: ClientMessage,
  session: BridgeSession,
): Promise<WireMessage> {
  if (!('sql' in decoded)) return original;
  const changed = await session.rewrite(decoded.sql);
  if (changed === decoded.sql) return original;
  const { type, body } = original;
  const start = decoded.kind === 'parse' ? body.indexOf(0) + 1 : 0;
  return wireMessage(type, body.subarray(0, start), changed, takeString(body.subarray(start))[1]);
}
