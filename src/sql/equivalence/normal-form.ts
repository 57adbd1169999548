// The normal form of a SELECT is the tables that it reads and the conditions on their rows. Aliases, CTEs,
// optimization fences and any LIMIT that goes by distance leave no trace in it, so two statements that ask
// for the same rows in different words can be compared.
import { at, uniqueBy } from '../../core/index.js';
import { foldCasts } from '../proof/condition.js';
import { printTerm } from '../terms/print.js';
import type { Conjunct } from '../terms/read-term.js';
import {
  columnsIn,
  compound,
  conjunctsIn,
  equatedBy,
  mapColumns,
  mapTerm,
  opaque,
  qualifiedColumnName,
  sameColumn,
  subterms,
  withoutCasts,
  type ColumnTerm,
  type TableUse,
  type Term,
} from '../terms/term.js';

/** In a normal form, two opaque terms are equal if their names and their operands are. */
export interface NormalForm {
  readonly members: RowSource[];
  readonly conditions: Conjunct[];
  /** The columns whose distance the SELECT sorts by, each as `table.column`. */
  readonly sortedBy: string[];
}

/** One occurrence of a table, or of something that is only compared whole, such as a grouped subquery. */
export interface RowSource {
  readonly use: TableUse;
  /** Two sources with the same identity can stand for each other. */
  readonly identity: string;
  /** What a finding calls the source. */
  readonly text: string;
  /** True if each matching row gives a result row, as in a join. It is false inside EXISTS and IN. */
  readonly isJoined: boolean;
}

const LOCAL_COLUMN = /^local (\d+) /;

export function emptyForm(): NormalForm {
  return { members: [], conditions: [], sortedBy: [] };
}

export function addForm(into: NormalForm, part: NormalForm): void {
  into.members.push(...part.members);
  into.conditions.push(...part.conditions);
  into.sortedBy.push(...part.sortedBy);
}

/** Adds each conjunct of a condition. `written` is the user's text for it, which findings quote. */
export function addCondition(into: NormalForm, condition: Term, written?: string): void {
  // The variables of an inlined function appear in the text as casts, and then the printed term reads better.
  const preferred = written?.includes('CAST(') ? undefined : written;
  for (const term of conjunctsIn(condition)) {
    const text = preferred ?? describeCondition(term) ?? written ?? 'a condition of a join or subquery';
    into.conditions.push({ term, text });
  }
}

/** Adds a source that is compared as a whole, by its definition. Returns a term that stands for its row. */
export function addOpaqueSource(into: NormalForm, definition: Term, text: string): Term {
  const column = { name: '*', type: 'record', notNull: false };
  const use = { table: { name: '', columns: [column] }, node: {} };
  const row: Term = { kind: 'column', use, column };
  into.members.push({ use, identity: termKey(definition), text, isJoined: false });
  into.conditions.push({ term: opaque('is a row of', row, definition), text });
  return row;
}

/** Drops IS NOT NULL on a searched vector. A row without a vector is never in the true answer anyway. */
export function withoutVectorTests({ conditions, sortedBy }: NormalForm): Conjunct[] {
  return conditions.filter(({ term }) => {
    const tested = term.kind === 'is' && term.name === 'not null' && withoutCasts(at(term.operands, 0));
    return !(tested && tested.kind === 'column' && sortedBy.includes(qualifiedColumnName(tested)));
  });
}

/**
 * Turns the normal form of a subquery into one term, `rows`. In it, the subquery's own columns have names
 * that do not depend on their aliases. `localize` gives the same names to those columns in any other term.
 */
export function formToTerm(form: NormalForm): { rows: Term; localize: (term: Term) => Term } {
  const conditions = withoutVectorTests(form).map(({ term }) => term);
  const members = form.members.toSorted((a, b) => compareKeys(a.identity, b.identity));
  // The names carry a depth that is greater than that of any subquery inside, so that they cannot collide.
  const depth = 1 + conditions.flatMap(subterms).reduce((most, term) => Math.max(most, localDepth(term)), 0);
  const localize = (term: Term) =>
    mapColumns(term, ({ use, column }) => {
      const index = members.findIndex((member) => member.use === use);
      const name = `local ${depth} ${index} ${column.name}${column.isAltered ? ' altered' : ''}`;
      return index < 0 ? undefined : compound('cast', column.type, opaque(name));
    });
  const terms = conditions.map(localize).map((term) => {
    const sides = equatedBy(term);
    return sides.length === 2 ? compound('operator', '=', ...sortTerms(sides)) : term;
  });
  const from = members.map(({ identity, isJoined }) => [identity, isJoined]);
  return { rows: opaque(`rows of ${JSON.stringify(from)}`, ...sortTerms(terms)), localize };
}

/**
 * Merges occurrences of one table that are joined on its whole key, since they are always the same row.
 * A shortlist that is joined back to its table has this shape. `keep` is never merged away.
 */
export function mergeSelfJoins(form: NormalForm, keep: TableUse | undefined): NormalForm {
  const { members, conditions } = form;
  const isEquated = (name: string, uses: readonly TableUse[]) =>
    conditions.some(({ term }) => {
      const columns = equatedBy(term).filter((side) => side.kind === 'column');
      return uses.every((use) => columns.some((side) => side.use === use && side.column.name === name));
    });
  for (const kept of members) {
    const duplicate = members.find(
      ({ use, identity }) =>
        use !== kept.use &&
        use !== keep &&
        identity === kept.identity &&
        use.table.key?.every((name) => isEquated(name, [use, kept.use])),
    );
    if (!duplicate) continue;
    const toKept = (column: ColumnTerm) =>
      column.use === duplicate.use ? { ...column, use: kept.use } : undefined;
    const moved = conditions.map(({ text, term }) => ({ text, term: mapColumns(term, toKept) }));
    const remaining = members
      .filter((each) => each !== duplicate)
      .map((each) => (each === kept ? { ...kept, isJoined: kept.isJoined || duplicate.isJoined } : each));
    const needed = moved.filter(({ term }) => !isAlwaysTrue(term));
    return mergeSelfJoins({ ...form, members: remaining, conditions: needed }, keep);
  }
  return form;
}

/** Prints a condition for a finding, or returns undefined if a part of it cannot be printed. */
function describeCondition(term: Term): string | undefined {
  const plain = mapTerm(foldCasts(term), (each) =>
    withoutCasts(each).kind === 'parameter' ? withoutCasts(each) : undefined,
  );
  const tables = uniqueBy(columnsIn(plain), ({ use }) => use);
  const sql = printTerm(plain, { qualified: tables.length > 1 });
  return sql && term.kind === 'or' ? `(${sql})` : sql;
}

/** Whether a term is `x = x` on a NOT NULL column. */
function isAlwaysTrue(term: Term): boolean {
  const [left, right] = equatedBy(term);
  return left?.kind === 'column' && left.column.notNull && right !== undefined && sameColumn(left, right);
}

/** A term's structure as text, without casts. It is used to sort terms and to find those that may be equal. */
function termKey(term: Term): string {
  if (term.kind === 'column') return qualifiedColumnName(term);
  if (term.kind === 'parameter') return `$${term.number}`;
  if (term.kind === 'constant') return JSON.stringify(term.value);
  const operands = term.operands.map(termKey).join();
  return term.kind === 'cast' ? operands : `${term.kind} ${term.name}(${operands})`;
}

function sortTerms(terms: readonly Term[]): Term[] {
  return terms
    .map((term) => ({ term, key: termKey(term) }))
    .sort((a, b) => compareKeys(a.key, b.key))
    .map(({ term }) => term);
}

function compareKeys(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}

function localDepth(term: Term): number {
  return term.kind === 'opaque' ? Number(LOCAL_COLUMN.exec(term.name)?.[1] ?? 0) : 0;
}
