// Finds the places where code builds a vector search without writing it as one SQL statement.
import { applyEdits, DISTANCE_PATTERN, textOf, type Span } from '../../sql/index.js';
import { codeAround, programStrings, roughText, type JoinedString, type Program } from '../extract/lex.js';

/** The distance functions of pgvector's libraries, Drizzle, EF Core and Hibernate, such as `l2_distance`. */
const DISTANCE_CALL = String.raw`(?:cosine|l1|l2|euclidean|taxicab|hamming|jaccard)_?distance|(?:max_?|negative_?)?inner_?product`;
/** The search methods of Rails's neighbor gem, Laravel and LangChain's vector stores. */
const SEARCH_CALL = String.raw`nearest_?neighbors|whereVectorSimilarTo|orderByVectorDistance|similarity_?search\w{0,40}|as_?retriever`;
const CALL = new RegExp(String.raw`(?<![\w$])(a?(?:${DISTANCE_CALL}|${SEARCH_CALL}))\s{0,9}\(`, 'gi');
const RPC = /\.\s{0,99}rpc\s{0,9}(?:<[^()\n]{0,200}>)?\(\s*/gi;

/** A quick test of a whole file: without a match, it has no distance call or search call. */
export const MAY_HAVE_CALL = new RegExp(`${DISTANCE_CALL}|${SEARCH_CALL}`, 'i');

/** A call needs these signs in its file, as numerical code uses the same names and LangChain has other stores. */
const USES_DATABASE = /pg_?vector|drizzle|sqlalchemy|sqlmodel|django|order_?by|\bSupabaseVectorStore/i;
const USES_PGVECTOR_STORE = /pg_?vector|postgres|\bSupabaseVectorStore/i;
const DEFINES = /\b(?:defp?|fn|fun|func|function|class|double|float)\s+$/;
const OWN_METHOD = /\b(?:self|this|np|numpy|torch|tf|math)(?:\.|->)$/i;
/** Matches a distance operator before a parameter or an interpolation, or alone, as in `op("<=>")`. */
const OPERATOR_IN_SQL = /<[-=#+~%]>\s*(?:[?$:%@{(]|#\{|'[[{$%#]|CAST\b|$)/i;
/** The methods of Supabase's clients that do not filter, sort or limit a function's rows. */
const KEEPS_ROWS = /^(?:select|execute|returns|overrideTypes|throwOnError|abortSignal|then)$/i;

/** A call of a database function through a client such as Supabase's. */
export interface RpcCall extends Span {
  readonly name: string;
  /** Whether the code takes the function's rows as they come, with no filter, order or limit of its own. */
  readonly isPlain: boolean;
}

/** Finds the library calls that compute a vector distance or run a vector search. */
export function findDistanceCalls(program: Program): Span[] {
  const { source, literals } = program;
  // Interpolations count as code, since Drizzle's calls are often in one: sql`${cosineDistance(a, b)}`.
  const holes = literals
    .flatMap(({ holes }) => holes)
    .map((hole) => ({ ...hole, text: textOf(source, hole) }));
  const code = applyEdits(program.code, holes);
  const calls = [...code.matchAll(CALL)].map(({ 0: text, 1: name = '', index }) => ({
    name,
    start: index,
    end: index + text.length,
    before: code.slice(Math.max(0, index - 40), index),
  }));
  const defined = new Set(calls.filter(({ before }) => DEFINES.test(before)).map(({ name }) => name));
  const usesDatabase = USES_DATABASE.test(source.text);
  const usesStore = USES_PGVECTOR_STORE.test(source.text);
  return calls.filter(({ name, before }) => {
    if (DEFINES.test(before)) return false;
    if (/similarity|retriever/i.test(name)) return usesStore;
    const isMethod = /(?:\.|->|::)\s*$/.test(before);
    if (isMethod) return !OWN_METHOD.test(before);
    return !defined.has(name) && (usesDatabase || /neighbors/i.test(name));
  });
}

/** Finds the strings that pass a distance to a query builder, such as the one in `orderByRaw('embedding <=> ?')`. */
export function findDistanceFragments(program: Program): JoinedString[] {
  return programStrings(program).filter((string) => {
    const text = roughText(program, string);
    if (!DISTANCE_PATTERN.test(text)) return false;
    const { before } = codeAround(program, string);
    const isArgumentOrValue = /[(,=:[]\s*[\w$.]*(?:<.*>)?$/.test(before);
    if (!isArgumentOrValue) return false;
    // A string that spans lines and stands after a colon is a docstring.
    if (/:\s*\n\s*$/.test(before) && text.includes('\n')) return false;
    return OPERATOR_IN_SQL.test(text) || /_(?:distance|product)\s*\([^()]*[?$:%@{]/i.test(text);
  });
}

/** Finds the calls of the form `.rpc('name', ...)`. */
export function findRpcCalls(program: Program): RpcCall[] {
  const { code, source, literals } = program;
  const byStart = new Map(literals.map((literal) => [literal.start, literal]));
  return [...code.matchAll(RPC)].flatMap(({ 0: text, index }) => {
    const literal = byStart.get(index + text.length);
    if (!literal) return [];
    const methods = methodsAfter(code, index + text.lastIndexOf('('));
    // A builder that is kept in a variable, or returned, can be given a filter later.
    const isRun =
      /\bawait\s+[\w$.()\s]*$/.test(code.slice(Math.max(0, index - 100), index)) ||
      methods.some((method) => /^(?:execute|then)$/i.test(method));
    return {
      start: index,
      end: literal.end,
      name: textOf(source, literal.body),
      isPlain: isRun && methods.every((method) => KEEPS_ROWS.test(method)),
    };
  });
}

/** The names of the methods that are chained to the call whose bracket opens at an offset. */
function methodsAfter(code: string, open: number): string[] {
  const methods: string[] = [];
  const next = /[\s\\]*\.\s*([\w$.]+)\s*(?:<[^()]{0,200}>)?\(/y;
  let depth = 0;
  for (let offset = open; offset < code.length; offset++) {
    depth += Number(code[offset] === '(') - Number(code[offset] === ')');
    if (depth > 0) continue;
    next.lastIndex = offset + 1;
    const method = next.exec(code)?.[1];
    if (method === undefined) break;
    methods.push(method);
    offset = next.lastIndex - 1;
    depth = 1;
  }
  return methods;
}
