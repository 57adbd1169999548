// Finds the placeholders that database drivers use, such as `?`, `%s` and `:name`. They are spelt with the
// same characters as Postgres's operators, so position tells them apart: a placeholder stands where a value
// is expected, and an operator follows a value.
import { tokenize, type Token } from '../syntax/parse.js';
import { errorAt, firstSpanFrom, type Edit, type Source, type Span } from '../syntax/source.js';
import type { Placeholder } from './numbering.js';

/** One occurrence of a placeholder. */
export interface PlaceholderUse extends Span, Placeholder {
  readonly style: string;
}

/** A statement's placeholders, and the edits that undo their style's escapes, such as `%%` for `%`. */
export interface FoundPlaceholders {
  readonly uses: readonly PlaceholderUse[];
  readonly unescapes: readonly Edit[];
}

const NAME = String.raw`[\p{L}_][\p{L}\p{M}\p{N}_]*`;

/** Each pattern captures the placeholder's name or number, if the style has one. */
const STYLES = (
  [
    ['$n', String.raw`\$(\d+)`],
    ['${name}', String.raw`\$(?:[{(]\s*(${NAME}(?:\.${NAME})*)\s*[})]|(${NAME}))`],
    [':name', String.raw`(?<!:):(${NAME})`],
    ['%(name)s', String.raw`%\(([^()\s]+)\)[sbt]`],
    ['%s', String.raw`%[sbt]\b`],
    ['?n', String.raw`\?(\d+)`],
    ['?', String.raw`(?<!@)\?`],
    ['@name', String.raw`(?<![@<^])@(${NAME})|sqlc\.n?arg\(\s*'?(${NAME})'?\s*\)`],
  ] as const
).map(([style, pattern]) => ({ style, pattern: new RegExp(pattern, 'uy') }));

const KEYWORDS_BEFORE_A_VALUE = new Set(
  `ALL AND BETWEEN BY CASE DISTINCT ELSE ESCAPE FIRST FOR FROM HAVING ILIKE IN LIKE LIMIT NEXT NOT OFFSET
   ON OR PLACING SELECT SYMMETRIC THEN TO VARIADIC WHEN WHERE ZONE`.split(/\s+/),
);
const DOLLAR_QUOTED = /^\$[^$]*\$/;
const OPERATOR = /^[-+*/<>=~!@#%^&|`?\\:]+$/;

/** Finds a statement's placeholders, and throws if they are not all in one style. */
export function findPlaceholders(source: Source): FoundPlaceholders {
  const { tokens } = tokenize(source);
  const found = scanTokens(source, tokens);
  // `a[:n]` may be an array slice and `@n` an absolute value, so they are not evidence against another style.
  const certain = found.filter((use) => !isSliceBound(use, tokens) && !use.label.startsWith('@'));
  const style = (certain[0] ?? found.find((use) => use.style === '@name'))?.style;

  const mismatch = certain.find((use) => use.style !== style);
  if (mismatch) {
    const cause = `this statement mixes ${style ?? ''} and ${mismatch.style} placeholders`;
    throw errorAt(source, mismatch.start, cause, 'write them all in one style, as a driver needs them');
  }
  const uses = found
    .filter((use) => use.style === style)
    .map((use, index) =>
      use.key ? use : { ...use, key: String(index + 1), label: `${use.label} number ${index + 1}` },
    );
  return { uses, unescapes: findUnescapes(source, tokens, style) };
}

/** Whether a value, as opposed to an operator, can come after the token at `index`. */
export function expectsValueAfter(tokens: readonly Token[], index: number): boolean {
  const { text = '(', keyword = '' } = tokens[index] ?? {};
  // The only closing parenthesis that a value follows is that of `OPERATOR(schema.<=>)`.
  if (text === ')') return tokens[index - 5]?.keyword === 'OPERATOR';
  return '([,'.includes(text) || OPERATOR.test(text) || KEYWORDS_BEFORE_A_VALUE.has(keyword);
}

function scanTokens(source: Source, tokens: readonly Token[]): PlaceholderUse[] {
  const uses: PlaceholderUse[] = [];
  for (const [index, token] of tokens.entries()) {
    if (DOLLAR_QUOTED.test(token.text)) continue;
    // The scanner joins a placeholder to the operator before it, as in `<=>%s`, so an operator is searched
    // throughout.
    const end = OPERATOR.test(token.text) ? token.end : token.start + 1;
    for (let start = token.start; start < end; start++) {
      const lastEnd = uses.at(-1)?.end ?? -1;
      const use = start >= lastEnd && !isEscaped(source.text, start, lastEnd) && matchAt(source.text, start);
      if (!use) continue;
      const expectsValue =
        start > token.start
          ? start > lastEnd
          : expectsValueAfter(tokens, index - 1) && tokens[index - 1]?.end !== lastEnd;
      if (expectsValue && source.text.startsWith('??', start)) {
        const help = 'write the name of the table or column in its place';
        throw errorAt(source, start, '?? stands for an identifier here, not for a value', help);
      }
      if (expectsValue || use.style === '$n' || use.style === '%(name)s') uses.push(use);
    }
  }
  return uses;
}

function matchAt(text: string, start: number): PlaceholderUse | undefined {
  for (const { style, pattern } of STYLES) {
    pattern.lastIndex = start;
    const match = pattern.exec(text);
    if (match) {
      return { style, start, end: pattern.lastIndex, key: match[1] ?? match[2] ?? '', label: match[0] };
    }
  }
  return undefined;
}

/** Whether a character follows a backslash, or is the second of `%%` or `??`. */
function isEscaped(text: string, offset: number, lastEnd: number): boolean {
  let first = offset;
  while (first > lastEnd && text[first - 1] === text[offset]) first--;
  return text[offset - 1] === '\\' || (offset - first) % 2 === 1;
}

function isSliceBound({ style, start }: PlaceholderUse, tokens: readonly Token[]): boolean {
  if (style !== ':name') return false;
  const index = firstSpanFrom(tokens, start);
  if (tokens[index]?.start !== start) return false;
  return tokens[index - 1]?.text === '[' && tokens[index - 2]?.keyword !== 'ARRAY';
}

function findUnescapes({ text }: Source, tokens: readonly Token[], style = ''): Edit[] {
  const deleteCharacter = (start: number) => ({ start, end: start + 1, text: '' });
  // psycopg does not parse the SQL, so `%%` is an escape inside strings too.
  if (style.startsWith('%')) return [...text.matchAll(/%%/g)].map(({ index }) => deleteCharacter(index));
  return tokens
    .filter((token) => OPERATOR.test(token.text))
    .flatMap((token) => {
      const escape = /\?\?|\\[?:]/.exec(text.slice(token.start, token.end + (token.text === '\\' ? 1 : 0)));
      return escape ? deleteCharacter(token.start + escape.index) : [];
    });
}
