// What pg_dump leaves out of a schema: its roles, its stored settings and its INVALID indexes.
import type pg from 'pg';
import { AdvisorError, messageOf, METHOD_PATTERN } from '../../core/index.js';
import { ROLE_LOGINS, type RoleLogin } from '../catalog/logins.js';
import { STORED_SETTINGS, type StoredSetting } from '../catalog/stored-settings.js';
import type { IndexRecord } from '../schema/history.js';
import { openClient } from '../server.js';

export interface LiveSchema {
  readonly majorVersion: number;
  readonly rolesSql: string;
  readonly logins: readonly RoleLogin[];
  readonly settings: readonly StoredSetting[];
  readonly serverSettings: readonly ServerSetting[];
  readonly invalidIndexes: readonly Pick<IndexRecord, 'name' | 'tableName' | 'definition'>[];
}

export interface ServerSetting {
  readonly name: string;
  readonly value: string;
}

/** Picks the rows of pg_settings that bear on which plan is chosen, or on what a vector index returns. */
export const IS_PLANNER_SETTING = `(category LIKE 'Query Tuning%' AND name !~ '^jit' OR name ~ '^${METHOD_PATTERN}[.]'
  OR name IN ('work_mem', 'hash_mem_multiplier', 'max_parallel_workers_per_gather'))`;

/**
 * The server's own values, once pgvector is loaded. What is stored for a database or a role is left out,
 * since a migration may be about to change that.
 */
export const SERVER_SETTINGS = `SELECT name, current_setting(name) AS value FROM pg_settings
  WHERE ${IS_PLANNER_SETTING} AND source IN ('default', 'configuration file', 'command line', 'environment variable')`;

const PGVECTOR_SCHEMA = `SELECT extnamespace::regnamespace::text AS name FROM pg_extension
  WHERE extname = 'vector' AND has_schema_privilege(extnamespace, 'USAGE')`;

/** The roles that this database mentions, and all that are linked to them by membership. */
const ROLES = `
  WITH RECURSIVE here AS (SELECT oid FROM pg_database WHERE datname = current_database()),
  links (one, other) AS (SELECT roleid, member FROM pg_auth_members UNION SELECT member, roleid FROM pg_auth_members),
  needed (oid) AS (
    SELECT refobjid FROM pg_shdepend, here WHERE dbid = here.oid OR (dbid = 0 AND objid = here.oid)
    UNION SELECT setrole FROM pg_db_role_setting, here WHERE setdatabase = here.oid
    UNION SELECT oid FROM pg_roles WHERE rolname IN (session_user, 'pg_read_all_data')
    UNION SELECT other FROM needed JOIN links ON one = needed.oid
  ),
  own AS (SELECT * FROM pg_roles JOIN needed USING (oid) WHERE rolname !~ '^pg_')
  SELECT format('CREATE ROLE %I %s %s %s;', rolname, CASE WHEN rolsuper THEN 'SUPERUSER' END,
      CASE WHEN rolbypassrls THEN 'BYPASSRLS' END, CASE WHEN NOT rolinherit THEN 'NOINHERIT' END) AS sql, 1 AS pass
  FROM own
  UNION
  SELECT format('GRANT %s TO %I;', m.roleid::regrole, own.rolname), 2
  FROM pg_auth_members m JOIN own ON own.oid = m.member
  WHERE NOT rolsuper AND pg_has_role(m.member, m.roleid, 'USAGE')
    AND (m.roleid IN (SELECT oid FROM own) OR m.roleid::regrole::text = 'pg_read_all_data')
  ORDER BY pass, sql`;

/** Only those that bear on a plan or a policy. The others may name libraries, files or secrets. */
const SETTINGS = `
  SELECT * FROM (${STORED_SETTINGS}) AS stored
  WHERE name IN ('search_path', 'row_security', 'work_mem', 'hash_mem_multiplier')
    OR name IN (SELECT name FROM pg_settings WHERE category LIKE 'Query Tuning%')
    OR name ~ '^(${METHOD_PATTERN}|pg_trgm)[.]'
    OR EXISTS (SELECT FROM pg_policy WHERE strpos(lower(pg_get_expr(polqual, polrelid)), quote_literal(name)) > 0)`;

const INVALID_INDEXES = `
  SELECT c.relname AS name, t.relname AS "tableName", pg_get_indexdef(c.oid) AS definition
  FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_class t ON t.oid = i.indrelid
  WHERE NOT i.indisvalid AND c.relkind = 'i' AND t.relkind <> 't' ORDER BY 1`;

export async function readLiveSchema(address: pg.ClientConfig): Promise<LiveSchema> {
  const client = await openClient(address);
  const rows = async <Row extends object>(sql: string) => (await client.query<Row>(sql)).rows;
  try {
    await client.query("BEGIN READ ONLY; SET LOCAL statement_timeout = '60s'");
    const [version] = await rows<{ server_version_num: string }>('SHOW server_version_num');
    // pgvector's settings are not listed until its library is loaded.
    for (const { name } of await rows<{ name: string }>(PGVECTOR_SCHEMA)) {
      await rows(`SELECT '[1]'::${name}.vector`);
    }
    return {
      majorVersion: Math.floor(Number(version?.server_version_num) / 10_000),
      rolesSql: (await rows<{ sql: string }>(ROLES)).map(({ sql }) => sql).join('\n'),
      logins: await rows<RoleLogin>(ROLE_LOGINS),
      settings: await rows<StoredSetting>(SETTINGS),
      serverSettings: await rows<ServerSetting>(SERVER_SETTINGS),
      invalidIndexes: await rows(INVALID_INDEXES),
    };
  } catch (error) {
    const help = 'connect as a role that may read the system catalogs';
    throw new AdvisorError(`the live schema cannot be read: ${messageOf(error)}`, { help });
  } finally {
    await client.end();
  }
}
