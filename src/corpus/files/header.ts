// Finds the header of delimited text, below any title.
import { minBy } from '../../core/index.js';
import type { FileRef } from '../../project/index.js';
import { looseName } from './columns.js';
import { readLines, type TextLine } from './lines.js';
import { errorOnLine } from './table.js';

export interface Header extends TextLine {
  readonly delimiter: string;
  /** Whether a `sep=` line gave the delimiter. */
  readonly isDeclared: boolean;
}

/** A header of one name gets the first, which leaves the commas of an unquoted vector alone. */
const DELIMITERS = ['\t', ',', ';', '|'];
const MAX_TITLE_LINES = 50;
/** A line that holds a vector is a row, and is never passed over as a title. */
const VECTOR = /[[{]\s*-?[\d.]+(?:e[-+]?\d+)?[,;:\s]\s*-?[\d.]/i;

/** Of the lines above the first row, the first that names the most columns. */
export async function findHeader(ref: FileRef, columns: readonly string[]): Promise<Header> {
  const known = new Set(columns.map(looseName));
  let declared: string | undefined;
  let best: { header: Header; matches: number } | undefined;
  for await (const line of readLines(ref)) {
    const separator = /^"?sep=(.)/i.exec(line.text)?.[1];
    declared ??= separator;
    if (separator !== undefined || /^[\s,;|]*$/.test(line.text)) continue;
    if (best && (line.number > MAX_TITLE_LINES || VECTOR.test(line.text))) break;

    const delimiter = declared ?? minBy(DELIMITERS, (each) => -line.text.split(each).length);
    const names = line.text.split(delimiter).map((name) => name.replaceAll('"', ''));
    const matches = names.filter((name) => known.has(looseName(name))).length;
    if (!best || matches > best.matches) {
      best = { header: { ...line, delimiter, isDeclared: declared !== undefined }, matches };
    }
    if (VECTOR.test(line.text) || names.every((name) => columns.includes(name))) break;
  }
  if (best) return best.header;
  throw errorOnLine(ref, 1, 'the file is empty', 'give it a header of column names, and then the rows');
}
