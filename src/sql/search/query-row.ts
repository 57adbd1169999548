// Analyses a search whose query vector is read from a table, as "more like this" does. The row that holds that vector
// is the query row.
import { findNodes } from '../syntax/parse.js';
import {
  columnsIn,
  conjunctsIn,
  equatedBy,
  isVectorColumn,
  parametersIn,
  withoutCasts,
  type ColumnShape,
  type ColumnTerm,
  type Term,
} from '../terms/term.js';
import { QueryLevel } from './query-level.js';
import { findVectorScan, tableFilter, type Search } from './search.js';

export interface QueryRow {
  /** The column that the query vector is read from. */
  readonly vector: ColumnTerm;
  /** The parameters that pick the row, by number, each with the column that it must equal. */
  readonly parameters: ReadonlyMap<number, ColumnShape>;
  /** The other conditions on that row alone. */
  readonly conditions: readonly Term[];
}

export function findQueryRow(search: Search): QueryRow | undefined {
  const { distance } = findVectorScan(search);
  const vector = (distance ? columnsIn(distance.query) : []).find(
    ({ use, column }) => isVectorColumn(column) && use.node !== search.column.use.node,
  );
  if (!vector) return undefined;
  const { table, node } = vector.use;
  const conditions = findNodes(search.script.statements, 'SelectStmt')
    .map((select) => QueryLevel.of(select, (_, name) => (name === table.name ? table : undefined)))
    .flatMap((level) =>
      [level.select.whereClause, ...level.joinConditions].flatMap((each) => conjunctsIn(level.term(each))),
    )
    .filter((term) => columnsIn(term).length > 0 && columnsIn(term).every(({ use }) => use.node === node));

  // A parameter that the searched rows must equal too is a scope.
  const scopes = conjunctsIn(tableFilter(search))
    .flatMap(readPick)
    .flatMap(([number, { use }]) => (use.node === node ? [] : number));
  const parameters = new Map(
    conditions
      .flatMap(readPick)
      .flatMap(([number, { column }]) => (scopes.includes(number) ? [] : [[number, column] as const])),
  );
  return {
    vector,
    parameters,
    conditions: conditions.filter((term) => !parametersIn(term).some((number) => parameters.has(number))),
  };
}

/** Whether a term reads the query row, or a parameter that picks it. */
export function readsQueryRow(term: Term, row: QueryRow | undefined): boolean {
  if (!row) return false;
  return (
    columnsIn(term).some(({ use }) => use.node === row.vector.use.node) ||
    parametersIn(term).some((number) => row.parameters.has(number))
  );
}

/** Finds the searched table's columns that must equal something of the query row, as its tenant often must. */
export function findSharedColumns(search: Search, row: QueryRow | undefined): ColumnShape[] {
  return conjunctsIn(tableFilter(search))
    .map(equatedBy)
    .filter((sides) => sides.some((side) => readsQueryRow(side, row)))
    .flat()
    .flatMap((side) => (side.kind === 'column' && side.use === search.column.use ? side.column : []));
}

/** Reads a condition such as `id = $1`, `id = ANY ($1)` or `id IN ($1, $2)`. */
function readPick(term: Term): [number, ColumnTerm][] {
  const operands = 'operands' in term && term.name === '=' ? term.operands.map(withoutCasts) : [];
  const [column, other] = operands.filter((each) => each.kind === 'column');
  if (!column || other) return [];
  return operands.flatMap((each): [number, ColumnTerm][] =>
    each.kind === 'parameter' ? [[each.number, column]] : [],
  );
}
