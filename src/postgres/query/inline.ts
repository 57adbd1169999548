// Finds the vector search of a statement, by inlining the functions and views that it is hidden in.
import { AdvisorError, methodOfSetting, unique } from '../../core/index.js';
import {
  DISTANCE_PATTERN,
  errorAt,
  extractChannel,
  findNodes,
  findRoutineUse,
  findSearches,
  identifier,
  inlineCall,
  inlineView,
  isDistanceWrapper,
  lastNameOf,
  parseScript,
  parseSearchPath,
  sliceSource,
  syntheticSource,
  tableFinder,
  tokensOf,
  type Catalog,
  type Channel,
  type KnownParameters,
  type Routine,
  type RoutineUse,
  type Script,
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
  /** The vector part of the statement, if later steps fuse or group its rows, as in a hybrid search. */
  readonly channel: Channel | undefined;
  /** The further searches in the inlined statement. */
  readonly others: readonly Search[];
  /** Why a function that may hold a search could not be inlined. */
  readonly unfollowed: string | undefined;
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

/** A statement with some of its routines inlined. */
interface InlineState extends Pick<InlinedStatement, 'routines' | 'keepsColumns'> {
  readonly statement: Source;
  readonly path: readonly string[];
  readonly settings: InlinedStatement['innerSettings'];
  readonly searches: readonly Search[];
}

const MAX_ROUTINES = 16;

export function inlineRoutines(
  source: Source,
  { catalog, setup, searchPath, known, files }: InlineContext,
): InlinedStatement {
  const context = { catalog, known, files };
  let state: InlineState = {
    statement: source,
    path: searchPath,
    routines: [],
    settings: new Map(),
    keepsColumns: true,
    searches: findSearches(source, tableFinder(catalog, searchPath)),
  };
  let unfollowed: string | undefined;
  let untried = catalog.routines;
  while (state.routines.length < MAX_ROUTINES) {
    const script = parseScript(state.statement);
    const use = findRoutineUse(script, untried, state.path, known);
    if (!use) break;
    const { routine } = use;
    const next = inlineOne(state, script, use, context);
    const isFirst = state.searches.length === 0;
    if (
      typeof next !== 'string' &&
      (isFirst || isDistanceWrapper(routine) || next.searches.length > state.searches.length)
    ) {
      state = next;
      continue;
    }
    // Once a search has been found, a routine is inlined only if it wraps a distance or holds another search.
    untried = untried.filter((each) => each !== routine);
    if (typeof next !== 'string' || !(isFirst || DISTANCE_PATTERN.test(routine.body))) continue;
    unfollowed ??= next;
    state = { ...state, ...enter(state, routine) };
  }
  const [called] =
    state.searches.length > 0 || unfollowed ? [] : findCalledRoutines(state.statement, catalog);
  if (called) {
    unfollowed = `${called.name} cannot be followed: it is not called as a plain item of FROM`;
    state = { ...state, ...enter(state, called) };
  }

  const { routines, path, keepsColumns } = state;
  const [whole, ...others] = state.searches;
  const settings = new Map(state.settings);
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
    channel: whole && extractChannel(whole, tableFinder(catalog, path)),
    others,
    unfollowed,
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

/** Inlines one use of a routine, or returns the reason why it cannot be followed. */
function inlineOne(
  state: InlineState,
  script: Script,
  use: RoutineUse,
  { catalog, known, files }: Pick<InlineContext, 'catalog' | 'known' | 'files'>,
): InlineState | string {
  const { routine, offset } = use;
  const entered = enter(state, routine);
  const findTable = tableFinder(catalog, entered.path);
  const body = locateBody(routine, files) ?? syntheticSource(state.statement, offset, routine.body);
  const context = { ...catalog, routine, body, known, findTable };
  try {
    const { source, settings } =
      'view' in use
        ? { source: inlineView(script, use.view, context), settings: [] }
        : inlineCall(script, use, context);
    return {
      ...entered,
      statement: source,
      settings: new Map([...entered.settings, ...settings]),
      keepsColumns: state.keepsColumns && ('view' in use || use.item !== undefined || routine.isExpression),
      searches: findSearches(source, findTable),
    };
  } catch (error) {
    if (!(error instanceof AdvisorError)) throw error;
    return error.message.startsWith(routine.name)
      ? error.message
      : `${routine.name} cannot be followed: ${error.message}`;
  }
}

/** Returns the settings and the search path that are in force inside a routine. */
function enter(state: InlineState, routine: Routine): Pick<InlineState, 'routines' | 'settings' | 'path'> {
  const settings = new Map([...state.settings, ...routine.settings.map(splitSetting)]);
  // A view's definition was read with public on the search path, so names in that schema are not qualified.
  const ofView = routine.language === 'view' ? ['public'] : [];
  const path = unique([...parseSearchPath(settings.get('search_path')), ...state.path, ...ofView]);
  return { routines: [...state.routines, routine], settings, path };
}

function findCalledRoutines(statement: Source, { routines }: Catalog): Routine[] {
  const names = findNodes(parseScript(statement).statements, 'FuncCall').map(({ funcname }) =>
    lastNameOf(funcname),
  );
  return routines.filter(({ name, isExpression }) => names.includes(name) && !isExpression);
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
