import { errorAt, type Edit, type Source, type Span } from '../../sql/index.js';
import { languageOf, type Language, type Quoting } from './languages.js';

/** Fills each string's place in `Program.code`. No text file holds it. */
export const STRING_MASK = '\0';

/** A place in a string that the program fills in. */
export interface Hole extends Span {
  readonly expression: string;
}

export interface Literal extends Span {
  readonly body: Span;
  /** What each escape stands for. */
  readonly escapes: readonly Edit[];
  readonly holes: readonly Hole[];
}

/** A source file, with its code, comments and strings told apart. */
export interface Program {
  readonly source: Source;
  readonly language: Language;
  /** The text with comments blanked and strings filled, so that a pattern sees code alone. */
  readonly code: string;
  readonly comments: readonly Span[];
  readonly literals: readonly Literal[];
}

const CONTROLS: Partial<Record<string, string>> = { n: '\n', r: '\r', t: '\t', b: '\b', f: '\f', v: '\v' };
const MAX_NESTING = 20;
/** Real code is read about once. Where quotes are never closed, each one starts another attempt. */
const MAX_PASSES = 5;
const SPARE_STEPS = 1_000_000;

interface Scan {
  readonly source: Source;
  readonly language: Language;
  stepsLeft: number;
}

export function lex(source: Source): Program {
  const { text } = source;
  const language = languageOf(source.file);
  const scan = { source, language, stepsLeft: SPARE_STEPS + MAX_PASSES * text.length };
  const [comments, literals]: [Span[], Literal[]] = [[], []];
  const code = Buffer.from(text, 'utf16le');
  const mask = (start: number, end: number, fill: string) => code.fill(fill, 2 * start, 2 * end, 'utf16le');

  let below: Span | undefined;
  for (let start = 0; start < text.length;) {
    if (below && start >= below.start) [start, below] = [Math.max(start, below.end), undefined];
    const comment = matchAt(language.comment, text, start);
    const skipped = comment ?? matchAt(language.opaque, text, start);
    const found = skipped === undefined ? literalAt(scan, start, 0, below?.end) : undefined;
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

/** A quote that must close on its line, and does not, opens no string: it is an apostrophe in markup. */
function literalAt(
  scan: Scan,
  start: number,
  depth: number,
  lastHeredocEnd = 0,
): { literal: Literal; below?: Span } | undefined {
  const { text } = scan.source;
  for (const [open, quotingOf] of scan.language.strings) {
    open.lastIndex = start;
    const match = open.exec(text);
    if (!match) continue;
    const [opened, quoting] = [start + match[0].length, quotingOf(...match)];
    const from = quoting.startsBelow ? text.indexOf('\n', Math.max(opened, lastHeredocEnd)) + 1 : opened;
    const read = from > 0 ? readBody(scan, from, quoting, depth) : undefined;
    if (!read) return undefined;
    if (!quoting.startsBelow) return { literal: { ...read, start } };
    return { literal: { ...read, start, end: opened }, below: { start: from, end: read.end } };
  }
  return undefined;
}

function readBody(scan: Scan, from: number, quoting: Quoting, depth: number) {
  const { text } = scan.source;
  const [escapes, holes]: [Edit[], Hole[]] = [[], []];
  for (let [start, open] = [from, 0]; start < text.length;) {
    step(scan, from);
    const escape = matchAt(quoting.escape, text, start);
    const kept = escape ?? matchAt(quoting.verbatim, text, start);
    if (escape) escapes.push({ start, end: start + escape.length, text: decode(escape) });
    if (kept) {
      start += kept.length;
      continue;
    }
    const opener = matchAt(quoting.hole, text, start);
    if (opener) {
      const hole = holeAt(scan, start, opener, depth);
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

/** One that nothing closes runs to the end of the text. */
function holeAt(scan: Scan, start: number, opener: string, depth: number): Hole {
  const { text } = scan.source;
  const from = start + opener.length;
  const brackets = opener.replace(/[^{(]/g, '').length;
  if (brackets === 0) return { start, end: from, expression: opener };

  for (let [offset, open] = [from, brackets]; offset < text.length && depth < MAX_NESTING;) {
    step(scan, start);
    const opaque = matchAt(scan.language.opaque, text, offset);
    const skipTo = opaque ? offset + opaque.length : literalAt(scan, offset, depth + 1)?.literal.end;
    const character = text.charAt(offset);
    offset = skipTo ?? offset + 1;
    if (!skipTo) open += Number('{('.includes(character)) - Number('})'.includes(character));
    if (open === 0) return { start, end: offset, expression: text.slice(from, offset - brackets).trim() };
  }
  return { start, end: text.length, expression: '' };
}

function step(scan: Scan, offset: number): void {
  if (scan.stepsLeft-- > 0) return;
  const help = 'close them, or move the statement to a file of its own';
  throw errorAt(scan.source, offset, 'too many strings here are never closed', help);
}

function decode(escape: string): string {
  if (!escape.startsWith('\\')) return escape.charAt(0);
  const rest = escape.slice(1);
  if (rest.startsWith('\n')) return '';
  const hex = /^[ux]\{?([\da-f]{1,5})\}?$/i.exec(rest)?.[1];
  if (hex) return String.fromCodePoint(parseInt(hex, 16));
  if (/^[0-7]+$/.test(rest)) return String.fromCodePoint(parseInt(rest, 8));
  // Java's and Ruby's \s. In JavaScript it would be a needless escape of s.
  return rest === 's' ? ' ' : (CONTROLS[rest] ?? rest);
}
