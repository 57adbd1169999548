import { unique } from '../collections.js';
import { findTable, type Catalog } from '../sandbox/catalog.js';
import type { Routine } from '../sandbox/routines.js';
import { channelOf, type Channel } from '../sql/channel.js';
import { inlineCall, inlineView, madeAt } from '../sql/inline.js';
import { findNodes, namesOf, parseScript, type Script } from '../sql/parse.js';
import { identifier } from '../sql/quote.js';
import { readBody } from '../sql/routine-body.js';
import { findSearch, type Search } from '../sql/search.js';
import { errorAt, sliceSource, type Source } from '../sql/source.js';
import type { Session, Setting } from './query.js';

/** A statement, followed through the functions and views that hold its search. */
export interface Followed {
  /** As the application runs it. */
  readonly source: Source;
  /** With those functions and views written out. Absent where there is no search to be found. */
  readonly whole: Search | undefined;
  /** Set where only part of the statement can be scored. */
  readonly channel: Channel | undefined;
  /** Outermost first. */
  readonly routines: readonly Routine[];
  /** In force where the search itself runs, which a function's own settings or owner can change. */
  readonly innerSession: Session;
  readonly innerPath: readonly string[];
  /** Whether a function computes a scan setting, so that its value cannot be read from the text. */
  readonly computesSettings: boolean;
}

export interface Surroundings {
  readonly catalog: Catalog;
  readonly session: Session;
  readonly searchPath: readonly string[];
  /** The files in which a function's body may stand, the newest last. */
  readonly files: readonly Source[];
}

const MAX_DEPTH = 8;

export function follow(source: Source, { catalog, session, searchPath, files }: Surroundings): Followed {
  const routines: Routine[] = [];
  const settings = new Map<string, string | null>();
  let [text, path] = [source, searchPath];
  const find = (schema: string | undefined, name: string) => findTable(catalog, path, schema, name);

  let whole = findSearch(text, find);
  while (!whole && routines.length < MAX_DEPTH) {
    const script = parseScript(text);
    const use = routineUsedIn(script, catalog, path);
    if (!use) break;
    const { routine } = use;
    routines.push(routine);
    const own = bodyOf(routine, files) ?? madeAt(text, { start: use.offset }, routine.body);
    if (use.view) {
      // Its definition was printed for this path.
      path = unique([...path, 'public']);
      text = inlineView(script, use.view, own);
    } else {
      const body = readBody(own, routine.language);
      for (const [name, value] of [...routine.settings.map(splitSetting), ...body.settings]) {
        settings.set(name, value);
      }
      path = unique([...schemasIn(settings.get('search_path')), ...path]);
      text = inlineCall(script, use, { shape: routine, body, findTable: find });
    }
    whole = findSearch(text, find);
  }

  if (path !== searchPath) settings.set('search_path', path.map(identifier).join(', '));
  const owned = routines.findLast(({ runsAsOwner }) => runsAsOwner);
  const inner = [...settings].flatMap(([name, value]): Setting[] =>
    value === null || name.endsWith('_timeout')
      ? []
      : [{ name, value, mayBeCustom: true, errorAt: (message, help) => errorAt(source, 0, message, help) }],
  );
  return {
    source,
    whole,
    channel: whole && channelOf(whole, find),
    routines,
    innerSession: {
      role: owned ? (owned.owner ?? undefined) : session.role,
      settings: [...session.settings, ...inner],
    },
    innerPath: path,
    computesSettings: [...settings.values()].includes(null),
  };
}

/** EXPLAIN shows nothing of what happens inside a function. */
export function callsFunction({ routines }: Pick<Followed, 'routines'>): boolean {
  return routines.some(({ language }) => language !== 'view');
}

/** The first function or view in a FROM clause that has to do with vectors. */
function routineUsedIn(script: Script, { routines }: Catalog, path: readonly string[]) {
  const named = (schema: string | undefined, name: string | undefined) =>
    (schema === undefined ? path : [schema]).flatMap((each) =>
      routines.filter((routine) => routine.schema === each && routine.name === name),
    );

  for (const item of findNodes(script.statements, 'RangeFunction')) {
    const [call] = findNodes(item.functions, 'FuncCall');
    if (!call || item.ordinality || item.is_rowsfrom || item.coldeflist) continue;
    const [name, schema] = namesOf(call.funcname).reverse();
    const given = call.args?.length ?? 0;
    const names = findNodes(call.args, 'NamedArgExpr').map((each) => each.name);
    const [routine, overload] = named(schema, name).filter(
      ({ language, arguments: all }) =>
        language !== 'view' &&
        given <= all.length &&
        given >= all.filter((each) => each.default === null).length &&
        names.every((each) => all.some((argument) => argument.name === each)),
    );
    const offset = call.location ?? 0;
    if (routine && overload?.schema === routine.schema) {
      throw errorAt(
        script.source,
        offset,
        `more than one function ${routine.name} fits this call`,
        'name each argument, or drop the function that is not used',
      );
    }
    if (routine) return { routine, offset, item, call };
  }

  const ctes = findNodes(script.statements, 'CommonTableExpr').map(({ ctename }) => ctename);
  for (const view of findNodes(script.statements, 'RangeVar')) {
    const routine = named(view.schemaname, view.relname).find(({ language }) => language === 'view');
    if (routine && !ctes.includes(view.relname)) return { routine, offset: view.location ?? 0, view };
  }
  return undefined;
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

export function schemasIn(searchPath: string | null | undefined): string[] {
  return [...(searchPath ?? '').matchAll(/"((?:[^"]|"")+)"(?!")|[^\s,"]+/g)].map(
    ([word, quoted]) => quoted?.replaceAll('""', '"') ?? word.toLowerCase(),
  );
}
