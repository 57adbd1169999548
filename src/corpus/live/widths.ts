// A withheld value leaves the live database as two numbers, from which filler of its size is made.
import { createHash } from 'node:crypto';
import { identifier, type Column } from '../../sql/index.js';
import { isJson, isTextual } from '../seed/filler.js';

/** What pglz stores for a byte that it cannot compress, and for one in a long repetition. */
const [LITERAL_COST, REPEAT_COST] = [9 / 8, 0.0115];
/** The bytes that these take beside their text. */
const OVERHEAD = { json: 10, jsonb: 18, array: 25, lexeme: 4 };
const LEXEME_BYTES = 12;
const ELEMENT_BYTES: Partial<Record<string, number>> = {
  int2: 2,
  int4: 4,
  int8: 8,
  float4: 4,
  float8: 8,
  uuid: 16,
};

/** SQL for "BYTES STORED": the value's size, and its size once compressed. NULL for NULL. */
export function valueSizeSql({ name }: Column, liveType: string, majorVersion: number): string {
  const value = identifier(name);
  // Neither reads a value that is stored out of line.
  if (['text', 'varchar', 'bytea'].includes(liveType)) {
    return `octet_length(${value}) || ' ' || pg_column_size(${value})`;
  }
  const compressed = `WHEN pg_column_compression(${value}) IS NOT NULL THEN octet_length(${value}::text)`;
  const bytes =
    majorVersion < 14 ? `pg_column_size(${value})` : `CASE ${compressed} ELSE pg_column_size(${value}) END`;
  return `${bytes} || ' ' || pg_column_size(${value})`;
}

/** Filler as Postgres reads it, the same for the same `salt`. Undefined where a type has no width to keep. */
export function makeFiller(column: Column, width: string, salt: string): string | undefined {
  const [bytes = 0, stored = 0] = width.split(' ').map(Number);
  const words = (overhead: number) =>
    wordsOf(Math.max(0, bytes - overhead), Math.max(0, stored - overhead), salt);
  const { type } = column;
  if (isTextual(column)) return words(0);
  if (isJson(column)) {
    return JSON.stringify({ text: words(type === 'json' ? OVERHEAD.json + 2 : OVERHEAD.jsonb) });
  }
  if (type === 'bytea') return `\\x${Buffer.from(words(0)).toString('hex')}`;
  if (type === 'tsvector') {
    return pieces(stored / (LEXEME_BYTES + OVERHEAD.lexeme), LEXEME_BYTES, salt).join(' ');
  }
  if ((type === 'vector' || type === 'halfvec') && column.width !== null) {
    return `[${'1,'.repeat(column.width - 1)}1]`;
  }
  if (!type.endsWith('[]')) return undefined;

  const element = type.slice(0, -2);
  if (isTextual({ type: element })) return bytes < OVERHEAD.array ? '{}' : `{"${words(OVERHEAD.array)}"}`;
  const size = ELEMENT_BYTES[element];
  if (size === undefined) return undefined;
  const items = pieces(Math.max(0, stored - OVERHEAD.array + 4) / size, 2 * size, salt);
  const printed = (hex: string) => (element === 'uuid' ? hex : String(BigInt(`0x${hex}`) >> 1n));
  return `{${items.map(printed).join()}}`;
}

/** Random words, after as much repetition as makes the whole compress to about `stored` bytes. */
function wordsOf(bytes: number, stored: number, salt: string): string {
  const random =
    stored >= bytes
      ? bytes
      : Math.max(0, Math.round((stored - REPEAT_COST * bytes) / (LITERAL_COST - REPEAT_COST)));
  const letters = noise(random, salt).toString('base64url').slice(0, random);
  // pglz gives up unless it finds a repetition early on.
  return ''.padEnd(bytes - random, 'filler ') + letters.replace(/[-_0-5]/g, ' ');
}

function pieces(amount: number, digits: number, salt: string): string[] {
  const hex = noise((Math.round(amount) * digits) / 2, salt).toString('hex');
  return hex.match(new RegExp(`.{${digits}}`, 'g')) ?? [];
}

function noise(bytes: number, salt: string): Buffer {
  return createHash('shake256', { outputLength: bytes }).update(salt).digest();
}
