import { firstOf } from '../../collections.js';
import { AdvisorError } from '../../errors.js';
import type { FileRef } from '../../project/text-file.js';
import type { Column } from '../../sandbox/catalog.js';
import { count } from '../../words.js';
import { readCsv, type CsvRecord } from './csv.js';
import type { SeedRow } from '../load.js';
import { spaceOf } from '../space.js';

/** The fields at some positions of each row. The first of them is the vector. */
export async function* readRows(
  csv: FileRef,
  header: CsvRecord,
  source: Column,
  [vectorAt = 0, ...positions]: readonly number[],
): AsyncGenerator<SeedRow> {
  let width = source.width;
  let isEmpty = true;
  for await (const { line, fields } of readCsv(csv)) {
    if (line === header.line) continue;
    const refuse = (message: string, help: string) => errorOn(csv, line, message, help);
    if (
      fields.length <= Math.max(vectorAt, ...positions) ||
      fields.slice(header.fields.length).some((field) => field)
    ) {
      const message = `this row has ${count(fields.length, 'field')}, and the header has ${header.fields.length}`;
      throw refuse(message, 'give each row every field, and put each vector in double quotes');
    }
    if (fields.some((field) => field?.includes('\0'))) {
      throw refuse('this row holds a NUL character', 'remove it: Postgres cannot store one');
    }

    const text = fields[vectorAt];
    const vector = text ? spaceOf(source.type).parse(text, refuse) : null;
    width ??= vector?.length ?? null;
    if (vector && vector.length !== width) {
      throw refuse(
        `this vector has ${count(vector.length, 'dimension')}, and ${width ?? 0} were expected`,
        `export vectors of the width of ${source.name}`,
      );
    }
    isEmpty = false;
    yield {
      number: line,
      vector,
      cells: positions.map((position) => fields[position] ?? null),
    };
  }
  if (isEmpty) throw errorOn(csv, header.line, 'there are no rows under the header', 'export the rows too');
}

export async function readHeader(csv: FileRef): Promise<CsvRecord> {
  const header = await firstOf(readCsv(csv));
  if (header) return header;
  throw errorOn(csv, 1, 'the file is empty', 'give it a header of column names, and then the rows');
}

export function errorOn({ file }: FileRef, line: number, message: string, help: string): AdvisorError {
  return new AdvisorError(message, { position: { file, line }, help });
}

/** Whether a header's field names a column, as people write headers. */
export function isSameName(column: string, field: string): boolean {
  const loose = (name: string) => name.toLowerCase().replace(/[\s_-]/g, '');
  return loose(column) === loose(field);
}
