import { createHash, timingSafeEqual } from 'node:crypto';
import type { Socket } from 'node:net';
import { encodeMessage, int32, takeString, wireMessage, type MessageReader } from './messages.js';

const ENCRYPTION_REQUESTS = [80877103, 80877104];
const PROTOCOL_MAJOR = 3;
const [LOGGED_IN, SEND_PASSWORD] = [0, 3];

/** Runners connect to these to ask whether their own database exists. */
const MAINTENANCE_DATABASES = ['postgres', 'template1'];

export interface Credentials {
  readonly database: string;
  readonly password: string;
}

/** Lets a client in, and returns the settings that it asks for. Undefined if it is turned away. */
export async function logIn(
  socket: Socket,
  reader: MessageReader,
  credentials: Credentials,
): Promise<Map<string, string> | undefined> {
  let opening = await reader.next('opening');
  while (opening && ENCRYPTION_REQUESTS.includes(opening.body.readInt32BE())) {
    socket.write('N');
    opening = await reader.next('opening');
  }
  if (opening?.body.readInt16BE() !== PROTOCOL_MAJOR) return undefined;
  // A client that asks for a later minor version is told to speak 3.0.
  if (opening.body.readInt16BE(2) > 0) {
    socket.write(encodeMessage(wireMessage('v', int32(PROTOCOL_MAJOR << 16), int32(0))));
  }

  const given = new Map([...opening.body.toString('utf8', 4).matchAll(/([^\0]+)\0([^\0]*)\0/g)].map(pairOf));
  socket.write(encodeMessage(wireMessage('R', int32(SEND_PASSWORD))));
  const answer = await reader.next('login');
  if (answer?.type !== 'p') return undefined;

  const database = given.get('database') ?? credentials.database;
  if (!timingSafeEqual(digest(takeString(answer.body)[0]), digest(credentials.password))) {
    turnAway(socket, '28P01', 'password authentication failed');
  } else if (![credentials.database, ...MAINTENANCE_DATABASES].includes(database)) {
    turnAway(socket, '3D000', `database "${database}" does not exist`);
  } else {
    socket.write(encodeMessage(wireMessage('R', int32(LOGGED_IN))));
    return settingsIn(given);
  }
  return undefined;
}

export function turnAway(socket: Socket, code: string, reason: string): void {
  socket.end(encodeMessage(wireMessage('E', 'SFATAL', 'VFATAL', `C${code}`, `M${reason}`, '')));
}

function settingsIn(given: ReadonlyMap<string, string>): Map<string, string> {
  const options = [...(given.get('options') ?? '').matchAll(/(?:-c\s*|--)([\w.]+)=(\S+)/g)].map(pairOf);
  // Statements are read as UTF-8, and the client is told so.
  const isSetting = (name: string) =>
    !/^(user|database|options|replication|client_encoding|_pq_\..*)$/.test(name);
  return new Map([...options, ...given].filter(([name]) => isSetting(name)));
}

function pairOf([, name = '', value = '']: RegExpExecArray): [string, string] {
  return [name, value];
}

function digest(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}
