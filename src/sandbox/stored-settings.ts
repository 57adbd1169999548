/** What ALTER DATABASE or ALTER ROLE ... SET stored. A null role is every role. */
export interface StoredSetting {
  readonly role: string | null;
  readonly isLoginRole: boolean;
  readonly name: string;
  readonly value: string;
}

/** Those of the current database, weakest first. */
export const STORED_SETTINGS = `
  SELECT rolname AS role, coalesce(rolname = session_user, false) AS "isLoginRole",
    lower(split_part(setting, '=', 1)) AS name, substr(setting, strpos(setting, '=') + 1) AS value
  FROM pg_db_role_setting s LEFT JOIN pg_roles r ON r.oid = s.setrole, unnest(setconfig) AS setting
  WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
  ORDER BY setrole <> 0, setdatabase <> 0`;

/** Takes up the stored search path, as a new connection to a server would. */
export const USE_STORED_SEARCH_PATH = `
  SELECT pg_catalog.set_config(name, value, false) FROM (${STORED_SETTINGS}) AS stored
  WHERE name = 'search_path' AND (role IS NULL OR "isLoginRole")`;
