// Postgres's wire protocol, as far as the bridge has to read and write it.
import type { Readable } from 'node:stream';

export interface WireMessage {
  /** One letter. It is empty for the messages that open a connection. */
  readonly type: string;
  readonly body: Buffer;
}

const MAX_OPENING_BYTES = 10_000;
const MAX_BYTES = 2 ** 30;

export function encodeMessage({ type, body }: WireMessage): Buffer {
  return Buffer.concat([Buffer.from(type), int32(body.length + 4), body]);
}

export function wireMessage(type: string, ...parts: (string | Buffer)[]): WireMessage {
  const body = Buffer.concat(
    parts.map((part) => (typeof part === 'string' ? Buffer.from(`${part}\0`) : part)),
  );
  return { type, body };
}

export function int32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeInt32BE(value);
  return bytes;
}

/** The string at the start of some bytes, and what follows it. */
export function takeString(bytes: Buffer): [string, Buffer] {
  const end = bytes.indexOf(0);
  return [bytes.toString('utf8', 0, end), bytes.subarray(end + 1)];
}

/** Splits bytes that hold only whole messages. */
export function decodeMessages(bytes: Buffer): WireMessage[] {
  const messages = [];
  for (let start = 0; start < bytes.length;) {
    const end = start + 1 + bytes.readInt32BE(start + 1);
    messages.push({ type: bytes.toString('latin1', start, start + 1), body: bytes.subarray(start + 5, end) });
    start = end;
  }
  return messages;
}

export class MessageReader {
  private readonly chunks: AsyncIterator<Buffer, undefined>;
  private unread: Buffer = Buffer.alloc(0);

  constructor(stream: Readable) {
    this.chunks = stream[Symbol.asyncIterator]();
  }

  /** The next message, or undefined once the client has gone. */
  async next(phase?: 'opening' | 'login'): Promise<WireMessage | undefined> {
    const typeBytes = phase === 'opening' ? 0 : 1;
    const head = await this.take(typeBytes + 4);
    const length = head?.readInt32BE(typeBytes) ?? 0;
    if (!head || length < 4 || length > (phase ? MAX_OPENING_BYTES : MAX_BYTES)) return undefined;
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
