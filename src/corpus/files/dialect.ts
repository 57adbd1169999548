// Tells which form of delimited text a file is in.
import { minBy } from '../../collections.js';
import type { FileRef } from '../../project/text-file.js';
import { closingQuote } from './csv.js';
import { linesOf, type Line } from './lines.js';
import { END_OF_COPY, footerCount, type Unquoted } from './psql.js';
import { errorOn, type Depth } from './table.js';

export interface Dialect {
  readonly form: 'csv' | Unquoted;
  readonly delimiter: string;
  /** The lines above the header. */
  readonly skip: number;
  /** Set where another form would fit too, and give other values. */
  readonly caveat?: string;
}

/** What a line can show. The first three speak for COPY's text format, and `notCopy` against it. */
type Sign = 'null' | 'strayQuote' | 'escape' | 'notCopy' | 'quoted' | 'empty';

/** A header of one name gets the first, which leaves the commas of an unquoted vector alone. */
const DELIMITERS = ['\t', ',', ';', '|'];
const QUOTED_VECTOR = /^"(array\(|tensor\()?[[{] *-?\d/;

export async function dialectOf(ref: FileRef, depth: Depth): Promise<Dialect> {
  let declared: string | undefined;
  for await (const header of linesOf(ref)) {
    const separator = /^"?sep=(.)/i.exec(header.text)?.[1];
    declared ??= separator;
    if (separator !== undefined || /^[\s,;|]*$/.test(header.text)) continue;

    const delimiter = declared ?? minBy(DELIMITERS, (each) => -header.text.split(each).length);
    const mayBeUnquoted = !declared && '\t|'.includes(delimiter) && !header.text.includes('"');
    const form = mayBeUnquoted ? await formOf(ref, header, delimiter, depth) : { form: 'csv' as const };
    return { delimiter, skip: header.number - 1, ...form };
  }
  throw errorOn(ref, 1, 'the file is empty', 'give it a header of column names, and then the rows');
}

async function formOf(
  ref: FileRef,
  header: Line,
  delimiter: string,
  depth: Depth,
): Promise<Pick<Dialect, 'form' | 'caveat'>> {
  const width = header.text.split(delimiter).length;
  const signs = new Set<Sign>();
  let last = '';
  for await (const { number, text } of linesOf(ref, depth)) {
    if (number <= header.number || text.trim() === '') continue;
    last = text;
    if (delimiter !== '\t' || text === END_OF_COPY) continue;
    const fields = text.split(delimiter);
    if (fields.length !== width) signs.add('notCopy');
    for (const sign of fields.flatMap(signsIn)) signs.add(sign);
    if (signs.has('null')) return { form: 'copy' };
  }

  if (footerCount(last) !== undefined) return { form: 'unaligned' };
  if (signs.has('notCopy')) return { form: 'csv' };
  if (signs.has('strayQuote')) return { form: 'copy' };
  if (signs.size === 0 || /\.csv(\.gz)?$/i.test(ref.file)) return { form: 'csv' };
  const [form, reading] =
    signs.has('escape') && !signs.has('quoted')
      ? (['copy', "in COPY's text format, where a backslash escapes and an empty field is not NULL"] as const)
      : (['csv', 'as CSV, where quotes enclose a field and an empty one is NULL'] as const);
  const caveat = `${ref.file} could be from COPY or from a spreadsheet, and was read ${reading}. A .csv file leaves no doubt.`;
  return { form, caveat };
}

function signsIn(field: string): Sign[] {
  if (field === '') return ['empty'];
  if (field === '\\N') return ['null'];
  const signs: Sign[] = [];
  // These are the only escapes that COPY writes.
  if (field.includes('\\')) {
    signs.push(field.replace(/\\[\\bfnrtv]/g, '').includes('\\') ? 'notCopy' : 'escape');
  }
  if (QUOTED_VECTOR.test(field)) signs.push('notCopy');
  else if (field.startsWith('"')) {
    signs.push(closingQuote(field, 1) === field.trimEnd().length - 1 ? 'quoted' : 'strayQuote');
  }
  return signs;
}
