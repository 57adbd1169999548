// A command, a live database or a JS migration can make another schema from the same files.
import { createHash } from 'node:crypto';
import type { PreparedProject } from '../../corpus/index.js';
import { USER_SCHEMA, withoutOtherRoles, type Database } from '../../postgres/index.js';

/** Everything that can bear on a query's plan or rows, by name and not by OID. */
const DEFINITIONS = `
  WITH own AS (SELECT c.* FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE ${USER_SCHEMA})
  SELECT (oid::regclass, relkind, relowner::regrole, relacl, reloptions, relrowsecurity, relforcerowsecurity,
    pg_get_partkeydef(oid), pg_get_expr(relpartbound, oid), pg_get_indexdef(oid), pg_get_viewdef(oid))::text FROM own
  UNION ALL SELECT (attrelid::regclass, attnum, attname, format_type(atttypid, atttypmod), attnotnull, attacl, attstorage,
    attcompression, attstattarget, ARRAY(SELECT option FROM unnest(attoptions) option WHERE option ~ '^n_distinct'),
    attcollation::regcollation, pg_get_expr(adbin, adrelid))::text
    FROM pg_attribute JOIN own ON own.oid = attrelid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
  UNION ALL SELECT (conrelid::regclass, contypid::regtype, pg_get_constraintdef(c.oid))::text
    FROM pg_constraint c JOIN pg_namespace n ON n.oid = connamespace WHERE ${USER_SCHEMA}
  UNION ALL SELECT (pg_get_functiondef(p.oid), proowner::regrole, proacl)::text
    FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace WHERE ${USER_SCHEMA} AND prokind IN ('f', 'p')
  UNION ALL SELECT (pg_get_triggerdef(oid), tgenabled)::text FROM pg_trigger WHERE NOT tgisinternal
  UNION ALL SELECT policy::text FROM pg_policies policy
  UNION ALL SELECT rule::text FROM pg_rules rule
  UNION ALL SELECT pg_get_statisticsobjdef(oid) FROM pg_statistic_ext
  UNION ALL SELECT (enumtypid::regtype, enumsortorder, enumlabel)::text FROM pg_enum
  UNION ALL SELECT (rolname, rolsuper, rolbypassrls)::text FROM pg_roles
    WHERE EXISTS (SELECT FROM pg_roles asking WHERE asking.rolname = ANY ($1) AND pg_has_role(asking.oid, pg_roles.oid, 'USAGE'))
  ORDER BY 1`;

/** `database` holds the schema and no corpus. */
export async function readSchemaDigest(
  database: Database,
  { project, schema, queries }: PreparedProject,
): Promise<string> {
  const roles = queries.flatMap(({ session, innerSetup }) =>
    [session.role ?? [], innerSetup.role ?? []].flat(),
  );
  const { rows } = await database.queryText({ text: DEFINITIONS, values: [roles] });
  // A live role's LOGIN decides which stored settings apply, and no file shows it.
  const logins = queries.map(({ login }) => [login.roles, login.impersonated]);
  const stored = withoutOtherRoles(schema.storedSettings, queries);
  const hash = createHash('sha256').update(JSON.stringify([rows, stored, logins]));

  // Rows that SQL files insert are known by those files, though a default such as now() differs each time.
  const { command, database: live, sources } = project.schema;
  if (!command && !live && sources.every(({ file }) => /\.sql$/i.test(file))) return hash.digest('hex');
  const { tables, routines, helpers, views } = schema.catalog;
  const statements = queries.map(({ source, fallback }) => [source.text, fallback?.text]);
  const read = JSON.stringify([statements, tables.map(({ policies }) => policies), routines, helpers, views]);
  for (const { sqlName } of tables.filter(({ name }) => read.toLowerCase().includes(name.toLowerCase()))) {
    const text = `SELECT md5(string_agg(ROW(t.*)::text, '' ORDER BY ROW(t.*)::text)) FROM ${sqlName} AS t`;
    hash.update(JSON.stringify((await database.queryText({ text })).rows));
  }
  return hash.digest('hex');
}
