import { range, unique } from '../collections.js';
import type { Query } from '../query/query.js';
import type { Column } from '../sandbox/catalog.js';
import type { Database } from '../sandbox/database.js';
import { PostgresError } from '../sandbox/protocol.js';
import { isNumber } from '../sql/constants.js';
import { identifier } from '../sql/quote.js';
import { filterOf } from '../sql/search.js';
import { columnsIn, parametersIn, subterms, type Term } from '../sql/term.js';
import { isTextual } from './filler.js';
import { checksOf } from './filter-values.js';
import { valuesNamedFor } from './trial-values.js';

/**
 * Up to `wanted` values for a scope column that its type and CHECKs accept. Those that partial
 * indexes name come first, so that the largest scopes are ones which those indexes serve.
 */
export async function scopeValues(
  database: Database,
  query: Query,
  column: Column,
  predicates: readonly Term[],
  wanted: number,
) {
  const checks = checksOf(query).filter(
    ({ term }) => columnsIn(term).length > 0 && columnsIn(term).every((each) => each.column === column),
  );
  const accepted = async (values: readonly string[]) => {
    const name = identifier(column.name);
    const text = `SELECT ${name} FROM (SELECT unnest($1::text[])::${column.sqlType} AS ${name}) AS scope
      WHERE true ${checks.map((check) => `AND (${check.text})`).join(' ')}`;
    try {
      return (await database.queryText({ text, values: [values] })).rows.flatMap(([value]) => value ?? []);
    } catch (error) {
      if (error instanceof PostgresError) return [];
      throw error;
    }
  };
  const each = async (values: readonly string[]) => {
    const kept = [];
    for (const value of values) kept.push(...(await accepted([value])));
    return kept;
  };

  const equalities = predicates.flatMap(subterms).filter((term) => 'operands' in term && term.name === '=');
  const values = unique([
    ...(await each(valuesNamedFor(column, equalities, query))),
    ...(await accepted(invented(column, wanted))),
  ]);
  const listed =
    values.length < wanted
      ? await each(
          valuesNamedFor(
            column,
            checks.map(({ term }) => term),
            query,
          ),
        )
      : [];
  return unique([...values, ...listed]).slice(0, wanted);
}

/** Whether the statement turns this scope's filter off for NULL, as in `$3 IS NULL OR scope = $3`. */
export function isOptional({ search, parameters }: Query, column: Column): boolean {
  const testedForNull = subterms(filterOf(search)).flatMap((term) =>
    term.kind === 'is' && term.name === 'null' ? parametersIn(term) : [],
  );
  return (
    !column.notNull &&
    parameters.some(
      (each, index) =>
        each.kind === 'scope' && each.scope.column === column && testedForNull.includes(index + 1),
    )
  );
}

function invented(column: Column, wanted: number): readonly string[] {
  if (column.labels) return column.labels;
  if (column.type === 'bool') return ['true', 'false'];
  return range(wanted).flatMap((index) => {
    const number = index + 1;
    if (isNumber(column.type)) return String(number);
    if (column.type === 'uuid') return `00000000-0000-4000-8000-${number.toString(16).padStart(12, '0')}`;
    const named = `${column.name}-${number}`;
    if (isTextual(column)) return named.length <= (column.width ?? Infinity) ? named : number.toString(36);
    return [];
  });
}
