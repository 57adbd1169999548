import { parse as parseArray } from 'postgres-array';
import { unique } from '../collections.js';
import type { Query } from '../query/query.js';
import type { Column } from '../sandbox/catalog.js';
import type { Database } from '../sandbox/database.js';
import { PostgresError } from '../sandbox/protocol.js';
import { isNumber, isTime } from '../sql/constants.js';
import { literal } from '../sql/quote.js';
import { columnsIn, subterms, type Term } from '../sql/term.js';
import { fillerFor } from './filler.js';

const MAX_JSON_WORDS = 8;

/** The literals and fixed parameter values in those conditions that read a column. */
export function valuesNamedFor(column: Column, conditions: readonly Term[], { parameters }: Query): string[] {
  const named = conditions
    .filter((term) => columnsIn(term).some((each) => each.column === column))
    .flatMap(subterms)
    .flatMap((term) => {
      const holder = term.kind === 'parameter' ? parameters[term.number - 1] : term;
      return holder && 'value' in holder && holder.value !== null ? holder.value : [];
    });
  const elements = (value: string) =>
    /^\{[^{:]*\}$/.test(value) ? (parseArray(value) as (string | null)[]) : [];
  return unique(named.flatMap((value) => [value, ...elements(value)]).filter((value) => value !== null));
}

/** Values of a column's type that might meet some conditions, and others that might fail them. */
export async function trialValues(
  database: Database,
  column: Column,
  named: readonly string[],
): Promise<(string | null)[]> {
  const cast = (value: string) => `${literal(value)}::${column.sqlType}`;
  const step = isNumber(column.type) ? '1' : isTime(column.type) ? `interval '2 days'` : undefined;
  const around = (sql: string) => (step ? [`${sql} + ${step}`, `${sql} - ${step}`] : []);
  const expressions = [
    fillerFor(column) ?? [],
    [...named, ...(column.labels ?? []), 'true', 'false', '0'].map(cast),
    named.map(cast).flatMap(around),
    isTime(column.type) ? [...around('current_date'), `current_date + interval '50 years'`] : [],
    column.type.startsWith('json') ? jsonObjects(named.slice(0, MAX_JSON_WORDS)) : [],
    column.type.endsWith('[]') ? named.map((value) => `ARRAY[${literal(value)}]`) : [],
  ].flat();

  const values: (string | null)[] = [];
  for (const expression of expressions) {
    try {
      const { rows } = await database.queryText({
        text: `SELECT (${expression})::${column.sqlType} FROM (SELECT 1 AS n) AS filler`,
      });
      values.push(rows[0]?.[0] ?? null);
    } catch (error) {
      // Most literals in a condition are of some other type.
      if (!(error instanceof PostgresError)) throw error;
    }
  }
  return unique([...values, ...(column.notNull ? [] : [null])]);
}

/** Objects of one key, for each key and value that the conditions might mean. */
function jsonObjects(words: readonly string[]): string[] {
  return words.flatMap((key) => words.map((value) => literal(JSON.stringify({ [key]: value }))));
}
