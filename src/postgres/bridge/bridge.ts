// A port through which another program reaches one sandbox database and nothing else. On a server too,
// so that the program never holds the server's password, and its statements are confined like any others.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { AdvisorError, messageOf } from '../../core/index.js';
import { literal } from '../../sql/index.js';
import { USE_STORED_SEARCH_PATH } from '../catalog/stored-settings.js';
import type { Database } from '../sandbox/database.js';
import { logIn, turnAway } from './login.js';
import {
  encodeMessage,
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

export interface Bridge {
  readonly endpoint: BridgeEndpoint;
  /** How many clients have logged in. */
  logins(): number;
  /** Why the sandbox dropped a client, if it has. */
  failure(): AdvisorError | undefined;
  close(): Promise<void>;
}

/** What a server tells each new client. */
const REPORTED_SETTINGS = `
  SELECT name, current_setting(name) AS value
  FROM unnest('{server_version, server_encoding, client_encoding, DateStyle, IntervalStyle, TimeZone,
                integer_datetimes, standard_conforming_strings, is_superuser}'::text[]) AS name`;

/** `rewrite` sees the SQL of every query on its way. */
export async function openBridge(database: Database, rewrite: (sql: string) => string): Promise<Bridge> {
  const reported = await database.query<{ name: string; value: string }>(REPORTED_SETTINGS);
  const greeting = [
    ...reported.map(({ name, value }) => wireMessage('S', name, value)),
    wireMessage('K', int32(0), int32(0)),
    wireMessage('Z', Buffer.from('I')),
  ];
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
    const settings = await logIn(socket, reader, credentials);
    if (!settings) return;
    logins++;
    const wire = await database.openWire(setupFor(settings), socket);
    try {
      socket.write(Buffer.concat(greeting.map(encodeMessage)));
      for (let next = await reader.next(); next && next.type !== 'X'; next = await reader.next()) {
        await wire.send(rewritten(next, rewrite));
      }
    } finally {
      await wire.close();
    }
  };

  const server = createServer({ noDelay: true }, (socket) => {
    // The reader meets the same error.
    socket.on('error', () => undefined);
    const served = serve(socket).catch((error: unknown) => {
      if (error instanceof AdvisorError) failure ??= error;
      turnAway(socket, '08006', messageOf(error));
    });
    clients.set(
      socket,
      served.finally(() => socket.end()),
    );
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
      // A client may have left a statement running.
      const timer = setTimeout(() => void database.close(), database.host.timeoutMs);
      await Promise.all(clients.values());
      clearTimeout(timer);
    },
  };
}

function setupFor(settings: ReadonlyMap<string, string>): string {
  const calls = [...settings].map(
    ([name, value]) => `pg_catalog.set_config(${literal(name)}, ${literal(value)}, false)`,
  );
  return `${USE_STORED_SEARCH_PATH}; SELECT ${calls.join(', ')}`;
}

/** A Query starts with its SQL, and a Parse has it after the statement's name. */
function rewritten(original: WireMessage, rewrite: (sql: string) => string): WireMessage {
  const { type, body } = original;
  if (type !== 'Q' && type !== 'P') return original;
  const start = type === 'P' ? body.indexOf(0) + 1 : 0;
  const [sql, rest] = takeString(body.subarray(start));
  const changed = rewrite(sql);
  return changed === sql ? original : wireMessage(type, body.subarray(0, start), changed, rest);
}
