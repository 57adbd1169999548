// Imports the user's own rows. This is the part that a file and a live database have in common.
import type { Database, TextRow } from '../postgres/index.js';
import { literal } from '../sql/index.js';
import type { SeedData } from './load.js';
import type { Choices } from './seed/layout.js';
import type { SeedSolver } from './seed/solver.js';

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

/** The fractional parts of its multiples spread evenly over 0 to 1, and match no periodic pattern in the rows. */
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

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
