// Divides a source file into code, comments and string literals, and joins concatenated literals.
import { at, lastOf } from '../../core/index.js';
import { errorAt, textOf, type Edit, type Source, type Span } from '../../sql/index.js';
import { languageOf, type Language, type Quoting } from './languages.js';

/** The character that masks string literals in `Program.code`. It is NUL, which `readText` never returns. */
export const STRING_MASK = '\0';

/** A place in a string that the program fills in at run time, such as `${tenant}`. */
export interface Hole extends Span {
  readonly expression: string;
}

interface Literal extends Span {
  readonly body: Span;
  /** The edits that replace each escape sequence with the text that it stands for. */
  readonly escapes: readonly Edit[];
  readonly holes: readonly Hole[];
}

/** A source file, with its code, comments and strings told apart. */
export interface Program {
  readonly source: Source;
  readonly language: Language;
  /** The text with comments blanked and strings masked, at the same offsets, so that a pattern matches only code. */
  readonly code: string;
  readonly comments: readonly Span[];
  readonly literals: readonly Literal[];
}

const CONTROLS: Partial<Record<string, string>> = { n: '\n', r: '\r', t: '\t', b: '\b', f: '\f', v: '\v' };
const MAX_NESTING = 20;
/** The most passes over the text. Real code takes about one, but each unclosed quote starts another. */
const MAX_PASSES = 5;
const SPARE_STEPS = 1_000_000;

interface LexerState {
  readonly source: Source;
  readonly language: Language;
  stepsLeft: number;
}

/** A string as the program computes it: one literal, or several literals and expressions that are concatenated. */
export interface JoinedString extends Span {
  /** An expression that is concatenated with the literals counts as a hole. */
  readonly parts: readonly (Literal | Hole)[];
}

/** How many characters of code on each side of a string are examined to see what is done with it. */
const NEARBY_CHARACTERS = 200;

const stringsCache = new WeakMap<Program, JoinedString[]>();

export function lex(source: Source): Program {
  const { text } = source;
  const language = languageOf(source.file);
  const state = { source, language, stepsLeft: SPARE_STEPS + MAX_PASSES * text.length };
  const comments: Span[] = [];
  const literals: Literal[] = [];
  const code = Buffer.from(text, 'utf16le');
  const mask = (start: number, end: number, fill: string) => code.fill(fill, 2 * start, 2 * end, 'utf16le');

  // The bodies of the heredocs that were opened on the current line. They are skipped when the loop reaches them.
  let below: Span | undefined;
  for (let start = 0; start < text.length;) {
    if (below && start >= below.start) {
      start = Math.max(start, below.end);
      below = undefined;
    }
    const comment = matchAt(language.comment, text, start);
    const skipped = comment ?? matchAt(language.opaque, text, start);
    const found = skipped === undefined ? literalAt(state, start, 0, below?.end) : undefined;
    const end = found?.literal.end ?? start + (skipped?.length ?? 1);

    if (comment) comments.push({ start, end });
    if (skipped) mask(start, end, ' ');
    if (found) {
      literals.push(found.literal);
      mask(start, end, STRING_MASK);
    }
    if (found?.below) {
      mask(found.below.start, found.below.end, ' ');
      below = { start: below?.start ?? found.below.start, end: found.below.end };
    }
    start = end;
  }
  return { source, language, code: code.toString('utf16le'), comments, literals };
}

/** The text that a string or a sticky pattern matches at an offset. */
export function matchAt(
  pattern: RegExp | string | undefined,
  text: string,
  offset: number,
): string | undefined {
  if (typeof pattern === 'string') return text.startsWith(pattern, offset) ? pattern : undefined;
  if (!pattern) return undefined;
  pattern.lastIndex = offset;
  return pattern.exec(text)?.[0];
}

/** All the strings of a program, in order. The result is cached. */
export function programStrings(program: Program): JoinedString[] {
  const strings = stringsCache.get(program) ?? joinLiterals(program);
  stringsCache.set(program, strings);
  return strings;
}

export function codeAround({ code }: Program, { start, end }: Span): { before: string; after: string } {
  return {
    before: code.slice(Math.max(0, start - NEARBY_CHARACTERS), start),
    after: code.slice(end, end + NEARBY_CHARACTERS),
  };
}

/** A string's undecoded text, with `\n` and `\t` as line breaks. That is enough to tell what it is for. */
export function roughText({ source }: Program, { parts }: JoinedString): string {
  return parts
    .map((part) => ('body' in part ? textOf(source, part.body) : ' '))
    .join('')
    .replace(/\\[nt\n]/g, '\n');
}

/**
 * Reads the literal that starts at an offset, if any. A quote that must close on its own line and does not is
 * taken for an apostrophe, as in JSX text.
 */
function literalAt(
  state: LexerState,
  start: number,
  depth: number,
  lastHeredocEnd = 0,
): { literal: Literal; below?: Span } | undefined {
  const { text } = state.source;
  for (const [open, makeQuoting] of state.language.strings) {
    open.lastIndex = start;
    const match = open.exec(text);
    if (!match) continue;
    const opened = start + match[0].length;
    const quoting = makeQuoting(...match);
    const from = quoting.startsBelow ? text.indexOf('\n', Math.max(opened, lastHeredocEnd)) + 1 : opened;
    const read = from > 0 ? readBody(state, from, quoting, depth) : undefined;
    if (!read) return undefined;
    if (!quoting.startsBelow) return { literal: { ...read, start } };
    return { literal: { ...read, start, end: opened }, below: { start: from, end: read.end } };
  }
  return undefined;
}

function readBody(state: LexerState, from: number, quoting: Quoting, depth: number) {
  const { text } = state.source;
  const escapes: Edit[] = [];
  const holes: Hole[] = [];
  let open = 0;
  for (let start = from; start < text.length;) {
    spendStep(state, from);
    const escape = matchAt(quoting.escape, text, start);
    const kept = escape ?? matchAt(quoting.verbatim, text, start);
    if (escape) escapes.push({ start, end: start + escape.length, text: decodeEscape(escape) });
    if (kept) {
      start += kept.length;
      continue;
    }
    const opener = matchAt(quoting.hole, text, start);
    if (opener) {
      const hole = holeAt(state, start, opener, depth);
      holes.push(hole);
      start = hole.end;
      continue;
    }
    const close = matchAt(quoting.close, text, start);
    if (close && open === 0) {
      return { body: { start: from, end: start }, end: start + close.length, escapes, holes };
    }
    if (quoting.oneLine && text[start] === '\n') return undefined;
    open += close ? -1 : Number(text[start] === quoting.nests);
    start++;
  }
  const isApostrophe = quoting.oneLine && holes.at(-1)?.end !== text.length;
  return isApostrophe
    ? undefined
    : { body: { start: from, end: text.length }, end: text.length, escapes, holes };
}

/** Reads an interpolation up to its closing bracket, or to the end of the text if it is never closed. */
function holeAt(state: LexerState, start: number, opener: string, depth: number): Hole {
  const { text } = state.source;
  const from = start + opener.length;
  const brackets = opener.replace(/[^{(]/g, '').length;
  if (brackets === 0) return { start, end: from, expression: opener };

  let open = brackets;
  for (let offset = from; offset < text.length && depth < MAX_NESTING;) {
    spendStep(state, start);
    const opaque = matchAt(state.language.opaque, text, offset);
    const skipTo = opaque ? offset + opaque.length : literalAt(state, offset, depth + 1)?.literal.end;
    const character = text.charAt(offset);
    offset = skipTo ?? offset + 1;
    if (!skipTo) open += Number('{('.includes(character)) - Number('})'.includes(character));
    if (open === 0) return { start, end: offset, expression: text.slice(from, offset - brackets).trim() };
  }
  return { start, end: text.length, expression: '' };
}

function spendStep(state: LexerState, offset: number): void {
  if (state.stepsLeft-- > 0) return;
  const help = 'close them, or move the statement to a file of its own';
  throw errorAt(state.source, offset, 'too many strings here are never closed', help);
}

function decodeEscape(escape: string): string {
  if (!escape.startsWith('\\')) return escape.charAt(0);
  const rest = escape.slice(1);
  if (rest.startsWith('\n')) return '';
  const hex = /^[ux]\{?([\da-f]{1,5})\}?$/i.exec(rest)?.[1];
  if (hex) return String.fromCodePoint(parseInt(hex, 16));
  if (/^[0-7]+$/.test(rest)) return String.fromCodePoint(parseInt(rest, 8));
  // In Java and Ruby, \s is a space. In JavaScript it is a plain s, which nobody needs to escape.
  return rest === 's' ? ' ' : (CONTROLS[rest] ?? rest);
}

function joinLiterals(program: Program): JoinedString[] {
  const brackets = new BracketTracker(program.code);
  const byStart = new Map(program.literals.map((literal) => [literal.start, literal]));
  const strings: JoinedString[] = [];
  for (const literal of program.literals) {
    if (literal.start < (strings.at(-1)?.end ?? 0)) continue;
    const parts = [...operandBefore(program, literal), literal];
    for (let next; (next = partAfter(program, parts, byStart, brackets));) parts.push(next);
    strings.push({ start: at(parts, 0).start, end: lastOf(parts).end, parts });
  }
  return strings;
}

/** The expression that is concatenated in front of a literal, as `prefix` is in `prefix + "..."`, if there is one. */
function operandBefore(program: Program, literal: Literal): Hole[] {
  const { before } = codeAround(program, literal);
  const rest = before.trimEnd();
  const plus = program.language.plus ?? '+';
  if (!rest.endsWith(plus)) return [];
  const operand = /[\w$.:>+-]*[\w)\]]\s*$/.exec(rest.slice(0, -1))?.[0] ?? '';
  const start = literal.start - before.length + rest.length - 1 - operand.length;
  // If yet another operand comes before this one, the expression is marked as incomplete with "...".
  const isWhole = !program.code.slice(0, start).trimEnd().endsWith(plus);
  const expression = (isWhole ? '' : '... ') + operand.trim();
  return [{ start, end: start + operand.trimEnd().length, expression }];
}

/** The next literal or expression that is concatenated to these parts, if there is one. */
function partAfter(
  program: Program,
  parts: readonly Span[],
  literals: ReadonlyMap<number, Literal>,
  brackets: BracketTracker,
): Literal | Hole | undefined {
  const { code, language, source } = program;
  const first = at(parts, 0);
  const last = lastOf(parts);
  const next = skipSpace(code, last.end);
  if (code[next] === STRING_MASK) {
    const sameLine = !/(?<!\\)\n/.test(code.slice(last.end, next));
    return language.joinsAdjacent && (sameLine || brackets.areOpenAt(first.start))
      ? literals.get(next)
      : undefined;
  }
  if (code[next] !== (language.plus ?? '+')) return undefined;

  const start = skipSpace(code, next + 1);
  const end = operandEnd(code, start, language.plus === '.' ? /[\w$&]+|->|::/y : /[\w$&@.]+|::/y);
  const operand = end > start ? { start, end, expression: source.text.slice(start, end) } : undefined;
  return literals.get(start) ?? operand;
}

function skipSpace(code: string, from: number): number {
  let offset = from;
  // An unbounded run over megabytes of blanked comment can overflow the stack of V8's regular expressions.
  for (let space; (space = matchAt(/\s{1,1000}|\\\n/y, code, offset));) offset += space.length;
  return offset;
}

/** Where the operand that starts at an offset ends, including its members, calls and subscripts. */
function operandEnd(code: string, start: number, word: RegExp): number {
  let offset = start;
  let open = 0;
  while (offset < code.length) {
    const character = code.charAt(offset);
    const step = '(['.includes(character) || open > 0 ? character : matchAt(word, code, offset);
    if (!step) break;
    open += Number('(['.includes(character)) - Number(')]'.includes(character));
    offset += step.length;
  }
  return offset;
}

/** Tracks whether a bracket is open. It reads the code once, so offsets must be asked for in ascending order. */
class BracketTracker {
  private offset = 0;
  private open = 0;

  constructor(private readonly code: string) {}

  areOpenAt(offset: number): boolean {
    for (; this.offset < offset; this.offset++) {
      const character = this.code.charAt(this.offset);
      if ('([{'.includes(character)) this.open++;
      else if (')]}'.includes(character) && this.open > 0) this.open--;
    }
    return this.open > 0;
  }
}
