// Decodes the messages that a client sends after its login. Each is checked before it is passed on, because a
// malformed one would end the embedded engine's only backend.
import { PostgresError } from '../protocol.js';
import type { WireMessage } from './messages.js';

export type ClientMessage =
  | { readonly kind: 'query'; readonly sql: string }
  /** A type of 0 is left for Postgres to infer. */
  | { readonly kind: 'parse'; readonly name: string; readonly sql: string; readonly types: readonly number[] }
  | { readonly kind: 'bind'; readonly portal: string; readonly name: string; readonly values: BoundValue[] }
  | { readonly kind: 'describe' | 'close'; readonly isStatement: boolean; readonly name: string }
  | { readonly kind: 'execute'; readonly portal: string }
  | { readonly kind: 'sync' | 'flush' | 'call' | 'copy-data' | 'copy-end' };

/** A parameter's value: text, bytes in its type's binary format, or null for NULL. */
export type BoundValue = string | Buffer | null;

const PROTOCOL_VIOLATION = '08P01';
const BINARY = 1;

/** @throws PostgresError if the message breaks the protocol. */
export function decodeClientMessage(message: WireMessage): ClientMessage {
  const fields = new FieldReader(message);
  const decoded = readFields(message.type, fields);
  fields.end();
  return decoded;
}

/** Reads the types in a server's ParameterDescription. */
export function decodeParameterTypes(message: WireMessage): number[] {
  const fields = new FieldReader(message);
  return fields.list(() => fields.oid());
}

function readFields(type: string, fields: FieldReader): ClientMessage {
  switch (type) {
    case 'Q':
      return { kind: 'query', sql: fields.string() };
    case 'P':
      return {
        kind: 'parse',
        name: fields.string(),
        sql: fields.string(),
        types: fields.list(() => fields.oid()),
      };
    case 'B': {
      const bind = { portal: fields.string(), name: fields.string(), values: readValues(fields) };
      fields.list(() => fields.int16());
      return { kind: 'bind', ...bind };
    }
    case 'D':
    case 'C': {
      const target = fields.bytes(1).toString('latin1');
      if (target !== 'S' && target !== 'P') fields.refuse('names neither a statement nor a portal');
      return {
        kind: type === 'D' ? 'describe' : 'close',
        isStatement: target === 'S',
        name: fields.string(),
      };
    }
    case 'E': {
      const portal = fields.string();
      fields.bytes(4);
      return { kind: 'execute', portal };
    }
    case 'S':
      return { kind: 'sync' };
    case 'H':
      return { kind: 'flush' };
    case 'F':
      fields.oid();
      readValues(fields);
      fields.int16();
      return { kind: 'call' };
    case 'd':
      fields.skipRest();
      return { kind: 'copy-data' };
    case 'c':
    case 'f':
      if (type === 'f') fields.string();
      return { kind: 'copy-end' };
    default:
      return fields.refuse('is of no known type');
  }
}

/** No format code means that every value is text, and a single one applies to all values. */
function readValues(fields: FieldReader): BoundValue[] {
  const formats = fields.list(() => fields.int16());
  const values = fields.list(() => {
    const length = fields.bytes(4).readInt32BE();
    return length === -1 ? null : fields.bytes(length);
  });
  if (formats.length > 1 && formats.length !== values.length) {
    fields.refuse(`has ${formats.length} formats for ${values.length} values`);
  }
  return values.map((bytes, index) =>
    (formats[index] ?? formats[0]) === BINARY ? bytes : (bytes?.toString() ?? null),
  );
}

/** Reads the fields of one message in order, and never past its end. */
class FieldReader {
  private offset = 0;

  constructor(private readonly message: WireMessage) {}

  bytes(length: number): Buffer {
    const { body } = this.message;
    if (length < 0 || this.offset + length > body.length) this.refuse('is cut short');
    this.offset += length;
    return body.subarray(this.offset - length, this.offset);
  }

  int16(): number {
    return this.bytes(2).readUInt16BE();
  }

  oid(): number {
    return this.bytes(4).readUInt32BE();
  }

  string(): string {
    const text = this.bytes(this.message.body.indexOf(0, this.offset) - this.offset).toString();
    this.offset++;
    return text;
  }

  list<Item>(readItem: () => Item): Item[] {
    return Array.from({ length: this.int16() }, readItem);
  }

  skipRest(): void {
    this.offset = this.message.body.length;
  }

  end(): void {
    if (this.offset < this.message.body.length) this.refuse('has bytes after its last field');
  }

  refuse(problem: string): never {
    const message = `the protocol message ${JSON.stringify(this.message.type)} ${problem}`;
    throw new PostgresError({ code: PROTOCOL_VIOLATION, message });
  }
}
