// What a rewritten statement or a fallback must keep of the original, for its figures to be comparable.
import { count, formatInteger } from '../core/index.js';
import type { Query } from '../postgres/index.js';
import { errorAt, type Source } from '../sql/index.js';
import type { QueryPlan } from './plan.js';
import type { Subject } from './subject.js';

/** A result could otherwise cost less by holding less. */
export function checkColumns(query: Query, source: Source, columns: readonly string[]): void {
  if (source === query.source || !query.keepsColumns) return;
  const lacking = query.whole.steps[0].level.outputs.find(
    ({ name }) => name !== '?column?' && !columns.includes(name),
  );
  if (lacking) {
    throw errorAt(
      source,
      0,
      `this statement does not return ${lacking.name}, as ${query.name} does`,
      'keep the same select list',
    );
  }
}

/** Scores compare sets of rows, so a result could otherwise pass by holding everything. */
export function checkLength(query: Query, source: Source, rows: number): void {
  if (rows > query.limit) {
    const cause = `this statement returned ${count(rows, 'row')}, and ${query.name} returns at most ${formatInteger(query.limit)}`;
    throw errorAt(source, 0, cause, 'keep the same LIMIT');
  }
}

/** An index inside a function that was not followed could be neither seen nor forced. */
export function checkSearchIsVisible({ statement }: Subject, { readsTable, shape }: QueryPlan): void {
  if (readsTable || !/Function Scan|ProjectSet/.test(shape)) return;
  throw errorAt(
    statement.source,
    0,
    'the search inside this function cannot be seen',
    'write the search in the statement itself',
  );
}
