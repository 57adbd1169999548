// CSV, TSV and psql's own forms, as a table.
import { count, firstOf, LIMITS, overLimit } from '../../core/index.js';
import type { FileRef } from '../../project/index.js';
import type { RefuseSpace } from '../space.js';
import { readCsvRecords, type TextRecord } from './csv.js';
import { detectDialect, type DelimitedDialect } from './dialect.js';
import { readLines } from './lines.js';
import { excerpt } from './numbers.js';
import { COPY_NULL, parseFooterCount, readUnquotedRecords } from './psql.js';
import {
  errorOnLine,
  type FileRow,
  type FileSelection,
  type FileTable,
  type ReadDepth,
  type ReadOptions,
} from './table.js';
import { totalsError, totalsLabel } from './totals.js';

type Fields = TextRecord['fields'];

interface Opened {
  readonly ref: FileRef;
  readonly dialect: DelimitedDialect;
  readonly width: number;
  /** Whether a field of `\N` is known to be text. */
  readonly keepsCopyNull: () => Promise<boolean>;
}

const USE_CSV = String.raw`export it with \copy ... csv header`;

export async function openDelimited(
  ref: FileRef,
  depth: ReadDepth,
  options: ReadOptions,
): Promise<FileTable> {
  const dialect = await detectDialect(ref, depth, options);
  const header = await firstOf(recordsOf(ref, dialect));
  const line = dialect.skip + 1;
  const names = header?.fields ?? [];
  if (names.length > LIMITS.fields.most) {
    throw errorOnLine(ref, line, ...overLimit('the header has more than', LIMITS.fields));
  }
  let keeps: Promise<boolean> | undefined;
  const keepsCopyNull = async () =>
    dialect.form !== 'csv' || dialect.nullText !== undefined || (keeps ??= writesNullAsEmpty(ref, dialect));
  return {
    file: ref.file,
    headings: names.map((name) => ({ name: name?.trim() ? name.trim() : null, line })),
    hints: options,
    delimiter: dialect.delimiter,
    rows: (selection) => rowsOf({ ref, dialect, width: names.length, keepsCopyNull }, selection),
    refuse: (number, message, help) => errorOnLine(ref, number ?? line, message, help),
  };
}

async function* rowsOf(file: Opened, selection: FileSelection): AsyncGenerator<FileRow> {
  const { ref, dialect, width } = file;
  const { form, skip } = dialect;
  let [rows, blanks] = [0, 0];
  /** The last row, if it may be one of totals, and the labels that rows with a vector have had. */
  let totals: Error | undefined;
  const ordinaryLabels = new Set<string>();

  for await (const record of recordsOf(ref, dialect)) {
    const { line, offset, fields } = record;
    const refuse: RefuseSpace = (message, help) => errorOnLine(ref, line, message, help);
    if (line === skip + 1) continue;
    if (isEmptyRow(fields, form)) {
      blanks++;
      if (selection.keepsEmptyRows && fields.length === width) {
        const cells = selection.cells.map((position) => fields[position] ?? null);
        yield { number: line, offset, vector: null, cells, isEmpty: true };
      }
      continue;
    }
    const alone = fields.length === 1 && (width > 1 || form === 'unaligned') ? (fields[0] ?? '') : '';
    const counted = parseFooterCount(alone);
    if (counted !== undefined) {
      if (counted >= rows && counted <= rows + blanks) continue;
      throw refuse(`psql counted ${count(counted, 'row')}, and the file has ${count(rows, 'row')}`, USE_CSV);
    }
    if (rows === 0 && /^-{3}[-+]*$/.test(alone)) throw refuse("this is psql's aligned output", USE_CSV);

    const label = rows > 0 ? totalsLabel(fields) : undefined;
    const isSuspect = label !== undefined && !ordinaryLabels.has(label);
    const refuseRow: RefuseSpace = isSuspect ? () => totalsError(label, refuse) : refuse;
    checkWidth(fields, file, selection, refuseRow);
    await checkIsUnambiguous(record, file, selection, refuse);

    rows++;
    const text = selection.vector && fields[selection.vector.position];
    const vector = text?.trim() ? (selection.vector?.parse(text, refuseRow) ?? null) : null;
    const ownLabel = label ?? totalsLabel(fields);
    if (vector && ownLabel !== undefined) ordinaryLabels.add(ownLabel);
    totals = isSuspect && selection.vector && !vector ? totalsError(label, refuse) : undefined;
    const cells = selection.cells.map((position) => fields[position] ?? null);
    yield { number: line, offset, vector, cells, totalsLabel: label };
  }
  if (totals) throw totals;
  if (rows === 0)
    throw errorOnLine(ref, skip + 1, 'there are no rows under the header', 'export the rows too');
}

/** A spreadsheet writes these between and below its rows, and COPY writes one for a row of NULLs. */
function isEmptyRow(fields: Fields, form: DelimitedDialect['form']): boolean {
  if (form === 'copy') return fields.length === 0;
  return fields.every((field) => field === null) || fields.every((field) => field?.trim() === '');
}

function checkWidth(
  fields: Fields,
  { dialect, width }: Opened,
  { cells, vector }: FileSelection,
  refuse: RefuseSpace,
): void {
  const { form } = dialect;
  // A spreadsheet drops or adds empty fields at the end of a row.
  const extra = fields.slice(width).find((field) => field?.trim());
  const needed = Math.max(vector?.position ?? 0, ...cells) + 1;
  if (form === 'csv' ? fields.length >= needed && !extra : fields.length === width) return;

  const cause = `this row has ${count(fields.length, 'field')}, and the header has ${width}`;
  if (form === 'unaligned') {
    throw refuse(cause, `psql -A does not protect a separator or a line end inside a value, so ${USE_CSV}`);
  }
  if (!extra) throw refuse(cause, 'give each row every field, even an empty one');
  if (form === 'csv' && fields.some((field) => field && /^\s*[[{][^\]}]*$/.test(field))) {
    throw refuse(`${cause}: a vector is split at its separators`, 'put each vector in double quotes');
  }
  throw refuse(
    `${cause}: ${excerpt(extra)} is in an extra column`,
    'delete that column, or end the header with one more separator to have it ignored. If a value holds the separator, put it in double quotes',
  );
}

/** Refuses a field that is to be read, if the file leaves open which of two values it is. */
async function checkIsUnambiguous(
  { fields, asCopy }: TextRecord,
  { keepsCopyNull }: Opened,
  { cells, vector, neverEmpty = [] }: FileSelection,
  refuse: RefuseSpace,
): Promise<void> {
  for (const position of vector ? [...cells, vector.position] : cells) {
    const [field = null, copied = null] = [fields[position], (asCopy ?? fields)[position]];
    const isNullEitherWay =
      !field && !copied && (position === vector?.position || neverEmpty.includes(position));
    if (field !== copied && !isNullEitherWay) {
      throw refuse(
        `this file fits both COPY's text format and a spreadsheet's TSV, and field ${position + 1} is ${shown(copied)} in the one and ${shown(field)} in the other`,
        'give the corpus tabFormat: copy or tabFormat: csv, or export the file as CSV with commas',
      );
    }
    if (field === COPY_NULL && !(await keepsCopyNull())) {
      throw refuse(
        `field ${position + 1} is ${COPY_NULL}, which is text in psql's CSV and NULL in that of other programs`,
        `give the corpus nullText: '${COPY_NULL}' if it means NULL, or nullText: '' if it is text`,
      );
    }
  }
}

function shown(value: string | null): string {
  return value === null ? 'NULL' : JSON.stringify(value.slice(0, 30));
}

/** Only a writer whose NULL is the empty field has reason to write both that and "". */
async function writesNullAsEmpty(ref: FileRef, dialect: DelimitedDialect): Promise<boolean> {
  let [hasNull, hasEmpty] = [false, false];
  for await (const { fields } of recordsOf(ref, dialect)) {
    hasNull ||= fields.includes(null);
    hasEmpty ||= fields.includes('');
    if (hasNull && hasEmpty) return true;
  }
  return false;
}

async function* recordsOf(ref: FileRef, dialect: DelimitedDialect): AsyncGenerator<TextRecord> {
  const { form, delimiter, skip } = dialect;
  async function* lines() {
    for await (const line of readLines(ref)) if (line.number > skip) yield line;
  }
  if (form === 'csv') yield* readCsvRecords(ref, lines(), dialect);
  else if (form !== 'undecided') yield* readUnquotedRecords(lines(), delimiter, form);
  else {
    // Each record of such a file is one line in both formats.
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
