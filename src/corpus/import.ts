import { AdvisorError } from '../errors.js';
import type { ProjectCorpus } from '../project/project.js';
import type { FileRef } from '../project/text-file.js';
import type { Query } from '../query/query.js';
import type { Column } from '../sandbox/catalog.js';
import type { Database } from '../sandbox/database.js';
import { lineFor } from '../seed/explain.js';
import { completerFor } from '../seed/file-rows.js';

import { decidersOf, modelOf, settledFor } from '../seed/model.js';
import { Puzzle } from '../seed/puzzle.js';
import { Staging } from '../seed/staging.js';
import { textOf } from '../seed/untested.js';
import { vectorSource } from '../seed/vector-source.js';
import { didYouMean, list } from '../words.js';
import { errorOn, firstOf, isSameName, readHeader, readRows } from './csv-rows.js';
import type { CsvRecord } from './csv.js';
import { seedContextOf, type Context } from './generate.js';
import type { Seed, SeedRow } from './load.js';

type FileCorpus = Extract<ProjectCorpus, { kind: 'file' }>;

/** A file's length is not known until it has been read, so the other columns are made to fit a long one. */
const ASSUMED_ROWS = 1_000_000;
/** Its multiples spread evenly over 0 to 1, and fall in step with no pattern that a file's rows may have. */
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

/** The queries whose table a CSV file has rows for. Where there is none, says what is wrong with its header. */
export async function queriesServedBy(corpus: FileCorpus, contexts: readonly Context[]): Promise<Query[]> {
  const header = await readHeader(corpus.csv);
  const fits = contexts.map((context) => columnsOf(corpus, header, context));
  const served = contexts.filter((_, index) => !(fits[index] instanceof AdvisorError));
  const [problem] = fits;
  if (served.length === 0 && problem instanceof AdvisorError) throw problem;
  return served.map(({ query }) => query);
}

/** A CSV file's rows. Columns and parents that it lacks are given values which meet the statement's filters. */
export async function importCsv(database: Database, corpus: FileCorpus, context: Context): Promise<Seed> {
  const [{ csv }, { query }] = [corpus, context];
  const header = await readHeader(csv);
  const columns = columnsOf(corpus, header, context);
  if (columns instanceof AdvisorError) throw columns;
  const seedContext = seedContextOf(corpus, ASSUMED_ROWS, context);
  const source = vectorSource(seedContext);
  const file = columns.filter((column): column is Column => column !== undefined && column !== source);
  const model = await modelOf(database, { ...seedContext, file });
  const puzzle = new Puzzle(model);
  checkScopes(puzzle, csv, header);

  const positions = [source, ...file].map((column) => columns.indexOf(column));
  const records = () => readRows(csv, header, source, positions);
  const complete = await completerFor(puzzle, (await firstOf(records()))?.cells ?? []);
  const staging = new Staging(puzzle);
  async function* rows(): AsyncGenerator<SeedRow> {
    let position = 0;
    for await (const { number, vector, cells } of records()) {
      if ((position++ * GOLDEN_RATIO) % 1 >= (corpus.share ?? 1)) continue;
      yield { number, vector, cells: staging.cellsOf(number, await complete(cells), cells) };
    }
  }

  const unfailed = textOf(
    model,
    model.filters.filter((filter) => filter.kind === 'filter' && !puzzle.isUsers(filter)),
  );
  return {
    model,
    staging,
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

/** Made-up scopes would have nothing to do with the file's vectors, so the user must say what they are. */
function checkScopes(puzzle: Puzzle, csv: FileRef, header: CsvRecord): void {
  const { layout, given, query } = puzzle.model;
  const missing = layout.graph.scopes
    .flatMap((scope) => decidersOf(scope, layout))
    .find((slot) => !given.includes(slot) && !settledFor(puzzle.model, slot));
  if (!missing) return;
  const help = query.table.columns.includes(missing.column)
    ? 'export that column too'
    : `say how that table's rows fall into scopes, as in ${lineFor(puzzle.model, missing)}`;
  throw errorOn(
    csv,
    header.line,
    `the header lacks ${missing.column.name}, which ${query.name} searches by`,
    help,
  );
}

/** The column for each header field. An unnamed field, such as a data frame's index, has none. */
function columnsOf(
  corpus: FileCorpus,
  { line, fields }: CsvRecord,
  context: Context,
): (Column | undefined)[] | AdvisorError {
  const [{ csv }, { query }] = [corpus, context];
  const { table } = query;
  const names = table.columns.map(({ name }) => name);
  const refuse = (message: string, help: string) => errorOn(csv, line, message, help);

  const columns: (Column | undefined)[] = [];
  for (const field of fields) {
    const column =
      table.columns.find(({ name }) => name === field) ??
      table.columns.find(({ name }) => field && isSameName(name, field));
    if (field && !column) {
      const help = didYouMean(field, names) ?? `the first line must name columns: ${list(names)}`;
      return refuse(`${table.name} has no column ${field.slice(0, 60)}`, help);
    }
    if (column && columns.includes(column)) {
      return refuse(`the header names ${column.name} twice`, 'keep one of them');
    }
    columns.push(column?.generated ? undefined : column);
  }
  const seedContext = seedContextOf(corpus, ASSUMED_ROWS, context);
  const needed = [
    vectorSource(seedContext),
    ...query.scopes.flatMap(({ column }) =>
      column && !column.generated && !seedContext.settled.has(column) ? column : [],
    ),
  ];
  const missing = needed.find((column) => !columns.includes(column));
  return missing
    ? refuse(`the header lacks ${missing.name}, which ${query.name} searches by`, 'export that column too')
    : columns;
}
