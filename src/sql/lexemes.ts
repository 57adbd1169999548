// A rough scanner, for text that Postgres's own cannot be given: it holds rows of data, or may be too large.
import { overLimit, type InputLimit } from '../core/index.js';
import { errorAt, type Source, type Span } from './source.js';

/** To Postgres, every character outside ASCII is a letter. */
const LETTER = String.raw`a-z_\x80-\uffff`;
const LEXEME = [
  String.raw`--[^\n\r]*|/\*|e'|'[^']*'?|"[^"]*"?`,
  String.raw`\$(?:[${LETTER}][${LETTER}\d]*)?\$`,
  String.raw`\$?\d+(?:\.\d*)?(?:e[-+]?\d+)?|[${LETTER}][${LETTER}\d$]*|::|\S`,
].join('|');

export class RoughScanner {
  private readonly pattern = new RegExp(LEXEME, 'gi');

  constructor(private readonly text: string) {}

  /** The next quoted thing, word, number or other character. Comments are passed over. */
  next(): Span | undefined {
    const { pattern, text } = this;
    for (let match; (match = pattern.exec(text));) {
      const { 0: opening, index: start } = match;
      if (opening === '/*') this.skipTo(endOfComment(text, start));
      else if (/^e'$/i.test(opening)) this.skipTo(endOfEscapedString(text, pattern.lastIndex));
      else if (/^\$[^$]*\$$/.test(opening)) {
        this.skipTo(this.find(opening, pattern.lastIndex) + opening.length);
      }
      if (opening !== '/*' && !opening.startsWith('--')) return { start, end: pattern.lastIndex };
    }
    this.skipTo(text.length);
    return undefined;
  }

  /** Where some text next stands, or else the end. */
  find(what: string, from: number): number {
    const found = this.text.indexOf(what, from);
    return found < 0 ? this.text.length : found;
  }

  /** Returns where it got to. */
  skipTo(offset: number): number {
    return (this.pattern.lastIndex = Math.min(offset, this.text.length));
  }
}

export function checkTokenCount(source: Source, subject: string, limit: InputLimit): void {
  if (source.text.length <= limit.most) return;
  const lexemes = new RoughScanner(source.text);
  for (let count = 1, lexeme; (lexeme = lexemes.next()); count++) {
    if (count > limit.most)
      throw errorAt(source, lexeme.start, ...overLimit(`${subject} is longer than`, limit));
  }
}

/** Block comments nest. */
function endOfComment(text: string, start: number): number {
  const marks = /\/\*|\*\//g;
  marks.lastIndex = start;
  let depth = 0;
  for (const { 0: mark, index } of text.matchAll(marks)) {
    depth += mark === '/*' ? 1 : -1;
    if (depth === 0) return index + mark.length;
  }
  return text.length;
}

/** One pattern for the whole of a long string would overflow the matcher's stack. */
function endOfEscapedString(text: string, from: number): number {
  const marks = /\\[^]|''?/g;
  marks.lastIndex = from;
  for (const { 0: mark, index } of text.matchAll(marks)) if (mark === "'") return index + 1;
  return text.length;
}
