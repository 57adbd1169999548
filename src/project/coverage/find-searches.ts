// Lists the vector searches in a project's files. It reads text, and runs and imports nothing.
import { AdvisorError, escapeRegExp, groupBy, type UncoveredSearch } from '../../core/index.js';
import {
  DISTANCE_PATTERN,
  numberPlaceholders,
  positionAt,
  textOf,
  withoutComments,
  type Source,
  type Span,
} from '../../sql/index.js';
import { knownLanguage } from '../extract/languages.js';
import { lex } from '../extract/lex.js';
import { declarationsAround } from '../extract/outline.js';
import { chooseReferenceName } from '../extract/reference.js';
import { extractStatements, isSelect, isSqlFile, type FoundStatement } from '../extract/statements.js';
import { readMatchingFiles } from '../files.js';
import { isStarter } from './made-up.js';
import {
  findDistanceCalls,
  findDistanceFragments,
  findRpcCalls,
  MAY_HAVE_CALL,
  type RpcCall,
} from './orm-calls.js';
import { callPattern, functionsIn, isSearchFunction, type SqlFunction } from './search-functions.js';

export interface FoundSearch extends UncoveredSearch {
  /** What an `advisor: NAME` comment on it says. */
  readonly markers: readonly string[];
  /** A statement with numbered placeholders, where its file settles the text. */
  readonly sql?: string;
  /** Set for a statement: itself, and all those of its file. */
  readonly statement?: { readonly own: FoundStatement; readonly all: readonly FoundStatement[] };
  readonly rpc?: RpcCall;
}

export interface ProjectSearches {
  /** Statements and calls. */
  readonly searches: readonly FoundSearch[];
  /** Every database function, whether it searches or not. */
  readonly functions: readonly SqlFunction[];
}

type Unplaced = Span & Omit<FoundSearch, 'file' | 'line' | 'markers'>;

const MARKER = /(?:#|\/\/|--|\*)[ \t]*advisor[ \t]*:[ \t]*([\p{L}\p{N}_-]+)/giu;
const MAX_LINES_BELOW_MARKER = 10;
/** Only a candidate file has this directive. */
const CANDIDATE = /(?:--|\/\*)\s*advisor\s*:\s*replaces\s/i;

/** `schema` holds the files that make the schema, in order. Only their functions count. */
export async function findProjectSearches(
  root: string,
  files: readonly string[],
  schema: readonly Source[],
): Promise<ProjectSearches> {
  const applied = new Set(schema.map(({ file }) => file));
  const others = files.filter((file) => !applied.has(file) && isSqlOrSourceFile(file));
  const read = async (functions: readonly string[]) => {
    const patterns = [DISTANCE_PATTERN.source, MAY_HAVE_CALL.source, ...functions.map(escapeRegExp)];
    const sources = await readMatchingFiles(root, others, new RegExp(patterns.join('|'), 'i'));
    return sources.filter((source) => !CANDIDATE.test(source.text) && !isStarter(source));
  };
  const searchNames = (functions: readonly SqlFunction[]) =>
    functions.filter(isSearchFunction).map(({ name }) => name);

  const known = searchNames(functionsIn(schema, applied));
  const first = await read(known);
  // A function can also be created by a file that the config does not name, such as a migration in code.
  const functions = functionsIn([...first, ...schema], applied);
  const names = searchNames(functions);
  const sources = names.every((name) => known.includes(name)) ? first : await read(names);
  return { searches: sources.flatMap((source) => searchesIn(source, names)), functions };
}

export function isSqlOrSourceFile(file: string): boolean {
  return isSqlFile(file) || knownLanguage(file) !== undefined;
}

function searchesIn(source: Source, functions: readonly string[]): FoundSearch[] {
  const statements = unlessRefused(() => extractStatements(source)) ?? [];
  const calls = isSqlFile(source.file) ? [] : unlessRefused(() => callsIn(source, statements, functions));
  const found = [...searchStatements(source, statements, functions), ...(calls ?? [])];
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

function searchStatements(
  { file }: Source,
  all: readonly FoundStatement[],
  functions: readonly string[],
): Unplaced[] {
  const patterns = [DISTANCE_PATTERN, ...functions.map(callPattern)];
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

/** The distances that one function takes are one search: an ORM often needs one to select and one to sort. */
function callsIn(
  source: Source,
  statements: readonly FoundStatement[],
  functions: readonly string[],
): Unplaced[] {
  const program = lex(source);
  const around = ({ start }: Span) => declarationsAround(program, start).find(({ isFunction }) => isFunction);
  const fragments = findDistanceFragments(program).filter(
    ({ start }) => !statements.some(({ offset }) => offset === start),
  );
  const spans = [...findDistanceCalls(program), ...fragments].sort((a, b) => a.start - b.start);
  // Outside any function, each line is a search, except that a table of operators is one.
  const outerKey = (span: Span) =>
    /^.<.>.$/.test(textOf(source, span)) ? 'operators' : `line ${positionAt(source, span.start).line}`;
  const distances = groupBy(spans, (span) => around(span)?.end ?? outerKey(span)).map((group) => ({
    start: group[0].start,
    end: Math.max(...group.map(({ end }) => end)),
    name: around(group[0])?.name ?? null,
  }));
  const rpcs = findRpcCalls(program)
    .filter(({ name }) => functions.includes(name))
    .map((rpc) => ({ start: rpc.start, end: rpc.end, name: around(rpc)?.name ?? null, rpc }));
  return [...distances, ...rpcs].map((call) => ({ ...call, kind: 'orm', reference: null }));
}

/** A file in another dialect of SQL may not scan, and a statement that code builds cannot be read. */
function unlessRefused<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (error instanceof AdvisorError) return undefined;
    throw error;
  }
}
