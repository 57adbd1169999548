import type { Project } from '../project/project.js';
import type { ProjectQuery } from '../project/read-query.js';
import type { Table } from '../sandbox/catalog.js';
import type { Database } from '../sandbox/database.js';
import { identifier } from '../sql/quote.js';

interface Security {
  readonly enabled: boolean;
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
  SELECT relrowsecurity AS enabled, relforcerowsecurity AS forced, row_security_active(c.oid) AS active,
    ${policies(true)} AS permissive, ${policies(false)} AS restrictive
  FROM pg_class c WHERE c.oid = $1`;

/** The conditions that row-level security adds to a query, or else a caveat if its role bypasses them. */
export async function policiesOf(
  database: Database,
  { name, role }: ProjectQuery,
  table: Table,
  project: Project,
) {
  const [security] = await database.tentatively(
    () => database.query<Security>(SECURITY, [table.oid]),
    role === undefined ? '' : `SET LOCAL ROLE ${identifier(role)}`,
  );
  if (!security?.enabled) return { conditions: [], caveats: [] };
  const { active, forced, permissive, restrictive } = security;

  if (active) {
    const either = permissive.length > 1 ? [permissive.map((each) => `(${each})`).join(' OR ')] : permissive;
    return { conditions: [...either, ...restrictive], caveats: [] };
  }
  // Forced policies bind even the table's owner, but not the superuser that a sandbox runs as.
  if (forced && role === undefined) {
    const cause = `${table.name} forces row-level security, and without a role ${name} would be measured as if it had none`;
    throw project.configError(['queries', name], cause, "add role: with the name of the application's role");
  }
  const caveat = `${name} was measured without the row-level security of ${table.name}. If its policies bind the application, give the query that role.`;
  return { conditions: [], caveats: [caveat] };
}
