// Applies a project's schema to a sandbox database, from whichever sources the config names, and describes the result.
import { isListMethod, uniqueBy } from '../../core/index.js';
import { withFlywayUser, type Migrations, type SchemaPlan, type SchemaUses } from '../../project/index.js';
import { isDeclared, type Catalog, type Index, type Source } from '../../sql/index.js';
import { readCatalog } from '../catalog/catalog.js';
import {
  readLogins,
  readStoredSettings,
  sortWeakestFirst,
  USE_STORED_SEARCH_PATH,
  type RoleLogin,
  type StoredSetting,
} from '../catalog/roles.js';
import { MIGRATION_HELP, noTransactionErrorHelp } from '../errors.js';
import { copyLiveSchema, type ProductionFacts } from '../live/schema.js';
import { loadPgvector, readScanSettings } from '../query/settings.js';
import type { Database } from '../sandbox/database.js';
import { runSchemaCommand } from './command.js';
import { createStandInIndexes, type PerScopeIndexes } from './for-each.js';
import { HistoryRecorder, type IndexRecord, type SchemaHistory, type SchemaStep } from './history.js';
import { MissingExtensions } from './missing-extensions.js';
import { beginRoleChanges, finishRoleChanges } from './roles.js';
import { runnerTableScript } from './runner-table.js';
import { applyScript, isDump, type ScriptOptions } from './script.js';
import { isPlatformExtension, SUPABASE_ROLES, SUPABASE_STAND_INS } from './supabase.js';

export interface Schema {
  readonly catalog: Catalog;
  /** The quoted name of the schema in which pgvector is installed. */
  readonly vectorSchema: string;
  /** The server's own values of pgvector's settings, and of the planner settings that choose a scan. */
  readonly scanDefaults: ReadonlyMap<string, string>;
  /** The sandbox's version of pgvector. */
  readonly pgvector: string;
  /**
   * The OIDs of IVFFlat indexes that were created in the same step as their table, and so on no rows in
   * production too.
   */
  readonly builtEmpty: ReadonlySet<number>;
  readonly history: SchemaHistory;
  /** The sets of indexes that a migration builds, one index for each scope that it finds. */
  readonly perScope: readonly PerScopeIndexes[];
  /** The INVALID indexes of a live schema, which are not copied to the sandbox. */
  readonly leftOut: readonly Pick<IndexRecord, 'name' | 'tableName' | 'definition'>[];
  /** Notes for every report about how the schema was applied. */
  readonly caveats: readonly string[];
  /** What ALTER DATABASE ... SET and ALTER ROLE ... SET stored, weakest first. */
  readonly storedSettings: readonly StoredSetting[];
  /** What is known of the live database, if the schema was copied from one. */
  readonly production: ProductionFacts | undefined;
  readonly logins: readonly RoleLogin[];
}

/** What is carried from one file to the next while a schema is being applied. */
interface SchemaInProgress extends ScriptOptions {
  readonly database: Database;
  readonly history: HistoryRecorder;
  readonly perScope: PerScopeIndexes[];
}

const PGVECTOR = `SELECT extnamespace::regnamespace::text AS schema, extversion AS version FROM pg_extension WHERE extname = 'vector'`;

/** `uses` says what to copy of a live schema, beyond its vector tables and searches. Any other schema is applied whole. */
export async function applySchema(
  database: Database,
  plan: SchemaPlan,
  uses: SchemaUses = { texts: [], roles: [] },
): Promise<Schema> {
  const roles = await beginRoleChanges(database);
  const extensions = await MissingExtensions.read(database);
  const history = new HistoryRecorder();
  const skips = plan.supabase ? isPlatformExtension : undefined;
  const progress: SchemaInProgress = { database, history, roles, extensions, skips, perScope: [] };

  if (plan.supabase) await applySupabaseStandIns(progress);
  await applyScripts(progress, plan.scripts);
  await startFreshSession(database);
  await createRunnerTable(progress, plan);
  if (plan.migrations) await applyMigrations(progress, plan.migrations);
  await runSchemaCommand(database, plan, { roles, extensions });
  const live = await copyLiveSchema(database, plan, uses, { roles, extensions });
  await database.resetSession();
  if (plan.command ?? plan.database) await history.record(database, { kind: 'dump' });
  await applyScripts(progress, plan.after);
  await database.resetSession();
  await finishRoleChanges(database, roles);
  await extensions.refuseIfSearchAffected();

  const [pgvector] = await database.query<{ schema: string; version: string }>(PGVECTOR);
  if (!pgvector) {
    const help = 'add CREATE EXTENSION vector to a migration, or to a file under schema.before';
    throw plan.configError(['schema'], 'the schema applied, but pgvector is not installed in it', help);
  }
  await loadPgvector(database, pgvector.schema);
  const catalog = await readCatalog(database);
  await disableAutovacuum(database, catalog);
  const storedSettings = await readStoredSettings(database, roles.declared);
  const logins = await readLogins(database, roles, plan.supabase);
  return {
    catalog,
    vectorSchema: pgvector.schema,
    scanDefaults: await readScanSettings(database),
    pgvector: pgvector.version,
    builtEmpty: new Set(
      catalog.indexes.filter((index) => isBuiltEmpty(index, history)).map(({ oid }) => oid),
    ),
    history,
    perScope: progress.perScope.filter(({ standIn }) => catalog.indexes.some(({ name }) => name === standIn)),
    caveats: [...extensions.caveats, ...(live?.caveats ?? [])],
    leftOut: live?.invalidIndexes ?? [],
    storedSettings: sortWeakestFirst([...storedSettings, ...(live?.settings ?? [])]),
    production: live?.production,
    logins: uniqueBy([...(live?.logins ?? []), ...logins], ({ name }) => name),
  };
}

/** Starts the migration runner that a schema needs. Call it early, so that it loads while Postgres starts. */
export function preloadMigrationRunner(plan: SchemaPlan): void {
  if (plan.migrations?.layout.id !== 'node-pg-migrate') return;
  // A failure to load is reported later, when the runner is used.
  import('./migrate.js').then((runner) => runner.prestartMigrationWorker()).catch(() => undefined);
}

/** Returns the indexes that stand in for a migration's per-scope indexes while the tables are empty. */
export function standInIndexes({ catalog, perScope }: Schema): Index[] {
  return catalog.indexes.filter(({ name }) => perScope.some(({ standIn }) => standIn === name));
}

async function applySupabaseStandIns({ database, roles, history }: SchemaInProgress): Promise<void> {
  for (const name of SUPABASE_ROLES) await database.query(roles.standInSql(name));
  const help = 'use a server on which you are a superuser, or leave out --server';
  await applyScript(database, SUPABASE_STAND_INS, { roles, help });
  await history.record(database, { kind: 'script' });
}

async function applyScripts(progress: SchemaInProgress, scripts: readonly Source[]): Promise<void> {
  for (const source of scripts) {
    await startFreshSession(progress.database);
    await applyScript(progress.database, source, progress);
    await finishFile(progress, source, 'script');
  }
}

async function createRunnerTable(
  { database, roles, history }: SchemaInProgress,
  plan: SchemaPlan,
): Promise<void> {
  const script = plan.migrations && runnerTableScript(plan.migrations, plan.after);
  if (!script) return;
  await applyScript(database, script, { roles, help: 'create this table in a file under schema.before' });
  await history.record(database, { kind: 'script' });
}

async function applyMigrations(progress: SchemaInProgress, migrations: Migrations): Promise<void> {
  const { database } = progress;
  const { layout, list } = migrations;
  if (layout.id === 'node-pg-migrate') {
    const { applyNodePgMigrations } = await import('./migrate.js');
    return applyNodePgMigrations(database, migrations, progress, (file) =>
      finishFile(progress, file, 'migration'),
    );
  }

  const options = { ...progress, help: MIGRATION_HELP, extraHelp: [noTransactionErrorHelp(layout)] };
  for (const { file, up } of list) {
    for (const { sql, transaction } of up) {
      const script = layout.id === 'flyway' ? withFlywayUser(sql, database.user) : sql;
      await applyScript(database, script, { ...options, transaction });
    }
    await finishFile(progress, file, 'migration');
    // A dump leaves the search path empty, which would break the next migration.
    if (layout.resetsSession || isDump(file)) await startFreshSession(database);
  }
}

/** Puts the session in the state of a new connection. */
async function startFreshSession(database: Database): Promise<void> {
  await database.resetSession();
  await database.query(USE_STORED_SEARCH_PATH);
}

/** Records a file that has been applied in the history, and creates the stand-in indexes that it declares. */
async function finishFile(
  progress: SchemaInProgress,
  source: Source,
  kind: SchemaStep['kind'],
): Promise<void> {
  const { database, history, perScope } = progress;
  const step: SchemaStep = { kind: isDump(source) ? 'dump' : kind, source };
  await history.record(database, step);
  const declared = await createStandInIndexes(database, source);
  if (declared.length > 0) await history.record(database, step, { blocking: false });
  perScope.push(...declared);
}

/** On a shared server, autovacuum would change a build while it is being measured. */
async function disableAutovacuum(database: Database, { tables }: Catalog): Promise<void> {
  const owned = await database.query<{ name: string }>(
    `SELECT oid::regclass::text AS name FROM pg_class WHERE relkind = 'r' AND oid = ANY ($1) AND pg_has_role(relowner, 'USAGE')`,
    [tables.map(({ oid }) => oid)],
  );
  for (const { name } of owned) await database.query(`ALTER TABLE ${name} SET (autovacuum_enabled = off)`);
}

function isBuiltEmpty(index: Index, { madeIn }: SchemaHistory): boolean {
  const step = madeIn.get(index.oid);
  const isMadeWithTable = step?.kind !== 'dump' && step === madeIn.get(index.table);
  return isListMethod(index.method) && isDeclared(index) && isMadeWithTable;
}
