// Adds and removes items and lines of source code, in the style of the file.
import { lastOf, minBy } from '../../../core/index.js';
import type { Program } from '../../../project/index.js';
import type { Edit, Span } from '../../../sql/index.js';
import { quotedString } from '../literals.js';
import { IDENTIFIER, isPython, type Item, type List } from './syntax.js';

export interface Style {
  /** One level of indentation. */
  readonly indent: string;
  /** Writes a string literal in the quotes that most of the file's have. */
  readonly string: (text: string) => string;
  /** Writes the access to a property, as `.name` or in brackets. */
  readonly member: (name: string) => string;
}

const stylesCache = new WeakMap<Program, Style>();

/** How a file is written. The result is cached. */
export function styleOf(program: Program): Style {
  const style = stylesCache.get(program) ?? detectStyle(program);
  stylesCache.set(program, style);
  return style;
}

function detectStyle(program: Program): Style {
  const { code, literals, source } = program;
  const opening = (quote: string) => literals.filter(({ start }) => source.text[start] === quote).length;
  const quote = opening("'") > opening('"') ? "'" : '"';
  const string = (text: string) => quotedString(text, quote);
  const indents = [...code.matchAll(/^[ \t]+(?=\S)/gm)]
    .map(({ index }) => indentAt(program, index))
    .filter(Boolean);
  const usual = isPython(program) ? '    ' : '  ';
  return {
    indent: indents.length > 0 ? minBy(indents, ({ length }) => length) : usual,
    string,
    member: (name) => (IDENTIFIER.test(name) ? `.${name}` : `[${string(name)}]`),
  };
}

export function insertion(offset: number, text: string): Edit {
  return { start: offset, end: offset, text };
}

/** The indentation of the line that holds an offset. */
export function indentAt({ source: { text } }: Program, offset: number): string {
  return /^[ \t]*/.exec(text.slice(lineStart(text, offset)))?.[0] ?? '';
}

export function startsLine({ source: { text } }: Program, offset: number): boolean {
  return text.slice(lineStart(text, offset), offset).trim() === '';
}

/** The end of the line, if nothing but spaces and a line comment lie between an offset and that end. */
export function endOfLineAfter(program: Program, offset: number): number | undefined {
  const rest = isPython(program) ? /^[ \t]*(?:#.*)?(?=\r?\n|$)/ : /^[ \t]*(?:\/\/.*)?(?=\r?\n|$)/;
  const found = rest.exec(program.source.text.slice(offset));
  return found ? offset + found[0].length : undefined;
}

/** Adds items at the end of a list, each on a line of its own. */
export function appendLines(program: Program, list: List, texts: readonly string[]): Edit[] {
  const { text } = program.source;
  const close = list.end - 1;
  const last = list.items.at(-1);
  const outer = indentAt(program, list.start);
  const isBroken = last !== undefined && startsLine(program, last.start);
  const indent = isBroken ? indentAt(program, last.start) : outer + styleOf(program).indent;
  const lineBreak = (end: number) => ({
    start: text.slice(0, end).trimEnd().length,
    end,
    text: `\n${indent}`,
  });
  const breaks = isBroken ? [] : list.items.filter(({ start }) => !startsLine(program, start));

  const end = text.slice(0, close).trimEnd().length;
  const lacksComma = last !== undefined && last.comma === undefined;
  const added = texts.map((each) => `\n${each}`.replaceAll('\n', `\n${indent}`)).join(',');
  const ending = isBroken && lacksComma ? '' : ',';
  const closing = startsLine(program, close) ? text.slice(end, close) : `\n${outer}`;
  const start = lacksComma ? last.end : end;
  return [
    ...breaks.map((item) => lineBreak(item.start)),
    { start, end: close, text: (lacksComma ? ',' : '') + text.slice(start, end) + added + ending + closing },
  ];
}

/** Adds an item before another, or else at the end of a list that has some, and breaks no line that was whole. */
export function insertItem(program: Program, list: List, text: string, before?: Item): Edit[] {
  const neighbour = before ?? lastOf(list.items);
  const isBroken = startsLine(program, neighbour.start);
  if (!before) return isBroken ? appendLines(program, list, [text]) : [insertion(neighbour.end, `, ${text}`)];
  return [insertion(before.start, `${text},${isBroken ? `\n${indentAt(program, before.start)}` : ' '}`)];
}

/** Removes items from a list. A tuple keeps the comma that makes it one. */
export function removeItems(program: Program, list: List, removed: readonly Item[], isTuple = false): Edit[] {
  if (removed.length === 0) return [];
  const kept = list.items.filter(({ start }) => !removed.some((item) => item.start === start));
  const inside = { start: list.start + 1, end: list.end - 1 };
  if (kept.length === 0 && !hasComment(program, inside)) return [{ ...inside, text: '' }];

  const spans = removed.map(({ start, end, comma }) => ({
    start,
    end: comma === undefined ? end : comma + 1,
  }));
  const edits = removeSpans(program, spans);
  const last = kept.at(-1);
  const needsComma = lastOf(list.items).comma !== undefined || (isTuple && kept.length === 1);
  if (!last || needsComma === (last.comma !== undefined)) return edits;
  const { end, comma } = last;
  return [...edits, comma === undefined ? insertion(end, ',') : { start: comma, end: comma + 1, text: '' }];
}

/** Removes pieces of code, and with them each line that they leave empty. */
export function removeSpans(program: Program, spans: readonly Span[]): Edit[] {
  const { text } = program.source;
  return joinNeighbours(text, spans).map(({ start, end }) => {
    const lineEnd = endOfLineAfter(program, end);
    const isFirst = startsLine(program, start);
    if (isFirst && lineEnd !== undefined) {
      const next = text.indexOf('\n', lineEnd) + 1 || text.length;
      return { start: lineStart(text, start), end: next, text: '' };
    }
    const after = text.slice(end);
    const endsRun = lineEnd !== undefined || /^[ \t]*[)\]}]/.test(after);
    return endsRun && !isFirst
      ? { start: text.slice(0, start).trimEnd().length, end, text: '' }
      : { start, end: text.length - after.replace(/^[ \t]+/, '').length, text: '' };
  });
}

export function hasComment({ comments }: Program, { start, end }: Span): boolean {
  return comments.some((comment) => comment.start >= start && comment.end <= end);
}

/** Joins the spans that only white space separates. */
function joinNeighbours(text: string, spans: readonly Span[]): Span[] {
  const joined: Span[] = [];
  for (const span of spans.toSorted((a, b) => a.start - b.start)) {
    const last = joined.at(-1);
    if (last && text.slice(last.end, span.start).trim() === '') {
      joined.splice(-1, 1, { ...last, end: span.end });
    } else joined.push(span);
  }
  return joined;
}

function lineStart(text: string, offset: number): number {
  return offset === 0 ? 0 : text.lastIndexOf('\n', offset - 1) + 1;
}
