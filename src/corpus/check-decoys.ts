import { count, formatInteger, SelfCheckError } from '../core/index.js';
import { describeScope } from '../postgres/index.js';
import type { SeedData } from './load.js';
import { USE_AN_SQL_CORPUS } from './seed/settled.js';
import { describeFilters } from './seed/untested.js';
import type { Workload } from './slices.js';

/**
 * Decoys are chosen from a reading of the statement, and the statement itself has the last word.
 * Returns a caveat if it lets some of them through, and refuses the corpus if it lets all through.
 */
export function checkDecoys(
  corpus: string,
  { plannedRows, model }: SeedData,
  workload: Workload,
  rowsBefore: number,
): string[] {
  const { query, slices, rows } = workload;
  if (!plannedRows) return [];
  const probes = slices.flatMap((slice) => slice.probes);
  const leaky = probes.find(({ scope, truth }) => truth.eligible.size > plannedRows(scope) + rowsBefore);
  if (!leaky) return [];

  if (probes.every(({ truth }) => truth.eligible.size >= rows - rowsBefore)) {
    throw model.refuse('the rows that were made to fail its filters meet them after all', USE_AN_SQL_CORPUS);
  }
  const where = query.scopes.length > 0 ? ` for ${describeScope(query, leaky.scope)}` : '';
  return [
    `${query.name} lets ${count(leaky.truth.eligible.size, 'row')} of ${corpus} through${where}, where ${formatInteger(plannedRows(leaky.scope))} were meant to pass, so that corpus is milder than intended.`,
  ];
}

/** Where no row is eligible, a condition that seeding could not follow is the likely cause. */
export function blameUnfollowed({ model }: SeedData): (error: unknown) => never {
  return (error) => {
    const unfollowed = describeFilters(model, []);
    const isEmpty = error instanceof SelfCheckError && error.message.includes('true-answers');
    throw isEmpty && unfollowed
      ? model.refuse(`no row could be made to meet ${unfollowed}`, USE_AN_SQL_CORPUS)
      : error;
  };
}
