import { escapeRegExp, type Position } from '../../core/index.js';
import type { SchemaStep } from '../../postgres/index.js';
import { positionAt } from '../../sql/index.js';

/** The line of a step's file that has the first of these words to be found. The file can be SQL or code. */
export function locateInSchemaFile(
  { source }: Partial<SchemaStep> = {},
  words: readonly (string | RegExp)[],
): Position | undefined {
  if (!source) return undefined;
  // Blanking comments keeps each offset.
  const text = source.text.toLowerCase().replace(/--.*/g, (comment) => ' '.repeat(comment.length));
  const found = words
    .map((word) => (typeof word === 'string' ? text.indexOf(word.toLowerCase()) : text.search(word)))
    .find((offset) => offset >= 0);
  return found === undefined ? { file: source.file } : positionAt(source, found);
}

/** What finds the statement that builds an index, and not one that drops it or builds another. */
export function indexBuildPatterns(index: string, table: string): (string | RegExp)[] {
  const word = (text: string) => String.raw`"?${escapeRegExp(text)}(?![\w$])`;
  const [name, on] = [word(index), word(table)];
  const create = String.raw`create\s+(unique\s+)?index\s+(if\s+not\s+exists\s+)?`;
  const patterns = [
    `${create}${name}`,
    String.raw`${create}on\s+(only\s+)?(\S+\.)?${on}`,
    `(create|add)_?index\\W+${on}`,
  ];
  return [...patterns.map((pattern) => new RegExp(pattern, 'i')), index, 'index', table];
}
