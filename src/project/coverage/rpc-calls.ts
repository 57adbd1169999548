// Reads the calls of database functions that code makes through a client such as Supabase's, and tells whether a
// statement makes the same call.
import { at } from '../../core/index.js';
import { textOf, withoutComments, type Span } from '../../sql/index.js';
import { resolveConstant } from '../extract/assemble.js';
import { STRING_MASK, type Program } from '../extract/lex.js';
import { usesServiceKey } from './client-key.js';

export type RpcConstant = string | number | boolean | null;

/** The rows that a LIMIT and an OFFSET pick. A number is null if it is only known at run time. */
export interface RowRange {
  readonly limit: number | null;
  readonly offset: number | null;
}

export interface RpcCall extends Span {
  readonly name: string;
  /** Whether the code takes the function's rows with no filter or order of its own. */
  readonly isPlain: boolean;
  /** What the client's `.limit()` or `.range()` asks for, if it has one. */
  readonly range?: RowRange;
  /** The names of the arguments, if the call shows them all. */
  readonly names?: readonly string[];
  /** The arguments whose values are constants. */
  readonly constants: Readonly<Record<string, RpcConstant>>;
  /** Whether the file shows that the client has Supabase's service role key. */
  readonly usesServiceKey: boolean;
}

interface ChainedCall {
  readonly method: string;
  readonly inputs: readonly Span[];
}

const RPC = /\.\s{0,99}rpc\s{0,9}(?:<[^()\n]{0,200}>)?\(/gi;
const METHOD = /[\s\\]*\.\s*([\w$.]+)\s*(?:<[^()]{0,200}>)?\(/y;
/** The methods of Supabase's clients that do not filter, sort or limit a function's rows. */
const KEEPS_ROWS = /^(?:select|execute|returns|overrideTypes|throwOnError|abortSignal|then)$/i;
const SEARCH_NAME = /match|search|similar|nearest|related/i;
const WORDS = new Map<string, RpcConstant>([
  ['true', true],
  ['True', true],
  ['false', false],
  ['False', false],
  ['null', null],
  ['None', null],
]);

/** A quick test of a whole file: without a match, it has no call for `looksLikeSearch` to accept. */
export const MAY_HAVE_RPC = new RegExp(
  String.raw`rpc\s{0,9}\(\s{0,99}.\w{0,63}(?:${SEARCH_NAME.source})`,
  'i',
);

/** Matches the LIMIT and OFFSET at the end of a statement. */
export const ENDING_RANGE = /\bLIMIT\s+(\d+|[$:]\w+)(?:\s+OFFSET\s+(\d+|[$:]\w+))?[\s;]*$/i;

/** Finds the calls of the form `.rpc('name', ...)`. */
export function findRpcCalls(program: Program): RpcCall[] {
  const { code } = program;
  return [...code.matchAll(RPC)].flatMap(({ 0: text, index }) => {
    const { items, end } = splitBrackets(code, index + text.length - 1);
    const [first, second] = items;
    const name = first && readConstant(program, first);
    if (!first || typeof name !== 'string') return [];
    const chain = chainAfter(code, end);
    const ranges = chain.map((call) => readRange(program, call));
    // A builder that is kept in a variable, or returned, can be given a filter later.
    const isRun =
      /\bawait\s+[\w$.()\s]*$/.test(code.slice(Math.max(0, index - 100), index)) ||
      chain.some(({ method }) => /^(?:execute|then)$/i.test(method));
    const given = ranges.filter((range) => range !== undefined);
    const keepsRows = chain.every(({ method }, place) => ranges[place] ?? KEEPS_ROWS.test(method));
    return {
      start: index,
      end: first.end,
      name,
      isPlain: isRun && keepsRows && given.length <= 1,
      range: given.at(-1),
      usesServiceKey: usesServiceKey(program, index),
      ...readArguments(program, second),
    };
  });
}

/** Whether a call of a function whose SQL is not in the project is a vector search, judging by its names. */
export function looksLikeSearch({ name, names = [] }: RpcCall): boolean {
  return SEARCH_NAME.test(name) && names.some((each) => /embedding|vector/i.test(each));
}

/**
 * Whether a statement ends with the LIMIT and OFFSET that the client adds, and with no other.
 *
 * @param valueOf Gives the value of a placeholder, if it has a fixed one.
 */
export function hasRangeOf(
  { range }: RpcCall,
  sql: string,
  valueOf: (placeholder: string) => unknown = () => undefined,
): boolean {
  const [, limit, offset = '0'] = ENDING_RANGE.exec(withoutComments(sql)) ?? [];
  if (!range || limit === undefined) return !range && limit === undefined;
  const fits = (wanted: number | null, text: string) =>
    wanted === null || wanted === Number(/^\d/.test(text) ? text : valueOf(text));
  return fits(range.limit, limit) && fits(range.offset, offset);
}

/** Reads `.limit(n)`, or `.range(from, to)`, which includes both ends. A further argument names an embedded table. */
function readRange(program: Program, { method, inputs }: ChainedCall): RowRange | undefined {
  const [first = null, last = null] = inputs.map((input) => {
    const value = readConstant(program, input);
    return typeof value === 'number' && Number.isSafeInteger(value) && value >= 0 ? value : null;
  });
  if (/^limit$/i.test(method) && inputs.length === 1) return { limit: first, offset: 0 };
  if (!/^range$/i.test(method) || inputs.length !== 2) return undefined;
  return { limit: first === null || last === null ? null : Math.max(0, last - first + 1), offset: first };
}

/** Reads the arguments from a JS object or a Python dict that is written in the call. */
function readArguments(program: Program, span: Span | undefined): Pick<RpcCall, 'names' | 'constants'> {
  const { code, source } = program;
  if (!span) return { names: [], constants: {} };
  const opening = /^(?:params\s*[=:]\s*)?\{/.exec(code.slice(span.start, span.end))?.[0];
  if (!opening) return { constants: {} };

  const names: string[] = [];
  const constants = new Map<string, RpcConstant>();
  let isWhole = true;
  for (const { start, end } of splitBrackets(code, span.start + opening.length - 1).items) {
    const [head, key = ''] = /^([\w$]+|\0+)\s*(?::\s*|$)/.exec(code.slice(start, end)) ?? [];
    if (head === undefined) {
      // A spread or a computed key may add any argument, and may override those before it.
      isWhole = false;
      constants.clear();
      continue;
    }
    const name = textOf(source, { start, end: start + key.length }).replace(/['"`]/g, '');
    const value = readConstant(program, { start: start + head.length, end });
    names.push(name);
    if (value !== undefined) constants.set(name, value);
  }
  return { names: isWhole ? names : undefined, constants: Object.fromEntries(constants) };
}

/** The value of a literal, or of a constant in capitals that the file sets once. */
function readConstant(program: Program, span: Span): RpcConstant | undefined {
  const code = program.code.slice(span.start, span.end);
  if (code.startsWith(STRING_MASK)) {
    const literal = program.literals.find(({ start, end }) => start === span.start && end === span.end);
    const isPlain = literal?.holes.length === 0 && literal.escapes.length === 0;
    return isPlain ? textOf(program.source, literal.body) : undefined;
  }
  if (/^-?(?:\d+\.?\d*|\.\d+)$/.test(code)) return Number(code);
  const constant = resolveConstant(program, code);
  if (constant === undefined) return WORDS.get(code);
  return typeof constant === 'string' ? Number(constant) : constant.text;
}

/** The calls that are chained to a call that ends at an offset. */
function chainAfter(code: string, offset: number): ChainedCall[] {
  const chain: ChainedCall[] = [];
  METHOD.lastIndex = offset;
  for (let match; (match = METHOD.exec(code));) {
    const { items, end } = splitBrackets(code, METHOD.lastIndex - 1);
    chain.push({ method: at(match, 1), inputs: items });
    METHOD.lastIndex = end;
  }
  return chain;
}

/** Splits what is inside the bracket at an offset at its own commas. `end` is just after the closing bracket. */
function splitBrackets(code: string, open: number): { items: Span[]; end: number } {
  const items: Span[] = [];
  let start = open + 1;
  let end = open + 1;
  for (let depth = 1; depth > 0 && end < code.length; end++) {
    const character = code.charAt(end);
    depth += Number('([{'.includes(character)) - Number(')]}'.includes(character));
    if (depth > 1 || (depth === 1 && character !== ',')) continue;
    const text = code.slice(start, end);
    if (text.trim()) items.push({ start: end - text.trimStart().length, end: start + text.trimEnd().length });
    start = end + 1;
  }
  return { items, end };
}
