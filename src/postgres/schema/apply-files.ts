import { withFlywayUser, type Migrations, type SchemaPlan } from '../../project/index.js';
import type { Source } from '../../sql/index.js';
import { MIGRATION_HELP, noTransactionErrorHelp } from '../blame.js';
import { USE_STORED_SEARCH_PATH } from '../catalog/stored-settings.js';
import type { Database } from '../sandbox/database.js';
import { isDump } from './dump.js';
import type { HistoryRecorder, SchemaStep } from './history.js';
import type { MissingExtensions } from './missing-extensions.js';
import { makeStandIns, type PerScopeIndexes } from './per-scope.js';
import type { SchemaRoles } from './roles.js';
import { applyScript, type ScriptOptions } from './script.js';
import { isPlatformExtension, SUPABASE_ROLES, SUPABASE_STAND_INS } from './supabase.js';

/** A schema in the making. */
export interface Making {
  readonly database: Database;
  readonly history: HistoryRecorder;
  readonly roles: SchemaRoles;
  readonly extensions: MissingExtensions;
  readonly perScope: PerScopeIndexes[];
}

/** Loads the code that a plan will need. Called before the first database opens, that costs no time. */
export function preloadMigrationRunner(plan: SchemaPlan): void {
  // A failure is reported where the code is used.
  if (plan.migrations?.layout.id === 'node-pg-migrate') loadRunner().catch(() => undefined);
}

/** Applies the files that a plan starts with: stand-ins, scripts and migrations. */
export async function applyFiles(making: Making, plan: SchemaPlan): Promise<void> {
  const { database, history, roles } = making;
  if (plan.supabase) {
    for (const name of SUPABASE_ROLES) await database.query(roles.standIn(name));
    await applyScript(database, SUPABASE_STAND_INS, {
      roles,
      help: 'use a server on which you are a superuser, or none',
    });
    await history.record(database, { kind: 'script' });
  }
  await applyScripts(making, plan, plan.scripts);
  await startSession(database);
  if (plan.migrations) await applyMigrations(making, plan.migrations, optionsFor(making, plan));
}

export async function applyScripts(
  making: Making,
  plan: SchemaPlan,
  scripts: readonly Source[],
): Promise<void> {
  for (const source of scripts) {
    await startSession(making.database);
    await applyScript(making.database, source, optionsFor(making, plan));
    await record(making, source, 'script');
  }
}

async function applyMigrations(
  making: Making,
  migrations: Migrations,
  options: ScriptOptions,
): Promise<void> {
  const { database } = making;
  const { layout, list } = migrations;
  if (layout.id === 'node-pg-migrate') {
    const { applyNodePgMigrations } = await loadRunner();
    return applyNodePgMigrations(database, migrations, options, (file) => record(making, file, 'migration'));
  }

  const advice = { help: MIGRATION_HELP, fixes: [noTransactionErrorHelp(layout)] };
  for (const { file, up } of list) {
    for (const { sql, transaction } of up) {
      const script = layout.id === 'flyway' ? withFlywayUser(sql, database.user) : sql;
      await applyScript(database, script, { ...options, ...advice, transaction });
    }
    await record(making, file, 'migration');
    // A dump leaves the search path empty.
    if (layout.resetsSession || isDump(file)) await startSession(database);
  }
}

/** Merely importing node-pg-migrate makes a cache folder, so that waits until it is needed. */
function loadRunner() {
  return import('./migrate.js');
}

async function startSession(database: Database): Promise<void> {
  await database.resetSession();
  await database.query(USE_STORED_SEARCH_PATH);
}

function optionsFor({ roles, extensions }: Making, plan: SchemaPlan): ScriptOptions {
  return { roles, extensions, skips: plan.supabase ? isPlatformExtension : undefined };
}

async function record(making: Making, source: Source, kind: SchemaStep['kind']): Promise<void> {
  const { database, history, perScope } = making;
  const step: SchemaStep = { kind: isDump(source) ? 'dump' : kind, source };
  await history.record(database, step);
  const declared = await makeStandIns(database, source);
  if (declared.length > 0) await history.record(database, step, { blocking: false });
  perScope.push(...declared);
}
