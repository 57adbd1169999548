// Copies the schema of a live database into the sandbox. pg_dump writes most of it. The roles, the stored settings
// and the INVALID indexes, which pg_dump leaves out, are read from the catalogs.
import { resolve } from 'node:path';
import { AdvisorError, at, messageOf, METHOD_PATTERN } from '../../core/index.js';
import type { SchemaPlan } from '../../project/index.js';
import { readCatalog } from '../catalog/catalog.js';
import { isUnlocked, NONE_LOCKED, readLockedOids } from '../catalog/locks.js';
import {
  ROLE_LOGINS,
  sortWeakestFirst,
  STORED_SETTINGS,
  type RoleLogin,
  type StoredSetting,
} from '../catalog/roles.js';
import { USER_SCHEMA } from '../catalog/tables.js';
import { loadPgvector, readScanSettings } from '../query/settings.js';
import type { Database } from '../sandbox/database.js';
import { environmentWithoutPg, runProgram } from '../sandbox/subprocess.js';
import type { SandboxHost } from '../sandbox/supervisor.js';
import type { ScriptContext } from '../schema/confine.js';
import { HistoryRecorder } from '../schema/history.js';
import type { Schema } from '../schema/schema.js';
import { applyScript } from '../schema/script.js';
import { parseServerAddress, type ServerAddress } from '../server.js';
import type { Session } from '../session.js';
import { tlsEnvironment } from '../tls.js';
import { LiveSession } from './session.js';

/** What is read from a live database's catalogs, in addition to pg_dump's output. */
interface LiveSchema {
  readonly production: ProductionFacts;
  /** A script that creates the roles and their memberships. */
  readonly rolesSql: string;
  readonly logins: readonly RoleLogin[];
  readonly settings: readonly StoredSetting[];
  readonly invalidIndexes: Schema['leftOut'];
}

export interface ServerVersions {
  readonly majorVersion: number;
  /** The version of pgvector, or null if it is not installed. */
  readonly pgvector: string | null;
  /** The quoted name of pgvector's schema, or null if the role may not use that schema. */
  readonly vectorSchema: string | null;
}

/** What a live database tells of production, apart from its schema and its rows. */
export interface ProductionFacts extends ServerVersions {
  /** The server-wide planner settings. */
  readonly settings: readonly ServerSetting[];
  /** The rows of each table that has statistics, by SQL name. */
  readonly tableRows: ReadonlyMap<string, number>;
}

export interface ServerSetting {
  readonly name: string;
  readonly value: string;
}

/** A condition on pg_settings that selects the settings which affect the choice of plan, or what a vector index returns. */
export const IS_PLANNER_SETTING = `(category LIKE 'Query Tuning%' AND name !~ '^jit' OR name ~ '^${METHOD_PATTERN}[.]'
  OR name IN ('work_mem', 'hash_mem_multiplier', 'max_parallel_workers_per_gather'))`;

/**
 * Selects the server-wide values of the planner settings. Values that are stored for a database or a role are left
 * out, since a migration may be about to change them.
 */
const SERVER_SETTINGS = `SELECT name, current_setting(name) AS value FROM pg_settings
  WHERE ${IS_PLANNER_SETTING} AND source IN ('default', 'configuration file', 'command line', 'environment variable')`;

/** A partitioned table's own statistics are often missing, so those of its partitions are added up. */
const TABLE_ROWS = `
  SELECT format('%I.%I', n.nspname, root.relname) AS name, round(sum(c.reltuples::float8)) AS rows
  FROM pg_class c JOIN pg_class root ON root.oid = coalesce(pg_partition_root(c.oid)::oid, c.oid)
  JOIN pg_namespace n ON n.oid = root.relnamespace
  WHERE c.relkind IN ('r', 'm') AND c.reltuples > 0 AND ${USER_SCHEMA} GROUP BY 1`;

const VERSIONS = `
  SELECT current_setting('server_version_num')::int / 10000 AS "majorVersion", extversion AS pgvector,
    CASE WHEN has_schema_privilege(extnamespace, 'USAGE') THEN extnamespace::regnamespace::text END AS "vectorSchema"
  FROM (SELECT) AS one LEFT JOIN pg_extension ON extname = 'vector'`;

/** Writes the SQL that recreates the roles which this database refers to, and every role linked to them by membership. */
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

/** Selects only the stored settings that affect a plan or a policy. Other settings may name libraries, files or secrets. */
const SETTINGS = `
  SELECT * FROM (${STORED_SETTINGS}) AS stored
  WHERE name IN ('search_path', 'row_security', 'work_mem', 'hash_mem_multiplier')
    OR name IN (SELECT name FROM pg_settings WHERE category LIKE 'Query Tuning%')
    OR name ~ '^(${METHOD_PATTERN}|pg_trgm)[.]'
    OR EXISTS (SELECT FROM pg_policy WHERE CASE WHEN ${isUnlocked('polrelid')}
      THEN strpos(lower(pg_get_expr(polqual, polrelid)), quote_literal(name)) > 0 END)`;

const INVALID_INDEXES = `
  SELECT c.relname AS name, t.relname AS "tableName", pg_get_indexdef(c.oid) AS definition
  FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_class t ON t.oid = i.indrelid
  WHERE NOT i.indisvalid AND c.relkind = 'i' AND t.relkind <> 't' AND ${isUnlocked('t.oid')} ORDER BY 1`;

/** Applies the schema that `schema.database` names, if the config has that key. Nothing is written to the live database. */
export async function copyLiveSchema(
  database: Database,
  plan: SchemaPlan,
  context: ScriptContext,
): Promise<LiveSchema | undefined> {
  if (!plan.database) return undefined;
  const { urlEnv } = plan.database;
  const refuse = (message: string, help: string) =>
    plan.configError(['schema', 'database', 'urlEnv'], message, help);
  const url = process.env[urlEnv]?.trim();
  if (!url) {
    throw refuse(`${urlEnv} is not set`, 'set it to the URL of the database whose schema is to be copied');
  }

  let live, dump;
  try {
    live = await readLiveSchema(parseServerAddress(url));
    dump = await dumpSchema(database.host, url, live.production.majorVersion);
  } catch (error) {
    throw error instanceof AdvisorError ? refuse(error.message, error.help) : error;
  }

  const help =
    'write the schema to a file with pg_dump, take this statement out, and give that as schema.file';
  for (const text of [live.rolesSql, dump]) {
    const source = { file: `the schema at ${urlEnv}`, text, generated: true };
    await applyScript(database, source, { ...context, help });
  }
  return live;
}

/** Reads a server's versions. This also loads pgvector, whose settings are missing from pg_settings until then. */
export async function readServerVersions(session: Session): Promise<ServerVersions> {
  const versions = at(await session.query<ServerVersions>(VERSIONS), 0);
  if (versions.vectorSchema !== null) await loadPgvector(session, versions.vectorSchema);
  return versions;
}

/**
 * Describes a live database as the schema that statements are bound to, from its catalogs alone. Its history is unknown.
 *
 * @throws AdvisorError if the role cannot use pgvector there.
 */
export async function readSchemaInPlace(
  session: LiveSession,
): Promise<Schema & { production: ProductionFacts }> {
  const production = await session.inSnapshot(() => readProductionFacts(session));
  const { pgvector, vectorSchema } = production;
  if (pgvector === null) {
    throw new AdvisorError('pgvector is not installed in this database', {
      help: "check that the URL names the application's database",
    });
  }
  if (vectorSchema === null) {
    throw new AdvisorError('this role may not use the schema in which pgvector is installed', {
      help: 'grant it USAGE on that schema',
    });
  }
  await session.keepPgvectorLoaded(vectorSchema);
  const locked = await readLockedOids(session);
  return {
    catalog: await readCatalog(session),
    vectorSchema,
    scanDefaults: await readScanSettings(session),
    pgvector,
    builtEmpty: new Set(),
    history: new HistoryRecorder(),
    perScope: [],
    leftOut: await session.query(INVALID_INDEXES, locked),
    caveats: [],
    storedSettings: sortWeakestFirst(await session.query<StoredSetting>(SETTINGS, locked)),
    production,
    logins: await session.query<RoleLogin>(ROLE_LOGINS),
  };
}

export async function readProductionFacts(session: Session): Promise<ProductionFacts> {
  const versions = await readServerVersions(session);
  const settings = await session.query<ServerSetting>(SERVER_SETTINGS);
  const tables = await session.query<{ name: string; rows: number }>(TABLE_ROWS);
  return { ...versions, settings, tableRows: new Map(tables.map(({ name, rows }) => [name, rows])) };
}

function readLiveSchema(address: ServerAddress): Promise<LiveSchema> {
  const explainFailure = (error: unknown) => {
    if (error instanceof AdvisorError) return error;
    const help = 'connect as a role that may read the system catalogs';
    return new AdvisorError(`the live schema cannot be read: ${messageOf(error)}`, { help });
  };
  return LiveSession.run({ address, timeouts: { statementMs: 60_000 }, explainFailure }, async (session) => ({
    production: await readProductionFacts(session),
    rolesSql: (await session.query<{ sql: string }>(ROLES)).map(({ sql }) => sql).join('\n'),
    logins: await session.query<RoleLogin>(ROLE_LOGINS),
    settings: await session.query<StoredSetting>(SETTINGS, NONE_LOCKED),
    invalidIndexes: await session.query(INVALID_INDEXES, NONE_LOCKED),
  }));
}

/** pg_dump reads in a read-only transaction. The lock timeout makes it give up rather than queue behind a migration. */
const PG_DUMP_ARGUMENTS = [
  '--schema-only',
  '--no-password',
  '--encoding=UTF8',
  '--lock-wait-timeout=10s',
  '--no-tablespaces',
  '--no-subscriptions',
  '--no-security-labels',
  '--no-comments',
];

async function dumpSchema(host: SandboxHost, url: string, serverVersion: number): Promise<string> {
  const program = host.pgBin === undefined ? 'pg_dump' : resolve(host.pgBin, 'pg_dump');
  const run = (args: readonly string[]) =>
    runProgram(host, program, args, { env: connectionEnvironment(url) });
  const help = `put pg_dump ${serverVersion} or later on the PATH, or name its folder with --pg-bin`;

  const version = /\d+/.exec((await run(['--version']).catch(() => undefined))?.stdout ?? '')?.[0];
  if (version === undefined) {
    throw new AdvisorError('copying a live schema needs pg_dump, which was not found', { help });
  }
  if (Number(version) < serverVersion) {
    throw new AdvisorError(`pg_dump ${version} is too old for Postgres ${serverVersion}`, { help });
  }

  const { failure, stdout, stderr } = await run(PG_DUMP_ARGUMENTS);
  if (failure === undefined) return stdout;
  throw new AdvisorError(`pg_dump ${failure}: ${stderr.trim().split('\n', 1).join('').slice(0, 500)}`, {
    help: 'connect as a role that may read every table, such as a member of pg_read_all_data',
  });
}

/** The URL is passed to pg_dump in its environment, because other users of the machine can read a command line. */
function connectionEnvironment(url: string): NodeJS.ProcessEnv {
  const { host, port, database, user, password, options, tls = {} } = parseServerAddress(url);
  return {
    ...environmentWithoutPg(),
    ...tlsEnvironment(tls),
    PGHOST: host,
    PGPORT: String(port),
    PGDATABASE: database,
    PGUSER: user,
    // Where the URL has no options or password, the environment's are used, as the pg driver does.
    PGOPTIONS: options || process.env.PGOPTIONS,
    PGPASSWORD: (typeof password === 'string' && password) || process.env.PGPASSWORD,
    PGPASSFILE: process.env.PGPASSFILE,
    PGAPPNAME: 'advisor',
  };
}
