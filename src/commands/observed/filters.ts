// Reads what a statement's conditions do with one of its parameters.
import { at } from '../../core/index.js';
import type { BoundQuery } from '../../postgres/index.js';
import {
  columnsIn,
  filtersOnParameter,
  findNodes,
  isNumericType,
  isTimeType,
  literal,
  parametersIn,
  printName,
  subterms,
  tryParseJson,
  withoutCasts,
  type Term,
} from '../../sql/index.js';
import { dummyValue, NIL_UUID } from '../init/draft-queries.js';

/** A parameter that is only a column of a subquery or of VALUES, and that no condition reads, decides nothing. */
export function mayFilter({ search, conditions }: BoundQuery, number: number): boolean {
  const { statements } = search.script;
  const countUses = (tree: unknown) =>
    findNodes(tree, 'ParamRef').filter((each) => each.number === number).length;
  const columns = findNodes(statements, 'SelectStmt').flatMap(({ targetList = [], valuesLists = [] }) => [
    ...targetList.map((item) => ('ResTarget' in item ? item.ResTarget.val : undefined)),
    ...valuesLists.flatMap((row) => ('List' in row ? (row.List.items ?? []) : [])),
  ]);
  const isOnlyColumn =
    countUses(columns.filter((node) => node && 'ParamRef' in node)) === countUses(statements) &&
    countUses(findNodes(statements, 'SubLink')) === 0 &&
    !conditions.some(({ term }) => parametersIn(term).includes(number));
  return !isOnlyColumn && filtersOnParameter(search, number);
}

/** For `metadata @> $2` with a logged object, returns the scope that is made of that object's keys. */
export function findContainedScope(
  { conditions, search }: BoundQuery,
  number: number,
  logged: string | null | undefined,
) {
  const [column] = conditions
    .flatMap(({ term }) => subterms(term))
    .filter(
      (term) => term.kind === 'operator' && term.name === '@>' && isParameter(at(term.operands, 1), number),
    )
    .flatMap(columnsIn)
    .filter(({ use, column }) => use === search.column.use && column.type === 'jsonb');
  const json = tryParseJson(logged ?? undefined);
  const entries =
    typeof json === 'object' && json !== null && !Array.isArray(json) ? Object.entries(json) : [];
  if (!column || entries.length === 0 || entries.some(([, value]) => typeof value === 'object')) {
    return undefined;
  }
  const pairs = entries.map(
    ([key]) => `${literal(key)}, ${printName(column.column.name)} -> ${literal(key)}`,
  );
  return `jsonb_build_object(${pairs.join(', ')})`;
}

/** Returns a value with which a condition such as `created_at > $3` or `id <> $3` keeps about every row. */
export function loosestValue(bound: BoundQuery, number: number, type: string): string | undefined {
  const term = findOnlyUse(bound, number);
  if (term?.kind === 'or') return 'true';
  if (excludesValues(bound, number)) {
    return type.endsWith('[]') ? '{}' : (dummyValue(type) ?? NIL_UUID);
  }
  if (type === 'interval') return term && isAgeLimit(bound, term) ? '1000 years' : undefined;
  const side = findRangeSide(bound, number, type);
  const bytes = type.startsWith('int') ? Math.min(4, Number(type.slice(3))) : undefined;
  return side && (side === 'low' ? '-' : '') + (bytes ? String(2 ** (8 * bytes - 1) - 1) : 'infinity');
}

/** Whether a parameter only names rows to leave out, as in `id <> $3`, `id <> ALL ($3)` or `NOT (id = $3)`. */
export function excludesValues(bound: BoundQuery, number: number): boolean {
  const term = findOnlyUse(bound, number);
  const negations = bound.conditions
    .flatMap((each) => subterms(each.term))
    .filter(({ kind }) => kind === 'not');
  const isNegated = term !== undefined && negations.flatMap(subterms).includes(term);
  return term?.name === (isNegated ? '=' : '<>');
}

/** Says which end of a range of numbers or times a parameter is, if it is one. */
export function findRangeSide(bound: BoundQuery, number: number, type: string): 'low' | 'high' | undefined {
  const term = findOnlyUse(bound, number);
  if (term?.kind !== 'operator' || !/^[<>]=?$/.test(term.name)) return undefined;
  if (!isNumericType(type) && !isTimeType(type)) return undefined;
  return term.name.startsWith('>') === isParameter(at(term.operands, 1), number) ? 'low' : 'high';
}

/** Finds the term that has a parameter as an operand, if there is just one. */
function findOnlyUse({ conditions }: BoundQuery, number: number) {
  const [term, other] = conditions
    .flatMap(({ term }) => subterms(term))
    .filter((each) => 'operands' in each)
    .filter(({ kind, operands }) => kind !== 'cast' && operands.some((each) => isParameter(each, number)));
  return other ? undefined : term;
}

/** Whether a term is the subtraction in `created_at > now() - $3`. */
function isAgeLimit({ conditions }: BoundQuery, term: Term): boolean {
  if (term.kind !== 'operator' || term.name !== '-' || columnsIn(term).length > 0) return false;
  return conditions.some(({ term: outer }) => {
    const side = outer.kind === 'operator' ? { '>': 1, '<': 0 }[outer.name.replace(/=$/, '')] : undefined;
    return side !== undefined && 'operands' in outer && withoutCasts(at(outer.operands, side)) === term;
  });
}

/** Whether an ordinary index could serve a parameter's filter, so that a narrow value may lead to an exact plan. */
export function isIndexed({ conditions, catalog, table }: BoundQuery, number: number): boolean {
  const filtered = conditions
    .filter(
      ({ term }) => term.kind === 'operator' && term.name !== '<>' && parametersIn(term).includes(number),
    )
    .flatMap(({ term }) => columnsIn(term).map(({ column }) => column.name));
  return catalog.indexes.some(
    (index) =>
      index.table === table.oid && !index.isVector && index.columns.some((name) => filtered.includes(name)),
  );
}

function isParameter(term: Term, number: number): boolean {
  const inner = withoutCasts(term);
  return inner.kind === 'parameter' && inner.number === number;
}
