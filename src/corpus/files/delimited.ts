// Reads CSV, TSV and psql's own formats as a `FileTable`, and refuses rows that are malformed or ambiguous.
import { count, firstOf, LIMITS, overLimit } from '../../core/index.js';
import type { FileRef } from '../../project/index.js';
import { excerpt, type Refuse } from '../vectors/space.js';
import { readCsvRecords, type TextRecord } from './csv.js';
import { detectDialect, type DelimitedDialect } from './dialect.js';
import { COPY_NULL, parseFooterCount, readUnquotedRecords } from './psql.js';
import { readLines } from './stream.js';
import {
  errorOnLine,
  type FileRow,
  type FileSelection,
  type FileTable,
  type ReadDepth,
  type ReadOptions,
} from './table.js';

type Fields = TextRecord['fields'];

interface DelimitedFile {
  readonly ref: FileRef;
  readonly dialect: DelimitedDialect;
  readonly width: number;
  /** Whether a field of `\N` is known to be text, and not NULL. */
  readonly keepsCopyNull: () => Promise<boolean>;
}

const USE_CSV = String.raw`export it with \copy ... csv header`;

/** Matches a word for "total" in several languages, such as starts the last row of a spreadsheet. */
const TOTALS_LABEL =
  /^\s*(?:grand |sub-?)?(?:totals?|totale|totaal|sum|summe|somme|suma|gesamt(?:summe|ergebnis)?|итого|合計|合计)(?:\s*$|\s*[:(]|\s+\d)/iu;

export async function openDelimited(
  ref: FileRef,
  depth: ReadDepth,
  options: ReadOptions,
): Promise<FileTable> {
  const dialect = await detectDialect(ref, depth, options);
  const header = await firstOf(readRecords(ref, dialect));
  const line = dialect.linesAbove + 1;
  const names = header?.fields ?? [];
  if (names.length > LIMITS.fields.most) {
    throw errorOnLine(ref, line, ...overLimit('the header has more than', LIMITS.fields));
  }
  let keeps: Promise<boolean> | undefined;
  const keepsCopyNull = async () =>
    dialect.format !== 'csv' || dialect.nullText !== undefined || (keeps ??= writesNullAsEmpty(ref, dialect));
  return {
    file: ref.file,
    headings: names.map((name) => ({ name: name?.trim() ? name.trim() : null, line })),
    hints: options,
    delimiter: dialect.delimiter,
    rows: (selection) => readRows({ ref, dialect, width: names.length, keepsCopyNull }, selection),
    refuse: (number, message, help) => errorOnLine(ref, number ?? line, message, help),
  };
}

export function totalsError(label: string, refuse: Refuse): Error {
  return refuse(
    `this looks like a totals row: it starts with "${excerpt(label)}", and has no vector`,
    'delete it. If it is a row of the table, give it every field and move it up from the end of the file',
  );
}

async function* readRows(file: DelimitedFile, selection: FileSelection): AsyncGenerator<FileRow> {
  const { ref, dialect, width } = file;
  const { format, linesAbove } = dialect;
  let rows = 0;
  let blanks = 0;
  /** The error to throw if the latest row, which looks like a spreadsheet's totals, turns out to be the last. */
  let pendingTotalsError: Error | undefined;
  /** Words such as "Total" that have started a row with a vector, and so are ordinary values in this file. */
  const ordinaryLabels = new Set<string>();

  for await (const record of readRecords(ref, dialect)) {
    const { line, offset, fields } = record;
    const refuse: Refuse = (message, help) => errorOnLine(ref, line, message, help);
    if (line === linesAbove + 1) continue;
    const cells = selection.cells.map((position) => fields[position] ?? null);
    if (isEmptyRow(fields, format)) {
      blanks++;
      if (selection.keepsEmptyRows && fields.length === width) {
        yield { number: line, offset, vector: null, cells, isEmpty: true };
      }
      continue;
    }
    const onlyField = fields.length === 1 && (width > 1 || format === 'unaligned') ? (fields[0] ?? '') : '';
    const counted = parseFooterCount(onlyField);
    if (counted !== undefined) {
      if (counted >= rows && counted <= rows + blanks) continue;
      throw refuse(`psql counted ${count(counted, 'row')}, and the file has ${count(rows, 'row')}`, USE_CSV);
    }
    if (rows === 0 && /^-{3}[-+]*$/.test(onlyField)) throw refuse("this is psql's aligned output", USE_CSV);

    const label = rows > 0 ? totalsLabel(fields) : undefined;
    const isSuspect = label !== undefined && !ordinaryLabels.has(label);
    const refuseRow: Refuse = isSuspect ? () => totalsError(label, refuse) : refuse;
    checkWidth(fields, file, selection, refuseRow);
    await checkIsUnambiguous(record, file, selection, refuse);

    rows++;
    const text = selection.vector && fields[selection.vector.position];
    const vector = text?.trim() ? (selection.vector?.parse(text, refuseRow) ?? null) : null;
    const ownLabel = label ?? totalsLabel(fields);
    if (vector && ownLabel !== undefined) ordinaryLabels.add(ownLabel);
    pendingTotalsError = isSuspect && selection.vector && !vector ? totalsError(label, refuse) : undefined;
    yield { number: line, offset, vector, cells, totalsLabel: label };
  }
  if (pendingTotalsError) throw pendingTotalsError;
  if (rows === 0) {
    throw errorOnLine(ref, linesAbove + 1, 'there are no rows under the header', 'export the rows too');
  }
}

/** A spreadsheet writes empty rows between and below its data, and COPY's CSV has one for a row of NULLs. */
function isEmptyRow(fields: Fields, format: DelimitedDialect['format']): boolean {
  if (format === 'copy') return fields.length === 0;
  return fields.every((field) => field === null) || fields.every((field) => field?.trim() === '');
}

function checkWidth(
  fields: Fields,
  { dialect, width }: DelimitedFile,
  { cells, vector }: FileSelection,
  refuse: Refuse,
): void {
  const { format } = dialect;
  // A spreadsheet may drop or add empty fields at the end of a row, so a CSV row needs only the fields that are read.
  const extra = fields.slice(width).find((field) => field?.trim());
  const needed = Math.max(vector?.position ?? 0, ...cells) + 1;
  if (format === 'csv' ? fields.length >= needed && !extra : fields.length === width) return;

  const cause = `this row has ${count(fields.length, 'field')}, and the header has ${width}`;
  if (format === 'unaligned') {
    throw refuse(cause, `psql -A does not protect a separator or a line end inside a value, so ${USE_CSV}`);
  }
  if (!extra) throw refuse(cause, 'give each row every field, even an empty one');
  if (format === 'csv' && fields.some((field) => field && /^\s*[[{][^\]}]*$/.test(field))) {
    throw refuse(`${cause}: a vector is split at its separators`, 'put each vector in double quotes');
  }
  throw refuse(
    `${cause}: ${excerpt(extra)} is in an extra column`,
    'delete that column, or end the header with one more separator to have it ignored. If a value holds the separator, put it in double quotes',
  );
}

/** Refuses a row if a field that is to be read could mean either of two values. */
async function checkIsUnambiguous(
  { fields, asCopy }: TextRecord,
  { keepsCopyNull }: DelimitedFile,
  { cells, vector, neverEmpty = [] }: FileSelection,
  refuse: Refuse,
): Promise<void> {
  for (const position of vector ? [...cells, vector.position] : cells) {
    const field = fields[position] ?? null;
    const copied = (asCopy ?? fields)[position] ?? null;
    const isNullEitherWay =
      !field && !copied && (position === vector?.position || neverEmpty.includes(position));
    if (field !== copied && !isNullEitherWay) {
      throw refuse(
        `this file fits both COPY's text format and a spreadsheet's TSV, and field ${position + 1} is ${describeValue(copied)} in the one and ${describeValue(field)} in the other`,
        "add tabFormat: copy or tabFormat: csv to this file's entry under corpora, or export the file as CSV with commas",
      );
    }
    if (field === COPY_NULL && !(await keepsCopyNull())) {
      throw refuse(
        `field ${position + 1} is ${COPY_NULL}, which is text in psql's CSV and NULL in that of other programs`,
        `in this file's entry under corpora, add nullText: '${COPY_NULL}' if it means NULL, or nullText: '' if it is text`,
      );
    }
  }
}

function describeValue(value: string | null): string {
  return value === null ? 'NULL' : JSON.stringify(value.slice(0, 30));
}

/** Whether the file has both an empty field and "". Only a program that writes NULL as an empty field writes both. */
async function writesNullAsEmpty(ref: FileRef, dialect: DelimitedDialect): Promise<boolean> {
  let hasNull = false;
  let hasEmpty = false;
  for await (const { fields } of readRecords(ref, dialect)) {
    hasNull ||= fields.includes(null);
    hasEmpty ||= fields.includes('');
    if (hasNull && hasEmpty) return true;
  }
  return false;
}

async function* readRecords(ref: FileRef, dialect: DelimitedDialect): AsyncGenerator<TextRecord> {
  const { format, delimiter, linesAbove } = dialect;
  async function* lines() {
    for await (const line of readLines(ref)) if (line.number > linesAbove) yield line;
  }
  if (format === 'csv') yield* readCsvRecords(ref, lines(), dialect);
  else if (format !== 'undecided') yield* readUnquotedRecords(lines(), delimiter, format);
  else {
    // The file fits both formats, so it is read as both. Each record is one line in either, so the two stay in step.
    const copied = readUnquotedRecords(lines(), delimiter, 'copy');
    try {
      for await (const record of readCsvRecords(ref, lines(), dialect)) {
        const { value } = (await copied.next()) as IteratorYieldResult<TextRecord | undefined>;
        yield value?.fields.length === 0 ? { ...record, fields: [] } : { ...record, asCopy: value?.fields };
      }
    } finally {
      await copied.return(undefined);
    }
  }
}

/** Returns a row's first value, if that is a word for "total". */
function totalsLabel(fields: readonly (string | null)[]): string | undefined {
  const first = fields.find((field) => field?.trim());
  return first && TOTALS_LABEL.test(first) ? first : undefined;
}
