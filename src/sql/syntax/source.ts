// SQL text that can be sliced and edited, and still report a line and column in the user's file.
import { AdvisorError, at, type Position } from '../../core/index.js';

/** A range of string offsets. `end` is exclusive. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

/** Some text, and where it came from in one of the user's files. */
export interface Source {
  readonly file: string;
  readonly text: string;
  /** The position at which `text` starts, when it is only part of the file. */
  readonly origin?: { readonly line: number; readonly column: number };
  /** True if the text is not written in `file`, because code, a database or advisor produced it. Errors then give no line. */
  readonly generated?: boolean;
  /** Maps an offset in edited text to the source and offset that it was taken from. */
  readonly trace?: (offset: number) => SourceOffset;
}

interface SourceOffset {
  readonly source: Source;
  readonly offset: number;
}

/** Replaces a span with `text`. */
export interface Edit extends Span {
  readonly text: string;
}

/** The most characters that an error quotes after the offset that it points at. */
const EXCERPT_TAIL = 1000;

const lineCache = new WeakMap<Source, Pick<Span, 'start'>[]>();

/** The file, line and column that an offset had before any edits. */
export function positionAt(edited: Source, editedOffset: number): Required<Position> {
  const { source, offset } = traceToOriginal(edited, editedOffset);
  const origin = source.origin ?? { line: 1, column: 1 };
  const { index, start } = lineAt(source, offset);
  return {
    file: source.file,
    line: origin.line + index,
    column: offset - start + (index === 0 ? origin.column : 1),
  };
}

/** An error that points at an offset, and quotes that line of the user's file. */
export function errorAt(edited: Source, editedOffset: number, message: string, help: string): AdvisorError {
  const { source, offset } = traceToOriginal(edited, editedOffset);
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

export function textOf(source: Pick<Source, 'text'>, span: Span): string {
  return source.text.slice(span.start, span.end);
}

export function sliceSource(source: Source, span: Span): Source {
  const { file, generated, trace } = source;
  const text = textOf(source, span);
  if (trace) return { file, text, trace: (offset) => trace(span.start + offset) };
  const { line, column } = positionAt(source, span.start);
  return { file, text, generated, origin: { line, column } };
}

/**
 * Applies edits, which must not overlap. An inserted string is reported at the start of its edit,
 * and an inserted `Source` keeps its own positions.
 */
export function editSource(source: Source, edits: readonly (Span & { text: string | Source })[]): Source {
  const pieces: { start: number; trace: (offset: number) => SourceOffset }[] = [];
  let text = '';
  let copiedUpTo = 0;
  const append = (more: string, trace: (offset: number) => SourceOffset) => {
    pieces.push({ start: text.length, trace });
    text += more;
  };
  const copyUpTo = (end: number) => {
    const start = copiedUpTo;
    append(source.text.slice(start, end), (offset) => ({ source, offset: start + offset }));
  };

  for (const { start, end, text: inserted } of edits.toSorted((a, b) => a.start - b.start || a.end - b.end)) {
    copyUpTo(start);
    if (typeof inserted === 'string') append(inserted, () => ({ source, offset: start }));
    else append(inserted.text, (offset) => ({ source: inserted, offset }));
    copiedUpTo = end;
  }
  copyUpTo(source.text.length);

  const trace = (offset: number) => {
    const piece = pieces[firstSpanFrom(pieces, offset + 1) - 1];
    return piece?.trace(offset - piece.start) ?? { source, offset: 0 };
  };
  return { file: source.file, text, trace };
}

export function wrapSource(before: string, source: Source, after: string): Source {
  const end = source.text.length;
  return editSource(source, [
    { start: 0, end: 0, text: before },
    { start: end, end, text: after },
  ]);
}

/** Wraps text that is in none of the user's files. Every error in it is reported at `offset` of `source`. */
export function syntheticSource(source: Source, offset: number, text: string): Source {
  return { file: source.file, text, trace: () => ({ source, offset }) };
}

/**
 * Applies edits, which must not overlap, to a plain string. SQL is always edited in place like this,
 * and never printed from its parse tree, because deparsers lose parentheses.
 */
export function applyEdits(text: string, edits: readonly Edit[]): string {
  let tail = '';
  let tailStart = text.length;
  for (const edit of edits.toSorted((a, b) => b.start - a.start)) {
    tail = edit.text + text.slice(edit.end, tailStart) + tail;
    tailStart = edit.start;
  }
  return text.slice(0, tailStart) + tail;
}

/** The index of the first span that starts at `offset` or later. The spans must be sorted. */
export function firstSpanFrom(spans: readonly Pick<Span, 'start'>[], offset: number): number {
  let low = 0;
  let high = spans.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (at(spans, middle).start < offset) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The spans that start inside a range. They must be sorted. */
export function spansWithin<T extends Span>(spans: readonly T[], { start, end }: Span): T[] {
  return spans.slice(firstSpanFrom(spans, start), firstSpanFrom(spans, end));
}

/** Converts an error position from Postgres, which counts code points, to a JavaScript string offset. */
export function offsetOfCodePoint(text: string, codePoints: number): number {
  let offset = 0;
  for (let left = codePoints; left > 0 && offset < text.length; left--) {
    offset += (text.codePointAt(offset) ?? 0) > 0xffff ? 2 : 1;
  }
  return offset;
}

function traceToOriginal(source: Source, offset: number): SourceOffset {
  const before = source.trace?.(offset);
  if (before) return traceToOriginal(before.source, before.offset);
  return { source, offset: Math.max(0, Math.min(offset, source.text.length)) };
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
