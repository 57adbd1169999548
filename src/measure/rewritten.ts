// What a rewritten statement or a fallback must keep of the original, for its figures to be comparable.
import type { BoundQuery, Query } from '../query/query.js';
import { prove, readConjuncts } from '../sql/proof.js';
import { conjunctsOf, filterOf, type Conjunct } from '../sql/search.js';
import { errorAt, type Source } from '../sql/source.js';
import { columnsIn, compound, sameColumn } from '../sql/term.js';
import { count, integer } from '../words.js';
import type { Plan } from './plan.js';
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
    const cause = `this statement returned ${count(rows, 'row')}, and ${query.name} returns at most ${integer(query.limit)}`;
    throw errorAt(source, 0, cause, 'keep the same LIMIT');
  }
}

/** An index inside a function that was not followed could be neither seen nor forced. */
export function checkSearchIsVisible({ statement }: Subject, { readsTable, shape }: Plan): void {
  if (readsTable || !/Function Scan|ProjectSet/.test(shape)) return;
  throw errorAt(
    statement.source,
    0,
    'the search inside this function cannot be seen',
    'write the search in the statement itself',
  );
}

/** The conditions of a rewritten statement that do not follow from the original's. */
export function addedConditionsOf({ query, statement }: Subject<BoundQuery>): string[] {
  const search = (query.channel && statement.channel?.search) ?? statement.whole;
  if (!search || statement.whole?.script.source.text === query.whole.script.source.text) return [];
  const { use } = query.search.column;
  const wording = (text: string) => text.replace(/\s+/g, ' ').toLowerCase();
  const added = conjunctsOf(search)
    .filter(({ term }) => columnsIn(term).every((each) => each.use === search.column.use))
    .filter(({ text }) => !query.conditions.some((each) => wording(each.text) === wording(text)))
    .flatMap(({ text }) => readConjuncts(text, use));

  const given = [filterOf(query.search), ...query.conditions.map(({ term }) => term)];
  const filter = compound('and', '', ...given);
  // A row with no vector is never owed, so asking for one loses nothing.
  const asksForVector = ({ term }: Conjunct) =>
    term.kind === 'is' &&
    term.name === 'not null' &&
    term.operands.some((each) => sameColumn(each, query.search.column));
  const follows = (each: Conjunct) =>
    prove(filter, [each], { fixed: new Map(), free: new Map() }).implied === 'always';
  return added.filter((each) => !asksForVector(each) && !follows(each)).map(({ text }) => text);
}
