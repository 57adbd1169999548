// The rows that a statement asks for, in a normal form: the tables that it reads, and conditions on
// their rows. Aliases, CTEs, fences and each LIMIT that goes by distance leave no trace in it.
import { at, uniqueBy } from '../core/index.js';
import { foldCasts } from './condition.js';
import { printTerm } from './print.js';
import type { Conjunct } from './search.js';
import {
  columnsIn,
  compound,
  conjunctsIn,
  equatedBy,
  mapTerm,
  opaque,
  sameColumn,
  subterms,
  withoutCasts,
  type ColumnTerm,
  type TableUse,
  type Term,
} from './term.js';

/** One mention of a table, or of something that is compared only as a whole, such as a grouped subquery. */
export interface RowSource {
  readonly use: TableUse;
  /** Equal for members that can stand for each other. */
  readonly identity: string;
  /** How a finding names it. */
  readonly text: string;
  /** Whether each of its matches gives a row, as in a join and not in EXISTS. */
  readonly isJoined: boolean;
}

/** An opaque term in it is named by all that decides its value, so two with one name are the same. */
export interface NormalForm {
  readonly members: RowSource[];
  readonly conditions: Conjunct[];
  /** The columns whose distance it sorts by, as `table.column`. */
  readonly sortedBy: string[];
}

const LOCAL_COLUMN = /^local (\d+) /;

export function emptySelection(): NormalForm {
  return { members: [], conditions: [], sortedBy: [] };
}

export function include(whole: NormalForm, part: NormalForm): void {
  whole.members.push(...part.members);
  whole.conditions.push(...part.conditions);
  whole.sortedBy.push(...part.sortedBy);
}

/** Where a function was written out, its variables stand in the text as casts, and the printed term reads better. */
export function addCondition(into: NormalForm, condition: Term, written?: string): void {
  const own = written?.includes('CAST(') ? undefined : written;
  for (const term of conjunctsIn(condition)) {
    into.conditions.push({
      term,
      text: own ?? describeCondition(term) ?? written ?? 'a condition of a join or subquery',
    });
  }
}

/** Adds a member that is compared as a whole, and returns the term for its row. */
export function addWhole(into: NormalForm, definition: Term, text: string): Term {
  const column = { name: '*', type: 'record', notNull: false };
  const use = { table: { name: '', columns: [column] }, node: {} };
  const row: Term = { kind: 'column', use, column };
  into.members.push({ use, identity: outline(definition), text, isJoined: false });
  into.conditions.push({ term: opaque('is a row of', row, definition), text });
  return row;
}

export function columnName({ use, column }: ColumnTerm): string {
  return `${use.table.name}.${column.name}`;
}

/** A search never owes a row that has no vector, so asking for one changes nothing. */
export function withoutVectorTests({ conditions, sortedBy }: NormalForm): Conjunct[] {
  return conditions.filter(({ term }) => {
    const tested = term.kind === 'is' && term.name === 'not null' && withoutCasts(at(term.operands, 0));
    return !(tested && tested.kind === 'column' && sortedBy.includes(columnName(tested)));
  });
}

/**
 * A subquery as one term, in which its own columns have names that do not depend on their aliases.
 * `localize` gives any other term over those columns the same names.
 */
export function enclose(selection: NormalForm): { rows: Term; localize: (term: Term) => Term } {
  const conditions = withoutVectorTests(selection).map(({ term }) => term);
  const members = selection.members.toSorted((a, b) => order(a.identity, b.identity));
  // The names are numbered above those of the subqueries inside, so that none is taken for another.
  const level = conditions
    .flatMap(subterms)
    .reduce((most, term) => Math.max(most, Number(LOCAL_COLUMN.exec(nameOf(term))?.[1] ?? 0)), 0);
  const localize = (term: Term) =>
    mapTerm(term, (each) => {
      const index = members.findIndex(({ use }) => each.kind === 'column' && use === each.use);
      if (each.kind !== 'column' || index < 0) return undefined;
      const name = `local ${level + 1} ${index} ${each.column.name}${each.column.isAltered ? ' altered' : ''}`;
      return compound('cast', each.column.type, compound('opaque', name));
    });
  const terms = conditions.map(localize).map((term) => {
    const sides = equatedBy(term);
    return sides.length === 2 ? compound('operator', '=', ...inOrder(sides)) : term;
  });
  const from = members.map(({ identity, isJoined }) => [identity, isJoined]);
  return { rows: compound('opaque', `rows of ${JSON.stringify(from)}`, ...inOrder(terms)), localize };
}

/** Two mentions of one table that are joined on its whole key are one row, as in a shortlist that is joined back. */
export function mergeSelfJoins(selection: NormalForm, keep: TableUse | undefined): NormalForm {
  const { members, conditions } = selection;
  const isEquated = (name: string, uses: readonly TableUse[]) =>
    conditions.some(({ term }) =>
      uses.every((use) =>
        equatedBy(term).some(
          (side) => side.kind === 'column' && side.use === use && side.column.name === name,
        ),
      ),
    );
  for (const kept of members) {
    const twin = members.find(
      ({ use, identity }) =>
        use !== kept.use &&
        use !== keep &&
        identity === kept.identity &&
        use.table.key?.every((name) => isEquated(name, [use, kept.use])),
    );
    if (!twin) continue;
    const moved = conditions.map(({ text, term }) => ({
      text,
      term: mapTerm(term, (each) =>
        each.kind === 'column' && each.use === twin.use ? { ...each, use: kept.use } : undefined,
      ),
    }));
    const merged = {
      ...selection,
      members: members
        .filter((each) => each !== twin)
        .map((each) => (each === kept ? { ...kept, isJoined: kept.isJoined || twin.isJoined } : each)),
      conditions: moved.filter(({ term }) => !isAlwaysTrue(term)),
    };
    return mergeSelfJoins(merged, keep);
  }
  return selection;
}

/** A term's form without its casts. It orders terms, and finds those that may be equal. */
export function outline(term: Term): string {
  if (term.kind === 'column') return columnName(term);
  if (term.kind === 'parameter') return `$${term.number}`;
  if (term.kind === 'constant') return JSON.stringify(term.value);
  const operands = term.operands.map(outline).join();
  return term.kind === 'cast' ? operands : `${term.kind} ${term.name}(${operands})`;
}

/** A condition as a finding shows it. Undefined if a part of it cannot be printed. */
export function describeCondition(term: Term): string | undefined {
  const plain = mapTerm(foldCasts(term), (each) =>
    withoutCasts(each).kind === 'parameter' ? withoutCasts(each) : undefined,
  );
  const tables = uniqueBy(columnsIn(plain), ({ use }) => use);
  const sql = printTerm(plain, { qualified: tables.length > 1 });
  return sql && term.kind === 'or' ? `(${sql})` : sql;
}

function isAlwaysTrue(term: Term): boolean {
  const [left, right] = equatedBy(term);
  return left?.kind === 'column' && left.column.notNull && right !== undefined && sameColumn(left, right);
}

function inOrder(terms: readonly Term[]): Term[] {
  return terms
    .map((term) => ({ term, key: outline(term) }))
    .sort((a, b) => order(a.key, b.key))
    .map(({ term }) => term);
}

function order(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}

function nameOf(term: Term): string {
  return term.kind === 'opaque' ? term.name : '';
}
