// CSV, TSV and psql's own forms, as a table.
import { firstOf } from '../../collections.js';
import { LIMITS, past } from '../../limits.js';
import type { FileRef } from '../../project/text-file.js';
import { count } from '../../words.js';
import { csvRecords, type TextRecord } from './csv.js';
import { dialectOf, type Dialect } from './dialect.js';
import { linesOf } from './lines.js';
import { footerCount, unquotedRecords } from './psql.js';
import { errorOn, type Depth, type FileRow, type FileTable, type Selection } from './table.js';

const USE_CSV = String.raw`export it with \copy ... csv header`;
const FIELD_HELP = {
  csv: 'give each row every field, and put each vector in double quotes',
  copy: 'give each row every field, with one tab between them',
  unaligned: `psql -A does not protect a separator or a line end inside a value, so ${USE_CSV}`,
};

export async function openDelimited(ref: FileRef, depth: Depth): Promise<FileTable> {
  const dialect = await dialectOf(ref, depth);
  const header = await firstOf(recordsOf(ref, dialect));
  const line = dialect.skip + 1;
  const names = header?.fields ?? [];
  if (names.length > LIMITS.fields.most) {
    throw errorOn(ref, line, ...past('the header has more than', LIMITS.fields));
  }
  return {
    file: ref.file,
    headings: names.map((name) => ({ name: name?.trim() ? name.trim() : null, line })),
    caveats: dialect.caveat ? [dialect.caveat] : [],
    rows: (selection) => rowsOf(ref, dialect, names.length, selection),
    refuse: (number, message, help) => errorOn(ref, number ?? line, message, help),
  };
}

async function* rowsOf(
  ref: FileRef,
  dialect: Dialect,
  width: number,
  { cells, vector }: Selection,
): AsyncGenerator<FileRow> {
  const { form, skip } = dialect;
  const needed = Math.max(vector?.position ?? 0, ...cells) + 1;
  let [rows, blanks] = [0, 0];
  for await (const { line, offset, fields } of recordsOf(ref, dialect)) {
    const refuse = (message: string, help: string) => errorOn(ref, line, message, help);
    if (line === skip + 1) continue;
    if (form === 'copy' ? fields.length === 0 : !fields.some(Boolean)) {
      blanks++;
      continue;
    }
    const alone = fields.length === 1 ? (fields[0] ?? '') : '';
    const counted = footerCount(alone);
    if (counted !== undefined) {
      if (counted >= rows && counted <= rows + blanks) continue;
      throw refuse(`psql counted ${count(counted, 'row')}, and the file has ${count(rows, 'row')}`, USE_CSV);
    }
    if (rows === 0 && /^-{3}[-+]*$/.test(alone)) throw refuse("this is psql's aligned output", USE_CSV);

    // A spreadsheet drops or adds empty fields at the end of a row.
    const fits =
      form === 'csv'
        ? fields.length >= needed && !fields.slice(width).some(Boolean)
        : fields.length === width;
    if (!fits) {
      throw refuse(
        `this row has ${count(fields.length, 'field')}, and the header has ${width}`,
        FIELD_HELP[form],
      );
    }
    rows++;
    const text = vector && fields[vector.position];
    yield {
      number: line,
      offset,
      vector: text ? vector.parse(text, refuse) : null,
      cells: cells.map((position) => fields[position] ?? null),
    };
  }
  if (rows === 0) throw errorOn(ref, skip + 1, 'there are no rows under the header', 'export the rows too');
}

function recordsOf(ref: FileRef, { form, delimiter, skip, nullText }: Dialect): AsyncIterable<TextRecord> {
  async function* lines() {
    for await (const line of linesOf(ref)) if (line.number > skip) yield line;
  }
  return form === 'csv'
    ? csvRecords(ref, lines(), { delimiter, nullText })
    : unquotedRecords(lines(), delimiter, form);
}
