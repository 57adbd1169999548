// Reads which roles can log in, and the settings that are stored for roles and databases.
import { METHOD_PATTERN } from '../../core/index.js';
import type { DeclaredRoles, SchemaRoles } from '../schema/roles.js';
import type { Session } from '../session.js';

export interface RoleLogin {
  readonly name: string;
  /** Undefined for a role that the schema uses but never creates. */
  readonly canLogIn: boolean | undefined;
  /** The roles that this one is a direct member of, and may SET ROLE to. */
  readonly groups: readonly string[];
}

/** A value that ALTER DATABASE ... SET or ALTER ROLE ... SET stored. */
export interface StoredSetting {
  /** Null if the value is for every role. */
  readonly role: string | null;
  /** Whether `role` is the one that was logged in when the settings were read. */
  readonly isLoginRole: boolean;
  /** Whether the value holds in every database, and not in this one alone. */
  readonly isServerWide: boolean;
  readonly name: string;
  readonly value: string;
}

/** A session, with the name of the role that is logged in. */
type UserSession = Session & { readonly user: string };

/** The role that PostgREST logs in as, on Supabase and by PostgREST's own convention. */
export const AUTHENTICATOR = 'authenticator';
const SUPABASE_API_ROLES = ['anon', 'authenticated', 'service_role'];

/** `set_option` came in Postgres 16. Before that, every member of a role could SET ROLE to it. */
export const ROLE_LOGINS = `
  SELECT rolname AS name, rolcanlogin AS "canLogIn",
    ARRAY(SELECT pg_get_userbyid(roleid)::text FROM pg_auth_members m
          WHERE member = r.oid AND to_jsonb(m) ->> 'set_option' IS DISTINCT FROM 'false') AS groups
  FROM pg_roles r WHERE rolname !~ '^pg_' ORDER BY 1`;

/** The stored settings that can apply in the current database. Later rows override earlier ones. */
export const STORED_SETTINGS = `
  SELECT rolname AS role, coalesce(rolname = session_user, false) AS "isLoginRole", setdatabase = 0 AS "isServerWide",
    lower(split_part(setting, '=', 1)) AS name, substr(setting, strpos(setting, '=') + 1) AS value
  FROM pg_db_role_setting s LEFT JOIN pg_roles r ON r.oid = s.setrole, unnest(setconfig) AS setting
  WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
  ORDER BY setrole <> 0, setdatabase <> 0`;

/** A condition on a stored setting's `name` that holds if it affects a plan. Others may name libraries, files or secrets. */
export const IS_SEARCH_SETTING = `(name IN ('search_path', 'row_security', 'work_mem', 'hash_mem_multiplier')
  OR name IN (SELECT name FROM pg_settings WHERE category LIKE 'Query Tuning%')
  OR name ~ '^(${METHOD_PATTERN}|pg_trgm)[.]')`;

/** A condition on a stored setting's `name` that holds if a policy reads it. `isReadable` picks the policies to look at. */
export function isReadByPolicy(isReadable = 'true'): string {
  return `EXISTS (SELECT FROM pg_policy WHERE CASE WHEN ${isReadable}
    THEN strpos(lower(pg_get_expr(polqual, polrelid)), quote_literal(name)) > 0 END)`;
}

/** Sets the search path to the stored one, as Postgres does for a new connection. */
export const USE_STORED_SEARCH_PATH = `
  SELECT pg_catalog.set_config(name, value, false) FROM (${STORED_SETTINGS}) AS stored
  WHERE name = 'search_path' AND (role IS NULL OR "isLoginRole")`;

/** Reads a sandbox's roles, and restores the LOGIN that the schema gave them and the sandbox withheld. */
export async function readLogins(
  session: UserSession,
  { declared, isShared }: SchemaRoles,
  isSupabase: boolean,
): Promise<RoleLogin[]> {
  return (await session.query<RoleLogin>(ROLE_LOGINS)).map(({ name, canLogIn, groups }) => {
    if (isSupabase && name === AUTHENTICATOR) {
      return { name, canLogIn: true, groups: [...groups, ...SUPABASE_API_ROLES] };
    }
    // Two kinds of membership are not production's: those of advisor's own role, which joins each role that it
    // creates, and those of other projects' roles on a shared server.
    const isOfSchema = name !== session.user && (declared.canLogIn.has(name) || !isShared);
    return {
      name,
      canLogIn: declared.canLogIn.get(name) ?? (canLogIn === true || undefined),
      groups: isOfSchema ? groups : [],
    };
  });
}

/**
 * Reads a sandbox's stored settings as production would have them, weakest first. The sandbox runs every
 * ALTER ROLE ... SET with IN DATABASE, so a role's server-wide value and its value for the database overwrite
 * each other there. `declared` has both.
 */
export async function readStoredSettings(
  session: UserSession,
  declared: DeclaredRoles,
): Promise<StoredSetting[]> {
  let settings = await session.query<StoredSetting>(STORED_SETTINGS);
  for (const [role, valuesByName] of declared.settings) {
    for (const [name, values] of valuesByName) {
      const found = settings.find((each) => each.role === role && each.name === name && !each.isServerWide);
      // If the catalog lacks a value and no RESET removed it, its statement was in a branch that did not run.
      if (!found && !Object.values(values).includes(undefined)) continue;
      const foundServerWide = found !== undefined && unquote(found.value) === unquote(values.serverWide);
      const serverWide = foundServerWide ? found.value : values.serverWide;
      const inDatabase = found && !foundServerWide ? found.value : values.inDatabase;
      const setting = { role, isLoginRole: role === session.user, name };
      settings = settings.filter((each) => each !== found);
      if (serverWide !== undefined) settings.push({ ...setting, isServerWide: true, value: serverWide });
      if (inDatabase !== undefined) settings.push({ ...setting, isServerWide: false, value: inDatabase });
    }
  }
  return sortWeakestFirst(settings);
}

/** Sorts by Postgres's precedence: server, database, role, and then role in database. */
export function sortWeakestFirst(settings: readonly StoredSetting[]): StoredSetting[] {
  const strength = ({ role, isServerWide }: StoredSetting) =>
    2 * Number(role !== null) + Number(!isServerWide);
  return settings.toSorted((a, b) => strength(a) - strength(b));
}

/** Postgres quotes the items of a list, such as `"$user", public`, when it stores them. */
function unquote(value: string | undefined): string | undefined {
  return value?.replaceAll('"', '');
}
