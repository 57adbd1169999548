// A search that bypasses a policy has one filter less than the application's, and can measure as healthy when it is not.
import { unique } from '../collections.js';
import { WideRow, type Surroundings } from '../joins/wide-row.js';
import type { Project } from '../project/project.js';
import type { ProjectQuery } from '../project/read-query.js';
import { isBound, type Access, type TableSecurity } from '../sandbox/access.js';
import { findTable, type Table } from '../sandbox/catalog.js';
import { findNodes, parseScript } from '../sql/parse.js';
import type { Source } from '../sql/source.js';
import type { Followed } from './follow.js';

interface Context extends Surroundings {
  readonly followed: Followed;
  readonly access: Access;
  readonly project: Project;
}

const BYPASS_HELP = 'if the application really bypasses the policies, add bypassRls: true';

/**
 * Refuses a query that would bypass a policy unless the config or the schema says that the
 * application does. Returns a caveat for each table that a function or view reads as its owner.
 */
export function checkPolicies(query: ProjectQuery, context: Context): string[] {
  const { name, role, bypassRls = false, source, fallback } = query;
  const { followed, access, project } = context;
  const refuse = (key: string[], cause: string, help: string) =>
    project.configError(['queries', name, ...key], cause, help);
  const owned = followed.routines.findLast(({ runsAsOwner }) => runsAsOwner);
  const direct = [source, typeof fallback === 'object' ? fallback : []]
    .flat()
    .flatMap((each) => tablesNamedIn(each, context));
  const secured = (tables: readonly Table[]) =>
    access.security.filter((each) => filtersRows(each) && tables.some(({ oid }) => oid === each.oid));

  for (const table of secured(owned ? direct : [...direct, ...tablesSearched(context)])) {
    const bound = isBound(access, table.oid, role);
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
  if (!owned) return [];

  const bypassed = secured(tablesSearched(context)).filter(
    ({ oid }) => !isBound(access, oid, followed.innerSession.role),
  );
  // Forced policies bind production's owner, but not the superuser that owns everything in a sandbox.
  const forced = bypassed.find((table) => table.forced);
  if (forced && owned.owner === null && !bypassRls) {
    throw refuse(
      [],
      `${forced.name} forces row-level security, but ${owned.name} runs as its owner, and the schema does not say who that is`,
      `give ${owned.name} production's owner in a file under schema.after; ${BYPASS_HELP}`,
    );
  }
  return bypassed.map(
    (table) =>
      `${owned.name} runs as its owner, so the row-level security of ${table.name} does not bind ${name}.`,
  );
}

/** With no policy at all, a role that is bound sees no row, so the application cannot be such a role. */
function filtersRows({ policies }: TableSecurity): boolean {
  return policies.some(({ condition }) => condition !== 'true');
}

/** The tables that the search reads as its own role: in its text, and in the functions that its filters call. */
function tablesSearched(context: Context): Table[] {
  const tables = tablesNamedIn(context.followed.whole?.script.source ?? context.followed.source, context);
  // It asks for the policies of just those tables that no SECURITY DEFINER function reads.
  new WideRow(context, (table) => {
    tables.push(table);
    return [];
  });
  return unique(tables);
}

/** The tables that some SQL names, itself or through views that run as their caller. */
function tablesNamedIn(source: Source, context: Context, within: readonly unknown[] = []): Table[] {
  const { catalog, searchPath, access } = context;
  const { statements } = parseScript(source);
  const ctes = findNodes(statements, 'CommonTableExpr').map(({ ctename }) => ctename);
  return findNodes(statements, 'RangeVar')
    .filter(({ schemaname, relname }) => schemaname !== undefined || !ctes.includes(relname))
    .flatMap(
      ({ schemaname, relname = '' }) =>
        findTable(catalog, [...searchPath, 'public'], schemaname, relname) ??
        access.definitions
          .filter((view) => view.name === relname && view.columns && !view.runsAs && !within.includes(view))
          .flatMap((view) => tablesNamedIn({ file: view.name, text: view.body }, context, [...within, view])),
    );
}
