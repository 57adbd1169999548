// Finds the calls, lists and strings of JavaScript and Python. It reads `Program.code`, so comments and the
// contents of strings never match.
import { escapeRegExp } from '../../../core/index.js';
import type { Program } from '../../../project/index.js';
import { applyEdits, spansWithin, textOf, type Span } from '../../../sql/index.js';

/** A pair of brackets, which the span includes, and what the commas between them separate. */
export interface List extends Span {
  readonly items: readonly Item[];
}

export interface Item extends Span {
  /** The offset of the comma that follows the item, if one does. */
  readonly comma?: number;
}

export interface Call extends Span {
  /** The groups of the pattern that found the call. */
  readonly groups: readonly (string | undefined)[];
  readonly args: List;
}

/** A key of an object or a dictionary, or a keyword argument, with its value. */
export interface Entry {
  readonly key: string;
  readonly value: Span;
}

export const IDENTIFIER = /^[A-Za-z_]\w*$/;

export function isPython({ source }: Program): boolean {
  return source.file.endsWith('.py');
}

export function codeOf({ code }: Program, { start, end }: Span): string {
  return code.slice(start, end);
}

export function contains(outer: Span, inner: Span): boolean {
  return outer.start <= inner.start && inner.end <= outer.end;
}

/** The list that opens at an offset. It is undefined if there is no bracket there, or if that never closes. */
export function listAt({ code }: Program, start: number): List | undefined {
  if (!/[([{]/.test(code.charAt(start))) return undefined;
  const items: Item[] = [];
  let depth = 0;
  let from = start + 1;
  for (let offset = start; offset < code.length; offset++) {
    const character = code.charAt(offset);
    depth += Number('([{'.includes(character)) - Number(')]}'.includes(character));
    if (depth > 1 || (depth === 1 && character !== ',')) continue;
    const item = trimmed(code, { start: from, end: offset });
    if (item.start < item.end) items.push(depth === 0 ? item : { ...item, comma: offset });
    if (depth === 0) return { start, end: offset + 1, items };
    from = offset + 1;
  }
  return undefined;
}

/** The innermost list around an offset. */
export function listAround(program: Program, offset: number): List | undefined {
  let depth = 0;
  for (let start = offset - 1; start >= 0; start--) {
    const character = program.code.charAt(start);
    depth += Number(')]}'.includes(character)) - Number('([{'.includes(character));
    if (depth < 0) return listAt(program, start);
  }
  return undefined;
}

/** The calls whose callee matches a pattern. */
export function findCalls(program: Program, callee: RegExp, within?: Span): Call[] {
  const pattern = new RegExp(String.raw`(?<![\w$.])(?:${callee.source})\s*\(`, 'g');
  const from = within?.start ?? 0;
  return [...program.code.slice(from, within?.end).matchAll(pattern)].flatMap((match) => {
    const start = from + match.index;
    const args = listAt(program, start + match[0].length - 1);
    return args ? { start, end: args.end, groups: match.slice(1), args } : [];
  });
}

/** The items of a list that have a key, as in `key: value`, `"key": value` and `key=value`. */
export function entriesOf(program: Program, list: List | undefined): Entry[] {
  return (list?.items ?? []).flatMap(({ start, end }) => {
    const [prefix, name = ''] =
      /^([\p{ID_Continue}$]+|\0+)\s*(?::|=(?![=>]))\s*/u.exec(program.code.slice(start, end)) ?? [];
    if (!prefix) return [];
    const key = literalValue(program, { start, end: start + name.length }) ?? name;
    return { key, value: { start: start + prefix.length, end } };
  });
}

export function entryValue(program: Program, list: List | undefined, key: string): Span | undefined {
  return entriesOf(program, list).find((entry) => entry.key === key)?.value;
}

/** An argument of a Python call, whether it is given by keyword or by position. */
export function argument(
  program: Program,
  { args }: Call,
  keyword: string,
  position: number,
): Span | undefined {
  const item = args.items[position];
  const isPositional = item && !/^\w+\s*=(?!=)/.test(codeOf(program, item));
  return entryValue(program, args, keyword) ?? (isPositional ? item : undefined);
}

/** The text of an expression that is one string literal, with nothing filled in at run time. */
export function literalValue(program: Program, span: Span | undefined): string | undefined {
  const [literal] = span ? spansWithin(program.literals, span) : [];
  if (!literal || literal.start !== span?.start || literal.end !== span.end || literal.holes.length > 0) {
    return undefined;
  }
  const { body, escapes } = literal;
  const edits = escapes.map(({ start, end, text }) => ({
    start: start - body.start,
    end: end - body.start,
    text,
  }));
  return applyEdits(textOf(program.source, body), edits);
}

/** The text of a string literal, or of a constant of the same file that is one. */
export function stringValue(program: Program, span: Span | undefined): string | undefined {
  const start = span && findConstant(program, codeOf(program, span));
  if (start === undefined) return literalValue(program, span);
  const [masked = ''] = /^\0+(?=(?: as const)?[ \t]*(?:[;\r\n]|$))/.exec(program.code.slice(start)) ?? [];
  return literalValue(program, { start, end: start + masked.length });
}

/** The offset of the value of a name that the file assigns once, at its top level. */
export function findConstant({ code }: Program, name: string): number | undefined {
  if (!IDENTIFIER.test(name)) return undefined;
  const pattern = String.raw`^(?:(?:export )?const )?${escapeRegExp(name)}\s*(?::[^=\n]+)?=\s*`;
  const [only, second] = code.matchAll(new RegExp(pattern, 'gm'));
  return only && !second ? only.index + only[0].length : undefined;
}

/** Whether the file has a string literal with one of these texts. It returns the first such text. */
export function findMention(program: Program, texts: ReadonlySet<string>): string | undefined {
  return program.literals
    .map((literal) => literalValue(program, literal))
    .find((text) => text && texts.has(text));
}

export function trimmed(code: string, { start, end }: Span): Span {
  const text = code.slice(start, end);
  return { start: end - text.trimStart().length, end: start + text.trimEnd().length };
}
