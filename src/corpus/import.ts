// What the user's own rows have in common, wherever they come from.
import { firstOf } from '../core/index.js';
import type { Database } from '../postgres/index.js';
import type { ProjectCorpus } from '../project/index.js';
import type { Column } from '../sql/index.js';
import { createSeedContext, type CorpusContext } from './generate.js';
import type { SeedData, SeedRow } from './load.js';
import { exampleConfigLine } from './seed/explain.js';
import { createRowCompleter } from './seed/file-rows.js';
import { configuredExpression, readSeedModel, scopeValueSlots } from './seed/model.js';
import { SeedSolver } from './seed/puzzle.js';
import { Staging } from './seed/staging.js';
import { describeFilters } from './seed/untested.js';

export interface Extent {
  readonly rows: number;
  /** For a sparsevec, the entries of a row. */
  readonly dimensions: number;
}

/** The rows of one corpus for one query. */
export interface Importer {
  /** About what it will load. It is quick, since a run that is too large is refused by it. */
  extent(): Promise<Extent>;
  /** The same for the same rows. */
  fingerprint(): Promise<string>;
  /** With a `share` below 1, only that part of the rows, spread evenly. */
  seed(database: Database, share: number): Promise<SeedData>;
}

export interface ImportedRecords {
  /** What messages call it. */
  readonly name: string;
  /** The columns that each record's cells are for. The vector's is not among them. */
  readonly given: readonly Column[];
  /** Reads them from the start. */
  readonly records: () => AsyncIterable<SeedRow>;
  readonly share: number;
  /** Makes the error for one record, or else for all of them. */
  readonly refuse: (number: number | undefined, message: string, help: string) => Error;
}

/** How many there are is not known until they have been read, so the other columns are made to fit many. */
export const ASSUMED_ROWS = 1_000_000;
/** Its multiples spread evenly over 0 to 1, and fall in step with no pattern that the rows may have. */
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

/** Columns and parents that the records lack are given values which meet the statement's filters. */
export async function importRows(
  database: Database,
  corpus: ProjectCorpus,
  context: CorpusContext,
  { name, given, records, share, refuse }: ImportedRecords,
): Promise<SeedData> {
  const { query } = context;
  const model = await readSeedModel(database, {
    ...createSeedContext(corpus, ASSUMED_ROWS, context),
    file: given,
  });
  const puzzle = new SeedSolver(model);
  checkScopes(puzzle, refuse);

  const complete = await createRowCompleter(puzzle, (await firstOf(records()))?.cells ?? []);
  const staging = new Staging(puzzle);
  async function* rows(): AsyncGenerator<SeedRow> {
    let position = 0;
    for await (const { number, vector, cells } of records()) {
      if (!isInShare(position++, share)) continue;
      yield { number, vector, cells: staging.cellsOf(number, await complete(cells), cells) };
    }
  }

  const unfailed = describeFilters(
    model,
    model.filters.filter((filter) => filter.kind === 'filter' && !puzzle.isUsers(filter)),
  );
  return {
    model,
    staging,
    rows: rows(),
    caveats: unfailed
      ? [`${name} lacks the columns to fail ${unfailed}, so that filter of ${query.name} starved nothing.`]
      : [],
    rejected: (number, cause) =>
      refuse(
        number,
        `${query.table.name} refused this row: ${cause}`,
        'correct the row, or add the column that it lacks',
      ),
  };
}

export function isInShare(position: number, share: number): boolean {
  return (position * GOLDEN_RATIO) % 1 < share;
}

/** Made-up scopes would have nothing to do with the user's vectors, so the user must say what they are. */
function checkScopes(puzzle: SeedSolver, refuse: ImportedRecords['refuse']): void {
  const { layout, given, query } = puzzle.model;
  const missing = layout.graph.scopes
    .flatMap((scope) => scopeValueSlots(scope, layout))
    .find((slot) => !given.includes(slot) && !configuredExpression(puzzle.model, slot));
  if (!missing) return;
  const help = query.table.columns.includes(missing.column)
    ? 'export that column too'
    : `say how that table's rows fall into scopes, as in ${exampleConfigLine(puzzle.model, missing)}`;
  throw refuse(undefined, `the header lacks ${missing.column.name}, which ${query.name} searches by`, help);
}
