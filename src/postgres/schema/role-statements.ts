import type { GrantRoleStmt, Node, RoleSpec } from 'libpg-query';
import { findNodes, identifier, literal, type Source } from '../../sql/index.js';
import { IS_ADVISOR_ROLE } from '../cleanup/shared-server.js';
import { block, NOTHING, unlessDone } from './plpgsql.js';
import { DEFAULT_ATTRIBUTES, type Attributes, type SchemaRoles } from './roles.js';

interface Membership {
  readonly groups: readonly RoleSpec[];
  readonly members: readonly RoleSpec[];
  readonly isGrant: boolean;
  /** Such as WITH INHERIT FALSE, or for a REVOKE, ADMIN OPTION FOR. */
  readonly options?: string;
}

/** The repeatable and harmless form of a statement about roles. Undefined where it can run as it is. */
export function confineRoles(source: Source, node: Node, roles: SchemaRoles): string | undefined {
  if ('CreateRoleStmt' in node) {
    const { role: rolename = '', options = [] } = node.CreateRoleStmt;
    const members = [...listed(options, 'rolemembers'), ...listed(options, 'adminmembers')];
    return block(`${roles.create(rolename, attributesIn(options), source)};
      ${change(roles, { groups: listed(options, 'addroleto'), members: [{ rolename }], isGrant: true })}
      ${change(roles, { groups: [{ rolename }], members, isGrant: true })}`);
  }
  if ('AlterRoleStmt' in node) {
    const { role = {}, options = [], action = 1 } = node.AlterRoleStmt;
    return block(`${role.rolename ? roles.alter(role.rolename, attributesIn(options), source) : NOTHING};
      ${change(roles, { groups: [role], members: listed(options, 'rolemembers'), isGrant: action > 0 })}`);
  }
  if (!roles.isShared) return undefined;
  if ('GrantRoleStmt' in node) return block(change(roles, membershipIn(node.GrantRoleStmt, source)));
  if ('DropRoleStmt' in node) return NOTHING;
  return undefined;
}

function change(roles: SchemaRoles, { groups, members, isGrant, options = '' }: Membership): string {
  const statements = [];
  for (const group of groups) {
    for (const member of members) {
      const sql = isGrant
        ? `GRANT ${sqlOf(group)} TO ${sqlOf(member)} ${options};`
        : `REVOKE ${options} ${sqlOf(group)} FROM ${sqlOf(member)};`;
      statements.push(roles.isShared ? unlessInPlace(sql, group, member, isGrant) : sql);
      if (isGrant) roles.memberships.push({ group: group.rolename ?? '', member: member.rolename ?? '' });
    }
  }
  return statements.join('\n');
}

/** Leaves out a change that is in place already. The role that advisor connects as never leaves one of advisor's. */
function unlessInPlace(sql: string, group: RoleSpec, member: RoleSpec, isGrant: boolean): string {
  const [groupName, memberName] = [nameOf(group), nameOf(member)];
  const isOurs = (name: string) =>
    `EXISTS (SELECT FROM pg_roles WHERE rolname = ${name} AND ${IS_ADVISOR_ROLE})`;
  return `IF ${isOurs(memberName)} THEN ${unlessDone(sql)}
    ELSIF ${memberName} = session_user AND ${isOurs(groupName)} THEN ${isGrant ? unlessDone(sql) : ''}
    ELSIF pg_has_role(${memberName}, ${groupName}, 'MEMBER') <> ${String(isGrant)} THEN ${sql}
    END IF;`;
}

function membershipIn(statement: GrantRoleStmt, { text }: Source): Membership {
  const { granted_roles, grantee_roles, is_grant = false } = statement;
  const options = is_grant ? /\bWITH(\s*,?\s*\w+\s+(OPTION|TRUE|FALSE))+/i : /\w+\s+OPTION\s+FOR\b/i;
  return {
    groups: findNodes(granted_roles, 'AccessPriv').map(({ priv_name }) => ({ rolename: priv_name })),
    members: findNodes(grantee_roles, 'RoleSpec'),
    isGrant: is_grant,
    options: statement.opt && options.exec(text)?.[0],
  };
}

function attributesIn(options: readonly Node[]): Partial<Attributes> {
  return Object.fromEntries(
    findNodes(options, 'DefElem').flatMap(({ defname = '', arg }) =>
      defname in DEFAULT_ATTRIBUTES && arg && 'Boolean' in arg
        ? [[defname, arg.Boolean.boolval === true]]
        : [],
    ),
  );
}

function listed(options: readonly Node[], option: string): RoleSpec[] {
  const lists = findNodes(options, 'DefElem').filter(({ defname }) => defname === option);
  return findNodes(lists, 'RoleSpec');
}

/** A role without a name is CURRENT_USER or the like. */
function sqlOf({ rolename, roletype = 'ROLESPEC_CURRENT_USER' }: RoleSpec): string {
  return rolename === undefined ? roletype.replace('ROLESPEC_', '') : identifier(rolename);
}

function nameOf(role: RoleSpec): string {
  return role.rolename === undefined ? sqlOf(role) : `${literal(role.rolename)}::name`;
}
