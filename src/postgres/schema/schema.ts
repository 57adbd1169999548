import { isListMethod, uniqueBy } from '../../core/index.js';
import type { SchemaPlan } from '../../project/index.js';
import { isDeclared, type Catalog, type Index } from '../../sql/index.js';
import { readCatalog } from '../catalog/catalog.js';
import { readLogins, type RoleLogin } from '../catalog/logins.js';
import { readScanSettings } from '../catalog/scan-settings.js';
import { readStoredSettings, sortWeakestFirst, type StoredSetting } from '../catalog/stored-settings.js';
import { copyLiveSchema, type ServerSetting } from '../live/schema.js';
import { loadPgvector } from '../query/session.js';
import type { Database } from '../sandbox/database.js';
import type { Session } from '../session.js';
import { applyFiles, applyScripts, type Making } from './apply-files.js';
import { runSchemaCommand } from './command.js';
import { HistoryRecorder, type IndexRecord, type SchemaHistory } from './history.js';
import { MissingExtensions } from './missing-extensions.js';
import type { PerScopeIndexes } from './per-scope.js';
import { beginRoleChanges, finishRoleChanges } from './settle-roles.js';

/** What the project's migrations leave behind. */
export interface Schema {
  readonly catalog: Catalog;
  /** The quoted schema in which pgvector is installed. */
  readonly vectorSchema: string;
  /** The server's own values of pgvector's settings, and of the planner's that choose a scan. */
  readonly scanDefaults: ReadonlyMap<string, string>;
  /** Whether pgvector has `halfvec` and `binary_quantize`, which came in 0.7. */
  readonly canQuantize: boolean;
  /** IVFFlat indexes created together with their table: in production too, they were built without rows. */
  readonly builtEmpty: ReadonlySet<number>;
  readonly history: SchemaHistory;
  /** Sets of indexes that a migration builds for whichever scopes it finds. */
  readonly perScope: readonly PerScopeIndexes[];
  /** INVALID indexes of a live schema, which its copy leaves out. */
  readonly leftOut: readonly Pick<IndexRecord, 'name' | 'tableName' | 'definition'>[];
  /** What a reader of any result should know about how the schema was applied. */
  readonly caveats: readonly string[];
  /** What ALTER DATABASE and ALTER ROLE ... SET stored, weakest first. A null role is every role. */
  readonly storedSettings: readonly StoredSetting[];
  /** The configuration of a live schema's server. */
  readonly serverSettings: readonly ServerSetting[];
  readonly logins: readonly RoleLogin[];
}

export async function applySchema(database: Database, plan: SchemaPlan): Promise<Schema> {
  const [history, roles] = [new HistoryRecorder(), await beginRoleChanges(database)];
  const extensions = await MissingExtensions.read(database);
  const making: Making = { database, history, roles, extensions, perScope: [] };
  await applyFiles(making, plan);
  await runSchemaCommand(database, plan, making);
  const live = await copyLiveSchema(database, plan, making);
  await database.resetSession();
  if (plan.command ?? plan.database) await history.record(database, { kind: 'dump' });
  await applyScripts(making, plan, plan.after);
  await database.resetSession();
  await finishRoleChanges(database, roles);
  await extensions.refuseIfSearched();

  const [extension] = await database.query<{ schema: string; canQuantize: boolean }>(
    `SELECT extnamespace::regnamespace::text AS schema,
       EXISTS (SELECT FROM pg_type WHERE typnamespace = extnamespace AND typname = 'halfvec') AS "canQuantize"
     FROM pg_extension WHERE extname = 'vector'`,
  );
  if (!extension) {
    const help = 'add CREATE EXTENSION vector to a migration, or to a file under schema.before';
    throw plan.configError(['schema'], 'the schema applied, but pgvector is not installed in it', help);
  }

  await loadPgvector(database, extension.schema);
  const catalog = await readCatalog(database);
  // On a shared server, autovacuum would change a build while it is being measured.
  const plainTables = await database.query<{ name: string }>(
    `SELECT oid::regclass::text AS name FROM pg_class WHERE relkind = 'r' AND oid = ANY ($1) AND pg_has_role(relowner, 'USAGE')`,
    [catalog.tables.map(({ oid }) => oid)],
  );
  for (const { name } of plainTables) {
    await database.query(`ALTER TABLE ${name} SET (autovacuum_enabled = off)`);
  }

  const builtEmpty = catalog.indexes
    .filter((index) => {
      const step = history.madeIn.get(index.oid);
      const withItsTable = step?.kind !== 'dump' && step === history.madeIn.get(index.table);
      return isListMethod(index.method) && isDeclared(index) && withItsTable;
    })
    .map(({ oid }) => oid);
  const storedSettings = await readStoredSettings(database, roles.declared);
  const logins = await readLogins(database, roles.declared, plan.supabase);
  return {
    catalog,
    vectorSchema: extension.schema,
    scanDefaults: await readScanSettings(database),
    canQuantize: extension.canQuantize,
    builtEmpty: new Set(builtEmpty),
    history,
    perScope: making.perScope.filter(({ standIn }) => catalog.indexes.some(({ name }) => name === standIn)),
    caveats: extensions.caveats,
    leftOut: live?.invalidIndexes ?? [],
    storedSettings: sortWeakestFirst([...storedSettings, ...(live?.settings ?? [])]),
    serverSettings: live?.serverSettings ?? [],
    logins: uniqueBy([...(live?.logins ?? []), ...logins], ({ name }) => name),
  };
}

/** The indexes that stand for a migration's per-scope ones while there are no rows. */
export function standInIndexes({ catalog, perScope }: Schema): Index[] {
  return catalog.indexes.filter(({ name }) => perScope.some(({ standIn }) => standIn === name));
}

export async function countRows(database: Session, sqlName: string): Promise<number> {
  const [row] = await database.query<{ rows: number }>(`SELECT count(*)::float8 AS rows FROM ${sqlName}`);
  return row?.rows ?? 0;
}
