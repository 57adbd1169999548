// Finds the vector search of a statement, by inlining the functions and views that it is hidden in.
import { methodOfSetting, unique } from '../../core/index.js';
import {
  errorAt,
  extractChannel,
  findRoutineUse,
  findSearches,
  findTable,
  identifier,
  inlineCall,
  inlineView,
  isDistanceWrapper,
  parseScript,
  parseSearchPath,
  sliceSource,
  syntheticSource,
  tokensOf,
  type Catalog,
  type Channel,
  type KnownParameters,
  type Routine,
  type Search,
  type Source,
} from '../../sql/index.js';
import type { QuerySetting, StatementSetup } from './query.js';

/** A statement, and what was found by inlining its functions and views. */
export interface InlinedStatement {
  /** The statement as the application runs it. */
  readonly source: Source;
  /** The search in the inlined statement. Undefined if it has none. */
  readonly whole: Search | undefined;
  /** The vector part of the statement, if only that part can be scored, as in a hybrid search. */
  readonly channel: Channel | undefined;
  /** One entry for each further search: that search as a statement of its own, or undefined if it cannot be one. */
  readonly others: readonly (Source | undefined)[];
  /** Whether `whole` has the same result columns as `source`. It does not for `SELECT search($1)`. */
  readonly keepsColumns: boolean;
  /** The functions and views that were inlined, outermost first. */
  readonly routines: readonly Routine[];
  /** The role and settings under which the search itself runs. A function's SET clauses or owner can change them. */
  readonly innerSetup: StatementSetup;
  /** The search path under which the inlined statement resolves its names. */
  readonly innerPath: readonly string[];
  /** The settings that the inlined functions make. A value is null if it is computed at run time. */
  readonly innerSettings: ReadonlyMap<string, string | null>;
}

interface InlineContext {
  readonly catalog: Catalog;
  readonly setup: StatementSetup;
  readonly searchPath: readonly string[];
  readonly known: KnownParameters;
  /** The files that may define a function, oldest first. */
  readonly files: readonly Source[];
}

const MAX_ROUTINES = 16;

export function inlineRoutines(
  source: Source,
  { catalog, setup, searchPath, known, files }: InlineContext,
): InlinedStatement {
  const routines: Routine[] = [];
  const settings = new Map<string, string | null>();
  let statement = source;
  let path = searchPath;
  let keepsColumns = true;
  const find = (schema: string | undefined, name: string) => findTable(catalog, path, schema, name);

  // Once a search has been found, the only functions still worth inlining are those that wrap its distance.
  const wrappers = catalog.routines.filter(isDistanceWrapper);
  let searches = findSearches(statement, find);
  while (routines.length < MAX_ROUTINES) {
    const script = parseScript(statement);
    const use = findRoutineUse(script, searches.length > 0 ? wrappers : catalog.routines, path, known);
    if (!use) break;
    const { routine, offset } = use;
    const body = locateBody(routine, files) ?? syntheticSource(statement, offset, routine.body);
    const context = { ...catalog, routine, body, known, findTable: find };
    routines.push(routine);
    for (const [name, value] of routine.settings.map(splitSetting)) settings.set(name, value);
    // A view's definition was read with public on the search path, so names in that schema are not qualified.
    path = unique([
      ...parseSearchPath(settings.get('search_path')),
      ...path,
      ...('view' in use ? ['public'] : []),
    ]);
    if ('view' in use) {
      statement = inlineView(script, use.view, context);
    } else {
      const inlined = inlineCall(script, use, context);
      for (const [name, value] of inlined.settings) settings.set(name, value);
      statement = inlined.source;
      keepsColumns &&= use.item !== undefined || routine.isExpression;
    }
    searches = findSearches(statement, find);
  }

  const [whole, ...others] = searches;
  if (path !== searchPath) settings.set('search_path', path.map(identifier).join(', '));
  const definer = routines.findLast(({ runsAsOwner }) => runsAsOwner);
  const inner = [...settings].flatMap(([name, value]): QuerySetting[] =>
    value === null || name.endsWith('_timeout')
      ? []
      : [{ name, value, mayBeCustom: true, errorAt: (message, help) => errorAt(source, 0, message, help) }],
  );
  return {
    source,
    whole,
    channel: whole && extractChannel(whole, find),
    others: others.map((other) => extractChannel(other, find)?.search.script.source),
    keepsColumns,
    routines,
    innerSetup: {
      role: definer ? (definer.owner ?? undefined) : setup.role,
      settings: [...setup.settings, ...inner],
    },
    innerPath: path,
    innerSettings: settings,
  };
}

/** Whether the search is inside a function, where a plain EXPLAIN cannot show its plan. */
export function callsFunction({ routines }: Pick<InlinedStatement, 'routines'>): boolean {
  return routines.some(({ language }) => language !== 'view');
}

/** PL/pgSQL prepares every query that it does not run with EXECUTE, whether or not the application does. */
export function isPreparedByPlpgsql({ routines }: Pick<InlinedStatement, 'routines'>): boolean {
  return routines.some(
    ({ language, body, isExpression }) =>
      language === 'plpgsql' && !isExpression && !tokensOf(body).some(({ keyword }) => keyword === 'EXECUTE'),
  );
}

/** Returns the names of the pgvector settings that a function sets to a value which is computed at run time. */
export function computedScanSettings({ innerSettings }: InlinedStatement): string[] {
  return [...innerSettings].flatMap(([name, value]) => (value === null && methodOfSetting(name) ? name : []));
}

/** Finds a function's body in the user's files, so that findings can point there. */
function locateBody({ body }: Routine, files: readonly Source[]): Source | undefined {
  const file = files.findLast(({ text }) => text.includes(body));
  const start = file?.text.lastIndexOf(body) ?? 0;
  return file && sliceSource(file, { start, end: start + body.length });
}

function splitSetting(setting: string): [string, string] {
  const equals = setting.indexOf('=');
  return [setting.slice(0, equals).toLowerCase(), setting.slice(equals + 1)];
}
