// Turns a query vector and a scope into the parameter values for one run of a statement.
import { findVectorScan, isNumericType, literal, subterms } from '../../sql/index.js';
import { readSampleValue } from '../catalog/tables.js';
import type { Session } from '../session.js';
import type { BoundQuery, Scope } from './query.js';
import { setupSql } from './settings.js';

/** What varies from one run of a statement to the next. */
export interface StatementInput {
  /** The query vector, in pgvector's text form. */
  readonly vector: string | null;
  readonly scope: Scope;
  /** The values that pick the row which the query vector is read from, by column. */
  readonly row?: Readonly<Record<string, string | null>>;
}

/** Returns the parameters of one run. They come with their types, so an edited statement need not use them all. */
export function bindParameters(
  { parameters }: BoundQuery,
  { vector, scope, row }: StatementInput,
): { types: number[]; values: (string | null)[] } {
  const values = parameters.map((parameter) => {
    if (parameter.kind === 'value') return parameter.value;
    if (parameter.kind === 'vector') return vector && convertVector(parameter.type, vector);
    const isArray = parameter.type.endsWith('[]');
    const value =
      parameter.kind === 'row'
        ? (row?.[parameter.column] ?? parameter.example)
        : (scope[parameter.scope.sql] ?? null);
    // An expression's type is not known, so its value is taken to be an array if it looks like one.
    const column = parameter.kind === 'scope' ? parameter.scope.column : undefined;
    const holdsArray = column ? column.type.endsWith('[]') : value?.startsWith('{');
    return isArray && value !== null && !holdsArray ? arrayLiteral([value]) : value;
  });
  return { types: parameters.map(({ typeOid }) => typeOid), values };
}

/** For a run as a prepared statement, returns the PREPARE to put before the statement's text, and the EXECUTE. */
export function prepareAndExecuteSql(
  name: string,
  query: BoundQuery,
  input: StatementInput,
): { prefix: string; call: string } {
  const listed = (items: readonly string[]) => (items.length > 0 ? ` (${items.join(', ')})` : '');
  return {
    prefix: `PREPARE ${name}${listed(query.parameters.map(({ sqlType }) => sqlType))} AS`,
    call: `EXECUTE ${name}${listed(bindParameters(query, input).values.map(literal))}`,
  };
}

/**
 * Makes up an input to plan a statement with. It avoids NULLs, from which the planner would see that no row
 * matches.
 */
export async function sampleInput(session: Session, query: BoundQuery): Promise<StatementInput> {
  const scope: Record<string, string | null> = {};
  const setup = setupSql({ settings: query.innerSetup.settings }, {});
  for (const { sql } of query.scopes) {
    scope[sql] = await readSampleValue(session, query.table.sqlName, sql, setup);
  }
  return { vector: sampleVector(query), scope };
}

export function arrayLiteral(items: readonly (string | null)[]): string {
  return `{${items.map((item) => (item === null ? 'NULL' : `"${item.replace(/["\\]/g, '\\$&')}"`)).join(',')}}`;
}

/**
 * Converts a probe's vector, which has the column's type, to a parameter's type. The two differ if the application
 * sends an array, or if it quantises on its own side and so sends bits.
 */
function convertVector(type: string, text: string): string {
  const element = /^(.*)\[\]$/.exec(type)?.[1];
  // A statement that searches for several vectors at once is given one at a time.
  if (element !== undefined && !isNumericType(element)) return arrayLiteral([convertVector(element, text)]);
  if (!text.startsWith('[')) {
    return ['vector', 'halfvec'].includes(type) && !text.startsWith('{')
      ? `[${text.split('').join()}]`
      : text;
  }
  if (type.endsWith('[]')) return `{${text.slice(1, -1)}}`;
  if (type !== 'bit' && type !== 'varbit') return text;
  return (JSON.parse(text) as number[]).map((value) => Number(value > 0)).join('');
}

export function sampleVector({ column, whole, search }: BoundQuery): string {
  const { distance } = findVectorScan(whole ?? search);
  const casts = distance ? [distance.query, distance.stored].flatMap(subterms) : [];
  const [cast] = casts.flatMap((term) =>
    term.kind === 'cast' ? (/\((\d+)\)/.exec(term.name)?.[1] ?? []) : [],
  );
  const width = column.width ?? Number(cast ?? 3);
  if (column.type === 'sparsevec') return `{1:1}/${width}`;
  return column.type.endsWith('bit') ? '1'.repeat(width) : `[${Array<number>(width).fill(1).join()}]`;
}
