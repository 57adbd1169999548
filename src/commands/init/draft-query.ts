// Fills in one statement's config by binding it as lint and evaluate will, so that what is written works.
import { AdvisorError, at, unique } from '../../core/index.js';
import {
  bindStatement,
  prepareQuery,
  type BoundQuery,
  type Database,
  type Parameter,
  type Schema,
} from '../../postgres/index.js';
import { readQuery, type Project } from '../../project/index.js';
import {
  columnsIn,
  isNumericType,
  numberPlaceholders,
  parametersIn,
  printName,
  subterms,
  type Table,
} from '../../sql/index.js';
import { entryValues, type DraftEntry, type DraftParameter, type DraftQuery } from './draft.js';
import { routineCallPattern, wordPattern, type LikelySearch } from './find-statements.js';
import { guessRole } from './role.js';
import { guessSettings } from './settings.js';

/** A schema that has been applied, and a project around it that has no queries yet. */
export interface DraftSite {
  readonly database: Database;
  readonly schema: Schema;
  readonly project: Project;
}

/** Tried in turn for a parameter whose type Postgres cannot tell, as in `$1 IS NULL OR kind = $1`. */
const TYPES = ['text', 'int8', 'uuid', 'timestamptz', 'jsonb', 'bool', 'text[]', 'int8[]', 'uuid[]'];
export const UNKNOWN = 'nothing shows what the application passes';

/** @throws AdvisorError if the statement cannot be made to work. */
export async function draftQuery(site: DraftSite, likely: LikelySearch): Promise<DraftQuery> {
  const { database, schema } = site;
  const { name, sql, starter, guess } = likely;
  const role = await guessRole(database, tablesIn(likely, schema));
  const unknown = new Set<number>();
  const { draft, bound } = await bindSomehow(
    site,
    likely,
    { name, sql, starter, guess, role, settings: likely.settings },
    unknown,
  );

  const { placeholders } = numberPlaceholders(likely.read());
  const inferred = bound.parameters.map((parameter, index) => {
    const own = likely.defaults?.[index];
    const isUnknown = unknown.has(index + 1);
    const entry =
      (isUnknown ? containedScope(bound, index + 1) : undefined) ??
      entryOf(parameter.kind === 'value' && own ? { ...parameter, value: own } : parameter, isUnknown);
    return [at(placeholders, index).key, entry] as const;
  });
  const context = { search: bound.search, catalog: schema.catalog, searchPath: bound.innerPath };
  const whole = {
    ...draft,
    params: { ...Object.fromEntries(inferred), ...draft.params },
    settings: { ...guessSettings(context, bound.innerSetup.role !== undefined), ...draft.settings },
  };
  await prepareQuery(database, await bind(site, likely, whole));
  return whole;
}

/** The tables that a statement names, itself or in a function that it calls. */
function tablesIn({ text }: LikelySearch, { catalog }: Schema): Table[] {
  const bodies = catalog.routines
    .filter((routine) => routineCallPattern(routine).test(text))
    .map(({ body }) => body);
  return catalog.tables.filter(({ name }) =>
    new RegExp(wordPattern(name), 'i').test([text, ...bodies].join('\n')),
  );
}

/** Binds a statement, adding what the application's connection or driver would supply. */
async function bindSomehow(
  site: DraftSite,
  likely: LikelySearch,
  draft: DraftQuery,
  unknown: Set<number>,
): Promise<{ draft: DraftQuery; bound: BoundQuery }> {
  try {
    return { draft, bound: await bind(site, likely, draft, unknown) };
  } catch (error) {
    if (!(error instanceof AdvisorError)) throw error;
    for (const mended of mendsFor(error, site, likely, draft)) {
      try {
        return await bindSomehow(site, likely, mended, unknown);
      } catch (next) {
        if (!(next instanceof AdvisorError)) throw next;
      }
    }
    throw error;
  }
}

function mendsFor(
  { message }: AdvisorError,
  { schema }: DraftSite,
  likely: LikelySearch,
  draft: DraftQuery,
): DraftQuery[] {
  const untyped = /could not determine data type of parameter \$(\d+)/.exec(message)?.[1];
  if (untyped) {
    const { key } = at(numberPlaceholders(likely.read()).placeholders, Number(untyped) - 1);
    const entry = (type: string) => ({ value: { value: null, type }, guess: 'NULL turns this filter off' });
    return draft.params?.[key]
      ? []
      : TYPES.map((type) => ({ ...draft, params: { ...draft.params, [key]: entry(type) } }));
  }
  if (!message.includes('does not exist') || draft.settings?.search_path) return [];
  const schemas = unique([
    ...tablesIn(likely, schema).map((table) => printName(table.schema)),
    'public',
    schema.vectorSchema,
  ]);
  const entry = { value: schemas.join(', '), guess: 'the statement does not run without it' };
  return [{ ...draft, settings: { ...draft.settings, search_path: entry } }];
}

async function bind(
  { database, project, schema }: DraftSite,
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
    return { value: own === undefined ? plainValue(type) : own };
  };
  return bindStatement(database, { ...query, lastResort }, project, schema);
}

/** In `metadata @> $2`, an empty object would filter nothing, so one key is taken to be the scope. */
function containedScope(
  { conditions, search }: BoundQuery,
  number: number,
): DraftEntry<DraftParameter> | undefined {
  const [column] = conditions
    .flatMap(({ term }) => subterms(term))
    .filter((term) => term.kind === 'operator' && term.name === '@>' && parametersIn(term).includes(number))
    .flatMap(columnsIn)
    .filter(({ use, column }) => use === search.column.use && column.type === 'jsonb');
  const scope = column && `jsonb_build_object('tenant', ${printName(column.column.name)} -> 'tenant')`;
  return scope
    ? { value: { scope }, guess: 'put the key that the application filters on in place of tenant' }
    : undefined;
}

function plainValue(type: string): string | null {
  if (isNumericType(type)) return '0';
  if (/^(?:timestamp|date)[a-z]*$/.test(type)) return '2000-01-01';
  return (
    { bool: 'false', jsonb: '{}', json: '{}', text: 'word', varchar: 'word', interval: '1 year' }[type] ??
    null
  );
}

function entryOf(parameter: Parameter, isUnknown: boolean): DraftEntry<DraftParameter> {
  if (parameter.kind === 'vector') return { value: 'vector' };
  if (parameter.kind === 'scope') return { value: { scope: parameter.scope.label } };
  const { value, type } = parameter;
  const typed =
    type === 'bool' && value !== null
      ? value === 'true'
      : isNumericType(type) && String(Number(value)) === value
        ? Number(value)
        : value;
  return { value: { value: typed }, guess: isUnknown ? UNKNOWN : "put the application's own value here" };
}
