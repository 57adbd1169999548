import type { GrantRoleStmt, Node, RoleSpec } from 'libpg-query';
import { findNodes } from '../sql/parse.js';
import { identifier, literal } from '../sql/quote.js';
import type { Source } from '../sql/source.js';
import { block, NOTHING, raise, unlessDone, USE_A_PRIVATE_SERVER } from './plpgsql.js';
import { IS_OURS, type Roles } from './roles.js';

interface Membership {
  readonly groups: readonly RoleSpec[];
  readonly members: readonly RoleSpec[];
  readonly isGrant: boolean;
}

/** The repeatable and harmless form of a statement about roles. Undefined for any other statement. */
export function confineRoles(
  source: Source,
  node: Node,
  roles: Roles,
  isShared: boolean,
): string | undefined {
  const guarded = (membership: Membership, sql?: string) => changeMembership(membership, isShared, sql);

  if ('CreateRoleStmt' in node) {
    const { role: rolename = '', options = [] } = node.CreateRoleStmt;
    const self = [{ rolename }];
    const members = [...listed(options, 'rolemembers'), ...listed(options, 'adminmembers')];
    return block(`${roles.create(rolename, options, source)};
      ${guarded({ groups: listed(options, 'addroleto'), members: self, isGrant: true })}
      ${guarded({ groups: self, members, isGrant: true })}`);
  }
  if ('AlterRoleStmt' in node) {
    const { role = {}, options = [], action = 1 } = node.AlterRoleStmt;
    return block(`${roles.alter(role, options, source)};
      ${guarded({ groups: [role], members: listed(options, 'rolemembers'), isGrant: action > 0 })}`);
  }
  if ('GrantRoleStmt' in node) return block(guarded(membershipIn(node.GrantRoleStmt), source.text));
  if ('DropRoleStmt' in node) return NOTHING;
  if (isShared && 'DropOwnedStmt' in node) return unlessSharing(node.DropOwnedStmt.roles, source);
  if (isShared && 'ReassignOwnedStmt' in node) return unlessSharing(node.ReassignOwnedStmt.roles, source);
  return undefined;
}

/** On a shared server, only advisor's roles and the one that it connects as may gain or lose rights. */
function changeMembership(
  { groups, members, isGrant }: Membership,
  isShared: boolean,
  written?: string,
): string {
  if (groups.length === 0 || members.length === 0) return '';
  const [them, others] = [groups.map(sqlOf).join(), members.map(sqlOf).join()];
  const sql = `${written ?? (isGrant ? `GRANT ${them} TO ${others}` : `REVOKE ${them} FROM ${others}`)};`;
  if (!isShared) return sql;

  const mayChange = `${IS_OURS} OR (${String(isGrant)} AND rolname = session_user AND NOT rolsuper)`;
  const foreign = `SELECT FROM pg_roles WHERE rolname = ANY (${namesOf(members)}) AND NOT (${mayChange})`;
  const wouldChange = `EXISTS (SELECT FROM unnest(${namesOf(groups)}) AS g
    WHERE NOT rolsuper AND pg_has_role(rolname, g, 'MEMBER') <> ${String(isGrant)})`;
  const refusal = raise(
    'this would change the rights of a role that advisor did not make',
    USE_A_PRIVATE_SERVER,
  );
  const each =
    members.length > 1
      ? members.map((member) => changeMembership({ groups, members: [member], isGrant }, true))
      : [];
  return `IF EXISTS (${foreign} AND ${wouldChange}) THEN ${refusal}
    ELSIF EXISTS (${foreign}) THEN NULL; ${each.join('')}
    ELSE ${unlessDone(sql)} END IF;`;
}

/** DROP OWNED and REASSIGN OWNED also reach the databases and tablespaces that a role has rights to. */
function unlessSharing(owners: readonly Node[] | undefined, { text }: Source): string {
  const refusal = raise(
    'this role has rights outside the sandbox, which this would take away',
    USE_A_PRIVATE_SERVER,
  );
  return block(`IF EXISTS (
      SELECT FROM pg_shdepend s JOIN pg_roles r ON r.oid = s.refobjid
      WHERE s.dbid = 0 AND r.rolname = ANY (${namesOf(findNodes(owners, 'RoleSpec'))})
        AND s.objid <> (SELECT oid FROM pg_database WHERE datname = current_database())
    ) THEN ${refusal} END IF; ${text};`);
}

function membershipIn({ granted_roles, grantee_roles, is_grant = false }: GrantRoleStmt): Membership {
  const groups = findNodes(granted_roles, 'AccessPriv').map(({ priv_name }) => ({ rolename: priv_name }));
  return { groups, members: findNodes(grantee_roles, 'RoleSpec'), isGrant: is_grant };
}

function listed(options: readonly Node[], option: string): RoleSpec[] {
  return findNodes(
    findNodes(options, 'DefElem').filter(({ defname }) => defname === option),
    'RoleSpec',
  );
}

/** A role without a name is CURRENT_USER or the like. */
function sqlOf({ rolename, roletype = 'ROLESPEC_CURRENT_USER' }: RoleSpec): string {
  return rolename === undefined ? roletype.replace('ROLESPEC_', '') : identifier(rolename);
}

function namesOf(specs: readonly RoleSpec[]): string {
  const names = specs.map((spec) => (spec.rolename === undefined ? sqlOf(spec) : literal(spec.rolename)));
  return `ARRAY[${names.join()}]::name[]`;
}
