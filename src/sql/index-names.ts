// Makes index names that are the same in every run, and short enough that Postgres never truncates them.
// A "member" is one index of a set that shares a prefix: the index of one scope, or of one partition.
import { createHash } from 'node:crypto';

const MAX_NAME_BYTES = 63;
const STEM_DIGITS = 8;
const MEMBER_DIGITS = 12;
const MAX_PREFIX_BYTES = MAX_NAME_BYTES - MEMBER_DIGITS - 1;
const SEPARATOR = '\x1f';

/** Joins a readable stem to a hash of `identity`. The result is short enough to be a prefix of members. */
export function hashedIndexName(stem: string, identity: string): string {
  return `${truncate(stem, MAX_PREFIX_BYTES - STEM_DIGITS - 1)}_${digest(identity, STEM_DIGITS)}`;
}

/** The prefix for an index's members: its own name, shortened if that leaves no room for their hashes. */
export function indexNamePrefix(name: string): string {
  return Buffer.byteLength(name) <= MAX_PREFIX_BYTES ? name : hashedIndexName(name, name);
}

/** Names the member that `values` identify, such as the values of a scope. */
export function memberName(prefix: string, values: readonly string[]): string {
  return `${prefix}_${digest(values.join(SEPARATOR), MEMBER_DIGITS)}`;
}

/** A SQL expression that computes `memberName`. The prefix and the values are SQL expressions too. */
export function memberNameSql(prefix: string, values: readonly string[]): string {
  const joined = `concat_ws(chr(${SEPARATOR.charCodeAt(0)}), ${values.join(', ')})`;
  return `${prefix} || '_' || left(encode(sha256(convert_to(${joined}, 'UTF8')), 'hex'), ${MEMBER_DIGITS})`;
}

/** A regular expression that matches the name of any member with this prefix. */
export function memberPattern(prefix: string): string {
  return `^${prefix.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&')}_[0-9a-f]{${MEMBER_DIGITS}}$`;
}

function digest(text: string, digits: number): string {
  return createHash('sha256').update(text).digest('hex').slice(0, digits);
}

function truncate(text: string, bytes: number): string {
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(bytes)).read);
}
