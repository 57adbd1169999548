import { unique } from '../../collections.js';
import { levelsOf, type Holder, type Plan, type StoredChange } from '../plan/plan.js';
import { doBlock, indented, text } from '../sql-text.js';
import { refuseIf, rolledBack } from './plpgsql.js';
import { changes, type Step } from './step.js';

/** The database's name differs from one environment to the next, so it is looked up. */
export function storeSettings(plan: Plan): Step[] {
  if (plan.settings.length === 0) return [];
  const why = 'This holds for new connections to this database only.';
  return [loadPgvector(plan), { ...changes(doBlock(plan.settings.map(store).join('\n'))), why }];
}

export function loadPgvector({ vectorSchema }: Plan): Step {
  const why = 'Until pgvector is loaded in this session, only a superuser may store its settings.';
  return { ...changes(`SELECT '[1]'::${vectorSchema}.vector`), why };
}

export function mayStore({ settings, vectorSchema }: Plan): string {
  const statements = [`PERFORM '[1]'::${vectorSchema}.vector;`, ...settings.map(store)];
  return rolledBack(
    'Find out now, and not after the build, if this role may not store settings.',
    statements.join('\n'),
  );
}

/** A value that someone stored by hand would be lost, since the other direction could not restore it. */
export function noOtherValue({ name, holder, from, to }: StoredChange): string {
  const levels = levelsOf(holder);
  const roles = levels.map((level) =>
    level === 'database' ? '0' : `(SELECT oid FROM pg_roles WHERE rolname = ${roleOf(holder)})`,
  );
  const known = unique(levels.flatMap((level) => [from[level] ?? [], to[level] ?? []].flat()));
  return refuseIf(
    `EXISTS (
  SELECT FROM pg_db_role_setting JOIN pg_database ON oid = setdatabase, unnest(setconfig) AS stored
  WHERE datname = current_database() AND setrole IN (${roles.join(', ')})
    AND starts_with(lower(stored), ${text(`${name}=`)})
    AND split_part(stored, '=', 2) NOT IN (${known.map(text).join(', ')})
)`,
    {
      message: '% is stored with a value that this migration does not expect',
      values: [text(name)],
      hint: 'See pg_db_role_setting. Reset it, or put it in a migration and evaluate again.',
    },
  );
}

function store({ name, holder, to }: StoredChange): string {
  const [first = '', second] = levelsOf(holder).map((level) => {
    const value = to[level];
    const [target, names] =
      level === 'role' ? ['ROLE %I IN DATABASE %I', [roleOf(holder)]] : ['DATABASE %I', []];
    const change = value === null ? `RESET ${name}` : `SET ${name} = %L`;
    const values = [...names, 'current_database()', ...(value === null ? [] : [text(value)])];
    return `EXECUTE format(${text(`ALTER ${target} ${change}`)}, ${values.join(', ')});`;
  });
  if (second === undefined) return first;
  return `IF (SELECT rolcanlogin FROM pg_roles WHERE rolname = ${roleOf(holder)}) THEN
${indented(first)}
ELSE -- SET ROLE does not take up the settings of a role.
${indented(second)}
END IF;`;
}

function roleOf(holder: Holder): string {
  return 'role' in holder ? text(holder.role) : 'session_user';
}
