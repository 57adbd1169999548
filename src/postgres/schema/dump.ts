import type { Node } from 'libpg-query';
import { changesSharedObject, editSource, type PsqlStatement, type Source } from '../../sql/index.js';

/** Rails and Supabase strip the heading, but keep the line that empties the search path. */
const SIGNS =
  /^(-- PostgreSQL database (cluster )?dump|SELECT pg_catalog\.set_config\('search_path', '', false\);)/m;

/** These suit only the server that was dumped, and an older one does not know them all. */
const NEEDLESS_SETTING = /_timeout$|^(client_encoding|default_tablespace|default_with_oids)$/;

export function isDump({ text }: Source): boolean {
  return SIGNS.test(text);
}

/** The statements of a dump that belong in an empty database of another name, on another server. */
export function restorable(statements: readonly PsqlStatement[]): PsqlStatement[] {
  const inside = statements.filter(({ node }) => !concernsItsServer(node));
  // --clean starts by dropping what is not there yet.
  const firstMade = inside.findIndex(({ source }) => /^CREATE\s/i.test(source.text));
  return inside
    .filter(({ source }, index) => index >= firstMade || !/^(DROP|ALTER\s[^]*\sDROP)\s/i.test(source.text))
    .map((statement) => ({ ...statement, source: toleratingSchema(statement) }));
}

function concernsItsServer(node: Node): boolean {
  if ('VariableSetStmt' in node) return NEEDLESS_SETTING.test(node.VariableSetStmt.name ?? '');
  if ('AlterOwnerStmt' in node) return node.AlterOwnerStmt.objectType === 'OBJECT_SUBSCRIPTION';
  // A security label needs its provider's library, and a user mapping holds another server's password.
  return changesSharedObject(node) || 'SecLabelStmt' in node || 'CreateUserMappingStmt' in node;
}

/** Some dumps create the schema public, which every database already has. */
function toleratingSchema({ source }: PsqlStatement): Source {
  const end = /^CREATE SCHEMA (?=("[^"]+"|\w+)$)/.exec(source.text)?.[0].length;
  return end ? editSource(source, [{ start: end, end, text: 'IF NOT EXISTS ' }]) : source;
}
