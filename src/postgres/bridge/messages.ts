// Postgres's wire protocol, as far as the bridge and the commit guard have to read and write it.
import type { Duplex, Readable } from 'node:stream';
import type { ErrorFields } from '../protocol.js';

export interface WireMessage {
  /** The protocol's one-letter code, such as Q for Query. It is empty for a startup message, which has none. */
  readonly type: string;
  readonly body: Buffer;
}

/** A session in the sandbox that is already logged in, and that is driven by a client's raw protocol messages. */
export interface Wire {
  send(message: WireMessage): Promise<void>;
  close(): Promise<void>;
}

/** A statement of advisor's own. Its parameters, if it has any, are in their types' binary formats. */
export type OwnStatement =
  | string
  | {
      readonly sql: string;
      readonly parameters: readonly { readonly type: number; readonly bytes: Buffer }[];
    };

const MAX_BYTES_BEFORE_LOGIN = 10_000;
const MAX_BYTES = 2 ** 30;

/** Builds a message. Each string gets a terminating zero byte, and each buffer is copied as it is. */
export function wireMessage(type: string, ...parts: (string | Buffer)[]): WireMessage {
  const body = Buffer.concat(
    parts.map((part) => (typeof part === 'string' ? Buffer.from(`${part}\0`) : part)),
  );
  return { type, body };
}

export function encodeMessage({ type, body }: WireMessage): Buffer {
  return Buffer.concat([Buffer.from(type), int32(body.length + 4), body]);
}

export function encodeMessages(messages: readonly WireMessage[]): Buffer {
  return Buffer.concat(messages.map(encodeMessage));
}

/** Splits bytes into messages. The bytes must not end in the middle of one. */
export function decodeMessages(bytes: Buffer): WireMessage[] {
  const messages = [];
  for (let start = 0; start < bytes.length;) {
    const end = start + 1 + bytes.readInt32BE(start + 1);
    messages.push({ type: bytes.toString('latin1', start, start + 1), body: bytes.subarray(start + 5, end) });
    start = end;
  }
  return messages;
}

/** The messages that run a statement under a name, and leave no portal open. A Sync must follow them. */
export function statementMessages(name: string, statement: OwnStatement): WireMessage[] {
  const { sql, parameters } = typeof statement === 'string' ? { sql: statement, parameters: [] } : statement;
  const count = int16(parameters.length);
  const allBinary = [int16(1), int16(1)];
  const values = parameters.flatMap(({ bytes }) => [int32(bytes.length), bytes]);
  return [
    wireMessage('C', `S${name}`),
    wireMessage('C', `P${name}`),
    wireMessage('P', name, sql, count, ...parameters.map(({ type }) => int32(type | 0))),
    wireMessage('B', name, name, ...allBinary, count, ...values, int16(0)),
    wireMessage('E', name, int32(0)),
    wireMessage('C', `P${name}`),
  ];
}

/** Reads a DataRow of one column. It starts with its number of columns and the value's length, which is -1 for NULL. */
export function firstColumn({ body }: WireMessage): string | undefined {
  return body.length < 6 || body.readInt32BE(2) < 0
    ? undefined
    : body.toString('utf8', 6, 6 + body.readInt32BE(2));
}

/** Encodes an ErrorResponse. A FATAL one tells the client that its session has ended. */
export function encodeError(
  severity: 'ERROR' | 'FATAL',
  { code, message, detail, hint }: ErrorFields,
): Buffer {
  const fields = Object.entries({ S: severity, V: severity, C: code, M: message, D: detail, H: hint });
  return encodeMessage(wireMessage('E', ...fields.flatMap(([key, value]) => (value ? key + value : [])), ''));
}

export function decodeError({ body }: WireMessage): ErrorFields {
  const fields = body.toString().split('\0');
  const field = (key: string) => fields.find((each) => each.startsWith(key))?.slice(1);
  return { code: field('C'), message: field('M') ?? '', detail: field('D'), hint: field('H') };
}

/** Sends Terminate, and closes the socket without waiting for the server. */
export function closeServerSocket(socket: Duplex): Promise<void> {
  socket.end(encodeMessage(wireMessage('X')), () => socket.destroy());
  return Promise.resolve();
}

export function int32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeInt32BE(value);
  return bytes;
}

function int16(value: number): Buffer {
  const bytes = Buffer.alloc(2);
  bytes.writeUInt16BE(value);
  return bytes;
}

/** Returns the zero-terminated string at the start of some bytes, and the bytes that follow it. */
export function takeString(bytes: Buffer): [string, Buffer] {
  const end = bytes.indexOf(0);
  return [bytes.toString('utf8', 0, end), bytes.subarray(end + 1)];
}

export class MessageReader {
  private readonly chunks: AsyncIterator<Buffer, undefined>;
  private unread: Buffer = Buffer.alloc(0);

  constructor(stream: Readable) {
    this.chunks = stream[Symbol.asyncIterator]();
  }

  /** Reads the next message. Returns undefined if the stream has ended or the message's length is out of range. */
  async next(phase?: 'startup' | 'password'): Promise<WireMessage | undefined> {
    const typeBytes = phase === 'startup' ? 0 : 1;
    const head = await this.take(typeBytes + 4);
    const length = head?.readInt32BE(typeBytes) ?? 0;
    if (!head || length < 4 || length > (phase ? MAX_BYTES_BEFORE_LOGIN : MAX_BYTES)) return undefined;
    const body = await this.take(length - 4);
    return body && { type: head.toString('latin1', 0, typeBytes), body };
  }

  private async take(count: number): Promise<Buffer | undefined> {
    const parts = [this.unread];
    for (let size = this.unread.length; size < count;) {
      const { value } = await this.chunks.next();
      if (!value) return undefined;
      parts.push(value);
      size += value.length;
    }
    const bytes = parts.length === 1 ? this.unread : Buffer.concat(parts);
    this.unread = bytes.subarray(count);
    return bytes.subarray(0, count);
  }
}
