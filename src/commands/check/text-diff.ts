// Compares two versions of the user's files, so that a finding can point at the line that changed.
import { diffArrays } from 'diff';
import type { Position } from '../../core/index.js';
import { positionAt, tokenize, type Source } from '../../sql/index.js';

/** An added or removed line. `line` is its number in the new text, or for a removed line, where it used to be. */
interface ChangedLine {
  readonly line: number;
  readonly text: string;
}

/** A run of tokens in which two versions of a statement differ. */
export interface StatementDifference {
  readonly position: Position;
  readonly removed: string;
  readonly added: string;
}

export interface ChangedFile {
  readonly file: string;
  /** The new text. It is absent if the file was deleted. */
  readonly source?: Source;
  readonly isNew: boolean;
  readonly lines: readonly ChangedLine[];
}

/** A diff's time grows with the square of its edits. With more than this many, the whole text counts as changed. */
const MAX_EDITS = 2000;

/** Finds another version of a file: one with the same name, or else one with the same text, as after a rename. */
export function findFileVersion<T extends Source>(
  sources: readonly T[],
  { file, text }: Source,
): T | undefined {
  return sources.find((each) => each.file === file) ?? sources.find((each) => each.text === text);
}

/** The files that differ, in the reverse of their order in `head` (newest migration first), then deleted files. */
export function changedFiles(base: readonly Source[], head: readonly Source[]): ChangedFile[] {
  const present = head.toReversed().flatMap((source) => {
    const old = findFileVersion(base, source);
    if (old?.text === source.text) return [];
    return { file: source.file, source, isNew: !old, lines: changedLines(old?.text, source.text) };
  });
  const deleted = base
    .filter((source) => !findFileVersion(head, source))
    .map(({ file, text }) => ({ file, isNew: false, lines: changedLines(text, undefined) }));
  return [...present, ...deleted];
}

export function changedLines(before: string | undefined, after: string | undefined): ChangedLine[] {
  const old = before?.split('\n') ?? [];
  const now = after?.split('\n') ?? [];
  const last = Math.max(1, now.length - Number(now.at(-1) === ''));
  return diffHunks(old, now, (line) => line).flatMap(({ at, removed, added }) => [
    ...added.map((text, index) => ({ line: at + index + 1, text })),
    ...removed.map((text) => ({ line: Math.min(at + 1, last), text })),
  ]);
}

/**
 * Finds a changed line that matches a pattern, ignoring comments. The patterns are tried in order. A string
 * matches as a run of whole words, in any letter case.
 */
export function findChangedLine(
  files: readonly ChangedFile[],
  patterns: readonly (RegExp | string)[],
): Position | undefined {
  for (const pattern of patterns) {
    const matches = (code: string) =>
      typeof pattern === 'string' ? spacedWords(code).includes(spacedWords(pattern)) : pattern.test(code);
    for (const { file, source, lines } of files) {
      const found = lines.find(({ text }) => matches(text.replace(/--.*|^\s*(\/\/|\/?\*).*/, '')));
      if (found) return source ? { file, line: found.line } : { file };
    }
  }
  return undefined;
}

export function isOnChangedLine({ file, line }: Position, files: readonly ChangedFile[]): boolean {
  return files.some((each) => each.file === file && each.lines.some((changed) => changed.line === line));
}

/** The differences between two statements, ignoring spacing, comments and the letter case of keywords. */
export function diffStatements(before: Source, after: Source): StatementDifference[] {
  const old = tokenize(before).tokens;
  const now = tokenize(after).tokens;
  const textOf = ({ text }: Source, tokens: typeof old) =>
    text.slice(tokens[0]?.start ?? 0, tokens.at(-1)?.end ?? 0);
  return diffHunks(old, now, ({ keyword, text }) => keyword ?? text).map(({ at, removed, added }) => ({
    position: positionAt(after, (added[0] ?? now[at - 1])?.start ?? 0),
    removed: textOf(before, removed),
    added: textOf(after, added),
  }));
}

/** The runs of items in which two lists differ. `at` is where the run starts in `after`. */
function diffHunks<T>(before: readonly T[], after: readonly T[], keyOf: (item: T) => string) {
  const parts = diffArrays(before.map(keyOf), after.map(keyOf), { maxEditLength: MAX_EDITS });
  if (!parts) return [{ at: 0, removed: before, added: after }];
  const found: { at: number; removed: T[]; added: T[] }[] = [];
  let from = 0;
  let at = 0;
  let isOpen = false;
  for (const { added, removed, count } of parts) {
    if ((added || removed) && !isOpen) found.push({ at, removed: [], added: [] });
    if (removed) found.at(-1)?.removed.push(...before.slice(from, from + count));
    if (added) found.at(-1)?.added.push(...after.slice(at, at + count));
    if (!added) from += count;
    if (!removed) at += count;
    isOpen = added || removed;
  }
  return found;
}

/** The text's words in lower case, with one space around each. */
function spacedWords(text: string): string {
  const words = text.toLowerCase().match(/[\p{L}\p{N}_]+/gu) ?? [];
  return ` ${words.join(' ')} `;
}
