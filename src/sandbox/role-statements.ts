import type { GrantRoleStmt, Node, RoleSpec } from 'libpg-query';
import { findNodes } from '../sql/parse.js';
import { identifier, literal } from '../sql/quote.js';
import type { Source } from '../sql/source.js';
import { block, NOTHING, raise, unlessDone, USE_A_PRIVATE_SERVER } from './plpgsql.js';
import { DEFAULT_ATTRIBUTES, IS_OURS, type Attributes, type Roles } from './roles.js';

interface Membership {
  readonly groups: readonly RoleSpec[];
  readonly members: readonly RoleSpec[];
  readonly isGrant: boolean;
  /** Such as WITH INHERIT FALSE, or for a REVOKE, ADMIN OPTION FOR. */
  readonly options?: string;
}

/** The repeatable and harmless form of a statement about roles. Undefined where it can run as it is. */
export function confineRoles(source: Source, node: Node, roles: Roles): string | undefined {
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
  if ('DropOwnedStmt' in node) return unlessOwningMore(node.DropOwnedStmt.roles, source);
  if ('ReassignOwnedStmt' in node) return unlessOwningMore(node.ReassignOwnedStmt.roles, source);
  return undefined;
}

function change(roles: Roles, { groups, members, isGrant, options = '' }: Membership): string {
  const statements = [];
  for (const group of groups) {
    for (const member of members) {
      const sql = isGrant
        ? `GRANT ${sqlOf(group)} TO ${sqlOf(member)} ${options};`
        : `REVOKE ${options} ${sqlOf(group)} FROM ${sqlOf(member)};`;
      statements.push(roles.isShared ? unlessForeign(sql, group, member, isGrant) : sql);
      if (isGrant) roles.memberships.push({ group: group.rolename ?? '', member: member.rolename ?? '' });
    }
  }
  return statements.join('\n');
}

/** Only advisor's roles may gain or lose rights. The role that it connects as may join one of them. */
function unlessForeign(sql: string, group: RoleSpec, member: RoleSpec, isGrant: boolean): string {
  const [groupName, memberName] = [nameOf(group), nameOf(member)];
  const isOurs = (name: string) => `EXISTS (SELECT FROM pg_roles WHERE rolname = ${name} AND ${IS_OURS})`;
  const refusal = raise(
    'this would change the rights of a role that advisor did not make',
    USE_A_PRIVATE_SERVER,
  );
  return `IF ${isOurs(memberName)} THEN ${unlessDone(sql)}
    ELSIF ${memberName} = session_user AND ${isOurs(groupName)} THEN ${isGrant ? unlessDone(sql) : ''}
    ELSIF pg_has_role(${memberName}, ${groupName}, 'MEMBER') <> ${String(isGrant)} THEN ${refusal}
    END IF;`;
}

/** DROP OWNED and REASSIGN OWNED also reach the databases and tablespaces that a role has rights to. */
function unlessOwningMore(owners: readonly Node[] | undefined, { text }: Source): string {
  const refusal = raise(
    'this role has rights outside the sandbox, which this would take away',
    USE_A_PRIVATE_SERVER,
  );
  return block(`IF EXISTS (
      SELECT FROM pg_shdepend s JOIN pg_roles r ON r.oid = s.refobjid
      WHERE s.dbid = 0 AND r.rolname IN (${findNodes(owners, 'RoleSpec').map(nameOf).join()})
        AND s.objid <> (SELECT oid FROM pg_database WHERE datname = current_database())
    ) THEN ${refusal} END IF; ${text};`);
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
