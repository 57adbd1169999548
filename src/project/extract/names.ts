// Resolves the name in a reference such as `src/store.py#recall`. It can be a marker (a comment such as `advisor:
// recall`), a variable, an enclosing declaration, or the position of a search in its file.
import { didYouMean, listChoices, unique } from '../../core/index.js';
import {
  DISTANCE_PATTERN,
  errorAt,
  positionAt,
  spansWithin,
  textOf,
  type Source,
  type Span,
} from '../../sql/index.js';
import { errorIn } from '../text-file.js';
import { codeAround, roughText, type JoinedString, type Program } from './lex.js';
import type { Declaration } from './outline.js';
import type { FoundStatement } from './statements.js';

/** Matches names that say nothing about a statement, and so make a poor reference. */
const GENERIC_NAME =
  /^_?(?:sql|query|q|stmt|statement|text|rows?|res|results?|data|cur|cursor)(?:_?(?:sql|text|str|string|query))?$/i;

/** Matches advisor's own marker, and the name comments of sqlc, aiosql, HugSQL and PgTyped. */
const MARKER = /^[^\w@:\n]*(?:advisor\s*:|name\s*:|:name\s|@name\s)\s*([\p{L}\p{N}_-]+)/imu;
const ASSIGNMENT =
  /([\w$]+)(?:\s*:[^=\n(),]+?|\s+string)?\s*(?::?=|:)\s*(?:(?:new\s+)?[\w$.:!]*\(\s*)*(?:[\w$.]+(?:<.*>)?)?$/;
/** A marker that is more lines of code than this above a string belongs to some other code. */
export const MAX_LINES_BELOW_MARKER = 10;

/**
 * The statements that a name refers to. Markers are tried first, then variables, declarations and positions. For a
 * variable or a declaration, vector searches win over other statements.
 */
export function findStatementsNamed(name: string, statements: readonly FoundStatement[]): FoundStatement[] {
  const searches = statements.filter(hasDistance);
  const isWithin = ({ within }: FoundStatement) => within.some((each) => each.name === name);
  const assigned = ({ variable }: FoundStatement) => variable === name;
  const kinds = [
    statements.filter(({ markers }) =>
      markers.some((marker) => normaliseMarker(marker) === normaliseMarker(name)),
    ),
    searches.filter(assigned),
    statements.filter(assigned),
    searches.filter(isWithin),
    statements.filter(isWithin),
    searches.filter((_, index) => String(index + 1) === name),
  ];
  return kinds.find((kind) => kind.length > 0) ?? [];
}

/** @throws AdvisorError unless the name refers to exactly one statement. */
export function requireStatementNamed(
  name: string,
  statements: readonly FoundStatement[],
  file: Source,
): FoundStatement {
  const [first, second] = findStatementsNamed(name, statements);
  const help = `put a comment that says advisor: ${/\D/.test(name) ? name : 'NAME'} just above the statement`;
  if (first && !second) return first;
  if (first && second) {
    const cause = `${name} can mean this statement or the one on line ${positionAt(file, first.offset).line}`;
    throw errorAt(file, second.offset, cause, `${help} that you mean, and above no other`);
  }
  const known = unique(
    statements.flatMap(({ markers, variable = [], within }) =>
      [...markers, variable, ...within.map((each) => each.name)].flat(),
    ),
  );
  const listed =
    known.length > 0 ? `${help}, or use a name that this file has: ${listChoices(known, 'name')}` : help;
  const cause = `this file has no SELECT named ${name}, whether by a comment, a variable or the function around it`;
  throw errorIn(file, cause, didYouMean(name, known) ?? listed);
}

/** The most descriptive name that refers to this statement and no other. */
export function chooseReferenceName(
  statement: FoundStatement,
  statements: readonly FoundStatement[],
): string | undefined {
  const { markers, variable = '', within } = statement;
  const functions = within.filter(({ isFunction }) => isFunction).map(({ name }) => name);
  const others = [variable, ...within.map(({ name }) => name)];
  const position = statements.filter(hasDistance).indexOf(statement) + 1;
  const names = [...markers, ...functions, ...others.filter(isDescriptiveName), ...others, String(position)];
  return names.find((name) => {
    const meant = findStatementsNamed(name, statements);
    return meant.length === 1 && meant[0] === statement;
  });
}

export function hasDistance({ roughText }: FoundStatement): boolean {
  return DISTANCE_PATTERN.test(roughText);
}

export function isDescriptiveName(name: string): boolean {
  return /\D/.test(name) && !GENERIC_NAME.test(name);
}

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

/** The variable, field or key that the string is assigned to, perhaps through a call such as `text(...)`. */
export function assignedVariable(program: Program, string: Span): string | undefined {
  return ASSIGNMENT.exec(codeAround(program, string).before)?.[1]?.replace(/^\$/, '');
}

/** The method below the annotation that holds the string, such as Spring's `@Query`, if there is one. */
export function annotatedMethod(program: Program, string: Span): Omit<Declaration, 'end'>[] {
  const { before, after } = codeAround(program, string);
  const name = /@\w+\([^()]*$/.test(before)
    ? /^[^()]*\)(?:\s*@\w+(?:\([^()]*\))?)*[^(@]*?(\w+)\s*\(/.exec(after)?.[1]
    : undefined;
  return name === undefined ? [] : [{ name, isFunction: true }];
}

/** Markers match in any letter case, and `find-near` matches `find_near`, as it does in aiosql. */
function normaliseMarker(name: string): string {
  return name.toLowerCase().replaceAll('-', '_');
}

function hasMoreLines(code: string, most: number): boolean {
  const lines = /\S.*/g;
  for (let seen = 0; seen <= most; seen++) if (!lines.test(code)) return false;
  return true;
}
