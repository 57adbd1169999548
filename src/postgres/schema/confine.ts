// Rewrites a user's statement so that it affects only the sandbox database, and so that it can be run again on the
// same server. What cannot be read here, such as dynamic SQL, is left to the commit guard of a shared server.
import type { GrantRoleStmt, Node, RoleSpec } from 'libpg-query';
import { at } from '../../core/index.js';
import {
  applyEdits,
  changesSharedObject,
  findNodes,
  identifier,
  labelsSharedObject,
  literal,
  tokenize,
  type Source,
} from '../../sql/index.js';
import { IS_ADVISOR_ROLE } from '../cleanup/shared-server.js';
import type { Database } from '../sandbox/database.js';
import {
  confineBlock,
  confineProcedure,
  EMPTY_BLOCK,
  ignoreDuplicates,
  plpgsqlBlock,
  raiseException,
} from './do-block.js';
import type { MissingExtensions } from './missing-extensions.js';
import { DEFAULT_ATTRIBUTES, type RoleAttributes, type SchemaRoles } from './roles.js';

/** What is remembered from one statement of a script to the next. */
export interface ScriptContext {
  readonly roles: SchemaRoles;
  /** Set only for the schema. In a candidate or a seed script, an extension that the sandbox lacks is an error. */
  readonly extensions?: MissingExtensions;
}

/** A GRANT or a REVOKE of membership in roles. */
interface MembershipChange {
  readonly groups: readonly RoleSpec[];
  readonly members: readonly RoleSpec[];
  readonly isGrant: boolean;
  /** SQL such as WITH INHERIT FALSE for a GRANT, or ADMIN OPTION FOR for a REVOKE. */
  readonly options?: string;
}

const REFUSAL = plpgsqlBlock(
  raiseException(
    'this statement reaches outside its own database',
    'advisor writes only to databases that it made, so leave this statement out',
  ),
);

/** Returns the SQL to run in place of one of the user's statements. */
export function confineStatement(
  source: Source,
  node: Node,
  database: Database,
  context: ScriptContext,
): string {
  const { roles, extensions } = context;
  roles.declared.record(node);
  const { name } = database;
  if ('CreatedbStmt' in node && node.CreatedbStmt.dbname === name) return EMPTY_BLOCK;
  if (changesSharedObject(node)) return REFUSAL;
  if (labelsSharedObject(node) || extensions?.skips(node)) return EMPTY_BLOCK;
  if (resetsAuthorization(node)) return database.resetAuthorization;
  if ('DoStmt' in node) {
    const confineInner = (inner: Source, innerNode: Node) =>
      confineStatement(inner, innerNode, database, context);
    return roles.declared.withDeclaredLogins(confineBlock(source, node.DoStmt, confineInner, roles.isShared));
  }
  if (roles.isShared && 'CreateFunctionStmt' in node && node.CreateFunctionStmt.is_procedure) {
    return confineProcedure(source, node.CreateFunctionStmt);
  }
  if ('AlterRoleSetStmt' in node) return withInDatabase(source, name);
  if (namesDatabase(node)) return withDatabaseName(source, name);
  return confineRoleStatement(source, node, roles) ?? source.text;
}

function resetsAuthorization(node: Node): boolean {
  if (!('VariableSetStmt' in node)) return false;
  return node.VariableSetStmt.name === 'session_authorization' && !node.VariableSetStmt.args;
}

function namesDatabase(node: Node): boolean {
  if ('GrantStmt' in node) return node.GrantStmt.objtype === 'OBJECT_DATABASE';
  if ('AlterOwnerStmt' in node) return node.AlterOwnerStmt.objectType === 'OBJECT_DATABASE';
  return 'AlterDatabaseSetStmt' in node;
}

/** Replaces the list of names that follows the keyword DATABASE. */
function withDatabaseName(source: Source, name: string): string {
  const { tokens } = tokenize(source);
  const first = tokens.findIndex(({ keyword }) => keyword === 'DATABASE') + 1;
  let last = first;
  while (tokens[last + 1]?.text === ',') last += 2;
  const { start } = at(tokens, first);
  return applyEdits(source.text, [{ start, end: at(tokens, last).end, text: identifier(name) }]);
}

/** Makes an ALTER ROLE ... SET apply to this database alone. */
function withInDatabase(source: Source, name: string): string {
  const { tokens } = tokenize(source);
  if (tokens[3]?.keyword === 'IN') return withDatabaseName(source, name);
  const { end } = at(tokens, 2);
  return applyEdits(source.text, [{ start: end, end, text: ` IN DATABASE ${identifier(name)}` }]);
}

/** Rewrites a statement that creates, alters, grants or drops a role. Returns undefined if it can run as it is. */
function confineRoleStatement(source: Source, node: Node, roles: SchemaRoles): string | undefined {
  if ('CreateRoleStmt' in node) {
    const { role: rolename = '', options = [] } = node.CreateRoleStmt;
    const members = [...rolesInOption(options, 'rolemembers'), ...rolesInOption(options, 'adminmembers')];
    return plpgsqlBlock(`${roles.createSql(rolename, attributesIn(options), source)};
      ${membershipSql(roles, { groups: rolesInOption(options, 'addroleto'), members: [{ rolename }], isGrant: true })}
      ${membershipSql(roles, { groups: [{ rolename }], members, isGrant: true })}`);
  }
  if ('AlterRoleStmt' in node) {
    const { role = {}, options = [], action = 1 } = node.AlterRoleStmt;
    return plpgsqlBlock(`${role.rolename ? roles.alterSql(role.rolename, attributesIn(options), source) : EMPTY_BLOCK};
      ${membershipSql(roles, { groups: [role], members: rolesInOption(options, 'rolemembers'), isGrant: action > 0 })}`);
  }
  if (!roles.isShared) return undefined;
  if ('GrantRoleStmt' in node) {
    return plpgsqlBlock(membershipSql(roles, parseRoleGrant(node.GrantRoleStmt, source)));
  }
  if ('DropRoleStmt' in node) return EMPTY_BLOCK;
  return undefined;
}

function membershipSql(
  roles: SchemaRoles,
  { groups, members, isGrant, options = '' }: MembershipChange,
): string {
  const statements = [];
  for (const group of groups) {
    for (const member of members) {
      const sql = isGrant
        ? `GRANT ${roleSql(group)} TO ${roleSql(member)} ${options};`
        : `REVOKE ${options} ${roleSql(group)} FROM ${roleSql(member)};`;
      statements.push(roles.isShared ? conditionalMembershipSql(sql, group, member, isGrant) : sql);
      if (isGrant) roles.memberships.push({ group: group.rolename ?? '', member: member.rolename ?? '' });
    }
  }
  return statements.join('\n');
}

/**
 * Wraps a GRANT or REVOKE for a shared server. It always runs if the member is one of advisor's roles. The role
 * that advisor connects as may join one of those, but never leaves it. Any other change runs only if it is not in
 * effect already, in which case the commit guard refuses it.
 */
function conditionalMembershipSql(sql: string, group: RoleSpec, member: RoleSpec, isGrant: boolean): string {
  const groupName = roleNameSql(group);
  const memberName = roleNameSql(member);
  const isOurs = (name: string) =>
    `EXISTS (SELECT FROM pg_roles WHERE rolname = ${name} AND ${IS_ADVISOR_ROLE})`;
  return `IF ${isOurs(memberName)} THEN ${ignoreDuplicates(sql)}
    ELSIF ${memberName} = session_user AND ${isOurs(groupName)} THEN ${isGrant ? ignoreDuplicates(sql) : ''}
    ELSIF pg_has_role(${memberName}, ${groupName}, 'MEMBER') <> ${String(isGrant)} THEN ${sql}
    END IF;`;
}

function parseRoleGrant(statement: GrantRoleStmt, { text }: Source): MembershipChange {
  const { granted_roles, grantee_roles, is_grant = false } = statement;
  const options = is_grant ? /\bWITH(\s*,?\s*\w+\s+(OPTION|TRUE|FALSE))+/i : /\w+\s+OPTION\s+FOR\b/i;
  return {
    groups: findNodes(granted_roles, 'AccessPriv').map(({ priv_name }) => ({ rolename: priv_name })),
    members: findNodes(grantee_roles, 'RoleSpec'),
    isGrant: is_grant,
    options: statement.opt && options.exec(text)?.[0],
  };
}

function attributesIn(options: readonly Node[]): Partial<RoleAttributes> {
  return Object.fromEntries(
    findNodes(options, 'DefElem').flatMap(({ defname = '', arg }) =>
      defname in DEFAULT_ATTRIBUTES && arg && 'Boolean' in arg
        ? [[defname, arg.Boolean.boolval === true]]
        : [],
    ),
  );
}

function rolesInOption(options: readonly Node[], option: string): RoleSpec[] {
  const lists = findNodes(options, 'DefElem').filter(({ defname }) => defname === option);
  return findNodes(lists, 'RoleSpec');
}

/** Writes a role for a GRANT. A role without a name is a keyword, such as CURRENT_USER. */
function roleSql({ rolename, roletype = 'ROLESPEC_CURRENT_USER' }: RoleSpec): string {
  return rolename === undefined ? roletype.replace('ROLESPEC_', '') : identifier(rolename);
}

/** Writes an expression whose value is the role's name. */
function roleNameSql(role: RoleSpec): string {
  return role.rolename === undefined ? roleSql(role) : `${literal(role.rolename)}::name`;
}
