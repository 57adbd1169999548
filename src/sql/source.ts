import { AdvisorError, type Position } from '../errors.js';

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
  readonly trace?: (offset: number) => Place;
}

export interface Place {
  readonly source: Source;
  readonly offset: number;
}

export interface Edit extends Span {
  readonly text: string;
}

export function positionAt(edited: Source, editedOffset: number): Required<Position> {
  const { source, offset } = placeOf(edited, editedOffset);
  const origin = source.origin ?? { line: 1, column: 1 };
  const lines = source.text.slice(0, offset).split('\n');
  const width = lines.at(-1)?.length ?? 0;
  return {
    file: source.file,
    line: origin.line + lines.length - 1,
    column: width + (lines.length === 1 ? origin.column : 1),
  };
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
  const pieces: { start: number; trace: (offset: number) => Place }[] = [];
  let [text, done] = ['', 0];
  const append = (more: string, trace: (offset: number) => Place) => {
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
    const piece = pieces.findLast(({ start }) => start <= offset);
    return piece?.trace(offset - piece.start) ?? { source, offset: 0 };
  };
  return { file: source.file, text, trace };
}

/** Follows an offset back through every edit. */
function placeOf(source: Source, offset: number): Place {
  const before = source.trace?.(offset);
  return before ? placeOf(before.source, before.offset) : { source, offset };
}

export function textOf(source: Pick<Source, 'text'>, span: Span): string {
  return source.text.slice(span.start, span.end);
}

export function errorAt(edited: Source, editedOffset: number, message: string, help: string): AdvisorError {
  const { source, offset } = placeOf(edited, editedOffset);
  const position = positionAt(source, offset);
  const start = offset === 0 ? 0 : source.text.lastIndexOf('\n', offset - 1) + 1;
  const [line = ''] = source.text.slice(start).split('\n', 1);
  const indent = ' '.repeat(position.column - 1 - (offset - start));
  return new AdvisorError(message, {
    help,
    position: source.generated ? { file: source.file } : position,
    excerpt: indent + line,
  });
}

/** Postgres counts error positions in code points, and JavaScript in UTF-16 units. */
export function offsetOfCodePoint(text: string, codePoints: number): number {
  return Array.from(text).slice(0, codePoints).join('').length;
}

/** Applies edits that do not overlap. Deparsers lose parentheses, so SQL is only ever edited in place. */
export function applyEdits(text: string, edits: readonly Edit[]): string {
  return edits
    .toSorted((a, b) => b.start - a.start)
    .reduce((edited, edit) => edited.slice(0, edit.start) + edit.text + edited.slice(edit.end), text);
}

export function wrapped(before: string, source: Source, after: string): Source {
  const end = source.text.length;
  return editSource(source, [
    { start: 0, end: 0, text: before },
    { start: end, end, text: after },
  ]);
}

/** Text that is in none of the user's files, and so is reported at a place that is. */
export function madeAt(source: Source, offset: number, text: string): Source {
  return { file: source.file, text, trace: () => ({ source, offset }) };
}
