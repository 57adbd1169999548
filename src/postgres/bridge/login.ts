// Reads the startup message of a client of the bridge, and checks its password.
import { createHash, timingSafeEqual } from 'node:crypto';
import type { Writable } from 'node:stream';
import { PostgresError } from '../protocol.js';
import type { BridgeTarget } from './bridge.js';
import { encodeMessage, int32, takeString, wireMessage, type MessageReader } from './messages.js';

export interface ClientLogin {
  readonly user: string;
  readonly database: string;
  /** The settings that the client asked for, by lower-case name. */
  readonly settings: ReadonlyMap<string, string>;
}

/** The codes of SSLRequest and GSSENCRequest. */
const ENCRYPTION_REQUESTS = [80877103, 80877104];
const PROTOCOL_MAJOR = 3;
const AUTHENTICATION_CLEARTEXT_PASSWORD = 3;
/** client_encoding is ignored because the bridge reads statements as UTF-8, as its greeting tells the client. */
const NOT_A_SETTING = /^(user|database|options|replication|client_encoding|_pq_\..*)$/;

/**
 * Returns undefined if the client goes away, or does not speak the protocol.
 *
 * @throws PostgresError if its password is wrong.
 */
export async function logIn(
  socket: Writable,
  reader: MessageReader,
  target: BridgeTarget,
  password: string,
): Promise<ClientLogin | undefined> {
  const readStartup = async () => {
    const { body } = (await reader.next('startup')) ?? {};
    return body && body.length >= 4 ? body : undefined;
  };
  let startup = await readStartup();
  while (startup && ENCRYPTION_REQUESTS.includes(startup.readInt32BE())) {
    socket.write('N');
    startup = await readStartup();
  }
  if (startup?.readInt16BE() !== PROTOCOL_MAJOR) return undefined;
  // A client that asks for a later minor version is told to speak 3.0.
  if (startup.readInt16BE(2) > 0) {
    socket.write(encodeMessage(wireMessage('v', int32(PROTOCOL_MAJOR << 16), int32(0))));
  }

  const parameters = new Map(matchPairs(startup.toString('utf8', 4), /([^\0]+)\0([^\0]*)\0/g));
  socket.write(encodeMessage(wireMessage('R', int32(AUTHENTICATION_CLEARTEXT_PASSWORD))));
  const answer = await reader.next('password');
  if (answer?.type !== 'p') return undefined;

  const user = parameters.get('user') ?? target.user;
  const [given] = takeString(answer.body);
  if (!timingSafeEqual(sha256(given), sha256(password)) && !target.knowsPassword?.(user, given)) {
    const message = `password authentication failed for user "${user}"`;
    throw new PostgresError({ code: '28P01', message });
  }
  return {
    user,
    database: parameters.get('database') ?? target.database,
    settings: readSettings(parameters),
  };
}

/** In `options`, a backslash escapes a space. */
function readSettings(parameters: ReadonlyMap<string, string>): Map<string, string> {
  const options = matchPairs(parameters.get('options') ?? '', /(?:-c\s*|--)([\w.]+)=((?:\\.|\S)+)/g).map(
    ([name, value]) => [name, value.replace(/\\(.)/g, '$1')] as const,
  );
  return new Map(
    [...options, ...parameters].flatMap(([name, value]) =>
      NOT_A_SETTING.test(name) ? [] : [[name.toLowerCase(), value]],
    ),
  );
}

/** Returns the two groups of each match of a pattern. */
function matchPairs(text: string, pattern: RegExp): [string, string][] {
  return [...text.matchAll(pattern)].map(([, name = '', value = '']) => [name, value]);
}

function sha256(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}
