import { unique } from '../../../core/index.js';
import { identifier } from '../../../sql/index.js';
import {
  storageLevels,
  type MigrationPlan,
  type SettingHolder,
  type StoredSettingChange,
} from '../plan/plan.js';
import { doBlock, indented, oneLineLiteral } from '../sql-text.js';
import { refuseIf, rolledBackBlock } from './plpgsql.js';
import { changeStep, type MigrationStep } from './step.js';

const THIS_DATABASE = '(SELECT oid FROM pg_database WHERE datname = current_database())';

/** The database's name differs from one environment to the next, so it is looked up. */
export function storeSettingSteps(plan: MigrationPlan): MigrationStep[] {
  if (plan.settings.length === 0) return [];
  const why = plan.settings.some(({ holder }) => holder.kind === 'server-wide')
    ? "PostgREST ignores a role's settings IN DATABASE, so that role's value is changed for the whole server."
    : 'This holds for new connections to this database only.';
  return [loadPgvectorStep(plan), { ...changeStep(doBlock(plan.settings.map(store).join('\n'))), why }];
}

export function loadPgvectorStep({ vectorSchema }: MigrationPlan): MigrationStep {
  const why = 'Until pgvector is loaded in this session, only a superuser may store its settings.';
  return { ...changeStep(`SELECT '[1]'::${vectorSchema}.vector`), why };
}

export function storePrivilegeCheck({ settings, vectorSchema }: MigrationPlan): string {
  const statements = [`PERFORM '[1]'::${vectorSchema}.vector;`, ...settings.map(store)];
  return rolledBackBlock(
    'Find out now, and not after the build, if this role may not store settings.',
    statements.join('\n'),
  );
}

/**
 * A value that someone stored by hand would be lost, since the other direction could not restore it.
 * One that is stored for the application's role would override the database's.
 */
export function storedValueCheck({ name, holder, from, to }: StoredSettingChange): string {
  const levels = storageLevels(holder);
  const roles = levels.map((level) => (level === 'database' ? '0' : oidOf(roleOf(holder))));
  const places = [
    `setdatabase = ${holder.kind === 'server-wide' ? '0' : THIS_DATABASE} AND setrole IN (${roles.join(', ')})`,
  ];
  if (holder.kind === 'database') {
    places.push(
      ...holder.logins.map(
        (role) => `setdatabase IN (0, ${THIS_DATABASE}) AND setrole = ${oidOf(oneLineLiteral(role))}`,
      ),
      ...holder.impersonated.map((role) => `setdatabase = 0 AND setrole = ${oidOf(oneLineLiteral(role))}`),
    );
  }
  const known = unique(levels.flatMap((level) => [from[level] ?? [], to[level] ?? []].flat()));
  const refusals = places.map((place, index) =>
    refuseIf(
      `EXISTS (
  SELECT FROM pg_db_role_setting, unnest(setconfig) AS stored
  WHERE ${place.replace(' AND ', '\n    AND ')}
    AND starts_with(lower(stored), ${oneLineLiteral(`${name}=`)})
    AND split_part(stored, '=', 2) NOT IN (${known.map(oneLineLiteral).join(', ')})
)`,
      {
        message:
          index === 0
            ? '% is stored with a value that this migration does not expect'
            : "% is stored for the application's role, which overrides the database's value",
        values: [oneLineLiteral(name)],
        hint: 'See pg_db_role_setting. Reset it, or put it in a migration and evaluate again.',
      },
    ),
  );
  return refusals.join('\n');
}

function store({ name, holder, to }: StoredSettingChange): string {
  if (holder.kind === 'server-wide') {
    const change = to.role === null ? `RESET ${name}` : `SET ${name} = ${oneLineLiteral(to.role)}`;
    return `ALTER ROLE ${identifier(holder.role)} ${change};\nNOTIFY pgrst, 'reload config';`;
  }
  const [first = '', second] = storageLevels(holder).map((level) => {
    const value = to[level];
    const [target, names] =
      level === 'role' ? ['ROLE %I IN DATABASE %I', [roleOf(holder)]] : ['DATABASE %I', []];
    const change = value === null ? `RESET ${name}` : `SET ${name} = %L`;
    const values = [...names, 'current_database()', ...(value === null ? [] : [oneLineLiteral(value)])];
    return `EXECUTE format(${oneLineLiteral(`ALTER ${target} ${change}`)}, ${values.join(', ')});`;
  });
  if (second === undefined) return first;
  return `IF (SELECT rolcanlogin FROM pg_roles WHERE rolname = ${roleOf(holder)}) THEN
${indented(first)}
ELSE -- SET ROLE does not take up the settings of a role.
${indented(second)}
END IF;`;
}

function oidOf(roleSql: string): string {
  return `(SELECT oid FROM pg_roles WHERE rolname = ${roleSql})`;
}

function roleOf(holder: SettingHolder): string {
  return 'role' in holder ? oneLineLiteral(holder.role) : 'session_user';
}
