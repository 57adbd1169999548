import type { Routine } from '../../sql/index.js';
import type { Session } from '../session.js';
import { USER_SCHEMA } from './tables.js';

const ABOUT_VECTORS = `'<[-=#+~%]>|_distance|inner_product|vec|embedding'`;
const IS_VECTOR = `t.typname IN ('vector', 'halfvec', 'sparsevec', 'bit')`;

const FUNCTIONS = `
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
  WHERE p.oid >= 16384 AND ${USER_SCHEMA} AND p.prokind = 'f' AND l.lanname IN ('sql', 'plpgsql')
    AND (body ~* ${ABOUT_VECTORS} OR EXISTS (SELECT FROM pg_type t WHERE t.oid = ANY (types) AND ${IS_VECTOR}))
  ORDER BY p.oid`;

const viewOption = (name: string) =>
  `EXISTS (SELECT FROM pg_options_to_table(c.reloptions) WHERE CASE option_name WHEN '${name}' THEN option_value::bool END)`;

const VIEWS = `
  SELECT n.nspname AS schema, c.relname AS name, 'view' AS language, pg_get_viewdef(c.oid) AS body,
    '{}'::text[] AS settings, '[]'::json AS arguments, '[]'::json AS outputs, false AS "isExpression",
    NOT ${viewOption('security_barrier')} AS inlinable,
    NOT ${viewOption('security_invoker')} AS "runsAsOwner",
    nullif(pg_get_userbyid(c.relowner), session_user) AS owner
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind = 'v' AND ${USER_SCHEMA}
    AND EXISTS (SELECT FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid WHERE a.attrelid = c.oid AND ${IS_VECTOR})
  ORDER BY c.oid`;

export async function readRoutines(database: Session): Promise<Routine[]> {
  return [...(await database.query<Routine>(FUNCTIONS)), ...(await database.query<Routine>(VIEWS))];
}

export async function readVolatileNames(database: Session): Promise<string[]> {
  const rows = await database.query<{ name: string }>(
    `SELECT DISTINCT proname AS name FROM pg_proc WHERE provolatile = 'v'`,
  );
  return rows.map(({ name }) => name);
}
