// Works out the type of each parameter of a statement, and where its value comes from. What the config does not
// say is inferred from the way in which the statement uses the parameter.
import { list, VECTOR_TYPES } from '../../core/index.js';
import type { Project, ProjectQuery } from '../../project/index.js';
import {
  distancesIn,
  findNodes,
  findVectorScan,
  identifier,
  isBestHit,
  isNumericType,
  parametersIn,
  parseScript,
  readRanking,
  subterms,
  whereConjuncts,
  type JoinContext,
  type KnownParameters,
  type QueryRow,
  type Search,
  type Table,
  type Term,
} from '../../sql/index.js';
import { readSampleValue } from '../catalog/tables.js';
import { rethrowAtSource } from '../errors.js';
import type { Session } from '../session.js';
import type { InlinedStatement } from './inline.js';
import { arrayLiteral } from './input.js';
import type { Parameter } from './query.js';
import { inferScope, resolveScope } from './scopes.js';

type ParameterType = Pick<Parameter, 'typeOid' | 'type' | 'sqlType'>;
type ConfiguredParameter = ProjectQuery['params'][string];

interface InferenceContext extends JoinContext {
  /** The whole statement, of which `search` is a part. */
  readonly inlined: InlinedStatement;
  readonly furtherSearches: readonly Search[];
  readonly queryRow: QueryRow | undefined;
}

const PARAMETER_TYPES = `
  SELECT t.oid AS "typeOid", coalesce(element.typname || '[]', t.typname) AS type, format_type(t.oid, -1) AS "sqlType"
  FROM pg_prepared_statements, unnest(parameter_types) WITH ORDINALITY AS parameter (oid, number)
  JOIN pg_type t ON t.oid = parameter.oid
  LEFT JOIN pg_type element ON element.oid = t.typelem AND t.typcategory = 'A'
  WHERE name = 'advisor_types' ORDER BY number`;

const WRITES = ['InsertStmt', 'UpdateStmt', 'DeleteStmt', 'MergeStmt'] as const;

/** Has Postgres check the statement and decide the type of each parameter, as it does for the application. */
export async function readParameterTypes(session: Session, query: ProjectQuery): Promise<ParameterType[]> {
  const declared = query.placeholders.map((_, index) => {
    const given = query.params[index + 1];
    return (typeof given === 'object' ? given.type : undefined) ?? 'unknown';
  });
  // pg_stat_statements files a PREPARE under the statement inside it, and would show the application's later calls with
  // advisor's text. Inside a subquery it is another statement. One that writes cannot stand there.
  const { statements } = parseScript(query.source);
  const isWrapped = WRITES.every((kind) => findNodes(statements, kind).length === 0);
  const [open, close] = isWrapped ? ['SELECT FROM (', '\n) AS advisor_types'] : ['', ''];
  const prefix = `PREPARE advisor_types ${declared.length > 0 ? `(${declared.join(', ')})` : ''} AS ${open}`;
  const text = prefix + query.source.text.slice(0, statements[0]?.end) + close;
  const help =
    'correct the statement, or give the parameter a type in the config, so that it runs against this schema';
  await session.query(text).catch(rethrowAtSource(query.source, help, prefix));
  const types = await session.query<ParameterType>(PARAMETER_TYPES);
  await session.query('DEALLOCATE advisor_types');
  return types;
}

/** Returns each parameter's type, with its value if the config fixes one. */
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

/** Decides where each parameter's value comes from. `assumptions` tells the user of values that advisor chose. */
export async function resolveParameters(
  session: Session,
  types: readonly ParameterType[],
  query: ProjectQuery,
  project: Project,
  context: InferenceContext,
): Promise<{ parameters: Parameter[]; assumptions: string[] }> {
  const path = ['queries', query.name, 'params'];
  const assumed = new Map<string, string>();
  const picks = await readRowParameters(session, context.queryRow);
  const parameters = types.map((type, index): Parameter => {
    const number = index + 1;
    // A verdict on the one row that the config may name would say little, so each probe picks its own.
    const pick = picks.get(number);
    if (pick) return { ...type, kind: 'row', ...pick };
    const { key, label } = query.placeholder(number);
    const given =
      query.params[number] ??
      inferParameter(number, type.type, project.bars.k, context) ??
      query.lastResort?.(number, type.type);
    if (!given) {
      const help = `add ${key}: { value: ... } or ${key}: { scope: COLUMN } under params`;
      throw project.configError(
        path,
        `the config does not say what value ${label} of ${query.source.file} takes`,
        help,
      );
    }
    if (given === 'vector') return { ...type, kind: 'vector' };
    if (searchesIn(context).some((search) => isQueryVector(number, type.type, search))) {
      throw project.configError([...path, key], `${label} is the query vector`, `write ${key}: vector`);
    }
    if ('scope' in given) return { ...type, kind: 'scope', scope: resolveScope(given.scope, context) };
    const value = parameterText(given.value, type.type);
    if (!query.params[number]) assumed.set(label, value ?? 'NULL');
    return { ...type, kind: 'value', value };
  });
  const used = `${list([...assumed.values()])} ${assumed.size > 1 ? 'were' : 'was'} used`;
  const assumption = `The config gives no value for ${list([...assumed.keys()])} of ${query.name}, so ${used}.`;
  const vectors = parameters.filter(({ kind }) => kind === 'vector').length;
  const shared = `${query.name} takes ${vectors} query vectors, and each test search gives all of them the same one.`;
  const mayDiffer = vectors > 1 && context.furtherSearches.length > 0;
  return {
    parameters,
    assumptions: [...(assumed.size > 0 ? [assumption] : []), ...(mayDiffer ? [shared] : [])],
  };
}

async function readRowParameters(session: Session, queryRow: QueryRow | undefined) {
  const picks = new Map<number, { column: string; example: string | null }>();
  for (const [number, { name }] of queryRow?.parameters ?? []) {
    const { sqlName } = queryRow?.vector.use.table as Table;
    picks.set(number, { column: name, example: await readSampleValue(session, sqlName, identifier(name)) });
  }
  return picks;
}

function searchesIn({ inlined: { whole, others } }: InferenceContext): Search[] {
  return whole ? [whole, ...others] : [];
}

/** Writes a value from the config as the text that Postgres expects for a parameter of that type. */
function parameterText(value: unknown, type: string): string | null {
  if (value === null || typeof value === 'string') return value;
  if (Array.isArray(value) && type.endsWith('[]')) {
    return arrayLiteral(value.map((item) => parameterText(item, '')));
  }
  return JSON.stringify(value);
}

/** Returns what the config would say of a parameter, if the statement shows it. A LIMIT gets the value `k`. */
function inferParameter(
  number: number,
  type: string,
  k: number,
  context: InferenceContext,
): ConfiguredParameter | undefined {
  const searches = searchesIn(context);
  const isIn = (clause: 'limitCount' | 'limitOffset') =>
    searches.some(({ steps }) =>
      steps.some(({ level }) => parametersIn(level.term(level.select[clause])).includes(number)),
    );
  const isVector = VECTOR_TYPES.includes(type.replace(/\[\]$/, ''));
  if (isVector || searches.some((search) => isQueryVector(number, type, search))) return 'vector';
  if (isIn('limitCount')) return { value: k };
  if (isIn('limitOffset')) return { value: 0 };

  const scope = inferScope(number, context);
  if (scope !== undefined) return { scope };
  const [threshold] = isNumericType(type)
    ? searches.flatMap((search) => loosestThreshold(number, search) ?? [])
    : [];
  if (threshold !== undefined) return { value: threshold };

  // A parameter that is used only outside the vector search, such as the keywords of a hybrid search, cannot change
  // which rows that search finds. So any value will do.
  const { whole, unfollowed } = context.inlined;
  const usesParameter = ({ script }: Search) =>
    findNodes(script.statements, 'ParamRef').some((each) => each.number === number);
  const channels = [context.search, ...context.furtherSearches];
  if (!whole || unfollowed || channels.some(usesParameter) || !usesParameter(whole)) return undefined;
  if (isNumericType(type)) return { value: 1 };
  return ['text', 'varchar'].includes(type) ? { value: 'word' } : undefined;
}

/**
 * Whether a parameter is the vector that distances are measured from. A number in that operand, such as a
 * width, is not.
 */
function isQueryVector(number: number, type: string, search: Search): boolean {
  const distances = [
    findVectorScan(search).distance ?? [],
    search.steps.flatMap(({ sort }) => sort?.ranking ?? []),
  ].flat();
  return (
    distances.some(({ query }) => parametersIn(query)[0] === number) &&
    !isNumericType(type) &&
    (type !== 'text' || distances.every(({ query }) => !callsOtherFunction(query)))
  );
}

/** Text that is passed to a function other than pgvector's, such as one that embeds it, is not itself a vector. */
function callsOtherFunction(term: Term): boolean {
  return subterms(term).some(
    (each) =>
      each.kind === 'function' && !['l2_normalize', 'binary_quantize', 'subvector'].includes(each.name),
  );
}

/**
 * If a parameter is a threshold on the distance, such as a least similarity or a largest gap from the best hit,
 * returns a value for it that keeps all but the farthest rows.
 */
function loosestThreshold(number: number, search: Search): number | undefined {
  const comparisons = search.steps
    .flatMap((step) => whereConjuncts(search, step))
    .flatMap(({ term }) => subterms(term))
    .filter((term) => term.kind === 'operator' && /^[<>]=?$/.test(term.name));
  for (const comparison of comparisons) {
    if (!('operands' in comparison) || !parametersIn(comparison).includes(number)) continue;
    const [distance] = distancesIn(comparison);
    const [left, right] = comparison.operands;
    if (!distance || !left || !right) continue;
    const largerIsLooser =
      (comparison.name.startsWith('<') ? 1 : -1) * (slope(right, number) - slope(left, number)) > 0;
    const isUnderstood = [left, right].some((side) => readRanking(side) ?? subterms(side).some(isBestHit));
    if (isUnderstood) return largerIsLooser ? (distance.operator === '<=>' ? 2 : 1_000_000) : 0;
  }
  return undefined;
}

/** Returns 1 if a term grows with a parameter, -1 if it shrinks, and 0 if it does not contain the parameter. */
function slope(term: Term, number: number): number {
  if (!('operands' in term)) return Number(term.kind === 'parameter' && term.number === number);
  const slopes = term.operands.map((operand) => slope(operand, number));
  const last = slopes.length - 1;
  return slopes.reduce(
    (total, each, index) => total + (term.name === '-' && index === last ? -each : each),
    0,
  );
}
