// The `file` corpus: matches a file's headings to the searched table's columns, and imports its rows.
import { AdvisorError, didYouMean, firstOf, listChoices } from '../../core/index.js';
import type { FileCorpus, FileRef } from '../../project/index.js';
import type { Column } from '../../sql/index.js';
import type { CorpusContext } from '../corpus.js';
import { createRowCompleter, isInShare, type Extent, type Importer } from '../import.js';
import type { SeedData, SeedRow } from '../load.js';
import { describeFilters } from '../seed/decoys.js';
import { configuredExpression, readSeedModel, scopeValueSlots, type SeedModel } from '../seed/model.js';
import { exampleConfigLine, SeedSolver } from '../seed/solver.js';
import { Staging } from '../seed/staging.js';
import { findVectorSource, withCopiedVectors } from '../seed/vector-source.js';
import { entriesOf } from '../vectors/points.js';
import { copyToOtherTables } from './other-tables.js';
import { readRealQueries } from './queries.js';
import { readUnpackedSize, START_BYTES } from './stream.js';
import { indexOfName, openRows, type FileTable } from './table.js';
import { readTypedRows, selectVector } from './values.js';

/** The number of rows is unknown until they are read, so generated columns are made to suit this many. */
const ASSUMED_ROWS = 1_000_000;

/** Returns an error, without throwing it, if the file's headings do not suit the query. */
export async function openFileImporter(
  corpus: FileCorpus,
  context: CorpusContext,
): Promise<Importer | AdvisorError> {
  const source = findVectorSource(context);
  const names = context.query.table.columns.map(({ name }) => name);
  let opened: Promise<FileTable> | undefined;
  const openWhole = () => (opened ??= openRows(corpus, 'whole', names));
  const columnsIn = (file: FileTable) => {
    const columns = matchFileColumns(file, source, context);
    if (columns instanceof AdvisorError) throw columns;
    return columns;
  };
  const measure = (file: FileTable) =>
    estimateExtent(corpus.data, file, source, columnsIn(file).indexOf(source));

  // A file's start is enough to accept it. Only the whole file can rule it out, since a JSON key may first appear late.
  let start = await openRows(corpus, 'start', names);
  if (matchFileColumns(start, source, context) instanceof AdvisorError) start = await openWhole();
  const matched = matchFileColumns(start, source, context);
  if (matched instanceof AdvisorError) return matched;

  return {
    extent: () => measure(start).catch(async () => measure(await openWhole())),
    fingerprint: () => {
      const files = [corpus.data, corpus.metadata, corpus.realQueries];
      const hashes = files.flatMap((ref) => (ref && context.project.inputs[ref.file]) ?? []);
      return Promise.resolve(JSON.stringify([hashes, corpus.hints]));
    },
    seed: async (database, share) => {
      const file = await openWhole();
      const columns = columnsIn(file);
      const given = columns.filter((column): column is Column => column !== undefined && column !== source);
      const selection = {
        cells: given.map((column) => columns.indexOf(column)),
        vector: selectVector(columns.indexOf(source), source),
        // An empty row is a row of NULLs if the table can hold one.
        keepsEmptyRows: [source, ...given].every(({ notNull }) => !notNull),
      };
      const records = () => readTypedRows(file, selection, given);
      const filled = withCopiedVectors(context, given);
      const model = await readSeedModel(database, { ...filled, rows: ASSUMED_ROWS, imported: given });
      const seed = {
        ...(await completeRows(model, file, records, share)),
        furtherParts: () => copyToOtherTables(database, filled),
      };
      if (!corpus.realQueries) return seed;
      const options = { ...corpus.hints, columns: names };
      const real = await readRealQueries(database, corpus.realQueries, options, model, records);
      return { ...seed, queries: real.queries, caveats: [...seed.caveats, ...real.caveats] };
    },
  };
}

/** Reads the `wanted` columns of each row of a corpus, as they would be loaded. It yields nothing if one is missing. */
export async function* readColumnValues(
  corpus: FileCorpus,
  columns: readonly Column[],
  wanted: readonly string[],
): AsyncGenerator<readonly (string | null)[]> {
  const names = columns.map(({ name }) => name);
  const file = await openRows(corpus, 'whole', names);
  const headings = file.headings.map(({ name }) => name);
  const cells = wanted.map((name) => indexOfName(headings, name));
  if (cells.includes(-1)) return;
  const targets = wanted.map(
    (name) => columns.find((column) => column.name === name) ?? { name, type: 'text' },
  );
  for await (const row of readTypedRows(file, { cells }, targets)) yield row.cells;
}

/** Completes a file's records. Missing columns and parent rows get values that pass the statement's filters. */
async function completeRows(
  model: SeedModel,
  { file, refuse }: FileTable,
  records: () => AsyncIterable<SeedRow>,
  share: number,
): Promise<SeedData> {
  const { query } = model;
  const solver = new SeedSolver(model);
  checkScopes(model, refuse);

  const complete = await createRowCompleter(solver, (await firstOf(records()))?.cells ?? []);
  const staging = new Staging(solver);
  async function* rows(): AsyncGenerator<SeedRow> {
    let position = 0;
    for await (const { number, vector, cells } of records()) {
      if (!isInShare(position++, share)) continue;
      yield { number, vector, cells: staging.stageRow(number, await complete(cells), cells) };
    }
  }

  const passed = model.filters.filter(
    (filter) => filter.kind === 'filter' && !solver.isDecidedByUser(filter),
  );
  const untested = describeFilters(model, passed);
  const help = 'correct the row, or add the column that it lacks';
  return {
    model,
    staging,
    rows: rows(),
    caveats: untested
      ? [
          `${file} lacks the columns that ${untested} reads, so every test row passes that filter and its effect was not measured.`,
        ]
      : [],
    rejected: (number, cause) => refuse(number, `${query.table.name} refused this row: ${cause}`, help),
  };
}

/** Refuses a file that lacks a scope's column, since generated scopes would be unrelated to the user's vectors. */
function checkScopes(model: SeedModel, refuse: FileTable['refuse']): void {
  const { layout, given, query } = model;
  const missing = layout.graph.scopes
    .flatMap((scope) => scopeValueSlots(scope, layout))
    .find((slot) => !given.includes(slot) && !configuredExpression(model, slot));
  if (!missing) return;
  const help = query.table.columns.includes(missing.column)
    ? 'export that column too'
    : `say which tenant each row of that table belongs to, as in ${exampleConfigLine(model, missing)}`;
  throw refuse(undefined, `the header lacks ${missing.column.name}, which ${query.name} searches by`, help);
}

/**
 * Returns the column for each heading, or undefined for one that has no name or is a generated column. If the file
 * does not suit the query, it returns the error.
 */
function matchFileColumns(
  file: FileTable,
  source: Column,
  context: CorpusContext,
): (Column | undefined)[] | AdvisorError {
  const { query, expressions } = context;
  const { table } = query;
  const names = table.columns.map(({ name }) => name);

  const columns: (Column | undefined)[] = [];
  for (const { name, line } of file.headings) {
    const column = name ? table.columns[indexOfName(names, name)] : undefined;
    // pandas gives such a name to an index column that it has read back from a file.
    if (name && !column && !/^Unnamed: \d+$/.test(name)) {
      const shown = name.slice(0, 60);
      const isHeader = file.headings.some((each) => each.name && indexOfName(names, each.name) >= 0);
      const skip = `add ignoreColumns: [${JSON.stringify(shown)}] to this file's entry under corpora`;
      const guess = didYouMean(shown, names);
      const help = guess
        ? `${guess} If it is an extra column, ${skip}`
        : isHeader
          ? `it is an extra column, so delete it or ${skip}, or else rename it to a column of the table: ${listChoices(names, 'column')}`
          : `the file needs a header that names its columns: ${listChoices(names, 'column')}`;
      return file.refuse(line, `${table.name} has no column ${shown}`, help);
    }
    if (column && (columns.includes(column) || (file.matrix && column === source))) {
      return file.refuse(line, `${column.name} is given twice`, 'keep one of them');
    }
    columns.push(column?.generated ? undefined : column);
  }

  const scopes = query.scopes.flatMap(({ column }) =>
    column && !column.generated && !expressions.has(column) ? column : [],
  );
  const missing = [...(file.matrix ? [] : [source]), ...scopes].find((column) => !columns.includes(column));
  if (!missing) return columns;
  const lack = `lacks ${missing.name}, which ${query.name} searches by`;
  if (file.headings.length > 0) return file.refuse(undefined, `the header ${lack}`, 'export that column too');
  const help = 'name a file with that column under metadata';
  return file.refuse(undefined, `a file of vectors alone ${lack}`, help);
}

/** Counts the rows of a small file. For a large one, it scales up the count in its start by the file's size. */
export async function estimateExtent(
  ref: FileRef,
  file: FileTable,
  source: Column,
  position: number,
): Promise<Extent> {
  let rows = 0;
  let vectors = 0;
  let entries = 0;
  const dimensions = () => (vectors > 0 ? Math.round(entries / vectors) : (source.width ?? 0));
  for await (const { vector, offset } of file.rows({ cells: [], vector: selectVector(position, source) })) {
    rows++;
    if (vector) {
      vectors++;
      entries += entriesOf(vector).length;
    }
    if (file.matrix) return { rows: file.matrix.rows, dimensions: dimensions() };
    if (offset > START_BYTES) {
      const { bytes } = await readUnpackedSize(ref);
      return { rows: Math.round(rows * Math.max(1, bytes / offset)), dimensions: dimensions() };
    }
  }
  return { rows, dimensions: dimensions() };
}
