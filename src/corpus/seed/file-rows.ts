import { literal } from '../../sql/index.js';
import type { Choices } from './layout.js';
import type { SeedSolver } from './puzzle.js';

type Values = readonly (string | null)[];

/**
 * Returns a function that completes a file's row: it chooses the other columns, and those of the
 * parents. A row that nothing fits gets the usual choices, so that Postgres says what is wrong with it.
 */
export async function createRowCompleter(
  puzzle: SeedSolver,
  firstRow: Values,
): Promise<(row: Values) => Promise<Choices>> {
  const { given } = puzzle.model;
  const valuesOf = (row: Values) => given.map((slot, index) => [slot, literal(row[index] ?? null)] as const);
  const starts = valuesOf(firstRow).map(
    ([slot, value]) => [slot, [value, ...puzzle.optionsOf(slot)]] as const,
  );
  const usual = await puzzle.granting(await puzzle.first(new Map(starts)), []);

  // Only a demand on both the file's columns and others can come out differently from row to row.
  const mixed = puzzle.tableDemands.flatMap(({ slots }) => slots);
  const deciding = given.flatMap((slot, index) => (mixed.includes(slot) ? index : []));
  const known = new Map<string, Choices>();
  return async (row) => {
    const id = JSON.stringify(deciding.map((index) => row[index]));
    const choices =
      known.get(id) ?? (await puzzle.near(new Map([...usual, ...valuesOf(row)]), puzzle.demands)) ?? usual;
    known.set(id, choices);
    return choices;
  };
}
