import type { Node, VariableSetStmt } from 'libpg-query';
import { errorAt, findNodes, readConstant, type Source } from '../sql/index.js';
import type { ProjectQuery } from './read-query.js';

export type QueryOutline = Pick<ProjectQuery, 'name' | 'role' | 'login' | 'settings' | 'placeholders'>;

export interface CandidateSetting {
  readonly name: string;
  readonly value: string;
  readonly source: Source;
  /** The names of the queries that it reaches. */
  readonly queries: readonly string[];
  /** Where the file itself stores it: for one role, or with null for the whole database. */
  readonly storedFor?: string | null;
  /** True for an ALTER ROLE without IN DATABASE. */
  readonly isServerWide?: boolean;
}

/** Set for the sake of the DDL around them. They change nothing for a query. */
const BUILD_SETTINGS = [
  'maintenance_work_mem',
  'max_parallel_maintenance_workers',
  'lock_timeout',
  'statement_timeout',
];

/** A stored setting is measured as a probe's own: run as DDL, it would reach the other candidates. */
export function settingIn(node: Node): VariableSetStmt | undefined {
  if ('AlterRoleSetStmt' in node) return node.AlterRoleSetStmt.setstmt;
  if ('AlterDatabaseSetStmt' in node) return node.AlterDatabaseSetStmt.setstmt;
  return 'VariableSetStmt' in node ? node.VariableSetStmt : undefined;
}

/** The setting that a statement makes for queries, as a list of one or none. */
export function readSetting(
  source: Source,
  node: Node,
  queries: readonly QueryOutline[],
): CandidateSetting[] {
  const set = settingIn(node);
  const name = set?.name?.toLowerCase() ?? '';
  if (BUILD_SETTINGS.includes(name)) return [];
  if (set?.kind !== 'VAR_SET_VALUE') {
    throw errorAt(source, 0, 'this setting is given no value', 'write it as SET LOCAL name = value');
  }

  const storedFor = 'AlterRoleSetStmt' in node ? node.AlterRoleSetStmt.role?.rolename : undefined;
  const reached = queries.filter((query) => {
    const { role, login = role } = query;
    if ('VariableSetStmt' in node) return true;
    return (
      !isSetByQuery(query, name) &&
      (storedFor === undefined || login === undefined || [role, login].includes(storedFor))
    );
  });
  if (reached.length === 0) {
    const cause = `this stored setting would do nothing: each query sets ${name} itself, or runs as another role`;
    throw errorAt(
      source,
      0,
      cause,
      "write it as SET LOCAL, to measure a change to the application's own setting, or name this role as the query's login",
    );
  }
  const isServerWide = 'AlterRoleSetStmt' in node && node.AlterRoleSetStmt.database === undefined;
  const stored = 'VariableSetStmt' in node ? {} : { storedFor: storedFor ?? null, isServerWide };
  return [{ name, value: valueOf(set), source, queries: reached.map((query) => query.name), ...stored }];
}

/** Whether the application makes a setting for this query, and so overrides a stored one. */
export function isSetByQuery({ settings }: Pick<ProjectQuery, 'settings'>, name: string): boolean {
  return Object.keys(settings).some((own) => own.toLowerCase() === name);
}

export function buildMemoryIn(node: Node): string | undefined {
  const set = settingIn(node);
  return (set?.name?.toLowerCase() === 'maintenance_work_mem' && valueOf(set)) || undefined;
}

function valueOf({ args }: VariableSetStmt): string {
  return findNodes(args, 'A_Const')
    .map((each) => readConstant(each).value)
    .join(', ');
}
