// Binds one of the application's statements to the schema: finds its search, its parameters and its settings, and
// checks the parts of its config that only Postgres can judge.
import {
  AdvisorError,
  at,
  didYouMean,
  lacksFeature,
  newestFeatureIn,
  unique,
  uniqueBy,
} from '../../core/index.js';
import type { Project, ProjectQuery } from '../../project/index.js';
import {
  errorAt,
  exactSql,
  extractChannel,
  findQueryRow,
  findSharedColumns,
  identifier,
  isVectorColumn,
  parseScript,
  parseSelect,
  readConjuncts,
  searchConjuncts,
  tableFinder,
  type Column,
  type Search,
  type Source,
  type Table,
} from '../../sql/index.js';
import { isSubjectToRls, policyConditions, readAccess, type TableSecurity } from '../catalog/access.js';
import { describePostgresError, onPostgresError } from '../errors.js';
import { liveValues } from '../mask/boundary.js';
import type { Schema } from '../schema/schema.js';
import type { Session } from '../session.js';
import { findStatementDependencies, type DependencyContext } from './dependencies.js';
import { inlineRoutines, isPreparedByPlpgsql, type InlinedStatement } from './inline.js';
import { ignoredSettingCaveats, resolveLogin, storedSettingsInForce } from './login.js';
import { knownParameterValues, readParameterTypes, resolveParameters } from './parameters.js';
import type { BoundQuery } from './query.js';
import { resolveScope } from './scopes.js';
import { checkSettings, collectSettings, loadPgvector, readAsEitherRole, setupSql } from './settings.js';
import { guessHiddenSearches } from './stand-ins.js';

const BYPASS_HELP = 'if the application really bypasses the policies, add bypassRls: true';

/** A statement is valid, and searches no vectors. */
export class NoSearchError extends AdvisorError {}

/** Binds a statement. The schema needs no rows for this, so mistakes show before any corpus is seeded. */
export async function bindStatement(
  session: Session,
  query: ProjectQuery,
  project: Project,
  schema: Schema,
): Promise<BoundQuery> {
  const { name, source, role, prepared } = query;
  const { catalog } = schema;
  parseSelect(source, () => undefined);
  checkHasVectorColumn(project, schema);
  await loadPgvector(session, schema.vectorSchema);
  await checkRole(session, query, project);
  const login = resolveLogin(query, project, schema);
  const stored = storedSettingsInForce(login, schema.storedSettings);

  // Resolving a scope needs the searched table, and finding that table needs the search path from the settings.
  // So the settings are collected twice, and this first time their scopes are left unresolved.
  const asWritten = (sql: string) => ({ sql, label: sql });
  const unresolved = { role, settings: collectSettings(query, project, stored, asWritten) };
  await checkSettings(session, unresolved.settings, {});
  const { types, searchPath } = await session.inRolledBackTransaction(
    async () => ({
      types: await readParameterTypes(session, query),
      searchPath: await readSearchPath(session),
    }),
    setupSql(unresolved, {}),
  );

  const files = project.schema.sources;
  const known = knownParameterValues(types, query);
  const inlined = inlineRoutines(source, { catalog, searchPath, known, files, setup: unresolved });
  const access = await readAccess(session);
  const { whole, channel, others, unfollowed } = inlined;
  const alone = (each: Search) =>
    extractChannel(each, tableFinder(catalog, inlined.innerPath))?.search ?? each;
  const visible = whole ? [channel?.search ?? whole, ...others.map(alone)] : [];
  const hidden = unfollowed ? guessHiddenSearches(source, known, { catalog, access, searchPath, role }) : [];
  const [search = refuseWithoutSearch(source), ...furtherSearches] = [
    ...visible,
    ...hidden.filter(({ column }) => !visible.some((each) => each.column.column === column.column)),
  ];
  const table = search.column.use.table as Table;
  const queryRow = findQueryRow(search);

  const context = { search, catalog, searchPath: inlined.innerPath };
  const { parameters, assumptions } = await resolveParameters(session, types, query, project, {
    ...context,
    inlined,
    furtherSearches,
    queryRow,
  });
  const settings = collectSettings(query, project, stored, (expression) => resolveScope(expression, context));
  const inner = inlined.innerSetup;
  const scopes = uniqueBy(
    [
      ...parameters.flatMap((parameter) => (parameter.kind === 'scope' ? parameter.scope : [])),
      ...settings.flatMap(({ value }) => (typeof value === 'string' ? [] : value)),
      ...findSharedColumns(search, queryRow).map(({ name }) => resolveScope(name, context)),
    ],
    ({ sql }) => sql,
  );
  const bypasses = checkPolicies(query, project, inlined, { ...context, access, role });
  const policies = policyConditions(access, table.oid, inner.role);
  const bound: BoundQuery = {
    ...inlined,
    name,
    search,
    furtherSearches,
    queryRow,
    conditions: [
      ...searchConjuncts(search),
      ...policies.flatMap((text) => readConjuncts(text, search.column.use)),
    ],
    catalog,
    access,
    login,
    setup: { role, settings },
    innerSetup: { ...inner, settings: [...settings, ...inner.settings.slice(settings.length)] },
    searchPath,
    parameters,
    known,
    placeholders: query.placeholders,
    scopes,
    table,
    column: search.column.column as Column,
    prepared: prepared || isPreparedByPlpgsql(inlined),
    fallback: query.fallback === 'exact' ? exactFallback(inlined) : query.fallback,
    pgvector: {
      sandbox: schema.pgvector,
      production: project.productionVersions.pgvector ?? schema.pgvector,
    },
    caveats: [...assumptions, ...bypasses, ...ignoredSettingCaveats(query, login, schema.storedSettings)],
  };
  liveValues()?.noteStatement(bound, project, schema);
  checkProductionCanRun(bound);
  await checkScopes(session, bound, project);
  await checkParameterValues(session, bound, query, project);
  return bound;
}

/** Returns the statement for `fallback: exact`: the same search, written so that it cannot use a vector index. */
export function exactFallback({ source, whole, others, unfollowed }: InlinedStatement): Source {
  if (whole && !unfollowed) {
    return { file: whole.script.source.file, text: exactSql(whole, others), generated: true };
  }
  throw errorAt(
    source,
    0,
    `no exact fallback can be written, as ${unfollowed ?? ''}`,
    'write the fallback out, in a file of its own',
  );
}

/** Whether a fallback is the one that `exactFallback` writes. `generated` alone does not tell, as an imported one has it too. */
export function isExactFallback(fallback: Source, query: BoundQuery): boolean {
  return fallback.generated === true && !query.unfollowed && fallback.text === exactFallback(query).text;
}

async function readSearchPath(session: Session): Promise<string[]> {
  const rows = await session.query<{ path: string[] }>('SELECT current_schemas(false)::text[] AS path');
  return at(rows, 0).path;
}

function refuseWithoutSearch(source: Source): never {
  const { start } = at(parseScript(source).statements, 0);
  const help =
    "it must sort by the distance to a table's vector column, as in ORDER BY embedding <=> $1, or take its rows from a function that does";
  const error = errorAt(source, start, 'no vector search was found in this statement', help);
  throw new NoSearchError(error.message, error);
}

/** Refuses a setting that production's pgvector lacks, since the sandbox would measure a search that production does not run. */
function checkProductionCanRun({ setup, pgvector }: BoundQuery): void {
  for (const { name, errorAt } of setup.settings) {
    const feature = newestFeatureIn(name);
    if (!lacksFeature(pgvector.production, feature)) continue;
    throw errorAt(
      `${name} needs pgvector ${feature.pgvector}, and production has ${pgvector.production}`,
      'leave it out, or give the version that production will have as postgres.pgvector',
    );
  }
}

function checkHasVectorColumn(project: Project, { catalog }: Schema): void {
  if (catalog.tables.some(({ columns }) => columns.some(isVectorColumn))) return;
  const help = 'add the column in a migration, and check that none swallows a failure to create it';
  throw project.configError(['schema'], 'the schema applied, but no table in it has a vector column', help);
}

async function checkRole(session: Session, { name, role }: ProjectQuery, project: Project): Promise<void> {
  if (role === undefined) return;
  const help =
    'create the role in a migration or under schema.before, and grant it to the role that advisor connects as';
  await session
    .inRolledBackTransaction(() => session.query(`SET LOCAL ROLE ${identifier(role)}`))
    .catch(rethrowAtConfigKey(project, ['queries', name, 'role'], help));
}

async function checkScopes(session: Session, query: BoundQuery, project: Project): Promise<void> {
  const { table } = query;
  const path = ['queries', query.name, 'params'];
  const columns = table.columns.map(({ name }) => name);
  for (const { sql } of query.scopes) {
    const help =
      didYouMean(sql, columns) ?? `a scope is a column of ${table.name}, or an expression over its row`;
    const read = () => session.query(`SELECT (${sql})::text FROM ${table.sqlName} WHERE false LIMIT $1`, [0]);
    await readAsEitherRole(session, { role: query.setup.role, settings: [] }, read).catch(
      rethrowAtConfigKey(project, path, help, `the scope ${sql} cannot be read: `),
    );
  }
}

async function checkParameterValues(
  session: Session,
  { parameters }: BoundQuery,
  { name, placeholder }: ProjectQuery,
  project: Project,
): Promise<void> {
  for (const [index, parameter] of parameters.entries()) {
    if (parameter.kind !== 'value') continue;
    const path = ['queries', name, 'params', placeholder(index + 1).key];
    await session
      .queryText({ text: 'SELECT $1', types: [parameter.typeOid], values: [parameter.value] })
      .catch(rethrowAtConfigKey(project, path, `give a value of type ${parameter.sqlType}`));
  }
}

/** Makes a `catch` handler that turns an error from Postgres into one that points at a key of the config. */
function rethrowAtConfigKey(project: Project, path: readonly string[], help: string, prefix = '') {
  return onPostgresError((error): never => {
    throw project.configError(path, prefix + describePostgresError(error), help);
  });
}

/**
 * Refuses a query that would bypass row-level security here, unless the config or the schema says that it does so
 * in the application too. Such a search would have one filter less, and could measure as healthy when it is not.
 *
 * @returns A caveat for each table whose policies the search's own function or view bypasses as its owner.
 */
function checkPolicies(
  { name, role, bypassRls = false, source, fallback }: ProjectQuery,
  project: Project,
  { routines }: InlinedStatement,
  context: DependencyContext,
): string[] {
  const { access } = context;
  const refuse = (key: string[], cause: string, help: string) =>
    project.configError(['queries', name, ...key], cause, help);
  const reads = (typeof fallback === 'object' ? [source, fallback] : [source])
    .flatMap((statement) => findStatementDependencies(statement, context).reads)
    .filter(({ table }) => hasFilteringPolicy(table));

  for (const { table } of reads.filter(({ reader }) => !reader.ownerOf)) {
    const isSubject = isSubjectToRls(access, table.oid, role);
    if (isSubject && bypassRls) {
      throw refuse(
        ['bypassRls'],
        `${name} has bypassRls: true, but the policies of ${table.name} apply to ${role ?? access.connectedAs}`,
        'take bypassRls out, or give the role BYPASSRLS in a file under schema.before',
      );
    }
    if (!isSubject && role === undefined && !bypassRls) {
      throw refuse(
        [],
        `${table.name} has row-level security, and without a role ${name} would be checked as if it had none`,
        `add role: with the name of the application's role; ${BYPASS_HELP}`,
      );
    }
  }

  const caveats = reads.flatMap(({ table, reader: { role: owner, ownerOf } }) => {
    if (!ownerOf || isSubjectToRls(access, table.oid, owner)) return [];
    // Forced policies apply to the owner in production, but not to the superuser that owns everything in a sandbox.
    if (table.forced && owner === access.connectedAs && !bypassRls) {
      throw refuse(
        [],
        `${table.name} forces row-level security, but ${ownerOf.name} runs as its owner, and the schema does not say who that is`,
        `give ${ownerOf.name} production's owner in a file under schema.after; ${BYPASS_HELP}`,
      );
    }
    return routines.some((routine) => routine.name === ownerOf.name)
      ? `${ownerOf.name} runs as its owner, so the row-level security of ${table.name} does not apply to ${name}.`
      : [];
  });
  return unique(caveats);
}

/** A table with no policy does not count: it would show the application no rows, so the application must bypass it. */
function hasFilteringPolicy({ policies }: TableSecurity): boolean {
  return policies.some(({ condition }) => condition !== 'true');
}
