// Where a change touches the user's files.
import { diffArrays } from 'diff';
import type { Position } from '../core/index.js';
import { positionAt, tokenize, type Source } from '../sql/index.js';

/** A line that was added, or one that was removed, at its place in the new text. */
export interface ChangedLine {
  readonly line: number;
  readonly text: string;
}

/** A stretch of a statement that was rewritten. */
export interface StatementDifference {
  readonly position: Position;
  readonly removed: string;
  readonly added: string;
}

export interface ChangedFile {
  readonly file: string;
  /** Absent for one that is deleted. */
  readonly source: Source | undefined;
  readonly isNew: boolean;
  readonly lines: readonly ChangedLine[];
}

/** A diff's time grows with the square of this. Past it, the whole text counts as rewritten. */
const MAX_EDITS = 2000;

/** The same file among others: by its name, or else by its text, if it was only renamed. */
export function findFileVersion<T extends Source>(
  sources: readonly T[],
  { file, text }: Source,
): T | undefined {
  return sources.find((each) => each.file === file) ?? sources.find((each) => each.text === text);
}

/** The newest first. */
export function changedFiles(base: readonly Source[], head: readonly Source[]): ChangedFile[] {
  const present = head.toReversed().flatMap((source) => {
    const old = findFileVersion(base, source);
    if (old?.text === source.text) return [];
    return { file: source.file, source, isNew: !old, lines: changedLines(old?.text, source.text) };
  });
  const deleted = base
    .filter((source) => !findFileVersion(head, source))
    .map(({ file, text }) => ({
      file,
      source: undefined,
      isNew: false,
      lines: changedLines(text, undefined),
    }));
  return [...present, ...deleted];
}

export function changedLines(before: string | undefined, after: string | undefined): ChangedLine[] {
  const [old = [], now = []] = [before, after].map((text) => text?.split('\n'));
  const last = Math.max(1, now.length - Number(now.at(-1) === ''));
  return stretches(old, now, (line) => line).flatMap(({ at, removed, added }) => [
    ...added.map((text, index) => ({ line: at + index + 1, text })),
    ...removed.map((text) => ({ line: Math.min(at + 1, last), text })),
  ]);
}

/** The first changed line that fits the first pattern to fit any. Comments are passed over. */
export function findChangedLine(
  files: readonly ChangedFile[],
  patterns: readonly (RegExp | string)[],
): Position | undefined {
  for (const pattern of patterns) {
    const fits = (code: string) =>
      typeof pattern === 'string' ? wordsOf(code).includes(wordsOf(pattern)) : pattern.test(code);
    for (const { file, source, lines } of files) {
      const found = lines.find(({ text }) => fits(text.replace(/--.*|^\s*(\/\/|\/?\*).*/, '')));
      if (found) return source ? { file, line: found.line } : { file };
    }
  }
  return undefined;
}

export function isOnChangedLine({ file, line }: Position, files: readonly ChangedFile[]): boolean {
  return files.some((each) => each.file === file && each.lines.some((changed) => changed.line === line));
}

/** Spacing, comments and the letter case of keywords are no difference. */
export function diffStatements(before: Source, after: Source): StatementDifference[] {
  const [old, now] = [tokenize(before).tokens, tokenize(after).tokens];
  const textOf = ({ text }: Source, tokens: typeof old) =>
    text.slice(tokens[0]?.start ?? 0, tokens.at(-1)?.end ?? 0);
  return stretches(old, now, ({ keyword, text }) => keyword ?? text).map(({ at, removed, added }) => ({
    position: positionAt(after, (added[0] ?? now[at - 1])?.start ?? 0),
    removed: textOf(before, removed),
    added: textOf(after, added),
  }));
}

/** Each stretch in which two lists differ, with its place in the second. */
function stretches<T>(before: readonly T[], after: readonly T[], keyOf: (item: T) => string) {
  const parts = diffArrays(before.map(keyOf), after.map(keyOf), { maxEditLength: MAX_EDITS });
  if (!parts) return [{ at: 0, removed: before, added: after }];
  const found: { at: number; removed: T[]; added: T[] }[] = [];
  let [from, at, isOpen] = [0, 0, false];
  for (const { added, removed, count } of parts) {
    if ((added || removed) && !isOpen) found.push({ at, removed: [], added: [] });
    if (removed) found.at(-1)?.removed.push(...before.slice(from, from + count));
    if (added) found.at(-1)?.added.push(...after.slice(at, at + count));
    [from, at, isOpen] = [from + (added ? 0 : count), at + (removed ? 0 : count), added || removed];
  }
  return found;
}

function wordsOf(text: string): string {
  return ` ${text
    .toLowerCase()
    .replace(/[^\p{L}\p{N}_]+/gu, ' ')
    .trim()} `;
}
