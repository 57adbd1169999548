// Creates a schema's roles in a sandbox. Roles belong to the whole server, so a role is created only if it is missing,
// can never log in, and gets a comment that marks it as advisor's. On a shared server it is never a superuser, and
// the last run to use it drops it.
import type { AlterRoleSetStmt, Node } from 'libpg-query';
import { AdvisorError } from '../../core/index.js';
import { findNodes, identifier, literal, positionAt, readConstant, type Source } from '../../sql/index.js';
import {
  ALLOW_ROLE_CLEANUP,
  BLOCK_ROLE_CLEANUP,
  IS_ADVISOR_ROLE,
  ROLE_COMMENT,
} from '../cleanup/shared-server.js';
import { PostgresError } from '../protocol.js';
import type { Database } from '../sandbox/database.js';
import { EMPTY_BLOCK, ignoreDuplicates, plpgsqlBlock, USE_A_PRIVATE_SERVER } from './do-block.js';

/** The attributes that decide which rows a role may see, with Postgres's defaults. */
export const DEFAULT_ATTRIBUTES = { superuser: false, bypassrls: false, inherit: true };
export type RoleAttributes = typeof DEFAULT_ATTRIBUTES;

interface WantedRole {
  readonly attributes: Partial<RoleAttributes>;
  /** The last statement that set an attribute. A stand-in role has none. */
  readonly source?: Source;
}

/** The values that ALTER ROLE ... SET gave one setting of one role, without and with IN DATABASE. */
interface DeclaredValues {
  serverWide?: string;
  inDatabase?: string;
}

/** A role as it is on a shared server. */
interface ExistingRole {
  readonly name: string;
  readonly attributes: RoleAttributes;
  /** Whether advisor created it, in this run or another. */
  readonly isOurs: boolean;
  /** Whether another database depends on it. */
  readonly isInUse: boolean;
  /** The roles that it is a member of and that have rights in this database. */
  readonly groups: readonly string[];
}

/** Together with BYPASSRLS, membership in these lets a role read and write the same rows as a superuser. */
const ALL_DATA_ROLES = 'pg_read_all_data, pg_write_all_data';

const LOGIN_TEST = /\(SELECT rolcanlogin FROM pg_roles WHERE rolname = '((?:[^']|'')*)'\)/g;

const EXISTING_ROLES = `
  WITH used AS (SELECT refobjid AS role, datname = current_database() AS here, classid = 'pg_default_acl'::regclass AS is_default
                FROM pg_shdepend JOIN pg_database d ON d.oid = dbid)
  SELECT rolname AS name, ${IS_ADVISOR_ROLE} AS "isOurs",
    json_build_object('superuser', rolsuper, 'bypassrls', rolbypassrls, 'inherit', rolinherit) AS attributes,
    oid IN (SELECT role FROM used WHERE NOT here) AS "isInUse",
    ARRAY(SELECT pg_get_userbyid(roleid)::text FROM pg_auth_members
          WHERE member = pg_roles.oid AND roleid IN (SELECT role FROM used WHERE here AND NOT is_default)) AS groups
  FROM pg_roles WHERE rolname = ANY ($1) AND rolname <> session_user`;

/** Call this before the user's scripts, and `finishRoleChanges` after them. In between, no other run drops a role. */
export async function beginRoleChanges(database: Database): Promise<SchemaRoles> {
  const { isShared } = database.host;
  if (isShared) await database.query(BLOCK_ROLE_CLEANUP);
  return new SchemaRoles(isShared);
}

/**
 * On a shared server, gives each role the attributes that the scripts ended with.
 *
 * @throws AdvisorError if a role cannot be changed, and as it is would see other rows than in production.
 */
export async function finishRoleChanges(database: Database, roles: SchemaRoles): Promise<void> {
  if (!roles.isShared) return;
  if (roles.wanted.size > 0) {
    // A script may have ended with one of these roles still set.
    await database.resetSession();
    for (const role of await database.query<ExistingRole>(EXISTING_ROLES, [[...roles.wanted.keys()]])) {
      await reconcileRole(database, role, roles);
    }
  }
  await database.query(ALLOW_ROLE_CLEANUP);
}

/** Records what a schema asks of its roles. Each method returns the SQL to run in place of the user's. */
export class SchemaRoles {
  /**
   * The attributes that each role should end up with. On a shared server they are applied only at the end, because
   * replaying a role's history would change it under the other runs that are using it.
   */
  readonly wanted = new Map<string, WantedRole>();
  readonly memberships: { readonly group: string; readonly member: string }[] = [];
  readonly declared = new DeclaredRoles();

  constructor(readonly isShared: boolean) {}

  createSql(name: string, given: Partial<RoleAttributes>, source: Source): string {
    const attributes = { ...DEFAULT_ATTRIBUTES, ...given };
    const create = createIfMissingSql(name, this.isShared ? withoutSuperuser(attributes) : attributes);
    return plpgsqlBlock(`${create} ${this.alterSql(name, attributes, source)};`);
  }

  alterSql(name: string, changed: Partial<RoleAttributes>, source: Source): string {
    if (Object.keys(changed).length === 0) return EMPTY_BLOCK;
    if (this.isShared) {
      this.wanted.set(name, { attributes: { ...this.wanted.get(name)?.attributes, ...changed }, source });
      return EMPTY_BLOCK;
    }
    const alter = `ALTER ROLE ${identifier(name)} ${attributesSql(changed)};`;
    return plpgsqlBlock(`IF session_user <> ${literal(name)} THEN ${alter} END IF;`);
  }

  /** Creates a stand-in, with the default attributes, for a role that the schema uses but never creates. */
  standInSql(name: string): string {
    if (this.isShared && !this.wanted.has(name)) this.wanted.set(name, { attributes: DEFAULT_ATTRIBUTES });
    return plpgsqlBlock(createIfMissingSql(name, DEFAULT_ATTRIBUTES));
  }
}

/**
 * What a schema says about its roles that the sandbox's catalog cannot show, because the sandbox creates every
 * role without LOGIN, and confines every ALTER ROLE ... SET to its own database.
 */
export class DeclaredRoles {
  readonly canLogIn = new Map<string, boolean>();
  /** The values are keyed by role, and then by setting. */
  readonly settings = new Map<string, Map<string, DeclaredValues>>();

  /** Must be given each statement as the user wrote it, before it is rewritten. */
  record(node: Node): void {
    if ('CreateRoleStmt' in node) {
      const { role = '', stmt_type, options } = node.CreateRoleStmt;
      this.canLogIn.set(role, loginOption(options) ?? stmt_type === 'ROLESTMT_USER');
    } else if ('AlterRoleStmt' in node) {
      const { role, options } = node.AlterRoleStmt;
      const canLogIn = loginOption(options);
      if (role?.rolename && canLogIn !== undefined) this.canLogIn.set(role.rolename, canLogIn);
    } else if ('AlterRoleSetStmt' in node) {
      this.recordSetting(node.AlterRoleSetStmt);
    }
  }

  /**
   * A migration from `advisor generate` asks whether a role can log in, to choose where a setting goes.
   * This replaces the question with the schema's answer, so that it takes the same branch here as in production.
   */
  withDeclaredLogins(sql: string): string {
    return sql.replace(LOGIN_TEST, (test, name: string) =>
      this.canLogIn.get(name.replaceAll("''", "'")) ? 'true' : test,
    );
  }

  /** An undefined value stands for RESET. */
  recordValue(role: string, name: string, level: keyof DeclaredValues, value: string | undefined): void {
    const own = this.settings.get(role) ?? new Map<string, DeclaredValues>();
    this.settings.set(role, own.set(name, { ...own.get(name), [level]: value }));
  }

  private recordSetting({ role, database, setstmt = {} }: AlterRoleSetStmt): void {
    if (!role?.rolename) return;
    const known = this.settings.get(role.rolename)?.keys() ?? [];
    const constants = findNodes(setstmt.args, 'A_Const').map((each) => readConstant(each).value);
    const value = setstmt.kind === 'VAR_SET_VALUE' ? constants.join(', ') : undefined;
    const names = setstmt.kind === 'VAR_RESET_ALL' ? [...known] : [setstmt.name?.toLowerCase() ?? ''];
    for (const name of names) {
      this.recordValue(role.rolename, name, database === undefined ? 'serverWide' : 'inDatabase', value);
    }
  }
}

/**
 * Returns SQL that turns a role into one of advisor's. It is for a role that the open transaction created in a way
 * that could not be rewritten, such as with dynamic SQL.
 */
export function adoptRole(name: string): string {
  const role = identifier(name);
  // Postgres lets only a role that has one of these attributes name it in ALTER ROLE, even to turn it off.
  const removals = ['createdb', 'createrole', 'replication'].map(
    (attribute) => `IF made.rol${attribute} THEN ALTER ROLE ${role} NO${attribute}; END IF;`,
  );
  return `DO ${literal(`DECLARE made record; BEGIN
    SELECT *, ${IS_ADVISOR_ROLE} AS is_ours INTO made FROM pg_catalog.pg_roles WHERE rolname = ${literal(name)};
    IF NOT made.is_ours THEN
      ALTER ROLE ${role} NOLOGIN PASSWORD NULL; COMMENT ON ROLE ${role} IS ${literal(ROLE_COMMENT)};
    END IF;
    IF made.rolsuper THEN
      ALTER ROLE ${role} ${attributesSql(withoutSuperuser({ superuser: true }))}; GRANT ${ALL_DATA_ROLES} TO ${role};
    END IF;
    ${removals.join('\n')}
    ${pinRoleSql(name)};
  END`)}`;
}

async function reconcileRole(database: Database, role: ExistingRole, roles: SchemaRoles): Promise<void> {
  const { name, isOurs } = role;
  const { attributes = {}, source } = roles.wanted.get(name) ?? {};
  const refuse = (message: string, help = USE_A_PRIVATE_SERVER) =>
    new AdvisorError(`the server's role ${name} ${message}`, {
      position: source && positionAt(source, 0),
      help,
    });
  const alter = async (sql: string, goal: string) => {
    try {
      // Without the flush, the commit guard would count this change against the next transaction.
      await database.send({ text: `${sql}; SELECT pg_stat_force_next_flush()`, isUnchecked: true });
    } catch (error) {
      throw error instanceof PostgresError ? refuse(`cannot be made ${goal}: ${error.message}`) : error;
    }
  };

  if (isOurs) {
    const stale = role.groups.find(
      (each) => !roles.memberships.some(({ group, member }) => group === each && member === name),
    );
    if (stale) {
      const help = `REVOKE ${identifier(stale)} FROM ${identifier(name)} there, or ${USE_A_PRIVATE_SERVER}`;
      throw refuse(`is a member of ${stale}, which no plain statement of this schema makes it`, help);
    }
    await database.query(pinRoleSql(name));
    if (attributes.superuser) {
      await alter(
        plpgsqlBlock(ignoreDuplicates(`GRANT ${ALL_DATA_ROLES} TO ${identifier(name)};`)),
        'to read every table',
      );
    }
  }

  const changes = changedAttributesSql(role.attributes, isOurs ? withoutSuperuser(attributes) : attributes);
  if (changes && isOurs && !role.isInUse) {
    await alter(`ALTER ROLE ${identifier(name)} ${changes}`, changes);
  } else if ((source ?? isOurs) && changesVisibleRows(role, attributes)) {
    const why = isOurs ? 'another database is using it' : 'advisor did not make it';
    throw refuse(`would have to become ${changes}, but ${why}`);
  }
}

/** Attributes that stay the same are left out, because only a superuser may even write NOSUPERUSER. */
function changedAttributesSql(present: RoleAttributes, wanted: Partial<RoleAttributes>): string {
  const changed = Object.entries(wanted).filter(([name, on]) => present[name as keyof RoleAttributes] !== on);
  return attributesSql(Object.fromEntries(changed));
}

function changesVisibleRows(
  { attributes: present, groups }: ExistingRole,
  changes: Partial<RoleAttributes>,
): boolean {
  const wanted = { ...present, ...changes };
  const bypasses = ({ superuser, bypassrls }: RoleAttributes) => superuser || bypassrls;
  return bypasses(present) !== bypasses(wanted) || (groups.length > 0 && present.inherit !== wanted.inherit);
}

function attributesSql(attributes: Partial<RoleAttributes>): string {
  return Object.entries(attributes)
    .map(([name, on]) => `${on ? '' : 'NO'}${name.toUpperCase()}`)
    .join(' ');
}

function withoutSuperuser(attributes: Partial<RoleAttributes>): Partial<RoleAttributes> {
  return attributes.superuser ? { superuser: false, bypassrls: true, inherit: true } : attributes;
}

/**
 * Makes this database and its copies depend on a role, so that Postgres lets nobody drop the role while they
 * exist. The grant itself gives nothing, since everyone may use a type.
 */
function pinRoleSql(name: string): string {
  return `ALTER DEFAULT PRIVILEGES GRANT USAGE ON TYPES TO ${identifier(name)}`;
}

function createIfMissingSql(name: string, attributes: Partial<RoleAttributes>): string {
  const role = identifier(name);
  // Unless it is a superuser, advisor's own role must be a member in order to act as the role or give it a table.
  const create = `CREATE ROLE ${role} ${attributesSql(attributes)}; COMMENT ON ROLE ${role} IS ${literal(ROLE_COMMENT)};
    IF current_setting('is_superuser') = 'off' THEN GRANT ${role} TO SESSION_USER; END IF;`;
  return `IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = ${literal(name)}) THEN ${ignoreDuplicates(create)} END IF;`;
}

function loginOption(options: readonly Node[] | undefined): boolean | undefined {
  const arg = findNodes(options, 'DefElem').find(({ defname }) => defname === 'canlogin')?.arg;
  return arg && 'Boolean' in arg ? arg.Boolean.boolval === true : undefined;
}
