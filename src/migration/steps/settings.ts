import { unique } from '../../collections.js';
import type { Holder, StoredChange, Values } from '../plan/plan.js';
import { doBlock, indented, text } from '../sql-text.js';
import { refuseIf } from './refusal.js';
import type { Step } from './step.js';

/** The database's name differs from one environment to the next, so it is looked up. */
export function storeSettings(settings: readonly StoredChange[]): Step[] {
  if (settings.length === 0) return [];
  const why = 'This holds for new connections to this database only.';
  return [{ kind: 'changes', why, sql: doBlock(settings.map(store).join('\n')) }];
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
      message: '% is stored with a value that no migration gave it',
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

function levelsOf({ kind }: Holder): (keyof Values)[] {
  if (kind === 'role-or-database') return ['role', 'database'];
  return kind === 'database' ? ['database'] : ['role'];
}

function roleOf(holder: Holder): string {
  return 'role' in holder ? text(holder.role) : 'session_user';
}
