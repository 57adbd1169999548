// Finds the places where code builds a vector search without writing it as one SQL statement.
import { applyEdits, DISTANCE_PATTERN, textOf, type Span } from '../../sql/index.js';
import { SOURCE_DISTANCE } from '../extract/distances.js';
import { codeAround, programStrings, roughText, type JoinedString, type Program } from '../extract/lex.js';

/** The distance functions of pgvector's libraries, Drizzle, EF Core and Hibernate, such as `l2_distance`. */
const DISTANCE_CALL = String.raw`(?:cosine|l1|l2|euclidean|taxicab|hamming|jaccard)_?distance|(?:max_?|negative_?)?inner_?product`;
/** The search methods of Rails's neighbor gem, Laravel and LangChain's vector stores. */
const SEARCH_CALL = String.raw`nearest_?neighbors|whereVectorSimilarTo|orderByVectorDistance|similarity_?search\w{0,40}|as_?retriever`;
const CALL = new RegExp(String.raw`(?<![\w$])(a?(?:${DISTANCE_CALL}|${SEARCH_CALL}))\s{0,9}\(`, 'gi');

/** A quick test of a whole file: without a match, it has no distance call or search call. */
export const MAY_HAVE_CALL = new RegExp(`${DISTANCE_CALL}|${SEARCH_CALL}`, 'i');

/** A call needs these signs in its file, as numerical code uses the same names and LangChain has other stores. */
const USES_DATABASE = /pg_?vector|drizzle|sqlalchemy|sqlmodel|django|order_?by|\bSupabaseVectorStore/i;
const USES_PGVECTOR_STORE = /pg_?vector|postgres|\bSupabaseVectorStore/i;
const DEFINES = /\b(?:defp?|fn|fun|func|function|class|double|float)\s+$/;
const OWN_METHOD = /\b(?:self|this|np|numpy|torch|tf|math)(?:\.|->)$/i;
/**
 * Matches a distance operator before a parameter or an interpolation, or alone, as in `op("<=>")`. After a semicolon,
 * `<=>?` is only a run of ASCII punctuation.
 */
const OPERATOR_IN_SQL = /(?<!;)<[-=#+~%]>\s*(?:[?$:%@{(]|#\{|'[[{$%#]|CAST\b|$)/i;
/** Matches the code before a string that is passed to a sort, or is marked as SQL. */
const BUILDS_ORDER = /(?:order\w{0,9}|sql|raw|text|literal|fragment)\s{0,9}(?:<[^<>]{0,80}>)?[(:]?\s{0,80}$/i;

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
    // In Python, this spelling is a class of scikit-learn or of a library that copies its interface.
    if (name === 'NearestNeighbors' && source.file.endsWith('.py')) return false;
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
    if (!SOURCE_DISTANCE.test(text)) return false;
    const { before } = codeAround(program, string);
    const isArgumentOrValue = /[(,=:[]\s*[\w$.]*(?:<.*>)?$/.test(before);
    if (!isArgumentOrValue) return false;
    // A string that spans lines and stands after a colon is a docstring.
    if (/:\s*\n\s*$/.test(before) && text.includes('\n')) return false;
    // A message such as "embedding {n} {total}" looks like a filled-in distance, so the code must sort by it.
    if (!DISTANCE_PATTERN.test(text)) return BUILDS_ORDER.test(before);
    return OPERATOR_IN_SQL.test(text) || /_(?:distance|product)\s*\([^()]*[?$:%@{]/i.test(text);
  });
}
