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
}

export interface Edit extends Span {
  readonly text: string;
}

export function positionAt(source: Source, offset: number): Required<Position> {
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
  const { line, column } = positionAt(source, span.start);
  return { file: source.file, text: textOf(source, span), origin: { line, column } };
}

export function textOf(source: Pick<Source, 'text'>, span: Span): string {
  return source.text.slice(span.start, span.end);
}

export function errorAt(source: Source, offset: number, message: string, help: string): AdvisorError {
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
