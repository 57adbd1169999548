// csv-parse reads long fields at 14 MB/s, and faster libraries cannot tell "" from NULL. Hence this splitter.
import { LIMITS, overLimit } from '../../core/index.js';
import type { FileRef } from '../../project/index.js';
import { MAX_ROW_BYTES, type TextLine } from './lines.js';
import { errorOnLine } from './table.js';

export interface TextRecord {
  /** The line that it starts on. */
  readonly line: number;
  readonly offset: number;
  readonly fields: readonly (string | null)[];
  /** The same line in COPY's text format, for a file that fits both. */
  readonly asCopy?: readonly (string | null)[];
}

/** A record that is being read. While `quoted` is set, a field's closing quote is yet to come. */
interface Draft {
  readonly first: TextLine;
  readonly fields: (string | null)[];
  quoted: string | undefined;
}

export interface CsvStyle {
  readonly delimiter: string;
  /** The unquoted field that is NULL. Default: the empty one. */
  readonly nullText?: string;
  /** Set where the header has spaces around its names. Those around a field are then layout, and are dropped. */
  readonly isPadded: boolean;
}

const HELP = 'put each vector in double quotes, and double any quote inside a field';

/** As in COPY, an empty field is NULL unless it is quoted, and spaces are part of the value. */
export async function* readCsvRecords(
  ref: FileRef,
  lines: AsyncIterable<TextLine>,
  style: CsvStyle,
): AsyncGenerator<TextRecord> {
  let draft: Draft | undefined;
  for await (const line of lines) {
    draft ??= { first: line, fields: [], quoted: undefined };
    const { first, fields } = draft;
    if (!addLine(draft, line, style)) {
      const where = line === first ? '' : ` on line ${line.number}`;
      throw errorOnLine(
        ref,
        first.number,
        `this is not valid CSV: text follows a closing quote${where}`,
        HELP,
      );
    }
    if (draft.quoted === undefined) {
      yield { line: first.number, offset: line.offset, fields };
      draft = undefined;
    } else if (line.offset - first.offset > MAX_ROW_BYTES) {
      const [cause] = overLimit('a quote is never closed, or this row is longer than', LIMITS.rowSize);
      throw errorOnLine(ref, first.number, cause, HELP);
    }
  }
  if (draft)
    throw errorOnLine(ref, draft.first.number, 'this is not valid CSV: a quote is never closed', HELP);
}

/** False where text follows a closing quote. */
function addLine(
  draft: Draft,
  { text, end }: TextLine,
  { delimiter, nullText = '', isPadded }: CsvStyle,
): boolean {
  for (let from = 0; from <= text.length;) {
    if (draft.quoted === undefined) {
      const stop = endOfField(text, from, delimiter);
      const field = isPadded ? text.slice(from, stop).trim() : text.slice(from, stop);
      if (!field.trimStart().startsWith('"')) {
        draft.fields.push(field === nullText ? null : field);
        from = stop + 1;
        continue;
      }
      [draft.quoted, from] = ['', text.indexOf('"', from) + 1];
    }

    const close = closingQuote(text, from);
    draft.quoted += text.slice(from, close).replaceAll('""', '"');
    if (close === undefined) {
      draft.quoted += end;
      break;
    }
    const stop = endOfField(text, close + 1, delimiter);
    if (text.slice(close + 1, stop).trim()) return false;
    draft.fields.push(draft.quoted);
    [draft.quoted, from] = [undefined, stop + 1];
  }
  return true;
}

export function closingQuote(text: string, from: number): number | undefined {
  let at = text.indexOf('"', from);
  while (at >= 0 && text[at + 1] === '"') at = text.indexOf('"', at + 2);
  return at < 0 ? undefined : at;
}

function endOfField(text: string, from: number, delimiter: string): number {
  const at = text.indexOf(delimiter, from);
  return at < 0 ? text.length : at;
}
