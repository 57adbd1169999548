import { at, uniqueBy, VECTOR_TYPES } from '../../core/index.js';
import type { Project, ProjectQuery } from '../../project/index.js';
import {
  errorAt,
  exactSql,
  parseScript,
  parseSelect,
  readConjuncts,
  searchConjuncts,
  type Column,
  type Search,
  type Source,
  type Table,
} from '../../sql/index.js';
import { policyConditions, readAccess } from '../catalog/access.js';
import { liveValues } from '../mask/boundary.js';
import type { Schema } from '../schema/schema.js';
import type { Session } from '../session.js';
import { checkRole, checkScopes, checkValues } from './check-config.js';
import { inlineRoutines, isPreparedByPlpgsql } from './follow.js';
import { ignoredSettingCaveats, resolveLogin } from './login.js';
import { knownParameterValues, readParameterTypes, resolveParameters } from './parameters.js';
import { checkPolicies } from './policies.js';
import type { BoundQuery } from './query.js';
import { resolveScope } from './scopes.js';
import { loadPgvector, setupSql } from './session.js';
import { checkSettings, collectSettings } from './settings.js';

/** Checks a statement and its config against the empty schema, so that mistakes show before any seeding. */
export async function bindStatement(
  database: Session,
  query: ProjectQuery,
  project: Project,
  schema: Schema,
): Promise<BoundQuery> {
  const { name, source, role, prepared } = query;
  const { catalog } = schema;
  parseSelect(source, () => undefined);
  checkHasVectorColumn(project, schema);
  await loadPgvector(database, schema.vectorSchema);
  await checkRole(database, query, project);
  const login = resolveLogin(query, project, schema);

  // Scope expressions need the table, and finding the table needs the search path that settings give.
  const unscoped = collectSettings(query, project, schema, (sql) => ({ sql, label: sql }));
  await checkSettings(database, unscoped, {});
  const { types, searchPath } = await database.inRolledBackTransaction(
    async () => ({
      types: await readParameterTypes(database, query),
      searchPath: at(
        await database.query<{ path: string[] }>('SELECT current_schemas(false)::text[] AS path'),
        0,
      ).path,
    }),
    setupSql({ role, settings: unscoped }, {}),
  );

  const files = project.schema.sources;
  const known = knownParameterValues(types, query);
  const followed = inlineRoutines(source, {
    catalog,
    searchPath,
    known,
    files,
    session: { role, settings: unscoped },
  });
  const whole = followed.whole ?? refuseWithoutSearch(source);
  const search = followed.channel?.search ?? whole;
  const [table, column] = [search.column.use.table as Table, search.column.column as Column];
  const context = { search, catalog, searchPath: followed.innerPath };

  const { parameters, assumptions } = resolveParameters(types, { ...context, query, project, whole });
  const settings = collectSettings(query, project, schema, (expression) => resolveScope(expression, context));
  const inner = followed.innerSetup;
  const scopes = uniqueBy(
    [
      ...parameters.flatMap((parameter) => (parameter.kind === 'scope' ? parameter.scope : [])),
      ...settings.flatMap(({ value }) => (typeof value === 'string' ? [] : value)),
    ],
    ({ sql }) => sql,
  );
  const access = await readAccess(database);
  const bypasses = checkPolicies(query, { ...context, followed, access, project });
  const policies = policyConditions(access, table.oid, inner.role);
  const bound: BoundQuery = {
    ...followed,
    name,
    whole,
    search,
    conditions: [
      ...searchConjuncts(search),
      ...policies.flatMap((text) => readConjuncts(text, search.column.use)),
    ],
    catalog,
    access,
    login,
    session: { role, settings },
    innerSetup: { ...inner, settings: [...settings, ...inner.settings.slice(settings.length)] },
    searchPath,
    parameters,
    known,
    placeholders: query.placeholders,
    scopes,
    table,
    column,
    prepared: prepared || isPreparedByPlpgsql(followed),
    fallback: query.fallback === 'exact' ? exactFallback(whole) : query.fallback,
    caveats: [...assumptions, ...bypasses, ...ignoredSettingCaveats(query, login, schema.storedSettings)],
  };
  liveValues()?.noteStatement(bound, project, schema);
  await checkScopes(database, bound, project);
  await checkValues(database, bound, query, project);
  return bound;
}

export function exactFallback(search: Search): Source {
  return { file: search.script.source.file, text: exactSql(search), generated: true };
}

function refuseWithoutSearch(source: Source): never {
  const help =
    "it must sort by the distance to a table's vector column, as in ORDER BY embedding <=> $1, or take its rows from a function that does";
  throw errorAt(
    source,
    at(parseScript(source).statements, 0).start,
    'no vector search was found in this statement',
    help,
  );
}

function checkHasVectorColumn(project: Project, { catalog }: Schema): void {
  const types = catalog.tables.flatMap(({ columns }) => columns.map(({ type }) => type));
  if (types.some((type) => [...VECTOR_TYPES, 'bit', 'varbit'].includes(type))) return;
  const help = 'add the column in a migration, and check that none swallows a failure to create it';
  throw project.configError(['schema'], 'the schema applied, but no table in it has a vector column', help);
}
