import type { DeclaredRoles } from '../schema/declared-roles.js';
import type { Session } from '../session.js';

/** What ALTER DATABASE or ALTER ROLE ... SET stored. A null role is every role. */
export interface StoredSetting {
  readonly role: string | null;
  readonly isLoginRole: boolean;
  /** Whether it holds in every database, and not in this one alone. */
  readonly isServerWide: boolean;
  readonly name: string;
  readonly value: string;
}

/** Those of the current database, weakest first. */
export const STORED_SETTINGS = `
  SELECT rolname AS role, coalesce(rolname = session_user, false) AS "isLoginRole", setdatabase = 0 AS "isServerWide",
    lower(split_part(setting, '=', 1)) AS name, substr(setting, strpos(setting, '=') + 1) AS value
  FROM pg_db_role_setting s LEFT JOIN pg_roles r ON r.oid = s.setrole, unnest(setconfig) AS setting
  WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
  ORDER BY setrole <> 0, setdatabase <> 0`;

/** Takes up the stored search path, as a new connection to a server would. */
export const USE_STORED_SEARCH_PATH = `
  SELECT pg_catalog.set_config(name, value, false) FROM (${STORED_SETTINGS}) AS stored
  WHERE name = 'search_path' AND (role IS NULL OR "isLoginRole")`;

/**
 * Reads the sandbox's stored settings as production would have them, weakest first. The sandbox keeps a
 * role's server-wide value and its value for one database in the same place, so only the later one is there.
 */
export async function readStoredSettings(
  database: Session & { readonly user: string },
  declared: DeclaredRoles,
): Promise<StoredSetting[]> {
  let settings = await database.query<StoredSetting>(STORED_SETTINGS);
  for (const [role, own] of declared.settings) {
    for (const [name, values] of own) {
      const kept = settings.find((each) => each.role === role && each.name === name && !each.isServerWide);
      // With no RESET to explain why it is gone, the statement was in a branch that did not run.
      if (!kept && !Object.values(values).includes(undefined)) continue;
      const keptServerWide = kept !== undefined && unquoted(kept.value) === unquoted(values.serverWide);
      const serverWide = keptServerWide ? kept.value : values.serverWide;
      const inDatabase = kept && !keptServerWide ? kept.value : values.inDatabase;
      const setting = { role, isLoginRole: role === database.user, name };
      settings = [
        ...settings.filter((each) => each !== kept),
        ...(serverWide === undefined ? [] : [{ ...setting, isServerWide: true, value: serverWide }]),
        ...(inDatabase === undefined ? [] : [{ ...setting, isServerWide: false, value: inDatabase }]),
      ];
    }
  }
  return sortWeakestFirst(settings);
}

export function sortWeakestFirst(settings: readonly StoredSetting[]): StoredSetting[] {
  const strength = ({ role, isServerWide }: StoredSetting) =>
    2 * Number(role !== null) + Number(!isServerWide);
  return settings.toSorted((a, b) => strength(a) - strength(b));
}

/** Postgres quotes the items of a list, such as `"$user", public`, as it stores them. */
function unquoted(value: string | undefined): string | undefined {
  return value?.replaceAll('"', '');
}
