// The names by which a string can be asked for: its marker, its variable and its annotation's method.
import { spansWithin, textOf, type Span } from '../../sql/index.js';
import type { Program } from './lex.js';
import type { Declaration } from './outline.js';
import { codeAround, roughText, type JoinedString } from './strings.js';

/** Ours, then those of sqlc and aiosql, HugSQL and PgTyped. */
const MARKER = /^[^\w@:\n]*(?:advisor\s*:|name\s*:|:name\s|@name\s)\s*([\p{L}\p{N}_-]+)/imu;
const ASSIGNMENT =
  /([\w$]+)(?:\s*:[^=\n(),]+?|\s+string)?\s*(?::?=|:)\s*(?:(?:new\s+)?[\w$.:!]*\(\s*)*(?:[\w$.]+(?:<.*>)?)?$/;
/** A marker further above a string than this belongs to some other code. */
const MAX_LINES_BELOW_MARKER = 10;

export function parseMarker(comment: string): string | undefined {
  return MARKER.exec(comment)?.[1];
}

/** The markers just above a string or at the end of its line, and those in the SQL's own comments. */
export function findMarkers(program: Program, string: JoinedString, previous: Span | undefined): string[] {
  const { source, code, comments } = program;
  const endOfLine = ({ end }: Span) => {
    const found = code.indexOf('\n', end);
    return found < 0 ? code.length : found;
  };
  const isNear = ({ end }: Span) => !hasMoreLines(code.slice(end, string.start), MAX_LINES_BELOW_MARKER);
  const above = spansWithin(comments, { start: previous ? endOfLine(previous) : 0, end: endOfLine(string) })
    .filter((comment) => /advisor/i.test(textOf(source, comment)) && isNear(comment))
    .map((comment) => textOf(source, comment));
  const inside = roughText(program, string).match(/--.*|\/\*[^]*?(?:\*\/|$)/g) ?? [];
  return [...above, ...inside].flatMap((comment) => parseMarker(comment) ?? []);
}

/** The variable, field or key that is given the string, perhaps through a call such as `text(...)`. */
export function assignedVariable(program: Program, string: Span): string | undefined {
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

function hasMoreLines(code: string, most: number): boolean {
  const lines = /\S.*/g;
  for (let seen = 0; seen <= most; seen++) if (!lines.test(code)) return false;
  return true;
}
