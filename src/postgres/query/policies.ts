// A search that bypasses a policy has one filter less than the application's, and can measure as healthy when it is not.
import { unique } from '../../core/index.js';
import type { Project, ProjectQuery } from '../../project/index.js';
import type { Catalog } from '../../sql/index.js';
import { isSubjectToRls, type RowAccess, type TableSecurity } from '../catalog/access.js';
import type { InlinedStatement } from './follow.js';
import { findStatementDependencies } from './mentions.js';

interface Context {
  readonly catalog: Catalog;
  readonly searchPath: readonly string[];
  readonly followed: InlinedStatement;
  readonly access: RowAccess;
  readonly project: Project;
}

const BYPASS_HELP = 'if the application really bypasses the policies, add bypassRls: true';

/**
 * Refuses a query that would bypass a policy unless the config or the schema says that the
 * application does. Returns a caveat for each table that the search's own function or view reads as its owner.
 */
export function checkPolicies(query: ProjectQuery, context: Context): string[] {
  const { name, role, bypassRls = false, source, fallback } = query;
  const { followed, access, project } = context;
  const refuse = (key: string[], cause: string, help: string) =>
    project.configError(['queries', name, ...key], cause, help);
  const reads = [source, typeof fallback === 'object' ? fallback : []]
    .flat()
    .flatMap((each) => findStatementDependencies(each, { ...context, role }).reads)
    .filter(({ table }) => filtersRows(table));

  for (const { table } of reads.filter(({ reader }) => !reader.ownerOf)) {
    const bound = isSubjectToRls(access, table.oid, role);
    if (bound && bypassRls) {
      throw refuse(
        ['bypassRls'],
        `${name} is said to bypass row-level security, but the policies of ${table.name} bind ${role ?? access.connectedAs}`,
        'take bypassRls out, or give the role BYPASSRLS in a file under schema.before',
      );
    }
    if (!bound && role === undefined && !bypassRls) {
      throw refuse(
        [],
        `${table.name} has row-level security, and without a role ${name} would be checked as if it had none`,
        `add role: with the name of the application's role; ${BYPASS_HELP}`,
      );
    }
  }

  const caveats = reads.flatMap(({ table, reader: { role: owner, ownerOf } }) => {
    if (!ownerOf || isSubjectToRls(access, table.oid, owner)) return [];
    // Forced policies bind production's owner, but not the superuser that owns everything in a sandbox.
    if (table.forced && owner === access.connectedAs && !bypassRls) {
      throw refuse(
        [],
        `${table.name} forces row-level security, but ${ownerOf.name} runs as its owner, and the schema does not say who that is`,
        `give ${ownerOf.name} production's owner in a file under schema.after; ${BYPASS_HELP}`,
      );
    }
    return followed.routines.some((routine) => routine.name === ownerOf.name)
      ? `${ownerOf.name} runs as its owner, so the row-level security of ${table.name} does not bind ${name}.`
      : [];
  });
  return unique(caveats);
}

/** With no policy at all, a role that is bound sees no row, so the application cannot be such a role. */
function filtersRows({ policies }: TableSecurity): boolean {
  return policies.some(({ condition }) => condition !== 'true');
}
