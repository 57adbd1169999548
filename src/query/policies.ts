import { at, unique } from '../collections.js';
import { SEARCHED } from '../joins/flat.js';
import { WideRow, type Surroundings } from '../joins/wide-row.js';
import type { Project } from '../project/project.js';
import type { ProjectQuery } from '../project/read-query.js';
import type { Database } from '../sandbox/database.js';
import { identifier } from '../sql/quote.js';

interface Security {
  readonly oid: number;
  readonly forced: boolean;
  readonly active: boolean;
  /** A row must meet one of these, and all of the restrictive ones. */
  readonly permissive: string[];
  readonly restrictive: string[];
}

const policies = (permissive: boolean) => `ARRAY(
  SELECT pg_get_expr(polqual, polrelid, true) FROM pg_policy
  WHERE polrelid = c.oid AND polcmd IN ('r', '*') AND polpermissive = ${String(permissive)} AND polqual IS NOT NULL
    AND EXISTS (SELECT FROM unnest(polroles) AS role WHERE CASE WHEN role = 0 THEN true ELSE pg_has_role(role, 'USAGE') END)
  ORDER BY oid)`;

const SECURITY = `
  SELECT c.oid, relforcerowsecurity AS forced, row_security_active(c.oid) AS active,
    ${policies(true)} AS permissive, ${policies(false)} AS restrictive
  FROM pg_class c WHERE relrowsecurity`;

/** The conditions that row-level security adds to a search, and a caveat for each table where its role bypasses them. */
export async function policiesOf(
  database: Database,
  { name, role }: Pick<ProjectQuery, 'name' | 'role'>,
  around: Surroundings,
  project: Project,
  runsAsOwner?: string,
) {
  const security = await readPolicies(database, role);
  const tables = unique(
    new WideRow(around, () => []).mentions.filter((each) => each.inStatement).map(({ table }) => table),
  );
  const caveats = tables.flatMap((table) => {
    const { active = true, forced } = security.get(table.oid) ?? {};
    if (active) return [];
    if (runsAsOwner !== undefined && !forced) {
      return `${runsAsOwner} runs as its owner, so the row-level security of ${table.name} does not bind ${name}.`;
    }
    // Forced policies bind even the table's owner, but not the superuser that a sandbox runs as.
    if (forced && role === undefined) {
      const cause = `${table.name} forces row-level security, and without a role ${name} would be measured as if it had none`;
      throw project.configError(
        ['queries', name],
        cause,
        "add role: with the name of the application's role",
      );
    }
    return `${name} was measured without the row-level security of ${table.name}. If its policies bind the application, give the query that role.`;
  });
  return { conditions: security.get(at(tables, SEARCHED).oid)?.conditions ?? [], caveats };
}

/** For each table with row-level security, what that asks of the rows which a role reads. */
export async function readPolicies(database: Database, role: string | undefined) {
  const tables = await database.tentatively(
    () => database.query<Security>(SECURITY),
    role === undefined ? '' : `SET LOCAL ROLE ${identifier(role)}`,
  );
  return new Map(
    tables.map(({ oid, active, forced, permissive, restrictive }) => {
      const either =
        permissive.length > 1 ? [permissive.map((each) => `(${each})`).join(' OR ')] : permissive;
      return [oid, { active, forced, conditions: active ? [...either, ...restrictive] : [] }];
    }),
  );
}
