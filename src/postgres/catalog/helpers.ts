import type { HelperFunction } from '../../sql/index.js';
import type { Session } from '../session.js';
import { USER_SCHEMA } from './tables.js';

const HELPERS = `
  SELECT n.nspname AS schema, p.proname AS name, p.prosecdef AS definer,
    to_json(ARRAY(SELECT json_build_object('name', p.proargnames[place], 'sqlType', format_type(type, -1))
                  FROM unnest(p.proargtypes::oid[]) WITH ORDINALITY AS parameter (type, place) ORDER BY place)) AS parameters,
    CASE WHEN NOT p.proretset THEN format_type(p.prorettype, -1) END AS "sqlType",
    coalesce(pg_get_function_sqlbody(p.oid), p.prosrc) AS body,
    (SELECT substring(setting FROM '=(.*)') FROM unnest(p.proconfig) AS setting WHERE setting ^@ 'search_path=') AS "searchPath"
  FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace JOIN pg_language l ON l.oid = p.prolang
  WHERE ${USER_SCHEMA} AND p.prokind = 'f' AND l.lanname IN ('sql', 'plpgsql')
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
  ORDER BY p.oid`;

export function readHelpers(database: Session): Promise<HelperFunction[]> {
  return database.query<HelperFunction>(HELPERS);
}
