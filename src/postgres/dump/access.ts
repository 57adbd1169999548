// Writes who may see what: roles, memberships, owners, grants, and the settings that are stored for roles.
import { literal, printName } from '../../sql/index.js';
import { IS_SEARCH_SETTING, isReadByPolicy, STORED_SETTINGS, type StoredSetting } from '../catalog/roles.js';
import { USER_SCHEMA } from '../catalog/tables.js';
import { DATABASE_NAME, objectKey, type ObjectKind, type SchemaObject } from './object.js';
import { address, IS_USERS_RELATION, isUsers, type Address } from './rows.js';

export interface RoleOptions {
  /** A sandbox's own role. The SQL never names it, and gives what it has to whichever role applies the SQL. */
  readonly ownRole?: string;
  /** Whether each role can log in, for a sandbox, which creates every role without LOGIN. */
  readonly canLogIn?: ReadonlyMap<string, boolean>;
}

/** In these rows, every role is named as SQL quotes it, except in `word` and in a setting. */
export interface AccessRows {
  readonly roles: readonly RoleRow[];
  readonly memberships: readonly MembershipRow[];
  readonly privileges: readonly PrivilegeRow[];
  readonly defaultPrivileges: readonly DefaultPrivilegeRow[];
  readonly settings: readonly SettingRow[];
}

interface RoleRow {
  readonly address: Address;
  readonly name: string;
  readonly word: string;
  readonly canLogIn: boolean;
  readonly attributes: string;
  readonly ownsDatabase: boolean;
}

interface MembershipRow {
  readonly group: string;
  readonly member: string;
  readonly options: string;
}

/** How one role's privileges differ from those that a new object gives it. */
interface PrivilegeChange {
  readonly grantee: string;
  readonly revoked?: readonly string[];
  readonly granted?: readonly string[];
  /** The privileges that are granted WITH GRANT OPTION. */
  readonly grantable?: readonly string[];
}

interface PrivilegeRow extends PrivilegeChange {
  readonly address: Address;
  /** The object as GRANT names it, such as `TABLE public.notes`. */
  readonly target: string;
  readonly column?: string;
}

interface DefaultPrivilegeRow extends PrivilegeChange {
  readonly creator: string;
  readonly schema?: string;
  readonly target: string;
}

interface SettingRow extends Pick<StoredSetting, 'name' | 'value' | 'isServerWide'> {
  readonly role?: string;
  readonly isForPolicy: boolean;
}

const ROLES = `
  SELECT ${address('pg_authid', 'oid')} AS address, quote_ident(rolname) AS name, rolname AS word, rolcanlogin AS "canLogIn",
    concat(CASE WHEN rolsuper THEN ' SUPERUSER' END, CASE WHEN rolbypassrls THEN ' BYPASSRLS' END,
      CASE WHEN NOT rolinherit THEN ' NOINHERIT' END) AS attributes,
    oid = (SELECT datdba FROM pg_database WHERE datname = current_database()) AS "ownsDatabase"
  FROM pg_roles WHERE rolname !~ '^pg_'`;

/**
 * A membership has had options of its own since Postgres 16. They are written only where they differ from what a plain
 * GRANT gives, so that older servers can apply the rest. A superuser needs no membership, and of the predefined roles
 * only pg_read_all_data changes what a search may read.
 */
const MEMBERSHIPS = `
  SELECT roleid::regrole::text AS "group", member::regrole::text AS member,
    concat_ws(', ', CASE WHEN inherits <> rolinherit THEN 'INHERIT ' || upper(inherits::text) END, CASE WHEN NOT can_set THEN 'SET FALSE' END) AS options
  FROM (
    SELECT roleid, member, rolinherit, bool_or(coalesce((to_jsonb(m) ->> 'inherit_option')::boolean, rolinherit)) AS inherits,
      bool_or(coalesce((to_jsonb(m) ->> 'set_option')::boolean, true)) AS can_set
    FROM pg_auth_members m JOIN pg_roles r ON r.oid = member
    WHERE NOT rolsuper AND rolname !~ '^pg_' AND pg_get_userbyid(roleid) !~ '^pg_(?!read_all_data$)' GROUP BY 1, 2, 3) AS merged
  WHERE inherits OR can_set`;

/**
 * Selects a `PrivilegeChange` for each role whose privileges differ between the ACLs `acl` and `initial`. MAINTAIN is
 * left out, because no search needs it and servers before Postgres 17 do not know it.
 */
const PRIVILEGE_CHANGES = `LATERAL (
  SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee,
    array_agg(privilege ORDER BY privilege) FILTER (WHERE NOT has) AS revoked,
    array_agg(privilege ORDER BY privilege) FILTER (WHERE has AND NOT is_grantable) AS granted,
    array_agg(privilege ORDER BY privilege) FILTER (WHERE is_grantable) AS grantable
  FROM (
    SELECT grantee, privilege_type COLLATE "C" AS privilege, bool_or(is_present) AS has, bool_or(is_grantable) AS is_grantable
    FROM (SELECT *, true AS is_present FROM aclexplode(nullif(acl, '{}'))
      UNION ALL SELECT *, false FROM aclexplode(nullif(initial, '{}'))) AS entries
    WHERE privilege_type <> 'MAINTAIN' GROUP BY 1, 2
    HAVING bool_or(is_grantable) OR bool_and(is_present) OR NOT bool_or(is_present)) AS differences
  GROUP BY differences.grantee) AS changes`;

/** An identity column's sequence is not an object of its own, but it may have grants. */
const PRIVILEGES = `
  SELECT address, target, "column", changes.* FROM (
    SELECT ${address('pg_class', 'c.oid')} AS address,
      CASE relkind WHEN 'S' THEN 'SEQUENCE ' ELSE 'TABLE ' END || c.oid::regclass::text AS target, NULL::text AS "column",
      relacl AS acl, acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner) AS initial
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relacl IS NOT NULL AND ${USER_SCHEMA}
    UNION ALL SELECT ${address('pg_class', 'c.oid')}, 'TABLE ' || c.oid::regclass::text, quote_ident(attname), attacl, NULL
    FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE attacl IS NOT NULL AND NOT attisdropped AND ${IS_USERS_RELATION}
    UNION ALL SELECT ${address('pg_proc', 'p.oid')}, 'ROUTINE ' || p.oid::regprocedure::text, NULL, proacl, acldefault('f', proowner)
    FROM pg_proc p WHERE proacl IS NOT NULL AND ${isUsers('pg_proc', 'p.oid', 'pronamespace')}
    UNION ALL SELECT ${address('pg_namespace', 'n.oid')}, 'SCHEMA ' || quote_ident(nspname), NULL, coalesce(nspacl, acldefault('n', nspowner)),
      acldefault('n', nspowner) || ARRAY(SELECT makeaclitem(0, nspowner, 'USAGE', false) WHERE nspname = 'public')
    FROM pg_namespace n WHERE ${USER_SCHEMA}) AS objects, ${PRIVILEGE_CHANGES}`;

const DEFAULT_PRIVILEGES = `
  SELECT creator, schema, target, changes.* FROM (
    SELECT defaclrole::regrole::text AS creator, nullif(defaclnamespace, 0)::regnamespace::text AS schema, defaclacl AS acl,
      CASE defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' WHEN 'f' THEN 'ROUTINES' ELSE 'SCHEMAS' END AS target,
      CASE defaclnamespace WHEN 0 THEN acldefault(lower(defaclobjtype::text)::"char", defaclrole) END AS initial
    FROM pg_default_acl WHERE defaclobjtype IN ('r', 'S', 'f', 'n')) AS defaults, ${PRIVILEGE_CHANGES}`;

const SETTINGS = `
  SELECT role, "isServerWide", name, value, NOT ${IS_SEARCH_SETTING} AS "isForPolicy"
  FROM (${STORED_SETTINGS}) AS stored WHERE ${IS_SEARCH_SETTING} OR ${isReadByPolicy()}`;

export const ACCESS_QUERIES: Record<keyof AccessRows, string> = {
  roles: ROLES,
  memberships: MEMBERSHIPS,
  privileges: PRIVILEGES,
  defaultPrivileges: DEFAULT_PRIVILEGES,
  settings: SETTINGS,
};

/** Every server has this role. Its one member is the database's owner. */
const DATABASE_OWNER = 'pg_database_owner';
const DATABASE_OWNER_ADDRESS = 'pg_authid:6171';

const roleKey = (name: string) => objectKey('role', name);

/** Turns the rows about access into objects, and leaves out the sandbox's own role. */
export class AccessWriter {
  /** The quoted name of the sandbox's own role. */
  private readonly own: string | undefined;

  constructor(
    private readonly rows: AccessRows,
    private readonly options: RoleOptions,
  ) {
    this.own = rows.roles.find(({ word }) => word === options.ownRole)?.name;
  }

  /** Returns the roles, by address. */
  roles(): Map<Address, SchemaObject> {
    const roles = new Map<Address, SchemaObject>();
    for (const { address, name, word, attributes, ...role } of this.rows.roles) {
      if (name === this.own) continue;
      const canLogIn = this.options.canLogIn?.get(word) ?? role.canLogIn;
      const sql = `CREATE ROLE ${name}${canLogIn ? ' LOGIN' : ''}${attributes};`;
      roles.set(address, { ...this.create('role', name, sql, []), words: [word], canLogIn });
      if (!role.ownsDatabase) continue;
      const handOver = `ALTER DATABASE ${DATABASE_NAME} OWNER TO ${name};`;
      roles.set(DATABASE_OWNER_ADDRESS, {
        ...this.create('role', DATABASE_OWNER, handOver, [name]),
        words: [DATABASE_OWNER],
      });
    }
    return roles;
  }

  memberships(): SchemaObject[] {
    return this.rows.memberships
      .filter(({ group, member }) => group !== this.own && member !== this.own)
      .map(({ group, member, options }) => {
        const sql = `GRANT ${group} TO ${member}${options && ` WITH ${options}`};`;
        return this.create('membership', `${member} in ${group}`, sql, [group], roleKey(member));
      });
  }

  owner(object: SchemaObject, keyword: string, owner: string): SchemaObject[] {
    if (owner === this.own) return [];
    const sql = `ALTER ${keyword} ${object.name} OWNER TO ${owner};`;
    const kind = object.kind === 'schema' ? 'schema owner' : 'owner';
    return [this.create(kind, `of ${object.key}`, sql, [owner], object.key)];
  }

  /** `findObject` returns the object that creates what is at an address. */
  grants(findObject: (address: Address) => SchemaObject | undefined): SchemaObject[] {
    return this.rows.privileges.flatMap((row) => {
      const { address, target, column, grantee } = row;
      const object = findObject(address);
      if (!object || object.kind === 'extension' || grantee === this.own) return [];
      const kind = object.kind === 'schema' ? 'schema grant' : column ? 'column grant' : 'grant';
      const name = `on ${target}${column ? ` (${column})` : ''} to ${grantee}`;
      const sql = privilegeStatements(row, target, column).join('\n');
      return this.create(kind, name, sql, [grantee], object.key);
    });
  }

  defaultPrivileges(): SchemaObject[] {
    return this.rows.defaultPrivileges.flatMap((row) => {
      const { creator, schema, target, grantee } = row;
      if (grantee === this.own) return [];
      const isOwn = creator === this.own;
      const scope = `${isOwn ? '' : ` FOR ROLE ${creator}`}${schema ? ` IN SCHEMA ${schema}` : ''}`;
      const sql = privilegeStatements(row, target).map((each) => `ALTER DEFAULT PRIVILEGES${scope} ${each}`);
      const object = this.create('default privileges', `on ${target}${scope} to ${grantee}`, sql.join('\n'), [
        creator,
        grantee,
      ]);
      const impliedBy = [isOwn ? [] : roleKey(creator), schema ? objectKey('schema', schema) : []].flat();
      return { ...object, impliedBy };
    });
  }

  settings(): SchemaObject[] {
    const rolesByWord = new Map(this.rows.roles.map(({ word, name }) => [word, name]));
    return this.rows.settings.flatMap(({ role: word, isServerWide, name, value, isForPolicy }) => {
      const role = word === undefined ? undefined : rolesByWord.get(word);
      if (word !== undefined && role === undefined) return [];
      const isForAll = role === undefined || role === this.own;
      const holder = settingHolder(role !== undefined && isForAll ? 'CURRENT_USER' : role, isServerWide);
      const sql = `ALTER ${holder} SET ${settingName(name)} = ${settingValue(name, value)};`;
      const kind = isServerWide ? 'server setting' : 'setting';
      const object = this.create(
        kind,
        `${name} for ${holder}`,
        sql,
        [],
        isForAll ? undefined : roleKey(role),
      );
      return { ...object, ...(isForAll && { impliedBy: [] }), ...(isForPolicy && { policySetting: name }) };
    });
  }

  private create(
    kind: ObjectKind,
    name: string,
    sql: string,
    roles: readonly string[],
    partOf?: string,
  ): SchemaObject {
    const needs = roles.filter((role) => role !== this.own && role !== 'PUBLIC').map(roleKey);
    const object = { key: objectKey(kind, name), kind, name, sql, needs };
    return partOf === undefined ? object : { ...object, needs: [partOf, ...needs], partOf };
  }
}

function privilegeStatements(change: PrivilegeChange, target: string, column?: string): string[] {
  const { grantee, revoked, granted, grantable } = change;
  const on = (privileges: readonly string[]) =>
    `${privileges.map((privilege) => (column ? `${privilege} (${column})` : privilege)).join(', ')} ON ${target}`;
  return [
    revoked ? `REVOKE ${on(revoked)} FROM ${grantee};` : [],
    granted ? `GRANT ${on(granted)} TO ${grantee};` : [],
    grantable ? `GRANT ${on(grantable)} TO ${grantee} WITH GRANT OPTION;` : [],
  ].flat();
}

function settingHolder(role: string | undefined, isServerWide: boolean): string {
  if (isServerWide) return `ROLE ${role ?? 'ALL'}`;
  return role === undefined ? `DATABASE ${DATABASE_NAME}` : `ROLE ${role} IN DATABASE ${DATABASE_NAME}`;
}

function settingName(name: string): string {
  return name.split('.').map(printName).join('.');
}

/** Postgres stores a search path as one list of quoted names, and would read that list back as a single name. */
function settingValue(name: string, value: string): string {
  if (name !== 'search_path') return literal(value);
  const items = [...value.matchAll(/"((?:[^"]|"")*)"|[^\s,]+/g)];
  return (
    items.map(([item, quoted]) => literal(quoted?.replaceAll('""', '"') ?? item.toLowerCase())).join(', ') ||
    "''"
  );
}
