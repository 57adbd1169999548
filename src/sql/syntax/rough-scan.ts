// Reads SQL with regular expressions, where Postgres's scanner cannot be used: the text may be too large,
// hold rows of COPY data, or be a program with SQL in its strings.
import { overLimit, type InputLimit } from '../../core/index.js';
import { printName } from '../terms/print.js';
import { errorAt, type Source, type Span } from './source.js';

/** Postgres treats every character outside ASCII as a letter. */
const LETTER = String.raw`a-z_\x80-\uffff`;
const TOKEN = [
  String.raw`--[^\n\r]*|/\*|e'|'[^']*'?|"[^"]*"?`,
  String.raw`\$(?:[${LETTER}][${LETTER}\d]*)?\$`,
  String.raw`\$?\d+(?:\.\d*)?(?:e[-+]?\d+)?|[${LETTER}][${LETTER}\d$]*|::|\S`,
].join('|');

const STRING = String.raw`(?:'[^']*')+`;
/**
 * Matches a `#` or `//` comment, but not `#{` or `#>`. It captures strings, so a `#` in one starts no
 * comment.
 */
const PROGRAM_COMMENT = /('[^'\n]*'|"[^"\n]*")|(?:#(?![{>])|\/\/).*/g;
const MESSAGE = new RegExp(
  String.raw`\b(?:COMMENT\s+ON\s[^;]{1,300}?\sIS|RAISE(?:\s+\w+)?)\s+(?:E?${STRING}|(\$\w*\$)[^]*?\1)`,
  'gi',
);
const CONSTANT_FORMAT = new RegExp(String.raw`\bformat\s*\(\s*(${STRING})((?:\s*,\s*'[^']*')+)\s*\)`, 'gi');

export class RoughScanner {
  private readonly pattern = new RegExp(TOKEN, 'gi');

  constructor(private readonly text: string) {}

  /** Returns the next string, quoted name, word, number or other character. It skips comments. */
  next(): Span | undefined {
    const { pattern, text } = this;
    for (let match; (match = pattern.exec(text));) {
      const { 0: opening, index: start } = match;
      if (opening === '/*') this.skipTo(endOfNestedComment(text, start));
      else if (/^e'$/i.test(opening)) this.skipTo(endOfEscapedString(text, pattern.lastIndex));
      else if (/^\$[^$]*\$$/.test(opening)) {
        this.skipTo(this.find(opening, pattern.lastIndex) + opening.length);
      }
      if (opening !== '/*' && !opening.startsWith('--')) return { start, end: pattern.lastIndex };
    }
    this.skipTo(text.length);
    return undefined;
  }

  /** Returns the offset at which `wanted` next occurs, or the length of the text if it does not. */
  find(wanted: string, from: number): number {
    const found = this.text.indexOf(wanted, from);
    return found < 0 ? this.text.length : found;
  }

  /** Moves to an offset, or to the end of the text if that comes first, and returns the new position. */
  skipTo(offset: number): number {
    return (this.pattern.lastIndex = Math.min(offset, this.text.length));
  }
}

/** Throws if the text has more tokens than the limit allows. `subject` names the text in the message. */
export function checkTokenCount(source: Source, subject: string, limit: InputLimit): void {
  if (source.text.length <= limit.most) return;
  const scanner = new RoughScanner(source.text);
  for (let count = 1, token; (token = scanner.next()); count++) {
    if (count > limit.most) {
      throw errorAt(source, token.start, ...overLimit(`${subject} is longer than`, limit));
    }
  }
}

/** Replaces SQL comments with spaces, which keeps every offset. */
export function withoutComments(sql: string): string {
  return sql.replace(/'[^'\n]*'|--.*|\/\*[^]*?(?:\*\/|$)/g, (text) =>
    text.startsWith("'") ? text : ' '.repeat(text.length),
  );
}

/**
 * Prepares a migration, in SQL or in a programming language, to be searched for the statements that it runs.
 * It removes comments and the messages of RAISE and COMMENT ON, and fills in each `format()` of constants.
 */
export function runnableText({ file, text }: Source): string {
  const code = /\.p?sql$/i.test(file) ? text : text.replace(PROGRAM_COMMENT, '$1');
  const statements = withoutComments(code.replace(MESSAGE, ' '));
  return statements.replace(CONSTANT_FORMAT, (_, template: string, rest: string) => {
    const values = [...rest.matchAll(/'([^']*)'/g)].map(([, value = '']) => value);
    return template.replace(/%[ILs]/g, (specifier) => {
      const value = values.shift() ?? specifier;
      return specifier === '%I' ? printName(value) : specifier === '%L' ? `''${value}''` : value;
    });
  });
}

function endOfNestedComment(text: string, start: number): number {
  const marks = /\/\*|\*\//g;
  marks.lastIndex = start;
  let depth = 0;
  for (const { 0: mark, index } of text.matchAll(marks)) {
    depth += mark === '/*' ? 1 : -1;
    if (depth === 0) return index + mark.length;
  }
  return text.length;
}

/** Steps from escape to escape, because one pattern for a whole long string would overflow the stack. */
function endOfEscapedString(text: string, from: number): number {
  const marks = /\\[^]|''?/g;
  marks.lastIndex = from;
  for (const { 0: mark, index } of text.matchAll(marks)) if (mark === "'") return index + 1;
  return text.length;
}
