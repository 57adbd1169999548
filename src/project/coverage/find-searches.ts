// Lists the vector searches in a project's files. It only reads their text, and never runs or imports them.
import { escapeRegExp, groupBy, unlessRefused, type UncoveredSearch } from '../../core/index.js';
import {
  DISTANCE_PATTERN,
  numberPlaceholders,
  positionAt,
  textOf,
  withoutComments,
  type Source,
  type Span,
} from '../../sql/index.js';
import { FILLED_IN_DISTANCE, MAY_HAVE_DISTANCE, SOURCE_DISTANCE } from '../extract/distances.js';
import { knownLanguage } from '../extract/languages.js';
import { lex } from '../extract/lex.js';
import { chooseReferenceName, MAX_LINES_BELOW_MARKER } from '../extract/names.js';
import { declarationsAround } from '../extract/outline.js';
import { extractStatements, isSelect, isSqlFile, type FoundStatement } from '../extract/statements.js';
import { readMatchingFiles } from '../files.js';
import { withoutGeneratedCopies } from './generated.js';
import { isStarter } from './made-up.js';
import { findDistanceCalls, findDistanceFragments, MAY_HAVE_CALL } from './orm-calls.js';
import { findRpcCalls, looksLikeSearch, MAY_HAVE_RPC, type RpcCall } from './rpc-calls.js';

export interface FoundSearch extends UncoveredSearch {
  /** The names in the `advisor: NAME` comments that belong to this search. */
  readonly markers: readonly string[];
  /** The statement with numbered placeholders, if its whole text can be read from the file. */
  readonly sql?: string;
  /** For an SQL statement: the statement itself, and all the statements of its file. */
  readonly statement?: { readonly own: FoundStatement; readonly all: readonly FoundStatement[] };
  readonly rpc?: RpcCall;
  /** Whether the search goes to an HTTP API, such as Supabase's, and not over a connection to Postgres. */
  readonly usesHttp?: boolean;
  /** Whether this is only an operator in a string, such as `'<=>'`, in a file that shows no use for it. */
  readonly isBareOperator?: boolean;
}

export interface ProjectSearches {
  /** The SQL statements, ORM calls and RPC calls that search. */
  readonly searches: readonly FoundSearch[];
  /** Every database function, whether it searches or not. */
  readonly functions: readonly SqlFunction[];
}

/** A search that has offsets in its file, but no file name, line or markers yet. */
type SearchSpan = Span & Omit<FoundSearch, 'file' | 'line' | 'markers'>;

const MARKER = /(?:#|\/\/|--|\*)[ \t]*advisor[ \t]*:[ \t]*([\p{L}\p{N}_-]+)/giu;

/** Matches a query builder's call that can take an operator by itself, such as `op('<=>')`. */
const APPLIES_OPERATOR = /\b(?:op|operator|infix\w{0,20}|order_?by\w{0,9})(?:\.new)?\(/i;

/** Recognises a candidate file by its `replaces` directive. Its statements are not the application's. */
const CANDIDATE_FILE = /(?:--|\/\*)\s*advisor\s*:\s*replaces\s/i;

/** A database function, as found in the text of the file that creates it. */
interface SqlFunction {
  readonly name: string;
  readonly source: Source;
  readonly offset: number;
  readonly body: string;
}

const FUNCTION_DDL =
  /\b(CREATE\s+(?:OR\s+REPLACE\s+)?|DROP\s+)FUNCTION\s+(?:IF\s+EXISTS\s+)?(?:[\w"]+\.)?"?(\w+)/gi;
/** A body ends at its closing dollar quote, at the END of BEGIN ATOMIC, or else with its statement. */
const BODY = /[^;$]*?(?:(\$\w*\$)[^]*?\1|\bBEGIN\s+ATOMIC\b[^]*?;\s*END\b|;|$)/iy;

/** `schema` holds the files that create the schema, in order. Only function definitions are taken from those. */
export async function findProjectSearches(
  root: string,
  files: readonly string[],
  schema: readonly Source[],
): Promise<ProjectSearches> {
  const applied = new Set(schema.map(({ file }) => file));
  const others = files.filter((file) => !applied.has(file) && isSqlOrSourceFile(file));
  const read = async (functions: readonly string[]) => {
    const patterns = [
      MAY_HAVE_DISTANCE.source,
      MAY_HAVE_CALL.source,
      MAY_HAVE_RPC.source,
      ...functions.map(escapeRegExp),
    ];
    const sources = await readMatchingFiles(root, others, new RegExp(patterns.join('|'), 'i'));
    return sources.filter((source) => !CANDIDATE_FILE.test(source.text) && !isStarter(source));
  };

  const known = searchNames(findFunctions(schema, applied));
  const first = await read(known);
  // A function can also be created by a file that the config does not name, such as a migration in code.
  const functions = findFunctions([...first, ...schema], applied);
  const names = searchNames(functions);
  const sources = names.every((name) => known.includes(name)) ? first : await read(names);
  const searches = withoutGeneratedCopies(
    sources.flatMap((source) => findFileSearches(source, functions)),
    sources,
    ({ file, name, statement }) => ({ file, name, statement: statement?.own }),
  );
  // Bare operators are the values that a statement fills in. Without such a statement, they are a search's only trace.
  const fillsInOperator = searches.some(({ statement }) =>
    FILLED_IN_DISTANCE.test(statement?.own.roughText ?? ''),
  );
  return {
    searches: searches.filter(({ isBareOperator }) => !(isBareOperator && fillsInOperator)),
    functions,
  };
}

export function isSqlOrSourceFile(file: string): boolean {
  return isSqlFile(file) || knownLanguage(file) !== undefined;
}

/** Whether a function's body has both a vector distance and an ORDER BY. */
export function isSearchFunction({ body }: { readonly body: string }): boolean {
  return DISTANCE_PATTERN.test(body) && /\bORDER\s+BY\b/i.test(body);
}

/** The functions that some statements call, directly or through one another. */
export function calledBy(statements: readonly Source[], functions: readonly SqlFunction[]): Set<SqlFunction> {
  const called = new Set<SqlFunction>();
  const texts = statements.map(({ text }) => withoutComments(text));
  for (const text of texts) {
    for (const each of functions) {
      if (called.has(each) || !callPattern(each.name).test(text)) continue;
      called.add(each);
      texts.push(each.body);
    }
  }
  return called;
}

function searchNames(functions: readonly SqlFunction[]): string[] {
  return functions.filter(isSearchFunction).map(({ name }) => name);
}

function findFileSearches(source: Source, functions: readonly SqlFunction[]): FoundSearch[] {
  // A file in another dialect of SQL may fail to tokenize, and is then skipped.
  const statements = unlessRefused(() => extractStatements(source)) ?? [];
  const written = findSqlSearches(source, statements, searchNames(functions));
  const calls = isSqlFile(source.file)
    ? []
    : unlessRefused(() => findCallSearches(source, statements, written, functions));
  const found = [...written, ...(calls ?? [])];
  found.sort((a, b) => a.start - b.start);

  const lineOf = (offset: number) => positionAt(source, offset).line;
  const markers = [...source.text.matchAll(MARKER)].map(({ 1: name = '', index }) => {
    const next = found.find(({ end }) => lineOf(end) >= lineOf(index));
    const isNear = next && lineOf(next.start) - lineOf(index) <= MAX_LINES_BELOW_MARKER;
    return { name, search: isNear ? next : undefined };
  });
  return found.map((search) => ({
    ...search,
    file: source.file,
    line: lineOf(search.start),
    markers: markers.filter((marker) => marker.search === search).map(({ name }) => name),
  }));
}

function findSqlSearches(
  { file }: Source,
  all: readonly FoundStatement[],
  functions: readonly string[],
): SearchSpan[] {
  const patterns = [isSqlFile(file) ? DISTANCE_PATTERN : SOURCE_DISTANCE, ...functions.map(callPattern)];
  return all.flatMap((own) => {
    const text = withoutComments(own.roughText);
    const isQuery = isSelect(own) || (!isSqlFile(file) && !/^\s*(?:CREATE|ALTER|DROP|DO)\s/i.test(text));
    if (!isQuery || !patterns.some((pattern) => pattern.test(text))) return [];
    const name = chooseReferenceName(own, all) ?? null;
    const sql = unlessRefused(() => numberPlaceholders(own.read()).source.text);
    const reference = isSqlFile(file) && all.length === 1 ? file : name && `${file}#${name}`;
    return {
      kind: 'sql',
      start: own.offset,
      end: own.end,
      name,
      reference: sql !== undefined && isSelect(own) ? reference : null,
      sql,
      statement: { own, all },
    };
  });
}

/**
 * The ORM and RPC calls that search. All the distances in one function count as one search, because an ORM often
 * needs one to select and another to sort.
 */
function findCallSearches(
  source: Source,
  statements: readonly FoundStatement[],
  written: readonly SearchSpan[],
  functions: readonly SqlFunction[],
): SearchSpan[] {
  const program = lex(source);
  const enclosingFunction = ({ start }: Span) =>
    declarationsAround(program, start).find(({ isFunction }) => isFunction);
  // In a function that builds a statement in steps, a fragment is one of those steps.
  const builders = new Set(
    written.flatMap((each) => (each.sql === undefined ? (enclosingFunction(each)?.end ?? []) : [])),
  );
  const fragments = findDistanceFragments(program).filter(
    (span) =>
      !statements.some(({ offset }) => offset === span.start) &&
      !builders.has(enclosingFunction(span)?.end ?? -1),
  );
  const isOperator = (span: Span) => /^.<.>.$/.test(textOf(source, span));
  const appliesOperator = APPLIES_OPERATOR.test(program.code);
  const spans = [...findDistanceCalls(program), ...fragments].sort((a, b) => a.start - b.start);
  // Outside a function, each line counts as a search, except that all bare operators such as '<=>' count as one.
  const outerKey = (span: Span) =>
    isOperator(span) ? 'operators' : `line ${positionAt(source, span.start).line}`;
  const distances = groupBy(spans, (span) => enclosingFunction(span)?.end ?? outerKey(span)).map((group) => ({
    start: group[0].start,
    end: Math.max(...group.map(({ end }) => end)),
    name: enclosingFunction(group[0])?.name ?? null,
    isBareOperator: !appliesOperator && group.every(isOperator),
    usesHttp: source.text.includes('SupabaseVectorStore'),
  }));
  const isSearch = (rpc: RpcCall) => {
    const called = functions.find(({ name }) => name === rpc.name);
    return called ? isSearchFunction(called) : looksLikeSearch(rpc);
  };
  const rpcs = findRpcCalls(program)
    .filter(isSearch)
    .map((rpc) => ({
      start: rpc.start,
      end: rpc.end,
      name: enclosingFunction(rpc)?.name ?? null,
      rpc,
      usesHttp: true,
    }));
  return [...distances, ...rpcs].map((call) => ({ ...call, kind: 'orm', reference: null }));
}

/** The last definition of each function, given the files in the order in which they are applied. */
function findFunctions(sources: readonly Source[], applied: ReadonlySet<string>): SqlFunction[] {
  const functions = new Map<string, SqlFunction>();
  for (const source of sources) {
    const text = withoutComments(source.text);
    const own = new Set<string>();
    for (const { 0: head, 1: verb = '', 2: name = '', index } of text.matchAll(FUNCTION_DDL)) {
      const key = name.toLowerCase();
      if (/^DROP/i.test(verb)) {
        // If a file drops a function that it has just created, the DROP is its down migration, and is ignored.
        if (applied.has(source.file) && !own.has(key)) functions.delete(key);
        continue;
      }
      BODY.lastIndex = index + head.length;
      functions.set(key, { name, source, offset: index, body: BODY.exec(text)?.[0] ?? '' });
      own.add(key);
    }
  }
  return [...functions.values()];
}

/** Matches a call of the function with this name in SQL. */
export function callPattern(name: string): RegExp {
  return new RegExp(String.raw`(?<!\w)${escapeRegExp(name)}"?\s*\(`, 'i');
}
