// Which roles can log in, and which other roles each of them can switch to.
import type { Database } from '../sandbox/database.js';
import type { DeclaredRoles } from '../schema/declared-roles.js';

export interface RoleLogin {
  readonly name: string;
  /** Undefined for a role that the schema uses and does not describe. */
  readonly canLogIn: boolean | undefined;
  /** The roles that it is a direct member of, and may SET ROLE to. */
  readonly groups: readonly string[];
}

/** The role that PostgREST logs in as, on Supabase and by PostgREST's own convention. */
export const AUTHENTICATOR = 'authenticator';
const SUPABASE_API_ROLES = ['anon', 'authenticated', 'service_role'];

/** `set_option` came in Postgres 16. Before it, every member could SET ROLE. */
export const ROLE_LOGINS = `
  SELECT rolname AS name, rolcanlogin AS "canLogIn",
    ARRAY(SELECT pg_get_userbyid(roleid)::text FROM pg_auth_members m
          WHERE member = r.oid AND to_jsonb(m) ->> 'set_option' IS DISTINCT FROM 'false') AS groups
  FROM pg_roles r WHERE rolname !~ '^pg_' ORDER BY 1`;

/** Reads the sandbox's roles as production has them, since the sandbox lets none of the schema's roles log in. */
export async function readLogins(
  database: Database,
  declared: DeclaredRoles,
  isSupabase: boolean,
): Promise<RoleLogin[]> {
  return (await database.query<RoleLogin>(ROLE_LOGINS)).map(({ name, canLogIn, groups }) => {
    if (isSupabase && name === AUTHENTICATOR) {
      return { name, canLogIn: true, groups: [...groups, ...SUPABASE_API_ROLES] };
    }
    // The sandbox's own role joins every group, and a shared server also has roles of other projects.
    const isOfSchema = name !== database.user && (declared.canLogIn.has(name) || !database.host.isShared);
    return {
      name,
      canLogIn: declared.canLogIn.get(name) ?? (canLogIn === true || undefined),
      groups: isOfSchema ? groups : [],
    };
  });
}
