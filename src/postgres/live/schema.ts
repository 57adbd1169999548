// Copies what a project needs of a live database's schema into the sandbox, or describes that schema in place.
import { AdvisorError, at, list, messageOf, METHOD_PATTERN } from '../../core/index.js';
import { isSearchFunction, type SchemaPlan, type SchemaUses } from '../../project/index.js';
import { readCatalog } from '../catalog/catalog.js';
import { isUnlocked, NONE_LOCKED, readLockedOids } from '../catalog/locks.js';
import {
  IS_SEARCH_SETTING,
  isReadByPolicy,
  ROLE_LOGINS,
  sortWeakestFirst,
  STORED_SETTINGS,
  type RoleLogin,
  type StoredSetting,
} from '../catalog/roles.js';
import { USER_SCHEMA } from '../catalog/tables.js';
import type { SchemaObject } from '../dump/object.js';
import { printSchema } from '../dump/print.js';
import { readSessionObjects } from '../dump/read.js';
import { selectNeeded } from '../dump/select.js';
import { loadPgvector, readScanSettings } from '../query/settings.js';
import type { Database } from '../sandbox/database.js';
import type { ScriptContext } from '../schema/confine.js';
import { HistoryRecorder } from '../schema/history.js';
import type { Schema } from '../schema/schema.js';
import { applyScript } from '../schema/script.js';
import { parseServerAddress, type ServerAddress } from '../server.js';
import type { Session } from '../session.js';
import { LiveSession } from './session.js';

/** What is read from a live database's catalogs. */
interface LiveSchema {
  readonly production: ProductionFacts;
  /** The objects that the project needs. */
  readonly objects: readonly SchemaObject[];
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

const SETTINGS = `SELECT * FROM (${STORED_SETTINGS}) AS stored
  WHERE ${IS_SEARCH_SETTING} OR ${isReadByPolicy(isUnlocked('polrelid'))}`;

/** The lock timeout makes the reading give up rather than queue behind a migration. */
const TIMEOUTS = { statementMs: 60_000, lockMs: 10_000 };

const INVALID_INDEXES = `
  SELECT c.relname AS name, t.relname AS "tableName", pg_get_indexdef(c.oid) AS definition
  FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_class t ON t.oid = i.indrelid
  WHERE NOT i.indisvalid AND c.relkind = 'i' AND t.relkind <> 't' AND ${isUnlocked('t.oid')} ORDER BY 1`;

/** Applies the schema that `schema.database` names, if the config has that key. Nothing is written to the live database. */
export async function copyLiveSchema(
  database: Database,
  plan: SchemaPlan,
  uses: SchemaUses,
  context: ScriptContext,
): Promise<(LiveSchema & Pick<Schema, 'caveats'>) | undefined> {
  if (!plan.database) return undefined;
  const { urlEnv } = plan.database;
  const refuse = (message: string, help: string) =>
    plan.configError(['schema', 'database', 'urlEnv'], message, help);
  const url = (plan.database.url ?? process.env[urlEnv])?.trim();
  if (!url) {
    throw refuse(`${urlEnv} is not set`, 'set it to the URL of the database whose schema is to be copied');
  }

  let live, text;
  try {
    live = await readLiveSchema(parseServerAddress(url), uses, database.host.closed);
    // The stored settings are returned instead, because only the live database can tell which are the URL's role's.
    text = printSchema(live.objects.filter(({ kind }) => kind !== 'setting' && kind !== 'server setting'));
  } catch (error) {
    throw error instanceof AdvisorError ? refuse(error.message, error.help) : error;
  }

  const help =
    'write the schema to a file with pg_dump, take this statement out, and give that as schema.file';
  await applyScript(
    database,
    { file: `the schema at ${urlEnv}`, text, generated: true },
    { ...context, help },
  );

  const withheld = live.objects.filter(({ isWithheld }) => isWithheld).map(({ key }) => `the ${key}`);
  const caveat = `These parts of the live schema were not copied, because they may hold a secret or call another system: ${list(withheld)}.`;
  return { ...live, caveats: withheld.length > 0 ? [caveat] : [] };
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

async function readLiveSchema(
  address: ServerAddress,
  { texts, roles }: SchemaUses,
  signal: AbortSignal,
): Promise<LiveSchema> {
  const { objects, ...live } = await LiveSession.run(
    { address, signal, timeouts: TIMEOUTS, explainFailure },
    async (session) => ({
      production: await readProductionFacts(session),
      objects: await readSessionObjects(session),
      logins: await session.query<RoleLogin>(ROLE_LOGINS),
      settings: await session.query<StoredSetting>(SETTINGS, NONE_LOCKED),
      invalidIndexes: await session.query<Schema['leftOut'][number]>(INVALID_INDEXES, NONE_LOCKED),
    }),
  );
  return { ...live, objects: selectNeeded(objects, texts, roles, isForSearch) };
}

/** These are copied even if the project does not name them, since a statement may compute a name. */
function isForSearch({ kind, sql, hasVectorColumn, isVectorIndex }: SchemaObject): boolean {
  if (kind === 'function' || kind === 'view') return isSearchFunction({ body: sql });
  return hasVectorColumn === true || isVectorIndex === true;
}

function explainFailure(error: unknown, timeout?: 'lock' | 'duration'): AdvisorError {
  if (error instanceof AdvisorError) return error;
  if (timeout === 'lock') {
    return new AdvisorError(
      `the live schema cannot be read: a table stayed locked for ${TIMEOUTS.lockMs / 1000} s`,
      {
        help: 'run again once the migration that holds the lock has ended',
      },
    );
  }
  const help = 'connect as a role that may read the system catalogs';
  return new AdvisorError(`the live schema cannot be read: ${messageOf(error)}`, { help });
}
