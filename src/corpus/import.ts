import { unique } from '../collections.js';
import { AdvisorError } from '../errors.js';
import type { FileRef } from '../project/text-file.js';
import type { Query } from '../query/query.js';
import type { Column } from '../sandbox/catalog.js';
import type { Database } from '../sandbox/database.js';
import { count, didYouMean, list } from '../words.js';
import { readCsv, type CsvRecord } from './csv.js';
import { solveFilters, USE_AN_SQL_CORPUS } from './filter-values.js';
import { readsOtherTables } from './generate.js';
import type { Seed, SeedRow } from './load.js';
import { spaceOf } from './space.js';

/** The queries whose table a CSV file has rows for. Where there is none, says what is wrong with its header. */
export async function queriesServedBy(csv: FileRef, queries: readonly Query[]): Promise<Query[]> {
  const header = await readHeader(csv);
  const fits = queries.map((query) => columnsOf(csv, header, query));
  const served = queries.filter((_, index) => !(fits[index] instanceof AdvisorError));
  const [problem] = fits;
  if (served.length === 0 && problem instanceof AdvisorError) throw problem;
  return served;
}

/** A CSV file's rows. Columns that it lacks are given values which meet the statement's filters. */
export async function importCsv(database: Database, csv: FileRef, query: Query): Promise<Seed> {
  const header = await readHeader(csv);
  const columns = columnsOf(csv, header, query);
  if (columns instanceof AdvisorError) throw columns;
  const given = columns.filter((column): column is Column => column !== undefined && column !== query.column);
  const filters = await solveFilters(database, query, given);
  const passing = filters.columns.map((column) => filters.passing.get(column) ?? null);
  const [vectorAt, positions] = [
    columns.indexOf(query.column),
    given.map((column) => columns.indexOf(column)),
  ];

  async function* rows(): AsyncGenerator<SeedRow> {
    let width = query.column.width;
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
      const vector = text ? spaceOf(query.column.type).parse(text, refuse) : null;
      width ??= vector?.length ?? null;
      if (vector && vector.length !== width) {
        throw refuse(
          `this vector has ${count(vector.length, 'dimension')}, and ${width ?? 0} were expected`,
          `export vectors of the width of ${query.column.name}`,
        );
      }
      isEmpty = false;
      yield {
        number: line,
        vector,
        cells: [...positions.map((position) => fields[position] ?? null), ...passing],
      };
    }
    if (isEmpty) throw errorOn(csv, header.line, 'there are no rows under the header', 'export the rows too');
  }

  const unfailed = unique([...filters.solved, ...filters.unfailed])
    .map(({ text }) => text)
    .join(', or ');
  return {
    columns: [...given, ...filters.columns],
    rows: rows(),
    caveats: unfailed
      ? [
          `${csv.file} lacks the columns to fail ${unfailed}, so that filter of ${query.name} starved nothing.`,
        ]
      : [],
    rejected: (line, cause) =>
      errorOn(
        csv,
        line,
        `${query.table.name} refused this row: ${cause}`,
        'correct the row, or add the column that it lacks',
      ),
  };
}

async function readHeader(csv: FileRef): Promise<CsvRecord> {
  for await (const record of readCsv(csv)) return record;
  throw errorOn(csv, 1, 'the file is empty', 'give it a header of column names, and then the rows');
}

/** The column for each header field. An unnamed field, such as a data frame's index, has none. */
function columnsOf(
  csv: FileRef,
  { line, fields }: CsvRecord,
  query: Query,
): (Column | undefined)[] | AdvisorError {
  const { table } = query;
  const names = table.columns.map(({ name }) => name);
  const loose = (name: string) => name.toLowerCase().replace(/[\s_-]/g, '');
  const refuse = (message: string, help: string) => errorOn(csv, line, message, help);
  if (readsOtherTables(query)) {
    return refuse(
      `the file can fill only ${table.name}, and ${query.name} reads other tables`,
      USE_AN_SQL_CORPUS,
    );
  }

  const columns: (Column | undefined)[] = [];
  for (const field of fields) {
    const column =
      table.columns.find(({ name }) => name === field) ??
      table.columns.find(({ name }) => field && loose(name) === loose(field));
    if (field && !column) {
      const help = didYouMean(field, names) ?? `the first line must name columns: ${list(names)}`;
      return refuse(`${table.name} has no column ${field.slice(0, 60)}`, help);
    }
    if (column && columns.includes(column)) {
      return refuse(`the header names ${column.name} twice`, 'keep one of them');
    }
    columns.push(column?.generated ? undefined : column);
  }
  const needed = [
    query.column,
    ...query.scopes.flatMap(({ column }) => (column && !column.generated ? column : [])),
  ];
  const missing = needed.find((column) => !columns.includes(column));
  return missing
    ? refuse(`the header lacks ${missing.name}, which ${query.name} searches by`, 'export that column too')
    : columns;
}

function errorOn({ file }: FileRef, line: number, message: string, help: string): AdvisorError {
  return new AdvisorError(message, { position: { file, line }, help });
}
