import type { Migrations } from '../project/migrations.js';
import type { SchemaPlan } from '../project/schema-plan.js';
import type { Source } from '../sql/source.js';
import { MIGRATION_HELP, noTransactionFix } from './blame.js';
import type { Database } from './database.js';
import { isDump } from './dump.js';
import type { HistoryRecorder, SchemaStep } from './history.js';
import type { Roles } from './roles.js';
import { applyScript, type ScriptOptions } from './script.js';
import { USE_STORED_SEARCH_PATH } from './stored-settings.js';
import { isPlatformExtension, SERVICE_ROLES, SUPABASE } from './supabase.js';

/** A schema in the making. */
export interface Making {
  readonly database: Database;
  readonly history: HistoryRecorder;
  readonly roles: Roles;
}

/** Loads the code that a plan will need. Called before the first database opens, that costs no time. */
export function warmUp(plan: SchemaPlan): void {
  // A failure is reported where the code is used.
  if (plan.migrations?.layout.id === 'node-pg-migrate') loadRunner().catch(() => undefined);
}

/** Applies the parts of a plan that are files: stand-ins, scripts and migrations. */
export async function applyFiles(making: Making, plan: SchemaPlan): Promise<void> {
  const { database, history, roles } = making;
  const options = { roles, skips: plan.supabase ? isPlatformExtension : undefined };
  if (plan.supabase) {
    for (const name of SERVICE_ROLES) await database.query(roles.standIn(name));
    await applyScript(database, SUPABASE, {
      roles,
      help: 'use a server on which you are a superuser, or none',
    });
    await history.record(database, { kind: 'script' });
  }
  for (const source of plan.scripts) {
    await startSession(database);
    await applyScript(database, source, options);
    await history.record(database, stepOf(source, 'script'));
  }
  await startSession(database);
  if (plan.migrations) await applyMigrations(making, plan.migrations, options);
}

async function applyMigrations(
  making: Making,
  migrations: Migrations,
  options: ScriptOptions,
): Promise<void> {
  const { database, history, roles } = making;
  const { layout, list } = migrations;
  const record = (file: Source) => history.record(database, stepOf(file, 'migration'));
  if (layout.id === 'node-pg-migrate') {
    const { migrate } = await loadRunner();
    return migrate(database, migrations, roles, record);
  }

  const advice = { help: MIGRATION_HELP, fixes: [noTransactionFix(layout)] };
  for (const { file, up } of list) {
    for (const { sql, transaction } of up) {
      await applyScript(database, sql, { ...options, ...advice, transaction });
    }
    await record(file);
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

function stepOf(source: Source, kind: SchemaStep['kind']): SchemaStep {
  return { kind: isDump(source) ? 'dump' : kind, source };
}
