// The values of a column that is not copied never leave the live database. Only two sizes of each value are read,
// and filler with the same sizes takes its place, so that rows take as much space in the sandbox.
import { createHash } from 'node:crypto';
import { identifier, type Column } from '../../sql/index.js';
import { isJson, isTextual } from '../seed/options.js';

/** The bytes that pglz stores for one byte that it cannot compress. */
const LITERAL_COST = 9 / 8;
/** The bytes that pglz stores for one byte of a long repetition. */
const REPEAT_COST = 0.0115;
/** The bytes that each kind of value takes in addition to its text. */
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

/** SQL that returns a value's full size and its stored size after compression, as in "900 312". It returns NULL for NULL. */
export function valueSizeSql({ name }: Column, liveType: string, majorVersion: number): string {
  const value = identifier(name);
  // For these types, neither function has to fetch a TOASTed value.
  if (['text', 'varchar', 'bytea'].includes(liveType)) {
    return `octet_length(${value}) || ' ' || pg_column_size(${value})`;
  }
  const compressed = `WHEN pg_column_compression(${value}) IS NOT NULL THEN octet_length(${value}::text)`;
  const bytes =
    majorVersion < 14 ? `pg_column_size(${value})` : `CASE ${compressed} ELSE pg_column_size(${value}) END`;
  return `${bytes} || ' ' || pg_column_size(${value})`;
}

/**
 * Makes filler of the `size` that `valueSizeSql` returned, as Postgres input text. The same `salt` gives the same
 * filler. Returns undefined for a type that has no filler, such as one of fixed size.
 */
export function makeFiller(column: Column, size: string, salt: string): string | undefined {
  const [bytes = 0, stored = 0] = size.split(' ').map(Number);
  const words = (overhead: number) =>
    compressibleText(Math.max(0, bytes - overhead), Math.max(0, stored - overhead), salt);
  const { type } = column;
  if (isTextual(column)) return words(0);
  if (isJson(column)) {
    return JSON.stringify({ text: words(type === 'json' ? OVERHEAD.json + 2 : OVERHEAD.jsonb) });
  }
  if (type === 'bytea') return `\\x${Buffer.from(words(0)).toString('hex')}`;
  if (type === 'tsvector') {
    return randomHexStrings(stored / (LEXEME_BYTES + OVERHEAD.lexeme), LEXEME_BYTES, salt).join(' ');
  }
  if ((type === 'vector' || type === 'halfvec') && column.width !== null) {
    return `[${'1,'.repeat(column.width - 1)}1]`;
  }
  if (!type.endsWith('[]')) return undefined;

  const element = type.slice(0, -2);
  if (isTextual({ type: element })) return bytes < OVERHEAD.array ? '{}' : `{"${words(OVERHEAD.array)}"}`;
  const elementBytes = ELEMENT_BYTES[element];
  if (elementBytes === undefined) return undefined;
  const elements = Math.max(0, stored - OVERHEAD.array + 4) / elementBytes;
  const items = randomHexStrings(elements, 2 * elementBytes, salt);
  const printed = (hex: string) => (element === 'uuid' ? hex : String(BigInt(`0x${hex}`) >> 1n));
  return `{${items.map(printed).join()}}`;
}

/** Makes `bytes` of text that compresses to about `stored` bytes: a repeated word, followed by random words. */
function compressibleText(bytes: number, stored: number, salt: string): string {
  const random =
    stored >= bytes
      ? bytes
      : Math.max(0, Math.round((stored - REPEAT_COST * bytes) / (LITERAL_COST - REPEAT_COST)));
  const letters = seededBytes(random, salt).toString('base64url').slice(0, random);
  // The repetition comes first, because pglz gives up unless it finds one early on.
  return ''.padEnd(bytes - random, 'filler ') + letters.replace(/[-_0-5]/g, ' ');
}

function randomHexStrings(amount: number, digits: number, salt: string): string[] {
  const hex = seededBytes((Math.round(amount) * digits) / 2, salt).toString('hex');
  return hex.match(new RegExp(`.{${digits}}`, 'g')) ?? [];
}

function seededBytes(bytes: number, salt: string): Buffer {
  return createHash('shake256', { outputLength: bytes }).update(salt).digest();
}
