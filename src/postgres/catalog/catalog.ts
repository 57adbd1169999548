// Reads the indexes, functions and views of a database. Its tables are read in tables.ts.
import { at } from '../../core/index.js';
import type { Catalog, Index, Routine } from '../../sql/index.js';
import { liveValues } from '../mask/boundary.js';
import type { Session } from '../session.js';
import { isUnlocked, readLockedOids } from './locks.js';
import { readTables, USER_SCHEMA } from './tables.js';

const IS_VECTOR_TYPE = `t.typname IN ('vector', 'halfvec', 'sparsevec', 'bit')`;

/** A condition on `pg_index i` that holds if the index can sort vectors by distance, whatever its method. */
export const IS_VECTOR_INDEX = `EXISTS (
  SELECT FROM pg_opclass JOIN pg_amop ON amopfamily = opcfamily JOIN pg_type t ON t.oid = amoplefttype
  WHERE pg_opclass.oid = i.indclass[0] AND amoppurpose = 'o' AND ${IS_VECTOR_TYPE})`;

const INDEXES = `
  SELECT c.oid, c.relname AS name, format('%I.%I', n.nspname, c.relname) AS "sqlName",
    coalesce(pg_partition_root(i.indrelid)::oid, i.indrelid) AS table,
    coalesce(pg_partition_root(c.oid)::oid, c.oid) AS root,
    (SELECT format('%I.%I', n.nspname, relname) FROM pg_class WHERE oid = i.indrelid AND relispartition) AS partition,
    am.amname AS method,
    pg_get_indexdef(c.oid) AS definition,
    pg_get_expr(i.indpred, i.indrelid, true) AS predicate,
    to_json(ARRAY(SELECT DISTINCT a.attname FROM pg_depend d
                  JOIN pg_attribute a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
                  WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.refobjid = i.indrelid)) AS columns,
    pg_get_indexdef(c.oid, 1, true) AS expression,
    CASE WHEN pg_opclass_is_visible(class.oid) THEN '' ELSE class.opcnamespace::regnamespace || '.' END || class.opcname AS "operatorClass",
    (SELECT oprname FROM pg_amop JOIN pg_operator o ON o.oid = amopopr
     WHERE amopfamily = class.opcfamily AND amoppurpose = 'o' LIMIT 1) AS operator,
    ${IS_VECTOR_INDEX} AS "isVector",
    i.indisvalid AS valid,
    i.indisunique OR i.indisexclusion AS "enforcesConstraint",
    pg_relation_size(c.oid)::float8 AS bytes, greatest(c.reltuples, 0)::float8 AS rows,
    pg_relation_size(i.indrelid)::float8 AS "tableBytes"
  FROM pg_index i
  JOIN pg_class c ON c.oid = i.indexrelid
  JOIN pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_am am ON am.oid = c.relam
  JOIN pg_opclass class ON class.oid = i.indclass[0]
  WHERE ${USER_SCHEMA} AND ${isUnlocked('i.indrelid')}
  ORDER BY c.oid`;

const VIEWS = `
  SELECT n.nspname AS schema, relname AS name, pg_get_viewdef(c.oid) AS body FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relkind = 'v' AND ${USER_SCHEMA} AND ${isUnlocked('c.oid')} ORDER BY c.oid`;

const VECTOR_WORDS = `'<[-=#+~%]>|_distance|inner_product|vec|embedding'`;

/** The functions that may hold a search: those whose arguments or body have to do with vectors. */
const SEARCH_FUNCTIONS = `
  SELECT n.nspname AS schema, p.proname AS name, l.lanname AS language, body,
    coalesce(p.proconfig, '{}') AS settings, p.prosecdef AS "runsAsOwner",
    NOT p.proretset AND body !~* '\\mfrom\\M' AS "isExpression",
    l.lanname = 'sql' AND (p.provolatile <> 'v' OR NOT p.proretset) AND NOT (p.proisstrict OR p.prosecdef) AND p.proconfig IS NULL AS inlinable,
    nullif(pg_get_userbyid(p.proowner), session_user) AS owner,
    (SELECT coalesce(json_agg(json_build_object(
       'name', coalesce(a.name, ''),
       'sqlType', format('%s.%I', t.typnamespace::regnamespace, t.typname),
       'default', pg_get_function_arg_default(p.oid, a.position::int)) ORDER BY a.position), '[]')
     FROM unnest(types, p.proargmodes, p.proargnames) WITH ORDINALITY AS a (type, mode, name, position)
     JOIN pg_type t ON t.oid = a.type WHERE coalesce(a.mode, 'i') IN ('i', 'b')) AS arguments,
    coalesce(
      (SELECT json_agg(a.attname ORDER BY a.attnum) FROM pg_type t JOIN pg_attribute a ON a.attrelid = t.typrelid
       WHERE t.oid = p.prorettype AND a.attnum > 0 AND NOT a.attisdropped),
      (SELECT json_agg(a.name ORDER BY a.position)
       FROM unnest(p.proargmodes, p.proargnames) WITH ORDINALITY AS a (mode, name, position)
       WHERE a.mode IN ('o', 'b', 't') AND a.name <> ''),
      '[]') AS outputs
  FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace JOIN pg_language l ON l.oid = p.prolang,
    coalesce(p.proallargtypes, p.proargtypes::oid[]) AS types,
    coalesce(pg_get_function_sqlbody(p.oid), p.prosrc) AS body
  WHERE p.oid >= 16384 AND ${USER_SCHEMA} AND ${isUnlocked('p.oid')} AND p.prokind = 'f' AND l.lanname IN ('sql', 'plpgsql')
    AND (body ~* ${VECTOR_WORDS} OR EXISTS (SELECT FROM pg_type t WHERE t.oid = ANY (types) AND ${IS_VECTOR_TYPE}))
  ORDER BY p.oid`;

/** The views that a search may read: those with a vector column. */
const VECTOR_VIEWS = `
  SELECT n.nspname AS schema, c.relname AS name, 'view' AS language, pg_get_viewdef(c.oid) AS body,
    '{}'::text[] AS settings, '[]'::json AS arguments, '[]'::json AS outputs, false AS "isExpression",
    NOT ${hasViewOption('security_barrier')} AS inlinable,
    NOT ${hasViewOption('security_invoker')} AS "runsAsOwner",
    nullif(pg_get_userbyid(c.relowner), session_user) AS owner
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind = 'v' AND ${USER_SCHEMA}
    AND EXISTS (SELECT FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid WHERE a.attrelid = c.oid AND ${IS_VECTOR_TYPE})
  ORDER BY c.oid`;

/** The project's own SQL and PL/pgSQL functions, which a filter or a policy may call. */
const HELPER_FUNCTIONS = `
  SELECT n.nspname AS schema, p.proname AS name, p.prosecdef AS definer,
    to_json(ARRAY(SELECT json_build_object('name', p.proargnames[place], 'sqlType', format_type(type, -1))
                  FROM unnest(p.proargtypes::oid[]) WITH ORDINALITY AS parameter (type, place) ORDER BY place)) AS parameters,
    CASE WHEN NOT p.proretset THEN format_type(p.prorettype, -1) END AS "sqlType",
    coalesce(pg_get_function_sqlbody(p.oid), p.prosrc) AS body,
    (SELECT substring(setting FROM '=(.*)') FROM unnest(p.proconfig) AS setting WHERE setting ^@ 'search_path=') AS "searchPath"
  FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace JOIN pg_language l ON l.oid = p.prolang
  WHERE ${USER_SCHEMA} AND ${isUnlocked('p.oid')} AND p.prokind = 'f' AND l.lanname IN ('sql', 'plpgsql')
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
  ORDER BY p.oid`;

const VERSION_AND_NAMES = `
  SELECT current_setting('server_version_num')::int / 10000 AS "majorVersion",
    ARRAY(SELECT DISTINCT proname::text FROM pg_proc WHERE provolatile = 'v') AS volatile,
    ARRAY(SELECT proname::text FROM pg_proc WHERE prokind = 'p' AND proargmodes && '{o,b}') AS "outProcedures"`;

/** Reads what a schema holds. Its files cannot tell, because DO blocks and EXECUTE strings can create indexes. */
export async function readCatalog(session: Session): Promise<Catalog> {
  const locked = await readLockedOids(session);
  const catalog: Catalog = {
    ...at(
      await session.query<Pick<Catalog, 'majorVersion' | 'volatile' | 'outProcedures'>>(VERSION_AND_NAMES),
      0,
    ),
    tables: await readTables(session, locked),
    indexes: await session.query<Index>(INDEXES, locked),
    routines: [
      ...(await session.query<Routine>(SEARCH_FUNCTIONS, locked)),
      ...(await session.query<Routine>(VECTOR_VIEWS)),
    ],
    helpers: await session.query(HELPER_FUNCTIONS, locked),
    views: await session.query(VIEWS, locked),
  };
  liveValues()?.noteCatalog(catalog);
  return catalog;
}

export async function readIndexOids(session: Session): Promise<Set<number>> {
  const rows = await session.query<{ oid: number }>('SELECT indexrelid AS oid FROM pg_index');
  return new Set(rows.map(({ oid }) => oid));
}

/** A condition on `pg_class c` that holds if the view has turned this option on. */
export function hasViewOption(name: string): string {
  return `EXISTS (SELECT FROM pg_options_to_table(c.reloptions) WHERE CASE option_name WHEN '${name}' THEN option_value::bool END)`;
}
