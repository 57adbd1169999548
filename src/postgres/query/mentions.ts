// Finds what a statement can read through functions, views and policies, by the names that their text mentions.
// It needs no parser, so it sees into every branch of every language, and into the strings that EXECUTE runs.
import { escapeRegExp } from '../../core/index.js';
import {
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

/** The text of a function, a view or a table's policies. */
export interface Passage {
  readonly text: string;
  /** A function's arguments, result and settings. A table that is named there is only a type. */
  readonly traits?: string;
  /** The role that `current_user` is there, and that the functions it calls start from. */
  readonly caller: Identity;
  /** The role that reads its tables. Only in a view does it differ from the caller. */
  readonly reader: Identity;
}

export interface Identity {
  readonly role: string;
  /** The function or view whose owner the role is. Absent for the statement's own role. */
  readonly ownerOf?: RoutineDefinition;
}

export interface TableRead {
  readonly table: TableSecurity;
  readonly reader: Identity;
}

interface Surroundings {
  readonly catalog: Catalog;
  readonly access: RowAccess;
  readonly searchPath: readonly string[];
  readonly role: string | undefined;
}

/** All that some functions, views and tables lead to. `reads` holds only tables with row-level security. */
export function findDependencies(
  access: RowAccess,
  role: string,
  start: { readonly names: readonly string[]; readonly tables?: readonly number[] },
): { passages: Passage[]; reads: TableRead[] } {
  const passages = new Map<string, Passage>();
  const reads: TableRead[] = [];
  const add = (passage: Passage) => {
    const { text, traits, caller, reader } = passage;
    const roles = [caller, reader].map((each) => [each.role, each.ownerOf?.name]);
    passages.set(JSON.stringify([text, traits, roles]), passage);
  };
  const visit = (
    isNamed: (name: string) => boolean,
    isRead: (table: TableSecurity) => boolean,
    { caller, reader }: Omit<Passage, 'text'>,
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
  // The loop also reaches the passages that are added while it runs.
  for (const passage of passages.values()) {
    const text = withoutComments(passage.text);
    visit(
      (name) => mentionsName(`${passage.traits ?? ''} ${text}`, name),
      ({ name }) => mentionsName(text, name),
      passage,
    );
  }
  return { passages: [...passages.values()], reads };
}

/** The tables that a statement names itself, and all that it leads to. */
export function findStatementDependencies(
  source: Source,
  { catalog, access, searchPath, role }: Surroundings,
) {
  const { statements } = parseScript(source);
  const ctes = findNodes(statements, 'CommonTableExpr');
  const names = findNodes(statements, 'FuncCall').flatMap(({ funcname }) => namesOf(funcname).slice(-1));
  const tables: number[] = [];
  for (const node of findNodes(statements, 'RangeVar')) {
    const { schemaname, relname = '' } = node;
    // Inside a CTE, its own name can still mean a table.
    const isCte = ctes.some((cte) => cte.ctename === relname && !findNodes(cte, 'RangeVar').includes(node));
    if (isCte && schemaname === undefined) continue;
    const table = findTable(catalog, [...searchPath, 'public'], schemaname, relname);
    if (table) tables.push(table.oid);
    else names.push(relname);
  }
  return { tables, ...findDependencies(access, role ?? access.connectedAs, { names, tables }) };
}

/** Under row-level security with no policy for it, a role sees nothing. */
export function visibleRowConditions(access: RowAccess, table: number, role: string): string[] {
  const conditions = policyConditions(access, table, role);
  return conditions.length === 0 && isSubjectToRls(access, table, role) ? ['false'] : conditions;
}

export function mentionsName(text: string, name: string): boolean {
  return (
    text.toLowerCase().includes(name.toLowerCase()) &&
    new RegExp(`(?<!\\w)${escapeRegExp(name)}(?!\\w)`, 'i').test(text)
  );
}
