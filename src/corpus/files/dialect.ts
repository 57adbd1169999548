// Tells which form of delimited text a file is in.
import type { FileRef } from '../../project/index.js';
import { closingQuote, type CsvStyle } from './csv.js';
import { findHeader, type Header } from './header.js';
import { readLines } from './lines.js';
import { COPY_NULL, END_OF_COPY, parseFooterCount, type UnquotedFormat } from './psql.js';
import type { ReadDepth, ReadOptions } from './table.js';

export interface DelimitedDialect extends CsvStyle {
  /** A file with tabs is `undecided` if it fits both CSV and COPY's text format. */
  readonly form: 'csv' | 'undecided' | UnquotedFormat;
  /** The lines above the header. */
  readonly skip: number;
}

/** What a field can show. The first two speak for COPY's text format, and the others against it. */
type Sign = 'null' | 'strayQuote' | 'quotedVector' | 'doubledQuote' | 'strayBackslash' | 'otherWidth';

/** No line holds it, so each line is one field. */
const NO_DELIMITER = '\n';
const COPY_ESCAPE = /\\(?:[\\bfnrtv]|[0-3][0-7]{2}|x[\da-f]{2})/g;
const QUOTED_VECTOR = /^"(array\(|tensor\()?[[{] *-?\d/;

export async function detectDialect(
  ref: FileRef,
  depth: ReadDepth,
  options: ReadOptions,
): Promise<DelimitedDialect> {
  const header = await findHeader(ref, options.columns ?? []);
  const names = header.text.split(header.delimiter);
  const form = await formOf(ref, header, depth, options);
  return {
    form,
    delimiter: form === 'csv' && names.length === 1 && !header.isDeclared ? NO_DELIMITER : header.delimiter,
    skip: header.number - 1,
    nullText: options.nullText,
    isPadded: isPadded(names),
  };
}

/** Whether there is a space beside every delimiter of a header. One stray space says nothing about the rows. */
function isPadded(names: readonly string[]): boolean {
  const hasSpaceBefore = (name: string, index: number) => name.startsWith(' ') || names[index]?.endsWith(' ');
  return names.length > 1 && names.slice(1).every(hasSpaceBefore);
}

async function formOf(
  ref: FileRef,
  header: Header,
  depth: ReadDepth,
  { tabFormat }: ReadOptions,
): Promise<DelimitedDialect['form']> {
  const { delimiter } = header;
  if (header.isDeclared || !'\t|'.includes(delimiter) || header.text.includes('"')) return 'csv';

  const width = header.text.split(delimiter).length;
  const signs = new Set<Sign>();
  let last = '';
  for await (const { number, text } of readLines(ref, depth)) {
    if (number <= header.number || text.trim() === '') continue;
    last = text;
    if (delimiter !== '\t' || text === END_OF_COPY) continue;
    const fields = text.split(delimiter);
    if (fields.length !== width) signs.add('otherWidth');
    for (const sign of fields.flatMap(signsIn)) signs.add(sign);
  }
  if (parseFooterCount(last) !== undefined) return 'unaligned';

  const isNamedCsv = /\.csv(\.gz)?$/i.test(ref.file);
  if (delimiter !== '\t' || (isNamedCsv && width === 1)) return 'csv';
  return tabFormat ?? formFrom(signs) ?? (isNamedCsv ? 'csv' : 'undecided');
}

function formFrom(signs: ReadonlySet<Sign>): 'csv' | 'copy' | undefined {
  // Split at every tab and line end, a quoted field that holds one leaves a stray quote and a row of another width.
  const isCsv = signs.has('quotedVector') || (signs.has('strayQuote') && signs.has('otherWidth'));
  if (isCsv || signs.has('strayBackslash')) return 'csv';
  if (signs.has('null')) {
    return signs.has('doubledQuote') && !signs.has('strayQuote') && !signs.has('otherWidth')
      ? undefined
      : 'copy';
  }
  if (signs.has('doubledQuote') || signs.has('otherWidth')) return 'csv';
  return signs.has('strayQuote') ? 'copy' : undefined;
}

function signsIn(field: string): Sign[] {
  if (field === COPY_NULL) return ['null'];
  const signs: Sign[] = [];
  if (field.includes('\\') && field.replace(COPY_ESCAPE, '').includes('\\')) signs.push('strayBackslash');
  if (!field.startsWith('"')) return signs;
  const isClosed = closingQuote(field, 1) === field.trimEnd().length - 1;
  if (!isClosed) signs.push('strayQuote');
  if (QUOTED_VECTOR.test(field)) signs.push('quotedVector');
  if (isClosed && field.slice(1, -1).includes('""')) signs.push('doubledQuote');
  return signs;
}
