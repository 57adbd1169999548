// Names for indexes that stay the same from run to run, and that Postgres never has to cut short.
import { createHash } from 'node:crypto';

const MAX_NAME_BYTES = 63;
const STEM_DIGITS = 8;
const MEMBER_DIGITS = 12;
const MAX_PREFIX_BYTES = MAX_NAME_BYTES - MEMBER_DIGITS - 1;
const SEPARATOR = '\x1f';

/** A readable start, and a hash of whatever sets this index apart. It is short enough to be a prefix. */
export function hashedIndexName(stem: string, identity: string): string {
  return `${clipped(stem, MAX_PREFIX_BYTES - STEM_DIGITS - 1)}_${digest(identity, STEM_DIGITS)}`;
}

/** What the names of an index's partitions start with. */
export function indexNamePrefix(name: string): string {
  return Buffer.byteLength(name) <= MAX_PREFIX_BYTES ? name : hashedIndexName(name, name);
}

/** The index of one scope, or of one partition. */
export function memberName(prefix: string, values: readonly string[]): string {
  return `${prefix}_${digest(values.join(SEPARATOR), MEMBER_DIGITS)}`;
}

/** The same as SQL, over expressions. */
export function memberNameSql(prefix: string, values: readonly string[]): string {
  const joined = `concat_ws(chr(${SEPARATOR.charCodeAt(0)}), ${values.join(', ')})`;
  return `${prefix} || '_' || left(encode(sha256(convert_to(${joined}, 'UTF8')), 'hex'), ${MEMBER_DIGITS})`;
}

/** A regular expression for all the members under one prefix. */
export function memberPattern(prefix: string): string {
  return `^${prefix.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&')}_[0-9a-f]{${MEMBER_DIGITS}}$`;
}

function digest(text: string, digits: number): string {
  return createHash('sha256').update(text).digest('hex').slice(0, digits);
}

function clipped(text: string, bytes: number): string {
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(bytes)).read);
}
