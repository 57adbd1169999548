// The steps that change Postgres settings: the session's timeouts and memory for the builds, and the
// candidate's settings, which are stored for a role or for the database.
import { unique, type SettingHolder, type StoredSettingChange } from '../../../core/index.js';
import { identifier } from '../../../sql/index.js';
import { storageLevels, type MigrationPlan, type PlannedTable } from '../plan/plan.js';
import { doBlock, indented, oneLineLiteral, refuseIf, rolledBackBlock } from '../sql-text.js';
import { changeStep, withComment, type MigrationStep } from './step.js';

/** How much memory the builds on one table should have. */
export interface BuildMemory {
  readonly table: PlannedTable;
  /** The measured size of the indexes, divided by the table's rows. */
  readonly bytesPerRow: number;
  /** The maintenance_work_mem that the candidate asks for, in a form that pg_size_bytes reads. */
  readonly atLeast?: string;
}

/** This is not lock_timeout, which applies to each lock separately while the locks already taken block other sessions. */
export const BRIEF_TIMEOUT = `SET statement_timeout = '5s'`;
export const NO_TIMEOUT = 'SET statement_timeout = 0';

/** A graph index is a little larger in memory than on disk. */
const MEMORY_HEADROOM = 1.25;

const TIMEOUTS = `'statement_timeout', 'lock_timeout', 'transaction_timeout'`;

/** The settings are looked up in pg_settings, because transaction_timeout exists only from Postgres 17 on. */
const FROM_CHANGED_SETTINGS = `FROM pg_settings
WHERE name IN (${TIMEOUTS}, 'maintenance_work_mem')`;

const THIS_DATABASE = '(SELECT oid FROM pg_database WHERE datname = current_database())';

export function sessionSetupSteps(memories: readonly BuildMemory[]): MigrationStep[] {
  return [
    {
      kind: 'prepares',
      name: 'SAVE_SETTINGS',
      sql: `SELECT set_config('advisor.' || name, setting, false) ${FROM_CHANGED_SETTINGS}`,
    },
    {
      kind: 'prepares',
      name: 'LIFT_TIMEOUTS',
      why: 'A build may take hours, and ends by waiting for older transactions. A timeout would throw that work away. Its waits hold up no reader or writer.',
      sql: `SELECT set_config(name, '0', false) FROM pg_settings\nWHERE name IN (${TIMEOUTS})`,
    },
    ...withComment(
      'A build that outgrows its memory slows sharply. Ask for the measured size of the index and a quarter more, up to shared_buffers.',
      memories.map(raiseMemory),
    ),
  ];
}

export const RESTORE_SESSION: MigrationStep = {
  kind: 'changes',
  name: 'RESTORE_SETTINGS',
  why: 'Later migrations may share this session.',
  sql: `SELECT set_config(name, coalesce(nullif(current_setting('advisor.' || name, true), ''), reset_val), false) ${FROM_CHANGED_SETTINGS}`,
};

/** Puts a short timeout around statements that block the table. They are quick once they have their locks. */
export function withBriefTimeout(what: string, steps: readonly MigrationStep[]): MigrationStep[] {
  if (steps.length === 0) return [];
  const why = `${what} blocks reads and writes for a moment, so it gives up rather than queue behind a long query.`;
  return withComment(why, [changeStep(BRIEF_TIMEOUT), ...steps, changeStep(NO_TIMEOUT)]);
}

function raiseMemory({ table, bytesPerRow, atLeast }: BuildMemory): MigrationStep {
  const name = oneLineLiteral(table.sqlName);
  const relations = table.partitions
    ? `oid IN (SELECT relid FROM pg_partition_tree(${name}) WHERE isleaf)`
    : `oid = ${name}::regclass`;
  const floor = atLeast === undefined ? '' : ` pg_size_bytes(${oneLineLiteral(atLeast)}),`;
  return {
    kind: 'prepares',
    name: 'RAISE_MEMORY',
    sql: `SELECT set_config('maintenance_work_mem', (greatest(
    pg_size_bytes(current_setting('maintenance_work_mem')),${floor}
    least(pg_size_bytes(current_setting('shared_buffers')), ${Math.ceil(bytesPerRow * MEMORY_HEADROOM)} * max(reltuples)::bigint)
  ) / 1024) || 'kB', false)
FROM pg_class WHERE ${relations}`,
  };
}

/** The statements use current_database(), because the database's name differs between environments. */
export function storeSettingSteps(plan: MigrationPlan): MigrationStep[] {
  if (plan.settings.length === 0) return [];
  const why = plan.settings.some(({ holder }) => holder.kind === 'server-wide')
    ? "PostgREST ignores a role's settings IN DATABASE, so that role's value is changed for the whole server."
    : 'This holds for new connections to this database only.';
  return [loadPgvectorStep(plan), changeStep(doBlock(plan.settings.map(storeStatement).join('\n')), { why })];
}

export function loadPgvectorStep({ vectorSchema }: MigrationPlan): MigrationStep {
  const why = 'Until pgvector is loaded in this session, only a superuser may store its settings.';
  return changeStep(`SELECT '[1]'::${vectorSchema}.vector`, { name: 'LOAD_PGVECTOR', why });
}

/** Stores the settings and rolls that back, so that a missing privilege stops the migration before the builds. */
export function storePrivilegeCheck({ settings, vectorSchema }: MigrationPlan): string {
  const statements = [`PERFORM '[1]'::${vectorSchema}.vector;`, ...settings.map(storeStatement)];
  return rolledBackBlock(
    'Find out now, and not after the build, if this role may not store settings.',
    statements.join('\n'),
  );
}

/**
 * Refuses to overwrite a value that someone stored by hand, because the opposite migration could not restore it.
 * It also refuses if the application's role has a value of its own, which would override the database's.
 */
export function storedValueCheck({ name, holder, from, to }: StoredSettingChange): string {
  const levels = storageLevels(holder);
  const roles = levels.map((level) => (level === 'database' ? '0' : roleOidSql(roleNameSql(holder))));
  const places = [
    `setdatabase = ${holder.kind === 'server-wide' ? '0' : THIS_DATABASE} AND setrole IN (${roles.join(', ')})`,
  ];
  if (holder.kind === 'database') {
    const forRole = (role: string) => `setrole = ${roleOidSql(oneLineLiteral(role))}`;
    for (const role of holder.logins) {
      places.push(`setdatabase IN (0, ${THIS_DATABASE}) AND ${forRole(role)}`);
    }
    for (const role of holder.impersonated) places.push(`setdatabase = 0 AND ${forRole(role)}`);
  }
  const known = unique(levels.flatMap((level) => [from[level] ?? [], to[level] ?? []].flat()));
  const refusals = places.map((place, index) => {
    const isStored = `EXISTS (
  SELECT FROM pg_db_role_setting, unnest(setconfig) AS stored
  WHERE ${place.replace(' AND ', '\n    AND ')}
    AND starts_with(lower(stored), ${oneLineLiteral(`${name}=`)})
    AND split_part(stored, '=', 2) NOT IN (${known.map(oneLineLiteral).join(', ')})
)`;
    return refuseIf(isStored, {
      message:
        index === 0
          ? '% is stored with a value that this migration does not expect'
          : "% is stored for the application's role, which overrides the database's value",
      values: [oneLineLiteral(name)],
      hint: 'See pg_db_role_setting. Reset it, or put it in a migration and evaluate again.',
    });
  });
  return refusals.join('\n');
}

function storeStatement({ name, holder, to }: StoredSettingChange): string {
  if (holder.kind === 'server-wide') {
    const change = to.role === null ? `RESET ${name}` : `SET ${name} = ${oneLineLiteral(to.role)}`;
    return `ALTER ROLE ${identifier(holder.role)} ${change};\nNOTIFY pgrst, 'reload config';`;
  }
  const [first = '', second] = storageLevels(holder).map((level) => {
    const value = to[level];
    const target = level === 'role' ? 'ROLE %I IN DATABASE %I' : 'DATABASE %I';
    const names = level === 'role' ? [roleNameSql(holder)] : [];
    const change = value === null ? `RESET ${name}` : `SET ${name} = %L`;
    const values = [...names, 'current_database()', ...(value === null ? [] : [oneLineLiteral(value)])];
    return `EXECUTE format(${oneLineLiteral(`ALTER ${target} ${change}`)}, ${values.join(', ')});`;
  });
  if (second === undefined) return first;
  return `IF (SELECT rolcanlogin FROM pg_roles WHERE rolname = ${roleNameSql(holder)}) THEN
${indented(first)}
ELSE -- SET ROLE does not take up the settings of a role.
${indented(second)}
END IF;`;
}

function roleOidSql(roleSql: string): string {
  return `(SELECT oid FROM pg_roles WHERE rolname = ${roleSql})`;
}

function roleNameSql(holder: SettingHolder): string {
  return 'role' in holder ? oneLineLiteral(holder.role) : 'session_user';
}
