// The names by which a string can be asked for: its marker, its variable and the declarations around it.
import { textOf, type Span } from '../sql/source.js';
import { STRING, type Program } from './lex.js';
import { codeAround, roughText, type Joined } from './strings.js';

export interface Declaration {
  readonly name: string;
  readonly isFunction: boolean;
  readonly end: number;
}

/** Ours, then those of sqlc and aiosql, HugSQL and PgTyped. */
const MARKER = /^[^\w@:]*(?:advisor\s*:|name\s*:|:name\s|@name\s)\s*([\p{L}\p{N}_-]+)/imu;
const ASSIGNMENT =
  /([\w$]+)(?:\s*:[^=\n(),]+?|\s+string)?\s*(?::?=|:)\s*(?:(?:new\s+)?[\w$.:!]*\(\s*)*(?:[\w$.]+(?:<.*>)?)?$/;
const FUNCTIONS = [
  /\b(?:defp?|fn|fun|function\*?|func(?:\s*\([^)]*\))?)\s+(?:self\.)?(\w+)/,
  /(\w+)\s*(?::[^=]+)?[=:]\s*(?:async\s*)?(?:function\b|\(.*=>|\w+\s*=>|\(\{?\s*$)/,
  // A method: modifiers and a type, or a line that opens a block.
  /^\s*(?:public|private|protected|internal|static|async)\b[^=(]*?(\w+)\s*(?:<[^(]*>)?\(/,
  /^\s*(?:[\w<>[\],?]+\s+)*(?!(?:if|for|foreach|while|switch|catch|try|using)\b)(\w+)\s*\(.*\)[^()=]*\{\s*$/,
];
/** A marker further above a string than this belongs to some other code. */
const MAX_LINES_BELOW_MARKER = 10;
const VARIABLE = /(?:\b(?:const|let|var|val)\s+|\bexports\.)(\w+)/;

export function markerIn(comment: string): string | undefined {
  return MARKER.exec(comment)?.[1];
}

/** The markers just above a string or at the end of its line, and those in the SQL's own comments. */
export function markersOf(program: Program, string: Joined, previous: Span | undefined): string[] {
  const { source, code, comments } = program;
  const endOfLine = ({ end }: Span) => `${code}\n`.indexOf('\n', end);
  const [from, to] = [previous ? endOfLine(previous) : 0, endOfLine(string)];
  const linesOfCode = ({ end }: Span) => code.slice(end, string.start).match(/\S.*/g)?.length ?? 0;
  const above = comments
    .filter(
      (comment) => comment.start >= from && comment.start < to && /advisor/i.test(textOf(source, comment)),
    )
    .filter((comment) => linesOfCode(comment) <= MAX_LINES_BELOW_MARKER)
    .map((comment) => textOf(source, comment));
  const inside = roughText(program, string).match(/--.*|\/\*[^]*?\*\//g) ?? [];
  return [...above, ...inside].flatMap((comment) => markerIn(comment) ?? []);
}

/** The variable, field or key that is given the string, perhaps through a call such as `text(...)`. */
export function variableOf(program: Program, string: Span): string | undefined {
  return ASSIGNMENT.exec(codeAround(program, string).before)?.[1]?.replace(/^\$/, '');
}

/** The method under an annotation that holds the string, such as Spring's `@Query`. */
export function annotatedMethod(program: Program, string: Span): Omit<Declaration, 'end'>[] {
  const { before, after } = codeAround(program, string);
  const name = /@\w+\([^()]*$/.test(before)
    ? /^[^()]*\)(?:\s*@\w+(?:\([^()]*\))?)*[^(@]*?(\w+)\s*\(/.exec(after)?.[1]
    : undefined;
  return name === undefined ? [] : [{ name, isFunction: true }];
}

/** The declarations around an offset, innermost first. Indentation shows them in every language. */
export function declarationsAround({ code }: Program, offset: number): Declaration[] {
  const declarations: Declaration[] = [];
  let least = Infinity;
  for (const line of code.slice(0, offset).split('\n').reverse()) {
    const indent = indentOf(line);
    if (indent >= least) continue;
    least = indent;
    const end = blockEnd(code, offset, indent);
    const [variable, ...functions] = [VARIABLE, ...FUNCTIONS].map(
      (pattern) => pattern.exec(line.slice(0, 300))?.[1],
    );
    const called = functions.find((name) => name !== undefined);
    if (variable && variable !== called) declarations.push({ name: variable, isFunction: false, end });
    if (called) declarations.push({ name: called, isFunction: true, end });
  }
  return declarations;
}

/** A line that is blank, or only carries a signature on, neither opens nor ends a block. */
function indentOf(line: string): number {
  const indent = line.search(/\S/);
  return indent < 0 || `){${STRING}`.includes(line.charAt(indent)) || /^\s*\}\s*[:)].*[{>]\s*$/.test(line)
    ? Infinity
    : indent;
}

function blockEnd(code: string, offset: number, indent: number): number {
  const lines = /\n(.*)/g;
  lines.lastIndex = offset;
  for (let match; (match = lines.exec(code));) if (indentOf(match[1] ?? '') <= indent) return match.index;
  return code.length;
}
