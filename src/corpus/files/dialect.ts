// Tells which form of delimited text a file is in.
import { minBy } from '../../collections.js';
import type { FileRef } from '../../project/text-file.js';
import { closingQuote, type CsvStyle } from './csv.js';
import { linesOf, type Line } from './lines.js';
import { COPY_NULL, END_OF_COPY, footerCount, type Unquoted } from './psql.js';
import { errorOn, type Depth } from './table.js';

export interface Dialect extends CsvStyle {
  readonly form: 'csv' | Unquoted;
  /** The lines above the header. */
  readonly skip: number;
  /** Set where another form would fit too, and give other values. */
  readonly caveat?: string;
}

/** What a field can show. The first three speak for COPY's text format, and the next two against it. */
type Sign = 'null' | 'strayQuote' | 'escape' | 'csvQuote' | 'notCopy' | 'quoted' | 'empty';
type Form = Omit<Dialect, 'delimiter' | 'skip'>;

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
    const form: Form = mayBeUnquoted ? await formOf(ref, header, delimiter, depth) : { form: 'csv' };
    const keepsNulls = form.form === 'csv' && !form.nullText && (await showsCopyNull(ref, delimiter));
    const caveat = keepsNulls
      ? `${ref.file} has fields of ${COPY_NULL}, which were read as text. In CSV, NULL is an empty field.`
      : form.caveat;
    return { ...form, delimiter, skip: header.number - 1, caveat };
  }
  throw errorOn(ref, 1, 'the file is empty', 'give it a header of column names, and then the rows');
}

async function formOf(ref: FileRef, header: Line, delimiter: string, depth: Depth): Promise<Form> {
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
  }
  return footerCount(last) === undefined ? formFrom(signs, ref) : { form: 'unaligned' };
}

/** psql's CSV writes that text just so, and other programs write it for NULL. */
async function showsCopyNull(ref: FileRef, delimiter: string): Promise<boolean> {
  const isNull = (field: string) => field === COPY_NULL || field === `"${COPY_NULL}"`;
  for await (const { text } of linesOf(ref, 'start')) {
    if (text.includes(COPY_NULL) && text.split(delimiter).some(isNull)) return true;
  }
  return false;
}

function formFrom(signs: ReadonlySet<Sign>, { file }: FileRef): Form {
  const doubt = (reading: string) =>
    `${file} could be from COPY or from a spreadsheet, and was read ${reading}. CSV with commas leaves no doubt.`;
  if (signs.has('null')) {
    return signs.has('csvQuote') && !signs.has('strayQuote')
      ? { form: 'csv', nullText: COPY_NULL, caveat: doubt(`as CSV in which ${COPY_NULL} is NULL`) }
      : { form: 'copy' };
  }
  if (signs.has('csvQuote') || signs.has('notCopy')) return { form: 'csv' };
  if (signs.has('strayQuote')) return { form: 'copy' };
  if (signs.size === 0 || /\.csv(\.gz)?$/i.test(file)) return { form: 'csv' };
  return signs.has('escape') && !signs.has('quoted')
    ? { form: 'copy', caveat: doubt("in COPY's text format, where a backslash escapes") }
    : { form: 'csv', caveat: doubt('as CSV, where quotes enclose a field and an empty one is NULL') };
}

function signsIn(field: string): Sign[] {
  if (field === '') return ['empty'];
  if (field === COPY_NULL) return ['null'];
  const signs: Sign[] = [];
  // These are the only escapes that COPY writes.
  if (field.includes('\\')) {
    signs.push(field.replace(/\\[\\bfnrtv]/g, '').includes('\\') ? 'notCopy' : 'escape');
  }
  if (!field.startsWith('"')) return signs;
  const isClosed = closingQuote(field, 1) === field.trimEnd().length - 1;
  if (!isClosed) signs.push('strayQuote');
  if (QUOTED_VECTOR.test(field) || (isClosed && field.slice(1, -1).includes('""'))) signs.push('csvQuote');
  return [...signs, 'quoted'];
}
