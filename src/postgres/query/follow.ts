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

/** A statement, followed through the functions and views that hold its search. */
export interface InlinedStatement {
  /** As the application runs it. */
  readonly source: Source;
  /** With those functions and views written out. Absent where there is no search to be found. */
  readonly whole: Search | undefined;
  /** Set where only part of the statement can be scored. */
  readonly channel: Channel | undefined;
  /** Any further searches in it, each as a statement of its own where it can be one. */
  readonly others: readonly (Source | undefined)[];
  /** Whether `whole` has the statement's own result columns, as it has not for `SELECT search($1)`. */
  readonly keepsColumns: boolean;
  /** Outermost first. */
  readonly routines: readonly Routine[];
  /** In force where the search itself runs, which a function's own settings or owner can change. */
  readonly innerSetup: StatementSetup;
  readonly innerPath: readonly string[];
  /** What its functions set. Null for a value that only running them would show. */
  readonly innerSettings: ReadonlyMap<string, string | null>;
}

export interface FollowContext {
  readonly catalog: Catalog;
  readonly session: StatementSetup;
  readonly searchPath: readonly string[];
  readonly known: KnownParameters;
  /** The files in which a function's body may stand, the newest last. */
  readonly files: readonly Source[];
}

const MAX_ROUTINES = 16;

export function inlineRoutines(
  source: Source,
  { catalog, session, searchPath, known, files }: FollowContext,
): InlinedStatement {
  const routines: Routine[] = [];
  const settings = new Map<string, string | null>();
  let [text, path, keepsColumns] = [source, searchPath, true];
  const find = (schema: string | undefined, name: string) => findTable(catalog, path, schema, name);

  // Once there is a search, only a function around its distance still matters.
  const wrappers = catalog.routines.filter(isDistanceWrapper);
  let searches = findSearches(text, find);
  while (routines.length < MAX_ROUTINES) {
    const script = parseScript(text);
    const use = findRoutineUse(script, searches.length > 0 ? wrappers : catalog.routines, path, known);
    if (!use) break;
    const { routine, offset } = use;
    const body = bodyOf(routine, files) ?? syntheticSource(text, offset, routine.body);
    const context = { routine, body, known, findTable: find, volatile: catalog.volatile };
    routines.push(routine);
    for (const [name, value] of routine.settings.map(splitSetting)) settings.set(name, value);
    // A view's definition was printed for the public schema.
    path = unique([
      ...parseSearchPath(settings.get('search_path')),
      ...path,
      ...('view' in use ? ['public'] : []),
    ]);
    if ('view' in use) {
      text = inlineView(script, use.view, context);
    } else {
      const inlined = inlineCall(script, use, context);
      for (const [name, value] of inlined.settings) settings.set(name, value);
      [text, keepsColumns] = [
        inlined.source,
        keepsColumns && (use.item !== undefined || routine.isExpression),
      ];
    }
    searches = findSearches(text, find);
  }

  const [whole, ...others] = searches;
  if (path !== searchPath) settings.set('search_path', path.map(identifier).join(', '));
  const owned = routines.findLast(({ runsAsOwner }) => runsAsOwner);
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
      role: owned ? (owned.owner ?? undefined) : session.role,
      settings: [...session.settings, ...inner],
    },
    innerPath: path,
    innerSettings: settings,
  };
}

/** EXPLAIN shows nothing of what happens inside a function. */
export function callsFunction({ routines }: Pick<InlinedStatement, 'routines'>): boolean {
  return routines.some(({ language }) => language !== 'view');
}

/** PL/pgSQL prepares each query that it does not run with EXECUTE, whatever the application does. */
export function isPreparedByPlpgsql({ routines }: Pick<InlinedStatement, 'routines'>): boolean {
  return routines.some(
    ({ language, body, isExpression }) =>
      language === 'plpgsql' && !isExpression && !tokensOf(body).some(({ keyword }) => keyword === 'EXECUTE'),
  );
}

export function computedScanSettings({ innerSettings }: InlinedStatement): string[] {
  return [...innerSettings].flatMap(([name, value]) => (value === null && methodOfSetting(name) ? name : []));
}

/** A function's body where the user wrote it, so that findings point there. */
function bodyOf({ body }: Routine, files: readonly Source[]): Source | undefined {
  const file = files.findLast(({ text }) => text.includes(body));
  const start = file?.text.lastIndexOf(body) ?? 0;
  return file && sliceSource(file, { start, end: start + body.length });
}

function splitSetting(setting: string): [string, string] {
  const equals = setting.indexOf('=');
  return [setting.slice(0, equals).toLowerCase(), setting.slice(equals + 1)];
}
