// The two formats of psql that have no quoting: COPY's text format, and the unaligned output of `psql -A`.
import type { TextRecord } from './csv.js';
import type { TextLine } from './stream.js';

export type UnquotedFormat = 'copy' | 'unaligned';

export const COPY_NULL = '\\N';
/** The line that ends the data of a COPY in a dump. */
export const END_OF_COPY = '\\.';

const ESCAPES: Partial<Record<string, string>> = { b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };
const BYTE = /\\([0-7]{1,3}|x[\da-fA-F]{1,2})/g;
const ESCAPE = new RegExp(`(?:${BYTE.source})+|\\\\.`, 'gs');

export async function* readUnquotedRecords(
  lines: AsyncIterable<TextLine>,
  delimiter: string,
  form: UnquotedFormat,
): AsyncGenerator<TextRecord> {
  const decodeField = form === 'copy' ? decodeCopyField : (field: string) => field || null;
  for await (const { number, offset, text } of lines) {
    const isBlank = text.trim() === '' || (form === 'copy' && text === END_OF_COPY);
    yield { line: number, offset, fields: isBlank ? [] : text.split(delimiter).map(decodeField) };
  }
}

/** Parses the number in a footer such as `(12 rows)`, in any of psql's languages. */
export function parseFooterCount(text: string): number | undefined {
  const rows = /^\((\d{1,12}) ?\p{L}{1,20}\)$/u.exec(text)?.[1];
  return rows === undefined ? undefined : Number(rows);
}

function decodeCopyField(field: string): string | null {
  return field === COPY_NULL ? null : field.replace(ESCAPE, decodeEscape);
}

/** Decodes one escape, or a run of octal and hexadecimal escapes that spells bytes of UTF-8. */
function decodeEscape(escape: string, lastByte: string | undefined): string {
  if (lastByte === undefined) return ESCAPES[escape.slice(1)] ?? escape.slice(1);
  const bytes = Array.from(escape.matchAll(BYTE), ([, code = '']) =>
    code.startsWith('x') ? parseInt(code.slice(1), 16) : parseInt(code, 8),
  );
  return Buffer.from(bytes).toString();
}
