// Lists the statements in one of the application's files, whatever its language.
import { LIMITS, overLimit } from '../../core/index.js';
import { errorAt, sliceSource, spanOf, textOf, tokenize, type Source, type Token } from '../../sql/index.js';
import { assembleStatement } from './assemble.js';
import { SOURCE_DISTANCE } from './distances.js';
import type { AssembledStatement, HoleTexts } from './interpolations.js';
import { codeAround, lex, matchAt, programStrings, roughText } from './lex.js';
import { annotatedMethod, assignedVariable, findMarkers, parseMarker } from './names.js';
import { declarationsAround, functionEnd } from './outline.js';

export interface FoundStatement {
  readonly offset: number;
  readonly end: number;
  readonly markers: readonly string[];
  readonly variable?: string;
  /** The declarations that enclose the statement, innermost first. */
  readonly within: readonly { readonly name: string; readonly isFunction: boolean }[];
  /** The text roughly as it is written, with its interpolations still in it. */
  readonly roughText: string;
  /** SQL that may change a setting: the strings of the same function, or the statements of the same file. */
  readonly nearbySql: () => string[];
  /** @throws AdvisorError if only running the code would show the statement's full text. */
  readonly read: (texts?: HoleTexts) => AssembledStatement;
}

/** Matches the spaces, brackets and comments that may come before a statement's first word. */
const LEAD = /[\s(]+|--.*|\/\*[^]*?\*\//y;
const SELECT = /SELECT\b|WITH\s+(?:RECURSIVE\s+)?\S+\s*(?:\(|AS\b)/iy;

/** Matches the code before a docstring, which is a string by itself at the start of a file or block. */
const DOCSTRING = /^\s*$|:\s*\n\s*$/;

export function isSqlFile(file: string): boolean {
  return /\.(?:p?g?sql|psql)$/i.test(file);
}

/** Lists every statement of an SQL file, or each string of a program that is a SELECT or part of a search. */
export function extractStatements(source: Source): FoundStatement[] {
  return isSqlFile(source.file) ? extractFromSql(source) : extractFromCode(source);
}

export function isSelect({ roughText }: Pick<FoundStatement, 'roughText'>): boolean {
  let start = 0;
  for (let lead; (lead = matchAt(LEAD, roughText, start));) start += lead.length;
  return matchAt(SELECT, roughText, start) !== undefined;
}

function extractFromCode(source: Source): FoundStatement[] {
  const program = lex(source);
  const all = programStrings(program);
  const strings = all.filter((string) => {
    const text = roughText(program, string);
    const isPiece = SOURCE_DISTANCE.test(text) && /\b(?:ORDER\s+BY|FROM)\b/i.test(text);
    return isSelect({ roughText: text }) || (isPiece && !DOCSTRING.test(codeAround(program, string).before));
  });
  const extra = strings[LIMITS.sourceSelects.most];
  if (extra) throw errorAt(source, extra.start, ...overLimit('the file has more than', LIMITS.sourceSelects));
  const settingStringsIn = (end: number | undefined) =>
    all.flatMap((other) => {
      const text = roughText(program, other);
      return /\bset/i.test(text) && functionEnd(program, other.start) === end ? text : [];
    });
  return strings.map((string, index) => ({
    offset: string.start,
    end: string.end,
    markers: findMarkers(program, string, strings[index - 1]),
    variable: assignedVariable(program, string),
    within: [...annotatedMethod(program, string), ...declarationsAround(program, string.start)],
    nearbySql: () => settingStringsIn(functionEnd(program, string.start)),
    roughText: roughText(program, string),
    read: (texts) => assembleStatement(program, string, texts),
  }));
}

/** Splits an SQL file into statements. Each ends at a semicolon or at the next marker. */
function extractFromSql(source: Source): FoundStatement[] {
  const { tokens, comments } = tokenize(source);
  const blocks: { markers: string[]; tokens: Token[] }[] = [];
  let block: (typeof blocks)[number] | undefined;
  const markers = new Set(comments.filter(({ text }) => parseMarker(text)));
  for (const token of [...tokens, ...markers].sort((a, b) => a.start - b.start)) {
    const marker = markers.has(token) ? parseMarker(token.text) : undefined;
    const startsAnother = marker !== undefined && block?.markers.length !== 0 && block?.tokens.length !== 0;
    if (!block || startsAnother) blocks.push((block = { markers: [], tokens: [] }));
    if (marker) block.markers.push(marker);
    else if (token.text === ';') block = undefined;
    else block.tokens.push(token);
  }
  const joinTokens = (some: readonly Token[]) => some.map(({ text }) => text).join(' ');
  return blocks
    .filter((each) => each.tokens.length > 0)
    .map(({ markers, tokens }) => {
      const span = spanOf(tokens);
      return {
        offset: span.start,
        end: span.end,
        markers,
        within: [],
        nearbySql: () => blocks.map((each) => joinTokens(each.tokens).replaceAll(' . ', '.')),
        roughText: textOf(source, span),
        read: () => ({ source: sliceSource(source, span) }),
      };
    });
}
