import { at, unique } from '../collections.js';
import type { Query } from '../query/query.js';
import { bind, enter } from '../query/session.js';
import { blame } from '../sandbox/blame.js';
import type { Column } from '../sandbox/catalog.js';
import type { Database } from '../sandbox/database.js';
import { readConjuncts } from '../sql/proof.js';
import { identifier, literal } from '../sql/quote.js';
import { filterOffset, tableStep, type Conjunct } from '../sql/search.js';
import { errorAt } from '../sql/source.js';
import { columnsIn, parametersIn } from '../sql/term.js';
import { trialValues, valuesNamedFor } from './trial-values.js';

type Values = ReadonlyMap<Column, string | null>;

/** Values for the columns that a statement's fixed filters and the table's CHECKs read. */
export interface FilterValues {
  readonly columns: readonly Column[];
  /** Meets them all. */
  readonly passing: Values;
  /** Each meets every CHECK and fails one filter. */
  readonly failing: readonly Values[];
  /** The filters that were solved, and of all the statement's, those that no row will be seen to fail. */
  readonly solved: readonly Conjunct[];
  readonly unfailed: readonly Conjunct[];
}

/** Conditions that share columns, and so must be met together. */
interface Puzzle {
  readonly columns: readonly Column[];
  readonly filters: readonly Conjunct[];
  readonly checks: readonly Conjunct[];
}

export const USE_AN_SQL_CORPUS =
  'seed the table yourself, with a corpus such as own: { kind: sql, file: seed.sql }';
const MAX_COMBINATIONS = 200_000;

/**
 * Finds values by trial: Postgres evaluates the conditions over a few likely values for each column,
 * so no operator has to be understood here. Conditions on the `given` columns are left alone.
 */
export async function solveFilters(
  database: Database,
  query: Query,
  given: readonly Column[],
): Promise<FilterValues> {
  const reads = ({ term }: Conjunct, columns: readonly Column[]) =>
    columnsIn(term).some(({ column }) => columns.includes(column as Column));
  const varied = [query.column, ...given];
  // One value for every row would break a unique index, so such a column keeps its default or filler.
  const distinct = query.table.unique
    .map((names) =>
      query.table.columns.filter((column) => names.includes(column.name) && !given.includes(column)),
    )
    .flatMap((columns) => (columns.length === 1 ? columns : []));
  const isOpen = (conjunct: Conjunct) =>
    reads(conjunct, query.table.columns) &&
    !reads(conjunct, [...varied, ...distinct, ...query.table.columns.filter(({ generated }) => generated)]) &&
    parametersIn(conjunct.term).every((number) => query.parameters[number - 1]?.kind === 'value');
  const solved = query.conditions.filter(isOpen);

  const passing = new Map<Column, string | null>();
  const failures = new Map<Conjunct, Values>();
  for (const puzzle of puzzlesOf(solved, checksOf(query).filter(isOpen))) {
    const solution = await solve(database, query, puzzle);
    for (const [column, value] of solution.passing) passing.set(column, value);
    for (const [filter, values] of solution.failures) failures.set(filter, values);
  }
  const readsRow = (conjunct: Conjunct) =>
    conjunct.term.kind === 'opaque' || reads(conjunct, query.table.columns);
  return {
    columns: [...passing.keys()],
    passing,
    failing: [...failures.values()].map((change) => new Map([...passing, ...change])),
    solved,
    unfailed: query.conditions.filter(
      (each) => readsRow(each) && !reads(each, varied) && !failures.has(each),
    ),
  };
}

export function checksOf({ table, search }: Query): Conjunct[] {
  return table.checks.flatMap((check) => readConjuncts(check, search.column.use));
}

function puzzlesOf(filters: readonly Conjunct[], checks: readonly Conjunct[]): Puzzle[] {
  const columnsOf = ({ term }: Conjunct) => columnsIn(term).map(({ column }) => column as Column);
  let groups: Column[][] = [];
  for (const columns of [...filters, ...checks].map(columnsOf)) {
    const touched = groups.filter((group) => group.some((column) => columns.includes(column)));
    groups = [...groups.filter((group) => !touched.includes(group)), unique([...touched.flat(), ...columns])];
  }
  return groups.map((columns) => {
    const belongs = (conjunct: Conjunct) => columns.includes(at(columnsOf(conjunct), 0));
    return { columns, filters: filters.filter(belongs), checks: checks.filter(belongs) };
  });
}

async function solve(database: Database, query: Query, { columns, filters, checks }: Puzzle) {
  const terms = [...filters, ...checks].map(({ term }) => term);
  const pools = [];
  for (const column of columns) {
    const values = await trialValues(database, column, valuesNamedFor(column, terms, query));
    const name = identifier(column.name);
    pools.push(
      `(SELECT unnest(ARRAY[${values.map(literal).join(', ')}]::text[])::${column.sqlType} AS ${name}) AS ${name}`,
    );
  }

  // For each pattern of filters met and failed, the first combination that shows it.
  const outcome = `concat(''${filters.map(({ text }) => `, ((${text}) IS TRUE)::int`).join('')})`;
  const text = `SELECT DISTINCT ON (1) ${outcome}, ${columns.map(({ name }) => identifier(name)).join(', ')}
    FROM (SELECT *, row_number() OVER () AS advisor_order FROM ${pools.join(', ')} LIMIT ${MAX_COMBINATIONS})
      AS ${identifier(tableStep(query.search).through.alias)}
    WHERE true ${checks.map((check) => `AND (${check.text}) IS NOT FALSE`).join(' ')}
    ORDER BY 1, advisor_order`;
  const { rows } = await database
    .tentatively(
      () => database.queryText({ text, ...bind(query, { vector: null, scope: {} }) }),
      enter({ settings: query.session.settings }, {}),
    )
    .catch(blame(query.source, USE_AN_SQL_CORPUS, null));
  const valuesFor = (pattern: string): Values[] =>
    rows
      .filter((row) => row[0] === pattern)
      .map((row) => new Map(columns.map((column, index) => [column, row[index + 1] ?? null])));

  const allMet = '1'.repeat(filters.length);
  const [passing] = valuesFor(allMet);
  if (!passing) {
    const conditions = [...filters, ...checks].map((each) => each.text).join(' AND ');
    throw errorAt(
      query.source,
      filterOffset(query.search),
      `no generated row could be made to meet ${conditions}`,
      USE_AN_SQL_CORPUS,
    );
  }
  const failures = filters.flatMap((filter, index) =>
    valuesFor(`${allMet.slice(0, index)}0${allMet.slice(index + 1)}`).map(
      (values) => [filter, values] as const,
    ),
  );
  return { passing, failures };
}
