// Hashes all that a build's results depend on, apart from chance. A saved result is reused only under the same hash.
import { createHash } from 'node:crypto';
import type { PreparedProject } from '../../corpus/index.js';
import {
  hashTableRows,
  hashWithOwnCode,
  USER_SCHEMA,
  withoutOtherRoles,
  type Database,
  type Query,
} from '../../postgres/index.js';
import { hashText, mayReadOtherInputs, type Candidate } from '../../project/index.js';
import type { ServerContext } from './runner.js';
import { serverTraits, type RunEnvironment } from './servers.js';

/** Lists everything in a schema that can affect a query's plan or rows. Objects go by name, since OIDs differ between runs. */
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

/** Hashes what all candidates have in common. */
export async function hashBuildInputs(
  { prepared, corpora }: ServerContext,
  { provenance, schemaHash }: RunEnvironment,
): Promise<string> {
  const { project, queries, seed } = prepared;
  const candidateFiles = project.candidates.map(({ source }) => source?.file);
  const rows = [];
  for (const corpus of corpora) rows.push(await corpus.fingerprint());
  const inputs = {
    engine: provenance.engine,
    profile: provenance.profile,
    seed,
    rows,
    root: project.root,
    server: serverTraits(provenance),
    production: [project.productionVersions, queries.map(({ table }) => project.liveRows.get(table.sqlName))],
    files: Object.entries(project.inputs).filter(([file]) => !candidateFiles.includes(file)),
    statements: statementTexts(queries),
    schema: schemaHash,
  };
  return hashWithOwnCode(inputs);
}

/** A trial quotes its candidate's name and file, so those count too. */
export function hashCandidate({ name, source }: Candidate): string {
  return hashText(JSON.stringify([name, source?.file, source?.text]));
}

/**
 * Hashes the schema in a database that holds no corpus yet. The files' hashes are not enough, because a command, a live
 * database or a JS migration can make another schema from the same files.
 */
export async function readSchemaHash(
  database: Database,
  { project, schema, queries }: PreparedProject,
): Promise<string> {
  const roles = queries.flatMap(({ setup, innerSetup }) => [setup.role ?? [], innerSetup.role ?? []].flat());
  const { rows } = await database.queryText({ text: DEFINITIONS, values: [roles] });
  // Whether a live role can log in decides which stored settings apply, and no file shows that.
  const logins = queries.map(({ login }) => [login.roles, login.impersonated]);
  const stored = withoutOtherRoles(schema.storedSettings, queries);
  const hash = createHash('sha256').update(JSON.stringify([rows, stored, logins]));

  // Rows that SQL files insert are covered by those files' hashes. Hashing the rows would differ with each now().
  const { database: live, sources } = project.schema;
  const isPlainSql =
    !live && !mayReadOtherInputs(project.schema) && sources.every(({ file }) => /\.sql$/i.test(file));
  if (isPlainSql) return hash.digest('hex');

  // Otherwise the rows are hashed, in each table that a statement, policy, function or view mentions.
  const { tables, routines, helpers, views } = schema.catalog;
  const policies = tables.map((table) => table.policies);
  const allSql = JSON.stringify([statementTexts(queries), policies, routines, helpers, views]);
  for (const { sqlName } of tables.filter(({ name }) => allSql.toLowerCase().includes(name.toLowerCase()))) {
    hash.update(await hashTableRows(database, sqlName));
  }
  return hash.digest('hex');
}

function statementTexts(queries: readonly Query[]) {
  return queries.map(({ source, fallback }) => [source.text, fallback?.text]);
}
