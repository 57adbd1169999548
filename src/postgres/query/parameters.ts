import { list } from '../../core/index.js';
import type { Project, ProjectQuery } from '../../project/index.js';
import type { KnownParameters } from '../../sql/index.js';
import { rethrowAtSource } from '../blame.js';
import type { Session } from '../session.js';
import { inferParameter, isQueryVector, type InferenceContext } from './infer.js';
import type { Parameter } from './query.js';
import { resolveScope } from './scopes.js';
import { arrayLiteral } from './session.js';

export type ParameterType = Pick<Parameter, 'typeOid' | 'type' | 'sqlType'>;

const PARAMETER_TYPES = `
  SELECT t.oid AS "typeOid", coalesce(element.typname || '[]', t.typname) AS type, format_type(t.oid, -1) AS "sqlType"
  FROM pg_prepared_statements, unnest(parameter_types) WITH ORDINALITY AS parameter (oid, number)
  JOIN pg_type t ON t.oid = parameter.oid
  LEFT JOIN pg_type element ON element.oid = t.typelem AND t.typcategory = 'A'
  WHERE name = 'advisor_types' ORDER BY number`;

/** Has Postgres check the statement and settle the type of each parameter, as it does for the application. */
export async function readParameterTypes(database: Session, query: ProjectQuery): Promise<ParameterType[]> {
  const declared = query.placeholders.map((_, index) => {
    const given = query.params[index + 1];
    return (typeof given === 'object' ? given.type : undefined) ?? 'unknown';
  });
  const prefix = `PREPARE advisor_types ${declared.length > 0 ? `(${declared.join(', ')})` : ''} AS `;
  const help =
    'correct the statement, or give the parameter a type in the config, so that it runs against this schema';
  await database.query(prefix + query.source.text).catch(rethrowAtSource(query.source, help, prefix));
  const types = await database.query<ParameterType>(PARAMETER_TYPES);
  await database.query('DEALLOCATE advisor_types');
  return types;
}

export function knownParameterValues(
  types: readonly ParameterType[],
  { params }: ProjectQuery,
): KnownParameters {
  return types.map(({ type }, index) => {
    const given = params[index + 1];
    return typeof given === 'object' && 'value' in given
      ? { type, value: parameterText(given.value, type) }
      : { type };
  });
}

interface Context extends Omit<InferenceContext, 'k'> {
  readonly query: ProjectQuery;
  readonly project: Project;
}

/** Says where each parameter's value comes from, inferring those that the config leaves out. */
export function resolveParameters(types: readonly ParameterType[], context: Context) {
  const { query, project, whole } = context;
  const path = ['queries', query.name, 'params'];
  const assumed = new Map<string, string>();
  const parameters = types.map((type, index): Parameter => {
    const number = index + 1;
    const { key, label } = query.placeholder(number);
    const given =
      query.params[number] ??
      inferParameter(number, type.type, { ...context, k: project.bars.k }) ??
      query.lastResort?.(number, type.type);
    if (!given) {
      const help = `add ${key}: { value: ... } or ${key}: { scope: COLUMN } under params`;
      throw project.configError(path, `nothing says what ${label} of ${query.source.file} is`, help);
    }
    if (given === 'vector') return { ...type, kind: 'vector' };
    if (isQueryVector(number, type.type, whole)) {
      throw project.configError([...path, key], `${label} is the query vector`, `write ${key}: vector`);
    }
    if ('scope' in given) return { ...type, kind: 'scope', scope: resolveScope(given.scope, context) };
    const value = parameterText(given.value, type.type);
    if (!query.params[number]) assumed.set(label, value ?? 'NULL');
    return { ...type, kind: 'value', value };
  });
  const used = `${list([...assumed.values()])} ${assumed.size > 1 ? 'were' : 'was'} used`;
  const assumption = `${query.name}: the config gives ${list([...assumed.keys()])} no value, so ${used}.`;
  return { parameters, assumptions: assumed.size > 0 ? [assumption] : [] };
}

/** A value from the config, as Postgres reads a parameter of that type. */
function parameterText(value: unknown, type: string): string | null {
  if (value === null || typeof value === 'string') return value;
  if (Array.isArray(value) && type.endsWith('[]')) {
    return arrayLiteral(value.map((item) => parameterText(item, '')));
  }
  return JSON.stringify(value);
}
