// Finds the functions, views and policies that a statement depends on, by searching their text for names.
// This needs no parser, so it sees into every branch of every language, and into the strings that EXECUTE runs.
import { escapeRegExp } from '../../core/index.js';
import {
  DISTANCE_PATTERN,
  findNodes,
  findTable,
  namesOf,
  parseScript,
  withoutComments,
  type Catalog,
  type Source,
} from '../../sql/index.js';
import {
  isSubjectToRls,
  policyConditions,
  type RoutineDefinition,
  type RowAccess,
  type TableSecurity,
} from '../catalog/access.js';

/** A function, a view or a table's policies that a statement can reach. */
interface Dependency {
  /** The body, or for a table its name and the conditions of its policies. */
  readonly text: string;
  /** A function's arguments, result and settings. A table that is named there is used as a type, and is not read. */
  readonly traits?: string;
  /** The role that is `current_user` in the text, and that any function it calls is called by. */
  readonly caller: EffectiveRole;
  /** The role whose policies apply to the tables in the text. It differs from `caller` only under a view. */
  readonly reader: EffectiveRole;
}

interface EffectiveRole {
  readonly role: string;
  /**
   * The function or view that switched to this role because it runs as its owner. Absent for the statement's own
   * role.
   */
  readonly ownerOf?: RoutineDefinition;
}

interface TableRead {
  readonly table: TableSecurity;
  readonly reader: EffectiveRole;
}

export interface DependencyContext {
  readonly catalog: Catalog;
  readonly access: RowAccess;
  readonly searchPath: readonly string[];
  readonly role: string | undefined;
}

/** Returns the OIDs of the tables that a statement names itself, together with its dependencies. */
export function findStatementDependencies(
  source: Source,
  { catalog, access, searchPath, role }: DependencyContext,
) {
  const { statements } = parseScript(source);
  const ctes = findNodes(statements, 'CommonTableExpr');
  const names = findNodes(statements, 'FuncCall').flatMap(({ funcname }) => namesOf(funcname).slice(-1));
  const tables: number[] = [];
  for (const node of findNodes(statements, 'RangeVar')) {
    const { schemaname, relname = '' } = node;
    // Inside a CTE's own definition, its name can still refer to a table.
    const isCte = ctes.some((cte) => cte.ctename === relname && !findNodes(cte, 'RangeVar').includes(node));
    if (isCte && schemaname === undefined) continue;
    const table = findTable(catalog, [...searchPath, 'public'], schemaname, relname);
    if (table) tables.push(table.oid);
    else names.push(relname);
  }
  return { tables, ...findDependencies(access, role ?? access.connectedAs, { names, tables }) };
}

/**
 * Finds everything that some functions, views and tables depend on, directly or not, when `role` uses them.
 * `reads` lists only the tables that have row-level security.
 */
export function findDependencies(
  access: RowAccess,
  role: string,
  start: { readonly names: readonly string[]; readonly tables?: readonly number[] },
): { dependencies: Dependency[]; reads: TableRead[] } {
  const dependencies = new Map<string, Dependency>();
  const reads: TableRead[] = [];
  const add = (dependency: Dependency) => {
    const { text, traits, caller, reader } = dependency;
    const roles = [caller, reader].map((each) => [each.role, each.ownerOf?.name]);
    dependencies.set(JSON.stringify([text, traits, roles]), dependency);
  };
  const visit = (
    isNamed: (name: string) => boolean,
    isRead: (table: TableSecurity) => boolean,
    { caller, reader }: Omit<Dependency, 'text'>,
  ) => {
    for (const definition of access.definitions.filter(({ name }) => isNamed(name))) {
      const { traits, body, runsAs, columns } = definition;
      const inner = runsAs === null ? caller : { role: runsAs, ownerOf: definition };
      add({ text: body, traits, caller: columns ? caller : inner, reader: inner });
    }
    for (const table of access.security.filter(isRead)) {
      reads.push({ table, reader });
      const conditions = visibleRowConditions(access, table.oid, reader.role);
      if (conditions.length > 0) {
        add({ text: `${table.name} WHERE ${conditions.join(' AND ')}`, caller, reader });
      }
    }
  };

  visit(
    (name) => start.names.some((each) => each.toLowerCase() === name.toLowerCase()),
    ({ oid }) => start.tables?.includes(oid) ?? false,
    { caller: { role }, reader: { role } },
  );
  // Iterating a Map also visits the entries that are added meanwhile.
  for (const dependency of dependencies.values()) {
    const text = withoutComments(dependency.text);
    visit(
      (name) => mentionsName(`${dependency.traits ?? ''} ${text}`, name),
      ({ name }) => mentionsName(text, name),
      dependency,
    );
  }
  return { dependencies: [...dependencies.values()], reads };
}

/** Like `policyConditions`, but returns `false` if no policy applies to the role, which then sees no rows. */
export function visibleRowConditions(access: RowAccess, table: number, role: string): string[] {
  const conditions = policyConditions(access, table, role);
  return conditions.length === 0 && isSubjectToRls(access, table, role) ? ['false'] : conditions;
}

/** Whether a text contains a name as a whole word, in any case. */
export function mentionsName(text: string, name: string): boolean {
  return (
    text.toLowerCase().includes(name.toLowerCase()) &&
    new RegExp(`(?<!\\w)${escapeRegExp(name)}(?!\\w)`, 'i').test(text)
  );
}

/** A quick test of whether some SQL has a distance, or names one of the functions or views that may hold a search. */
export function maySearch(sql: string, routines: readonly string[]): boolean {
  return DISTANCE_PATTERN.test(sql) || routines.some((name) => mentionsName(sql, name));
}
