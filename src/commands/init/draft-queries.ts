// Applies a schema in a sandbox, and drafts the config of each statement that searches it. Each statement is bound
// just as lint and evaluate will bind it, so that the config that init writes is known to work.
import { AdvisorError, at, ignoreRefusal, unique, VECTOR_TYPES } from '../../core/index.js';
import {
  applySchema,
  bindStatement,
  mentionsName,
  prepareQuery,
  type BoundQuery,
  type Database,
  type Parameter,
  type Sandbox,
  type Schema,
} from '../../postgres/index.js';
import {
  callPattern,
  configSchema,
  isSearchFunction,
  loadSchemaOnly,
  readQuery,
  type Project,
} from '../../project/index.js';
import {
  columnsIn,
  isNumericType,
  isVectorIndex,
  numberPlaceholders,
  parametersIn,
  printName,
  subterms,
  type Catalog,
  type Table,
} from '../../sql/index.js';
import {
  entryValues,
  leftOutProblem,
  withDistinctNames,
  type ConfigDraft,
  type DraftEntry,
  type DraftParameter,
  type DraftQuery,
  type DraftSchema,
  type InitProblem,
  type InitWorkspace,
} from './draft.js';
import {
  BEFORE_SQL,
  callStarter,
  findStatements,
  searchStarter,
  withBefore,
  type LikelySearch,
} from './find-statements.js';
import { guessRole, guessSettings, lacksRole } from './guess-session.js';

const LACKS_EXTENSION = /type "(?:public\.)?(?:vector|halfvec|sparsevec)" does not exist/;

/**
 * Drafts the whole config for one possible schema. If the schema lacks the extension, or a role that can read
 * under its policies, it is applied again after a starter that supplies one.
 *
 * @throws AdvisorError if the schema does not apply, or has no vector column.
 */
export async function draftFromSchema(
  sandbox: Sandbox,
  workspace: InitWorkspace,
  draft: DraftSchema,
): Promise<ConfigDraft> {
  const retryAfter = (sql: string) =>
    draftFromSchema(sandbox, workspace, withBefore(draft, sql, workspace.starters));
  const starterHas = (sql: string) => draft.starter?.text.includes(sql) ?? false;
  const project = await loadEmptyProject(workspace, draft);
  try {
    const result = await sandbox.empty.withCopy(async (database) => {
      const schema = await applySchema(database, project.schema);
      const columns = findVectorColumns(schema.catalog);
      if (columns.length === 0) {
        const help = 'name the schema that has one';
        throw new AdvisorError('the schema applied, but no table in it has a vector column', { help });
      }
      const tables = columns.map(({ table }) => table);
      if (!starterHas(BEFORE_SQL.role) && (await lacksRole(database, tables))) return undefined;
      return {
        schema: draft,
        vectorColumns: columns.map(
          ({ table, column }) => `${table.schema}.${table.name}.${column.name} ${column.sqlType}`,
        ),
        ...(await draftQueries({ database, schema, project }, workspace)),
      };
    });
    return result ?? (await retryAfter(BEFORE_SQL.role));
  } catch (error) {
    const lacksExtension = error instanceof AdvisorError && LACKS_EXTENSION.test(error.message);
    if (lacksExtension && !starterHas(BEFORE_SQL.extension)) return retryAfter(BEFORE_SQL.extension);
    throw error;
  }
}

/**
 * Drafts the application's own statements, then a call of each search function that none of them calls. If that
 * gives no query at all, it makes up a search of each vector column.
 */
async function draftQueries(
  context: DraftingContext,
  workspace: InitWorkspace,
): Promise<Pick<ConfigDraft, 'queries' | 'problems'>> {
  const { catalog } = context.schema;
  const queries: DraftQuery[] = [];
  const problems: InitProblem[] = [];
  const used: LikelySearch[] = [];
  const add = async (search: LikelySearch) => {
    workspace.onProgress(`checking ${search.sql}`);
    try {
      queries.push(await draftQuery(context, search));
      used.push(search);
    } catch (error) {
      if (!(error instanceof AdvisorError)) throw error;
      problems.push(leftOutProblem(search, error));
    }
  };

  const functions = catalog.routines.filter(
    (routine) => routine.language !== 'view' && isSearchFunction(routine),
  );
  const applied = context.project.schema.sources.map(({ file }) => file);
  const files = workspace.files.filter((file) => !applied.includes(file));
  for (const search of await findStatements(workspace.root, files, functions)) await add(search);

  const uncalled = functions.filter(({ name }) => !used.some(({ text }) => callPattern(name).test(text)));
  for (const routine of uncalled) await add(callStarter(routine, workspace.starters));
  for (const { table, column } of queries.length > 0 ? [] : findVectorColumns(catalog)) {
    await add(searchStarter(table, column, catalog, workspace.starters));
  }
  const named = withDistinctNames(queries);
  return { queries: named, problems: [...problems, ...named.flatMap(unknownValueProblems)] };
}

function unknownValueProblems({ name, params = {} }: DraftQuery): InitProblem[] {
  return Object.keys(params)
    .filter((key) => params[key]?.guess === UNKNOWN_VALUE)
    .map((key) => ({
      rule: 'value-guessed',
      query: name,
      message: `${UNKNOWN_VALUE} as parameter ${key} of ${name}`,
      help: 'give it a typical value under params',
    }));
}

/** The schema's vector columns. A bit column counts only if it has a vector index, since most hold flags. */
function findVectorColumns({ tables, indexes }: Catalog) {
  return tables.flatMap((table) => {
    const indexed = indexes
      .filter((index) => isVectorIndex(index) && index.table === table.oid)
      .flatMap(({ columns }) => columns);
    return table.columns
      .filter(({ name, type }) => VECTOR_TYPES.includes(type) || (type === 'bit' && indexed.includes(name)))
      .map((column) => ({ table, column }));
  });
}

/** Reads the drafted schema into a project that has no queries yet. */
async function loadEmptyProject({ root }: InitWorkspace, { value, starter }: DraftSchema): Promise<Project> {
  const configError = (_: unknown, message: string, help: string) => new AdvisorError(message, { help });
  const config = configSchema.omit({ queries: true }).parse({ schema: { ...value, before: [] } });
  const { schema, ...project } = await loadSchemaOnly(root, config, configError);
  return {
    ...project,
    schema: { ...schema, scripts: starter ? [starter, ...schema.scripts] : schema.scripts },
  };
}

/** A database with the schema applied, and a project for that schema that has no queries yet. */
interface DraftingContext {
  readonly database: Database;
  readonly schema: Schema;
  readonly project: Project;
}

/** The types to try in turn for a parameter whose type Postgres cannot infer, as in `$1 IS NULL OR kind = $1`. */
export const TYPES_TO_TRY = [
  'text',
  'int8',
  'uuid',
  'timestamptz',
  'jsonb',
  'bool',
  'text[]',
  'int8[]',
  'uuid[]',
];
const UNKNOWN_VALUE = 'nothing shows what the application passes';

/**
 * Works out a statement's parameters, role and settings.
 *
 * @throws AdvisorError if the statement cannot be made to work.
 */
async function draftQuery(context: DraftingContext, likely: LikelySearch): Promise<DraftQuery> {
  const { database, schema } = context;
  const { name, sql, starter, guess, settings } = likely;
  const role = await guessRole(database, findNamedTables(likely, schema));
  const unknown = new Set<number>();
  const initial = { name, sql, starter, guess, role, settings };
  const { draft, bound } = await bindWithRetries(context, likely, initial, unknown);

  const { placeholders } = numberPlaceholders(likely.read());
  const inferred = bound.parameters.flatMap((parameter, index) => {
    if (parameter.kind === 'row') return [];
    const own = likely.defaults?.[index];
    const isUnknown = unknown.has(index + 1);
    const entry =
      (isUnknown ? containedScope(bound, index + 1) : undefined) ??
      parameterEntry(parameter.kind === 'value' && own ? { ...parameter, value: own } : parameter, isUnknown);
    return [[at(placeholders, index).key, entry] as const];
  });
  const joins = { search: bound.search, catalog: schema.catalog, searchPath: bound.innerPath };
  const whole = {
    ...draft,
    params: { ...Object.fromEntries(inferred), ...draft.params },
    settings: { ...guessSettings(joins, bound.innerSetup.role !== undefined), ...draft.settings },
  };
  await prepareQuery(database, await bindDraft(context, likely, whole));
  return whole;
}

/** The tables that are named in a statement, or in a function that it calls. */
function findNamedTables({ text }: LikelySearch, { catalog }: Schema): Table[] {
  const bodies = catalog.routines.filter(({ name }) => callPattern(name).test(text)).map(({ body }) => body);
  return catalog.tables.filter(({ name }) => mentionsName([text, ...bodies].join('\n'), name));
}

/** Binds a statement. If that fails, it tries again with what the application's driver or connection might supply. */
async function bindWithRetries(
  context: DraftingContext,
  likely: LikelySearch,
  draft: DraftQuery,
  unknown: Set<number>,
): Promise<{ draft: DraftQuery; bound: BoundQuery }> {
  try {
    return { draft, bound: await bindDraft(context, likely, draft, unknown) };
  } catch (error) {
    if (!(error instanceof AdvisorError)) throw error;
    for (const alternative of alternativeDrafts(error, context, likely, draft)) {
      const result = await bindWithRetries(context, likely, alternative, unknown).catch(ignoreRefusal);
      if (result) return result;
    }
    throw error;
  }
}

/** The drafts to try after an error: each type for an untyped parameter, or a search_path for a missing object. */
function alternativeDrafts(
  { message }: AdvisorError,
  { schema }: DraftingContext,
  likely: LikelySearch,
  draft: DraftQuery,
): DraftQuery[] {
  const untyped = /could not determine data type of parameter \$(\d+)/.exec(message)?.[1];
  if (untyped) {
    const { key } = at(numberPlaceholders(likely.read()).placeholders, Number(untyped) - 1);
    const entry = (type: string) => ({ value: { value: null, type }, guess: 'NULL turns this filter off' });
    return draft.params?.[key]
      ? []
      : TYPES_TO_TRY.map((type) => ({ ...draft, params: { ...draft.params, [key]: entry(type) } }));
  }
  if (!message.includes('does not exist') || draft.settings?.search_path) return [];
  const schemas = unique([
    ...findNamedTables(likely, schema).map((table) => printName(table.schema)),
    'public',
    schema.vectorSchema,
  ]);
  const entry = { value: schemas.join(', '), guess: 'the statement does not run without it' };
  return [{ ...draft, settings: { ...draft.settings, search_path: entry } }];
}

/** Binds a draft. A parameter that cannot be inferred gets a dummy value, and its number goes into `unknown`. */
async function bindDraft(
  { database, project, schema }: DraftingContext,
  likely: LikelySearch,
  draft: DraftQuery,
  unknown?: Set<number>,
): Promise<BoundQuery> {
  const { name, sql, params, role, settings } = draft;
  const config = {
    sql,
    params: entryValues(params),
    role: role?.value,
    settings: entryValues(settings),
    prepared: false,
  };
  const query = await readQuery(name, config, () => Promise.resolve(likely.read()), project.configError);
  const lastResort = (number: number, type: string) => {
    unknown?.add(number);
    const own = likely.defaults?.[number - 1];
    return { value: own === undefined ? dummyValue(type) : own };
  };
  return bindStatement(database, { ...query, lastResort }, project, schema);
}

/** Guesses a scope for `metadata @> $2`. An empty object would filter nothing, so one JSON key is made the scope. */
function containedScope(
  { conditions, search }: BoundQuery,
  number: number,
): DraftEntry<DraftParameter> | undefined {
  const [column] = conditions
    .flatMap(({ term }) => subterms(term))
    .filter((term) => term.kind === 'operator' && term.name === '@>' && parametersIn(term).includes(number))
    .flatMap(columnsIn)
    .filter(({ use, column }) => use === search.column.use && column.type === 'jsonb');
  if (!column) return undefined;
  const scope = `jsonb_build_object('tenant', ${printName(column.column.name)} -> 'tenant')`;
  return { value: { scope }, guess: 'put the key that the application filters on in place of tenant' };
}

export function dummyValue(type: string): string | null {
  if (isNumericType(type)) return '0';
  if (/^(?:timestamp|date)[a-z]*$/.test(type)) return '2000-01-01';
  return (
    {
      bool: 'false',
      jsonb: '{}',
      json: '{}',
      text: 'word',
      varchar: 'word',
      interval: '1 year',
      regconfig: 'simple',
    }[type] ?? null
  );
}

function parameterEntry(
  parameter: Exclude<Parameter, { kind: 'row' }>,
  isUnknown: boolean,
): DraftEntry<DraftParameter> {
  if (parameter.kind === 'vector') return { value: 'vector' };
  if (parameter.kind === 'scope') return { value: { scope: parameter.scope.label } };
  const { value, type } = parameter;
  let typed: string | number | boolean | null = value;
  if (type === 'bool' && value !== null) typed = value === 'true';
  else if (isNumericType(type) && String(Number(value)) === value) typed = Number(value);
  const guess = isUnknown ? UNKNOWN_VALUE : "put the application's own value here";
  return { value: { value: typed }, guess };
}
