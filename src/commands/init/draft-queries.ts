// Drafts the config of each statement that searches a schema in a sandbox. Each statement is bound just
// as lint and evaluate will bind it, so that the config that init writes is known to work.
import { AdvisorError, at, ignoreRefusal, unique, uniqueBy, VECTOR_TYPES } from '../../core/index.js';
import { findVectorWidth, widthConfigLine } from '../../corpus/index.js';
import {
  bindStatement,
  mentionsName,
  prepareQuery,
  type BoundQuery,
  type Database,
  type Parameter,
  type Schema,
} from '../../postgres/index.js';
import {
  callPattern,
  describeCodeIndex,
  findCodeIndexes,
  isMadeUp,
  isSearchFunction,
  MissingNamesError,
  readQuery,
  type Project,
} from '../../project/index.js';
import {
  columnsIn,
  findNodes,
  isNumericType,
  isVectorIndex,
  numberPlaceholders,
  parametersIn,
  parseScript,
  printName,
  subterms,
  uncastNode,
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
  type InitProblem,
  type InitWorkspace,
} from './draft.js';
import { findStatements, type LikelySearch } from './find-statements.js';
import { callStarters } from './function-calls.js';
import { possibleFillings } from './guess-names.js';
import { guessRole, guessSettings } from './guess-session.js';

/**
 * Drafts the application's own statements, then a call of each search function that none of them calls. A call that
 * the application is not seen to make would stop every command, so it is only written if there is no other query.
 */
export async function draftQueries(
  context: DraftingContext,
  workspace: InitWorkspace,
): Promise<Pick<ConfigDraft, 'queries' | 'problems'>> {
  const { catalog } = context.schema;
  const { root, searches, starters } = workspace;
  const drafted: DraftQuery[] = [];
  const problems: InitProblem[] = [];
  const add = async (search: LikelySearch) => {
    workspace.onProgress(`checking ${search.sql}`);
    try {
      drafted.push(await draftWithNames(context, search));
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
  const statements = await findStatements(root, files, functions);
  for (const search of statements) await add(search);

  const used = statements.filter(({ sql }) => drafted.some((query) => query.sql === sql));
  for (const routine of functions) {
    const isCalled =
      used.some(({ text }) => callPattern(routine.name).test(text)) &&
      !searches.some(({ rpc }) => rpc?.name === routine.name);
    for (const call of isCalled ? [] : callStarters(routine, searches, starters)) await add(call);
  }
  const real = drafted.filter(({ starter }) => !starter || !isMadeUp(starter, searches));
  // If code builds a search, that may be what calls the function, and capturing it is better than making up a call.
  const keepsMadeUp = real.length === 0 && searches.every(({ rpc, file }) => rpc ?? applied.includes(file));
  const queries = withDistinctNames(keepsMadeUp ? drafted : real);
  const uncalled = (keepsMadeUp ? [] : drafted)
    .filter((query) => !real.includes(query) && !searches.some(({ rpc }) => rpc?.name === query.name))
    .map(({ name }): InitProblem => ({
      rule: 'statement-left-out',
      message: `the search function ${name} is left out: no statement that init could read calls it`,
      help: "add the application's call of it under queries, or its name under ignoreSearches",
    }));
  const unapplied = (await findCodeIndexes(root, files, catalog)).map((index): InitProblem => ({
    rule: 'index-left-out',
    message: `this code ${describeCodeIndex(index)}`,
    help: 'add the index under schema.after, or delete the schema key and give advisor capture a script that runs this code',
    position: index.position,
  }));
  return {
    queries,
    problems: [
      ...unapplied,
      ...problems,
      ...uncalled,
      ...queries.flatMap(unknownValueProblems),
      ...unknownWidthProblems(queries),
    ],
  };
}

/** Drafts a statement. If its source interpolates a table or a schema, exactly one choice of names must work. */
async function draftWithNames(context: DraftingContext, likely: LikelySearch): Promise<DraftQuery> {
  try {
    return await draftQuery(context, likely);
  } catch (error) {
    if (!(error instanceof MissingNamesError)) throw error;
    const { catalog } = context.schema;
    const vectorTables = findVectorColumns(catalog).map(({ table }) => table);
    const drafts = [];
    for (const filled of possibleFillings(likely, error.holes, catalog.tables, vectorTables)) {
      const draft = await draftQuery(context, filled).catch(ignoreRefusal);
      if (draft && drafts.push(draft) > 1) throw error;
    }
    if (!drafts[0]) throw error;
    return drafts[0];
  }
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

function unknownWidthProblems(queries: readonly DraftQuery[]): InitProblem[] {
  const widths = queries.flatMap(({ unknownWidth }) => unknownWidth ?? []);
  return uniqueBy(widths, ({ configLine }) => configLine).map(({ column, configLine }) => ({
    rule: 'width-unknown',
    message: `${column} has no fixed width, so advisor evaluate cannot generate rows for it`,
    help: `add the width of your embeddings to the config, as in ${configLine}`,
  }));
}

/** The schema's vector columns. A bit column counts only if it has a vector index, since most hold flags. */
export function findVectorColumns({ tables, indexes }: Catalog) {
  return tables.flatMap((table) => {
    const indexed = indexes
      .filter((index) => isVectorIndex(index) && index.table === table.oid)
      .flatMap(({ columns }) => columns);
    return table.columns
      .filter(({ name, type }) => VECTOR_TYPES.includes(type) || (type === 'bit' && indexed.includes(name)))
      .map((column) => ({ table, column }));
  });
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
export const NIL_UUID = '00000000-0000-0000-0000-000000000000';

const FILTER_OFF = 'NULL turns this filter off';
const NOT_SEEN = 'init did not see the code pass this; if it does not, delete it here and in the call';
const UNKNOWN_VALUE = 'init could not tell what the application passes';

/**
 * Works out a statement's parameters, role and settings.
 *
 * @throws AdvisorError if the statement cannot be made to work.
 */
async function draftQuery(context: DraftingContext, likely: LikelySearch): Promise<DraftQuery> {
  const { database, schema } = context;
  const { name, sql, position, starter, guess, interpolate, params, settings } = likely;
  // Only Supabase has the role that a client's key stands for.
  const keyRole = context.project.schema.supabase ? likely.role : undefined;
  const role = keyRole ?? (await guessRole(database, findNamedTables(likely, schema)));
  const unknown = new Set<number>();
  const initial = { name, sql, position, starter, guess, interpolate, params, role, settings };
  const { draft, bound } = await bindWithRetries(context, likely, initial, unknown);

  const { placeholders } = numberPlaceholders(likely.read());
  const inferred = bound.parameters.flatMap((parameter, index) => {
    if (parameter.kind === 'row') return [];
    const own = likely.defaults?.[index];
    const isUnknown = unknown.has(index + 1);
    const isOff = isUnknown && own === undefined && isOptional(likely, index + 1);
    const entry =
      (isOff ? { value: { value: null }, guess: FILTER_OFF } : undefined) ??
      (isUnknown ? containedScope(bound, index + 1) : undefined) ??
      parameterEntry(parameter.kind === 'value' && own ? { ...parameter, value: own } : parameter, isUnknown);
    const isUnseen = parameter.kind !== 'vector' && likely.unseen?.[index];
    return [[at(placeholders, index).key, isUnseen ? { guess: NOT_SEEN, ...entry } : entry] as const];
  });
  const joins = { search: bound.search, catalog: schema.catalog, searchPath: bound.innerPath };
  const whole = {
    ...draft,
    params: { ...Object.fromEntries(inferred), ...draft.params },
    settings: { ...guessSettings(joins, !keyRole && bound.innerSetup.role !== undefined), ...draft.settings },
  };
  const query = await prepareQuery(database, await bindDraft(context, likely, whole));
  const widths = { query, catalog: schema.catalog, expressions: new Map() };
  if (findVectorWidth(query.column, widths) !== undefined) return whole;
  const column = `${query.table.name}.${query.column.name}`;
  return { ...whole, unknownWidth: { column, configLine: widthConfigLine(widths) } };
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
    const entry = (type: string) => ({ value: { value: null, type }, guess: FILTER_OFF });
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
    if (own !== undefined) return { value: own };
    return { value: isOptional(likely, number) ? null : matchableValue(type) };
  };
  return bindStatement(database, { ...query, lastResort }, project, schema);
}

/** Whether a statement provides for a parameter being NULL, as `$2 IS NULL OR ...` and `coalesce($2, ...)` do. */
function isOptional(likely: LikelySearch, number: number): boolean {
  const { statements } = parseScript(numberPlaceholders(likely.read()).source);
  const tested = [
    ...findNodes(statements, 'NullTest').map(({ arg, nulltesttype }) =>
      nulltesttype === 'IS_NULL' ? arg : undefined,
    ),
    ...findNodes(statements, 'CoalesceExpr').map(({ args }) => args?.[0]),
  ];
  return tested
    .map((node) => uncastNode(node))
    .some((node) => node && 'ParamRef' in node && node.ParamRef.number === number);
}

/** A value with which a condition can hold, which it cannot with NULL or an empty array. It is null for an unknown type. */
function matchableValue(type: string): string | null {
  if (type === 'uuid') return NIL_UUID;
  if (!type.endsWith('[]')) return dummyValue(type);
  const element = matchableValue(type.slice(0, -2));
  return element && `{${/^[\w-]+$/.test(element) ? element : `"${element}"`}}`;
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
