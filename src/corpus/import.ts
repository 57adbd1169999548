// Imports the user's own rows. This is the part that a file and a live database have in common.
import { firstOf } from '../core/index.js';
import type { Database, TextRow } from '../postgres/index.js';
import type { ProjectCorpus } from '../project/index.js';
import { literal, type Column } from '../sql/index.js';
import { createSeedContext, type CorpusContext } from './generate/generate.js';
import type { SeedData, SeedRow } from './load.js';
import { describeFilters } from './seed/decoys.js';
import type { Choices } from './seed/layout.js';
import { configuredExpression, readSeedModel, scopeValueSlots } from './seed/model.js';
import { exampleConfigLine, SeedSolver } from './seed/solver.js';
import { Staging } from './seed/staging.js';

/** The approximate size of a corpus. */
export interface Extent {
  readonly rows: number;
  /** The width of a vector. For a sparsevec, it is the number of entries in a row. */
  readonly dimensions: number;
}

/** The rows of one corpus for one query. */
export interface Importer {
  /** Estimates what will be loaded. It must be quick, since it is used to refuse a run that is too large. */
  extent(): Promise<Extent>;
  /** Returns a string that changes whenever the rows do. */
  fingerprint(): Promise<string>;
  /** Returns the rows to load. With a `share` below 1, only that fraction of them is taken, evenly spread. */
  seed(database: Database, share: number): Promise<SeedData>;
}

interface ImportedRecords {
  /** The name of the source, for messages. */
  readonly name: string;
  /** The column of each of a record's cells. The vector's column is not among them. */
  readonly given: readonly Column[];
  /** Reads the records from the start. */
  readonly records: () => AsyncIterable<SeedRow>;
  readonly share: number;
  /** Makes the error for the record with this number, or for the whole source if there is no number. */
  readonly refuse: (number: number | undefined, message: string, help: string) => Error;
}

/** The number of records is unknown until they are read, so generated columns are made to suit this many rows. */
export const ASSUMED_ROWS = 1_000_000;
/** The fractional parts of its multiples spread evenly over 0 to 1, and match no periodic pattern in the rows. */
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

/** Completes the user's records. Missing columns and parent rows get values that pass the statement's filters. */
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
  const solver = new SeedSolver(model);
  checkScopes(solver, refuse);

  const complete = await createRowCompleter(solver, (await firstOf(records()))?.cells ?? []);
  const staging = new Staging(solver);
  async function* rows(): AsyncGenerator<SeedRow> {
    let position = 0;
    for await (const { number, vector, cells } of records()) {
      if (!isInShare(position++, share)) continue;
      yield { number, vector, cells: staging.stageRow(number, await complete(cells), cells) };
    }
  }

  const untested = describeFilters(
    model,
    model.filters.filter((filter) => filter.kind === 'filter' && !solver.isDecidedByUser(filter)),
  );
  return {
    model,
    staging,
    rows: rows(),
    caveats: untested
      ? [`${name} lacks the columns to fail ${untested}, so that filter of ${query.name} starved nothing.`]
      : [],
    rejected: (number, cause) =>
      refuse(
        number,
        `${query.table.name} refused this row: ${cause}`,
        'correct the row, or add the column that it lacks',
      ),
  };
}

/** Whether the row at this position belongs to an evenly spread `share` of the rows. */
export function isInShare(position: number, share: number): boolean {
  return (position * GOLDEN_RATIO) % 1 < share;
}

/**
 * Returns a function that chooses values for the columns that an imported row lacks, and for its parent rows. If no
 * values suit a row, it gets the first row's choices, so that Postgres reports what is wrong when it is inserted.
 */
export async function createRowCompleter(
  solver: SeedSolver,
  firstRow: Readonly<TextRow>,
): Promise<(row: Readonly<TextRow>) => Promise<Choices>> {
  const { given } = solver.model;
  const givenChoices = (row: Readonly<TextRow>) =>
    given.map((slot, index) => [slot, literal(row[index] ?? null)] as const);
  const starts = givenChoices(firstRow).map(
    ([slot, value]) => [slot, [value, ...solver.optionsFor(slot)]] as const,
  );
  const defaults = await solver.addPreferences(await solver.solveFirst(new Map(starts)), []);

  // Only a constraint that reads both imported and generated columns can need other choices from row to row.
  const constrained = solver.tableConstraints.flatMap(({ slots }) => slots);
  const deciding = given.flatMap((slot, index) => (constrained.includes(slot) ? index : []));
  const known = new Map<string, Choices>();
  return async (row) => {
    const id = JSON.stringify(deciding.map((index) => row[index]));
    const choices =
      known.get(id) ??
      (await solver.solveNear(new Map([...defaults, ...givenChoices(row)]), solver.constraints)) ??
      defaults;
    known.set(id, choices);
    return choices;
  };
}

/** Refuses records that lack a scope's column, since generated scopes would be unrelated to the user's vectors. */
function checkScopes(solver: SeedSolver, refuse: ImportedRecords['refuse']): void {
  const { layout, given, query } = solver.model;
  const missing = layout.graph.scopes
    .flatMap((scope) => scopeValueSlots(scope, layout))
    .find((slot) => !given.includes(slot) && !configuredExpression(solver.model, slot));
  if (!missing) return;
  const help = query.table.columns.includes(missing.column)
    ? 'export that column too'
    : `say how that table's rows fall into scopes, as in ${exampleConfigLine(solver.model, missing)}`;
  throw refuse(undefined, `the header lacks ${missing.column.name}, which ${query.name} searches by`, help);
}
