import { range } from '../collections.js';
import type { Project } from '../project/project.js';
import type { ProjectQuery } from '../project/read-query.js';
import { blame } from '../sandbox/blame.js';
import type { Database } from '../sandbox/database.js';
import type { Answer } from '../sql/answer.js';
import { findNodes, parseScript } from '../sql/parse.js';
import type { Search } from '../sql/search.js';
import { errorAt } from '../sql/source.js';
import { isParameter, withoutCasts, type Term } from '../sql/term.js';
import { count } from '../words.js';
import type { Parameter } from './query.js';
import { inferScope, scopeOf, type ScopeContext } from './scopes.js';
import { arrayLiteral } from './session.js';

export type ParameterType = Pick<Parameter, 'typeOid' | 'type' | 'sqlType'>;
type Given = ProjectQuery['params'][string];

const PARAMETER_TYPES = `
  SELECT t.oid AS "typeOid", coalesce(element.typname || '[]', t.typname) AS type, format_type(t.oid, -1) AS "sqlType"
  FROM pg_prepared_statements, unnest(parameter_types) WITH ORDINALITY AS parameter (oid, number)
  JOIN pg_type t ON t.oid = parameter.oid
  LEFT JOIN pg_type element ON element.oid = t.typelem AND t.typcategory = 'A'
  WHERE name = 'advisor_types' ORDER BY number`;

/** Has Postgres check the statement and settle the type of each parameter, as it does for the application. */
export async function parameterTypes(
  database: Database,
  query: ProjectQuery,
  project: Project,
): Promise<ParameterType[]> {
  const total = Math.max(
    0,
    ...findNodes(parseScript(query.source).statements, 'ParamRef').map(({ number }) => number ?? 0),
  );
  const stray = Object.keys(query.params).find((key) => !/^[1-9]\d*$/.test(key) || Number(key) > total);
  if (stray !== undefined) {
    const help = `${query.source.file} has ${count(total, 'parameter')}; name each by its position, from 1`;
    throw project.configError(
      ['queries', query.name, 'params', stray],
      `the statement has no parameter ${stray}`,
      help,
    );
  }

  const declared = range(Math.min(total, 65_535)).map((index) => {
    const given = query.params[index + 1];
    return (typeof given === 'object' ? given.type : undefined) ?? 'unknown';
  });
  const prefix = `PREPARE advisor_types ${total > 0 ? `(${declared.join(', ')})` : ''} AS `;
  const help =
    'correct the statement, or give the parameter a type in the config, so that it runs against this schema';
  await database.query(prefix + query.source.text).catch(blame(query.source, help, prefix));
  const types = await database.query<ParameterType>(PARAMETER_TYPES);
  await database.query('DEALLOCATE advisor_types');
  return types;
}

interface Context extends ScopeContext {
  readonly query: ProjectQuery;
  readonly project: Project;
  readonly answer: Answer;
}

/** Says where each parameter's value comes from, inferring those that the config leaves out. */
export function resolveParameters(types: readonly ParameterType[], context: Context) {
  const { query, project, answer } = context;
  const assumptions: string[] = [];
  const parameters = types.map((type, index): Parameter => {
    const number = index + 1;
    const given = query.params[number] ?? infer(number, type, context);
    if (number === answer.vectorParameter && given !== 'vector') {
      const path = ['queries', query.name, 'params', String(number)];
      throw project.configError(path, `$${number} is the query vector`, `write ${number}: vector`);
    }
    if (given === 'vector') return { ...type, kind: 'vector' };
    if ('scope' in given) return { ...type, kind: 'scope', scope: scopeOf(given.scope, context) };
    const value = textOf(given.value, type.type);
    if (!query.params[number]) {
      assumptions.push(
        `${query.name}: the config gives $${number} no value, so ${value ?? 'NULL'} was used.`,
      );
    }
    return { ...type, kind: 'value', value };
  });
  return { parameters, assumptions };
}

/** The LIMIT and OFFSET of the whole statement, from those of its steps. */
export function windowOf({ script }: Search, { cuts }: Answer, parameters: readonly Parameter[]) {
  const numberOf = (term: Term | undefined, absent: number): number => {
    const bare = term && withoutCasts(term);
    const holder = bare?.kind === 'parameter' ? parameters[bare.number - 1] : bare;
    if (!holder) return absent;
    if ('value' in holder && (holder.value === null || /^\d+$/.test(holder.value))) {
      return Number(holder.value ?? absent);
    }
    const offset = script.tokens.find(({ keyword }) => keyword === 'LIMIT')?.start ?? 0;
    throw errorAt(
      script.source,
      offset,
      'LIMIT or OFFSET is not a known whole number',
      'write a number, or a parameter with a value',
    );
  };
  return cuts.reduce(
    (inner, cut) => {
      const skipped = numberOf(cut.offset, 0);
      return {
        offset: inner.offset + skipped,
        limit: Math.min(Math.max(0, inner.limit - skipped), numberOf(cut.limit, Infinity)),
      };
    },
    { offset: 0, limit: Infinity },
  );
}

function infer(number: number, { type }: ParameterType, context: Context): Given {
  const { query, project, answer } = context;
  const isIt = (term: Term | undefined) => isParameter(term, number);
  if (number === answer.vectorParameter || type === 'vector') return 'vector';
  if (answer.cuts.some(({ limit }) => isIt(limit))) return { value: project.bars.k };
  if (answer.cuts.some(({ offset }) => isIt(offset))) return { value: 0 };

  const scope = inferScope(number, context);
  if (scope !== undefined) return { scope };

  const help = `add ${number}: { value: ... } or ${number}: { scope: COLUMN } under params`;
  throw project.configError(
    ['queries', query.name, 'params'],
    `nothing says what $${number} of ${query.source.file} is`,
    help,
  );
}

function textOf(value: unknown, type: string): string | null {
  if (value === null || typeof value === 'string') return value;
  if (Array.isArray(value) && type.endsWith('[]')) return arrayLiteral(value.map((item) => textOf(item, '')));
  return JSON.stringify(value);
}
