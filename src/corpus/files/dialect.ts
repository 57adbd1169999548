// Detects the dialect of a delimited file: where its header is, what its delimiter is, and how it quotes fields.
import { minBy } from '../../core/index.js';
import type { FileRef } from '../../project/index.js';
import { closingQuote, type CsvStyle } from './csv.js';
import { COPY_NULL, END_OF_COPY, parseFooterCount, type UnquotedFormat } from './psql.js';
import { readLines, type TextLine } from './stream.js';
import { errorOnLine, looseName, type ReadDepth, type ReadOptions } from './table.js';

export interface DelimitedDialect extends CsvStyle {
  /** A file with tabs is `undecided` if it fits both CSV and COPY's text format. */
  readonly format: 'csv' | 'undecided' | UnquotedFormat;
  /** The number of lines above the header. */
  readonly linesAbove: number;
}

interface Header extends TextLine {
  readonly delimiter: string;
  /** Whether a `sep=` line gave the delimiter. */
  readonly isDeclared: boolean;
}

/** Evidence of a file's format. `null` and `strayQuote` suggest COPY's text format, and the others suggest CSV. */
type Evidence = 'null' | 'strayQuote' | 'quotedVector' | 'doubledQuote' | 'strayBackslash' | 'otherWidth';

/** A delimiter that no line can contain, so that each line is one field. */
const NO_DELIMITER = '\n';

/** A header with a single name gets the first of these, so that an unquoted vector is not split at its commas. */
const DELIMITERS = ['\t', ',', ';', '|'];

const MAX_TITLE_LINES = 50;

/** Matches a vector. A line that holds one is a row, and is never skipped as a title. */
const VECTOR = /[[{]\s*-?[\d.]+(?:e[-+]?\d+)?[,;:\s]\s*-?[\d.]/i;

const COPY_ESCAPE = /\\(?:[\\bfnrtv]|[0-3][0-7]{2}|x[\da-f]{2})/g;

const QUOTED_VECTOR = /^"(array\(|tensor\()?[[{] *-?\d/;

export async function detectDialect(
  ref: FileRef,
  depth: ReadDepth,
  options: ReadOptions,
): Promise<DelimitedDialect> {
  const header = await findHeader(ref, options.columns ?? []);
  const names = header.text.split(header.delimiter);
  const format = await detectFormat(ref, header, depth, options);
  return {
    format,
    delimiter: format === 'csv' && names.length === 1 && !header.isDeclared ? NO_DELIMITER : header.delimiter,
    linesAbove: header.number - 1,
    nullText: options.nullText,
    isPadded: isPadded(names),
  };
}

/** Finds the header below any title. Of the lines above the first row, it is the first that names the most columns. */
async function findHeader(ref: FileRef, columns: readonly string[]): Promise<Header> {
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

/** Whether there is a space beside every delimiter of a header. A single stray space does not show padding. */
function isPadded(names: readonly string[]): boolean {
  const hasSpaceBefore = (name: string, index: number) => name.startsWith(' ') || names[index]?.endsWith(' ');
  return names.length > 1 && names.slice(1).every(hasSpaceBefore);
}

async function detectFormat(
  ref: FileRef,
  header: Header,
  depth: ReadDepth,
  { tabFormat }: ReadOptions,
): Promise<DelimitedDialect['format']> {
  const { delimiter } = header;
  if (header.isDeclared || !'\t|'.includes(delimiter) || header.text.includes('"')) return 'csv';

  const width = header.text.split(delimiter).length;
  const evidence = new Set<Evidence>();
  let last = '';
  for await (const { number, text } of readLines(ref, depth)) {
    if (number <= header.number || text.trim() === '') continue;
    last = text;
    if (delimiter !== '\t' || text === END_OF_COPY) continue;
    const fields = text.split(delimiter);
    if (fields.length !== width) evidence.add('otherWidth');
    for (const item of fields.flatMap(evidenceIn)) evidence.add(item);
  }
  if (parseFooterCount(last) !== undefined) return 'unaligned';

  const isNamedCsv = /\.csv(\.gz)?$/i.test(ref.file);
  if (delimiter !== '\t' || (isNamedCsv && width === 1)) return 'csv';
  return tabFormat ?? formatFromEvidence(evidence) ?? (isNamedCsv ? 'csv' : 'undecided');
}

function formatFromEvidence(evidence: ReadonlySet<Evidence>): 'csv' | 'copy' | undefined {
  // The sample was split without regard to quotes. So a CSV field that holds a tab or a line ending leaves an
  // unclosed quote and a row of the wrong width, and those two together mean CSV.
  const isCsv = evidence.has('quotedVector') || (evidence.has('strayQuote') && evidence.has('otherWidth'));
  if (isCsv || evidence.has('strayBackslash')) return 'csv';
  const quotesLikeCsv =
    evidence.has('doubledQuote') && !evidence.has('strayQuote') && !evidence.has('otherWidth');
  if (evidence.has('null')) return quotesLikeCsv ? undefined : 'copy';
  if (evidence.has('doubledQuote') || evidence.has('otherWidth')) return 'csv';
  return evidence.has('strayQuote') ? 'copy' : undefined;
}

function evidenceIn(field: string): Evidence[] {
  if (field === COPY_NULL) return ['null'];
  const evidence: Evidence[] = [];
  if (field.includes('\\') && field.replace(COPY_ESCAPE, '').includes('\\')) evidence.push('strayBackslash');
  if (!field.startsWith('"')) return evidence;
  const isClosed = closingQuote(field, 1) === field.trimEnd().length - 1;
  if (!isClosed) evidence.push('strayQuote');
  if (QUOTED_VECTOR.test(field)) evidence.push('quotedVector');
  if (isClosed && field.slice(1, -1).includes('""')) evidence.push('doubledQuote');
  return evidence;
}
