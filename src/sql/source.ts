import { AdvisorError, at, type Position } from '../core/index.js';

/** A stretch of text, by string offsets. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

/** Text that remembers where it stands in one of the user's files. */
export interface Source {
  readonly file: string;
  readonly text: string;
  /** Where `text` starts, when it is only part of the file. */
  readonly origin?: { readonly line: number; readonly column: number };
  /** The file's code made this text, so it has no line there. */
  readonly generated?: boolean;
  /** For text that was made by editing: where each offset came from. */
  readonly trace?: (offset: number) => SourceOffset;
}

export interface SourceOffset {
  readonly source: Source;
  readonly offset: number;
}

export interface Edit extends Span {
  readonly text: string;
}

/** How much of a line an error keeps, after the place at fault. */
const EXCERPT_TAIL = 1000;

const lineCache = new WeakMap<Source, Pick<Span, 'start'>[]>();

export function positionAt(edited: Source, editedOffset: number): Required<Position> {
  const { source, offset } = placeOf(edited, editedOffset);
  const origin = source.origin ?? { line: 1, column: 1 };
  const { index, start } = lineAt(source, offset);
  return {
    file: source.file,
    line: origin.line + index,
    column: offset - start + (index === 0 ? origin.column : 1),
  };
}

function lineAt(source: Source, offset: number): { index: number; start: number } {
  let lines = lineCache.get(source);
  if (!lines) {
    lines = [{ start: 0 }];
    for (const { index } of source.text.matchAll(/\n/g)) lines.push({ start: index + 1 });
    lineCache.set(source, lines);
  }
  const index = firstSpanFrom(lines, offset + 1) - 1;
  return { index, start: at(lines, index).start };
}

/** Among spans in order, the index of the first that starts at an offset or later. */
export function firstSpanFrom(spans: readonly Pick<Span, 'start'>[], offset: number): number {
  let [low, high] = [0, spans.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (at(spans, middle).start < offset) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Among spans in order, those that start inside another. */
export function spansWithin<T extends Span>(spans: readonly T[], { start, end }: Span): T[] {
  return spans.slice(firstSpanFrom(spans, start), firstSpanFrom(spans, end));
}

export function sliceSource(source: Source, span: Span): Source {
  const { file, generated, trace } = source;
  const text = textOf(source, span);
  if (trace) return { file, text, trace: (offset) => trace(span.start + offset) };
  const { line, column } = positionAt(source, span.start);
  return { file, text, generated, origin: { line, column } };
}

/**
 * Applies edits that do not overlap, and keeps the way back to the user's files. New text stands
 * where the edit starts, unless it is a source of its own.
 */
export function editSource(source: Source, edits: readonly (Span & { text: string | Source })[]): Source {
  const pieces: { start: number; trace: (offset: number) => SourceOffset }[] = [];
  let [text, done] = ['', 0];
  const append = (more: string, trace: (offset: number) => SourceOffset) => {
    pieces.push({ start: text.length, trace });
    text += more;
  };
  const keepUpTo = (end: number) => {
    const start = done;
    append(source.text.slice(start, end), (offset) => ({ source, offset: start + offset }));
  };

  for (const { start, end, text: given } of edits.toSorted((a, b) => a.start - b.start || a.end - b.end)) {
    keepUpTo(start);
    if (typeof given === 'string') append(given, () => ({ source, offset: start }));
    else append(given.text, (offset) => ({ source: given, offset }));
    done = end;
  }
  keepUpTo(source.text.length);

  const trace = (offset: number) => {
    const piece = pieces[firstSpanFrom(pieces, offset + 1) - 1];
    return piece?.trace(offset - piece.start) ?? { source, offset: 0 };
  };
  return { file: source.file, text, trace };
}

/** Follows an offset back through every edit. */
function placeOf(source: Source, offset: number): SourceOffset {
  const before = source.trace?.(offset);
  if (before) return placeOf(before.source, before.offset);
  return { source, offset: Math.max(0, Math.min(offset, source.text.length)) };
}

export function textOf(source: Pick<Source, 'text'>, span: Span): string {
  return source.text.slice(span.start, span.end);
}

export function errorAt(edited: Source, editedOffset: number, message: string, help: string): AdvisorError {
  const { source, offset } = placeOf(edited, editedOffset);
  const position = positionAt(source, offset);
  const { start } = lineAt(source, offset);
  const [line = ''] = source.text.slice(start, offset + EXCERPT_TAIL).split('\n', 1);
  const indent = ' '.repeat(position.column - 1 - (offset - start));
  return new AdvisorError(message, {
    help,
    position: source.generated ? { file: source.file } : position,
    excerpt: indent + line,
  });
}

/** Postgres counts error positions in code points, and JavaScript in UTF-16 units. */
export function offsetOfCodePoint(text: string, codePoints: number): number {
  let offset = 0;
  for (let left = codePoints; left > 0 && offset < text.length; left--) {
    offset += (text.codePointAt(offset) ?? 0) > 0xffff ? 2 : 1;
  }
  return offset;
}

/** Applies edits that do not overlap. Deparsers lose parentheses, so SQL is only ever edited in place. */
export function applyEdits(text: string, edits: readonly Edit[]): string {
  let [tail, done] = ['', text.length];
  for (const edit of edits.toSorted((a, b) => b.start - a.start)) {
    [tail, done] = [edit.text + text.slice(edit.end, done) + tail, edit.start];
  }
  return text.slice(0, done) + tail;
}

export function wrapSource(before: string, source: Source, after: string): Source {
  const end = source.text.length;
  return editSource(source, [
    { start: 0, end: 0, text: before },
    { start: end, end, text: after },
  ]);
}

/** Text that is in none of the user's files, and so is reported at a place that is. */
export function syntheticSource(source: Source, offset: number, text: string): Source {
  return { file: source.file, text, trace: () => ({ source, offset }) };
}
