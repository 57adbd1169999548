// Makes index names that are the same in every run, and short enough that Postgres never truncates them.
// A "member" is one index of a set that shares a prefix: the index of one scope, or of one partition.
// A scope's index also has the start of the scope's value in its name, as in notes_embedding_1a2b3c4d_acme_0123456789ab.
import { createHash } from 'node:crypto';

const MAX_NAME_BYTES = 63;
const STEM_DIGITS = 8;
const MEMBER_DIGITS = 12;
const MAX_PREFIX_BYTES = MAX_NAME_BYTES - MEMBER_DIGITS - 1;
/** This leaves 16 characters of a per-scope index's name for the scope. */
const MAX_SET_STEM_BYTES = 24;
const SEPARATOR = '\x1f';
const NOT_A_WORD = '[^A-Za-z0-9]+';

/** Joins a readable stem to a hash of `identity`. The result is short enough to be a prefix of members. */
export function hashedIndexName(stem: string, identity: string): string {
  return `${truncate(stem, MAX_PREFIX_BYTES - STEM_DIGITS - 1)}_${digest(identity, STEM_DIGITS)}`;
}

/** The prefix for an index's members: its own name, shortened if that leaves no room for their hashes. */
export function indexNamePrefix(name: string): string {
  return Buffer.byteLength(name) <= MAX_PREFIX_BYTES ? name : hashedIndexName(name, name);
}

/** Names the member that `values` identify, such as a partition. */
export function memberName(prefix: string, values: readonly string[]): string {
  return `${prefix}_${memberDigest(values)}`;
}

/** A SQL expression that computes `memberName`. The prefix and the values are SQL expressions too. */
export function memberNameSql(prefix: string, values: readonly string[]): string {
  const joined = `concat_ws(chr(${SEPARATOR.charCodeAt(0)}), ${values.join(', ')})`;
  return `${prefix} || '_' || left(encode(sha256(convert_to(${joined}, 'UTF8')), 'hex'), ${MEMBER_DIGITS})`;
}

/** A regular expression that matches the name of any member with this prefix. */
export function memberPattern(prefix: string): string {
  return `^${escapePattern(prefix)}_[0-9a-f]{${MEMBER_DIGITS}}$`;
}

/** Names a set of per-scope indexes. The name is the prefix of each of them. */
export function scopeSetName(stem: string, identity: string): string {
  return hashedIndexName(truncate(stem, MAX_SET_STEM_BYTES), identity);
}

/** Names one scope's index. Only the ASCII letters and digits of its values are used, so it is the hash that tells scopes apart. */
export function scopeIndexName(set: string, values: readonly string[]): string {
  const words = values.join('_').replace(new RegExp(NOT_A_WORD, 'g'), '_').toLowerCase();
  const label = words.slice(0, roomForScope(set)).replace(/^_|_$/g, '');
  return memberName(label === '' ? set : `${set}_${label}`, values);
}

/** A SQL expression that computes `scopeIndexName`. `literal` quotes the set's name, and the values are SQL expressions. */
export function scopeIndexNameSql(
  set: string,
  values: readonly string[],
  literal: (text: string) => string,
): string {
  const words = `lower(regexp_replace(concat_ws('_', ${values.join(', ')}) COLLATE "C", '${NOT_A_WORD}', '_', 'g'))`;
  const label = `nullif(btrim(left(${words}, ${roomForScope(set)}), '_'), '')`;
  return memberNameSql(`concat_ws('_', ${literal(set)}, ${label})`, values);
}

/** A regular expression that matches the name of any index of the set, and of its partitions' indexes. */
export function scopeIndexPattern(set: string): string {
  return `^${escapePattern(set)}_(.*_)?[0-9a-f]{${MEMBER_DIGITS}}$`;
}

/**
 * The name that an index of the set has without its scope's label, which equals `memberName` of its values. The first
 * release wrote no labels, so indexes are compared by this. Undefined if the index is not of the set.
 */
export function withoutScopeLabel(set: string, name: string): string | undefined {
  return new RegExp(scopeIndexPattern(set)).test(name) ? `${set}_${name.slice(-MEMBER_DIGITS)}` : undefined;
}

/** Whether an index is named as one of any set of per-scope indexes is. */
export function isScopeIndexName(name: string): boolean {
  return new RegExp(`_[0-9a-f]{${STEM_DIGITS}}_(.*_)?[0-9a-f]{${MEMBER_DIGITS}}$`).test(name);
}

function roomForScope(set: string): number {
  return Math.max(0, MAX_PREFIX_BYTES - Buffer.byteLength(set) - 1);
}

function memberDigest(values: readonly string[]): string {
  return digest(values.join(SEPARATOR), MEMBER_DIGITS);
}

function escapePattern(text: string): string {
  return text.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&');
}

function digest(text: string, digits: number): string {
  return createHash('sha256').update(text).digest('hex').slice(0, digits);
}

function truncate(text: string, bytes: number): string {
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(bytes)).read);
}
