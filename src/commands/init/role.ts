import { list } from '../../core/index.js';
import type { Database } from '../../postgres/index.js';
import type { Table } from '../../sql/index.js';
import type { DraftEntry } from './draft.js';

/** The roles that may read a table, are bound by its policies and can see some row, those that a policy names first. */
const READERS = `
  SELECT r.rolname AS name
  FROM pg_roles r, pg_class c, LATERAL (
    SELECT bool_or(r.oid = ANY (polroles)) AS named, bool_or(pg_get_expr(polqual, polrelid) = 'true') AS unfiltered
    FROM pg_policy WHERE polrelid = c.oid AND polcmd IN ('r', '*') AND polpermissive AND EXISTS (
      SELECT FROM unnest(polroles) AS role WHERE CASE WHEN role = 0 THEN true ELSE pg_has_role(r.oid, role, 'USAGE') END)
  ) AS policy
  WHERE c.oid = $1 AND r.rolname !~ '^pg_' AND NOT r.rolsuper AND NOT r.rolbypassrls AND policy.named IS NOT NULL
    AND has_any_column_privilege(r.oid, c.oid, 'SELECT') AND has_schema_privilege(r.oid, c.relnamespace, 'USAGE')
    AND (c.relforcerowsecurity OR NOT pg_has_role(r.oid, c.relowner, 'USAGE'))
    -- On a shared server, a grant to PUBLIC reaches other projects' roles too.
    AND EXISTS (SELECT FROM pg_shdepend s JOIN pg_database d ON d.oid = s.dbid
                WHERE d.datname = current_database() AND s.refclassid = 'pg_authid'::regclass
                  AND pg_has_role(r.oid, s.refobjid, 'USAGE'))
  ORDER BY policy.unfiltered, r.rolname ~* 'admin|migrat|owner|anon|report|analy', NOT policy.named,
    r.rolname !~* 'app|api|authenticated', r.rolname`;

/** The role that the application most likely reads these tables as, if row-level security makes that matter. */
export async function guessRole(
  database: Database,
  tables: readonly Table[],
): Promise<DraftEntry<string> | undefined> {
  for (const table of tables.filter(({ policies }) => policies.length > 0)) {
    const [value, ...others] = (await database.query<{ name: string }>(READERS, [table.oid])).map(
      ({ name }) => name,
    );
    const also = others.length > 0 ? `, as can ${list(others.slice(0, 3))}` : '';
    if (value !== undefined) return { value, guess: `it can read ${table.name} under its policies${also}` };
  }
  return undefined;
}

/** Whether some table's policies filter rows, and no role is known that could read it under them. */
export async function lacksRole(database: Database, tables: readonly Table[]): Promise<boolean> {
  const secured = await database.query<{ oid: number }>('SELECT oid FROM pg_class WHERE relrowsecurity');
  const bound = tables.filter(
    (table) => secured.some(({ oid }) => oid === table.oid) && table.policies.some((each) => each !== 'true'),
  );
  return bound.length > 0 && !(await guessRole(database, bound));
}
