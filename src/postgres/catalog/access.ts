// Reads what decides which rows a statement sees, beyond its own text: row-level security, functions and views.
import { METHOD_PATTERN } from '../../core/index.js';
import { hasViewOption } from './catalog.js';
import { isUnlocked, readLockedOids, type CatalogSession } from './locks.js';
import { USER_SCHEMA } from './tables.js';

export interface RowAccess {
  /** The role that advisor connects as. A query that names no role runs as this one. */
  readonly connectedAs: string;
  /** One entry for each table that has row-level security enabled. */
  readonly security: readonly TableSecurity[];
  readonly definitions: readonly RoutineDefinition[];
  /** The tables, views and functions that were left out, here or from the catalog, because they were locked. */
  readonly skippedNames?: readonly string[];
}

export interface TableSecurity {
  readonly oid: number;
  readonly name: string;
  /** Whether the table has FORCE ROW LEVEL SECURITY. */
  readonly forced: boolean;
  /** The roles that bypass the policies: superusers, roles with BYPASSRLS and, unless `forced`, the table's owners. */
  readonly exempt: readonly string[];
  /** The policies that apply to SELECT. */
  readonly policies: readonly {
    readonly condition: string;
    readonly permissive: boolean;
    /** The roles that the policy names, and their members. Null stands for PUBLIC. */
    readonly roles: readonly string[] | null;
  }[];
}

/** One of the project's own functions or views. */
export interface RoutineDefinition {
  readonly name: string;
  readonly body: string;
  /** Everything but the body that decides its result, such as its arguments and its search path, as one text. */
  readonly traits: string;
  /** Its owner, if it runs as its owner. Null if it runs as its caller. */
  readonly runsAs: string | null;
  /** A view's columns. Null for a function. */
  readonly columns: readonly string[] | null;
}

const SECURITY = `
  SELECT c.oid, c.relname AS name, c.relforcerowsecurity AS forced,
    to_json(ARRAY(SELECT rolname FROM pg_roles r WHERE rolsuper OR rolbypassrls
                    OR (NOT c.relforcerowsecurity AND pg_has_role(r.oid, c.relowner, 'USAGE')))) AS exempt,
    to_json(ARRAY(SELECT json_build_object(
        'condition', pg_get_expr(polqual, polrelid, true),
        'permissive', polpermissive,
        'roles', CASE WHEN 0 <> ALL (polroles) THEN ARRAY(
          SELECT rolname FROM pg_roles r, unnest(polroles) AS role WHERE pg_has_role(r.oid, role, 'USAGE')) END)
      FROM pg_policy WHERE polrelid = c.oid AND polcmd IN ('r', '*') AND polqual IS NOT NULL ORDER BY oid)) AS policies
  FROM pg_class c WHERE c.relrowsecurity AND ${isUnlocked('c.oid')} ORDER BY c.oid`;

const DEFINITIONS = `
  SELECT p.proname AS name, coalesce(pg_get_function_sqlbody(p.oid), p.prosrc) AS body,
    concat_ws(' ', n.nspname, pg_get_function_arguments(p.oid), pg_get_function_result(p.oid), p.proisstrict,
      ARRAY(SELECT setting FROM unnest(p.proconfig) AS setting WHERE setting !~ '^(${METHOD_PATTERN}[.]|enable_)')) AS traits,
    CASE WHEN p.prosecdef THEN pg_get_userbyid(p.proowner) END AS "runsAs", NULL::json AS columns
  FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
  WHERE ${USER_SCHEMA} AND ${isUnlocked('p.oid')}
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
  UNION ALL
  SELECT c.relname, pg_get_viewdef(c.oid), n.nspname,
    CASE WHEN NOT ${hasViewOption('security_invoker')} THEN pg_get_userbyid(c.relowner) END,
    (SELECT coalesce(json_agg(attname ORDER BY attnum), '[]') FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0)
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind = 'v' AND ${USER_SCHEMA} AND ${isUnlocked('c.oid')}
  ORDER BY name, traits`;

export async function readAccess(session: CatalogSession): Promise<RowAccess> {
  const locked = await readLockedOids(session);
  const [connected] = await session.query<{ name: string }>('SELECT current_user AS name');
  return {
    connectedAs: connected?.name ?? '',
    security: await session.query<TableSecurity>(SECURITY, locked),
    definitions: await session.query<RoutineDefinition>(DEFINITIONS, locked),
    ...(session.skippedNames && { skippedNames: [...session.skippedNames] }),
  };
}

/** Whether a table has row-level security that a role does not bypass. */
export function isSubjectToRls(access: RowAccess, table: number, role = access.connectedAs): boolean {
  return access.security.some(({ oid, exempt }) => oid === table && !exempt.includes(role));
}

/** Returns the conditions that a table's policies put on each row that a role reads. */
export function policyConditions(access: RowAccess, table: number, role = access.connectedAs): string[] {
  if (!isSubjectToRls(access, table, role)) return [];
  const applicable = access.security
    .filter(({ oid }) => oid === table)
    .flatMap(({ policies }) => policies)
    .filter(({ roles }) => roles?.includes(role) ?? true);
  const conditions = (permissive: boolean) =>
    applicable.filter((policy) => policy.permissive === permissive).map(({ condition }) => condition);
  // A row must meet one of the permissive policies, and all of the restrictive ones.
  const permissives = conditions(true);
  return [
    ...(permissives.length > 1 ? [permissives.map((each) => `(${each})`).join(' OR ')] : permissives),
    ...conditions(false),
  ];
}
