import type { Position } from '../errors.js';
import type { SchemaStep } from '../sandbox/history.js';
import { positionAt } from '../sql/source.js';

/** The line of a step's file that has the first of these words to be found. The file can be SQL or code. */
export function positionIn(
  { source }: Partial<SchemaStep> = {},
  words: readonly string[],
): Position | undefined {
  if (!source) return undefined;
  // Blanking comments keeps each offset.
  const text = source.text.toLowerCase().replace(/--.*/g, (comment) => ' '.repeat(comment.length));
  const found = words.map((word) => text.indexOf(word.toLowerCase())).find((offset) => offset >= 0);
  return found === undefined ? { file: source.file } : positionAt(source, found);
}
