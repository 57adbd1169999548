// Splits CSV into records. No library is used, because none does all that is needed: to tell "" from NULL, to stream,
// and to give an error's line. csv-parse does, but takes five times as long to read a file of vectors. papaparse, udsv,
// csv-parser and d3-dsv cannot tell "" from NULL. csv42 and csv-simple-parser need the whole file as one string, give
// no line, and accept text after a closing quote.
import { LIMITS, overLimit } from '../../core/index.js';
import type { FileRef } from '../../project/index.js';
import { MAX_ROW_BYTES, type TextLine } from './stream.js';
import { errorOnLine } from './table.js';

export interface TextRecord {
  /** The line that the record starts on. */
  readonly line: number;
  readonly offset: number;
  readonly fields: readonly (string | null)[];
  /** The fields of the same line when it is read as COPY's text format, if the file fits both formats. */
  readonly asCopy?: readonly (string | null)[];
}

/** A record that is being read. `quoted` holds the text so far of a field whose closing quote has not come yet. */
interface PartialRecord {
  readonly first: TextLine;
  readonly fields: (string | null)[];
  quoted: string | undefined;
}

export interface CsvStyle {
  readonly delimiter: string;
  /** The text of an unquoted field that means NULL. By default that is the empty field. */
  readonly nullText?: string;
  /** Whether the header has spaces around its names. Spaces around any field are then padding, and are dropped. */
  readonly isPadded: boolean;
}

const HELP = 'put each vector in double quotes, and double any quote inside a field';

/** Reads CSV records. As in COPY, an empty field is NULL unless it is quoted, and spaces are part of a value. */
export async function* readCsvRecords(
  ref: FileRef,
  lines: AsyncIterable<TextLine>,
  style: CsvStyle,
): AsyncGenerator<TextRecord> {
  let record: PartialRecord | undefined;
  for await (const line of lines) {
    record ??= { first: line, fields: [], quoted: undefined };
    const { first, fields } = record;
    if (!addLine(record, line, style)) {
      const where = line === first ? '' : ` on line ${line.number}`;
      const cause = `this is not valid CSV: text follows a closing quote${where}`;
      throw errorOnLine(ref, first.number, cause, HELP);
    }
    if (record.quoted === undefined) {
      yield { line: first.number, offset: line.offset, fields };
      record = undefined;
    } else if (line.offset - first.offset > MAX_ROW_BYTES) {
      const [cause] = overLimit('a quote is never closed, or this row is longer than', LIMITS.rowSize);
      throw errorOnLine(ref, first.number, cause, HELP);
    }
  }
  if (record) {
    throw errorOnLine(ref, record.first.number, 'this is not valid CSV: a quote is never closed', HELP);
  }
}

/** Adds a line's fields to a record. Returns false if text follows a closing quote. */
function addLine(
  record: PartialRecord,
  { text, end }: TextLine,
  { delimiter, nullText = '', isPadded }: CsvStyle,
): boolean {
  for (let from = 0; from <= text.length;) {
    if (record.quoted === undefined) {
      const stop = endOfField(text, from, delimiter);
      const field = isPadded ? text.slice(from, stop).trim() : text.slice(from, stop);
      if (!field.trimStart().startsWith('"')) {
        record.fields.push(field === nullText ? null : field);
        from = stop + 1;
        continue;
      }
      record.quoted = '';
      from = text.indexOf('"', from) + 1;
    }

    const close = closingQuote(text, from);
    record.quoted += text.slice(from, close).replaceAll('""', '"');
    if (close === undefined) {
      record.quoted += end;
      break;
    }
    const stop = endOfField(text, close + 1, delimiter);
    if (text.slice(close + 1, stop).trim()) return false;
    record.fields.push(record.quoted);
    record.quoted = undefined;
    from = stop + 1;
  }
  return true;
}

/** Finds the quote that closes a field, skipping doubled quotes. */
export function closingQuote(text: string, from: number): number | undefined {
  let at = text.indexOf('"', from);
  while (at >= 0 && text[at + 1] === '"') at = text.indexOf('"', at + 2);
  return at < 0 ? undefined : at;
}

function endOfField(text: string, from: number, delimiter: string): number {
  const at = text.indexOf(delimiter, from);
  return at < 0 ? text.length : at;
}
