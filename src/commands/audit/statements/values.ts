// Chooses what an observed statement's parameters are given: a scope, a logged value, or an assumed one.
import { AdvisorError, at, groupBy, minBy, percentile, unique } from '../../../core/index.js';
import { totalRows, type Census, type LiveScope } from '../../../corpus/index.js';
import { arrayLiteral, type BoundQuery, type Scope, type ScopeExpression } from '../../../postgres/index.js';
import type { QueryConfig } from '../../../project/index.js';
import {
  columnsIn,
  filtersOnParameter,
  isNumericType,
  isTimeType,
  literal,
  parametersIn,
  printName,
  subterms,
  tryParseJson,
  withoutCasts,
  type Term,
} from '../../../sql/index.js';
import { dummyValue } from '../../init/draft-queries.js';
import { LOG_HELP, type ApplicationSearch } from './find.js';

type Parameters = QueryConfig['params'];

/** Why some verdicts cannot be trusted, which makes them `unproven`. */
export interface Doubt {
  readonly message: string;
  readonly help: string;
  /** Which verdicts it concerns: all that rest on a vector index, only the passes among those, or none that is listed. */
  readonly covers: 'index' | 'passes' | 'unlisted';
}

/** What has been assumed about a statement so far. */
export interface Assumptions {
  readonly notes: string[];
  readonly doubts: Doubt[];
}

const USUAL_LIMITS = [1, 3, 4, 5, 8, 10, 15, 20, 25, 30, 50, 100, 200, 250, 500, 1000];
/** A column with no more values than this, beside one that has more, is taken to be a status and not a tenant. */
const FEW_VALUES = 10;

/** The values of one of a query's parameters in the logged calls, without those that the log hides. */
export function loggedValues({ samples }: ApplicationSearch, { placeholders }: BoundQuery, index: number) {
  const number = Number(placeholders[index]?.key);
  return samples.map(({ values }) => values[number - 1]).filter((value) => value !== undefined);
}

export function mostCommon<T>(values: readonly T[]): T | undefined {
  return values.length === 0
    ? undefined
    : minBy(
        groupBy(values, (value) => value),
        ({ length }) => -length,
      )[0];
}

/**
 * Gives each parameter that is neither the vector nor a scope its value. `unknown` are the numbers of those that binding
 * could not infer.
 *
 * @throws AdvisorError if nothing shows a value on which the result depends.
 */
export function chooseParameters(
  found: ApplicationSearch,
  bound: BoundQuery,
  unknown: ReadonlySet<number>,
  { limit, k }: { readonly limit: number | undefined; readonly k: number },
  { notes, doubts }: Assumptions,
): Parameters {
  const { search, whole = search, placeholders } = bound;
  const params: Parameters = {};
  for (const [index, parameter] of bound.parameters.entries()) {
    const number = index + 1;
    const { label } = at(placeholders, index);
    const logged = loggedValues(found, bound, index);
    if (parameter.kind === 'scope' && logged.length > 0 && logged.every((value) => value === null)) {
      params[number] = { value: null };
    }
    if (parameter.kind !== 'value') continue;
    const isLimit = whole.steps.some(({ level }) =>
      parametersIn(level.term(level.select.limitCount)).includes(number),
    );
    const isFilter =
      unknown.has(number) && (bound.unfollowed !== undefined || filtersOnParameter(search, number));
    const contained = isFilter ? findContainedScope(bound, number, mostCommon(logged)) : undefined;
    if (contained) params[number] = { scope: contained };
    else if (isLimit && (limit !== undefined || logged.length === 0)) {
      const value = limit ?? guessLimit(found, k);
      params[number] = { value };
      if (limit === undefined)
        notes.push(`The LIMIT is hidden, and was taken to be ${value}. --limit gives another.`);
    } else if (logged.length > 0) {
      // The larger LIMITs starve first, so one that a tenth of the calls reach is measured.
      const value = isLimit ? percentile(logged.map(Number), 90) || null : (mostCommon(logged) ?? null);
      params[number] = { value };
      if (unique(logged).length === 1) continue;
      notes.push(
        `${label} varies in the log, and ${isLimit ? `the LIMIT ${value}` : 'its most common value'} was used.`,
      );
      if (isFilter && bound.scopes.length === 0 && !isRangeType(parameter.type)) {
        const help = `name the statement in advisor.yaml, with the scope that ${label} stands for`;
        doubts.push({
          message: `${label} may be the tenant, and only one value of it was tried`,
          help,
          covers: 'passes',
        });
      }
    } else if (isFilter) {
      params[number] = { value: loosestValue(bound, number, parameter.type, label) };
      const message = `the value of ${label} is hidden, so its filter was taken to let every row through`;
      doubts.push({ message, help: LOG_HELP, covers: 'passes' });
    } else {
      params[number] = { value: parameter.value };
      if (!unknown.has(number))
        notes.push(`${label} is hidden, and was taken to be ${parameter.value ?? 'NULL'}.`);
    }
  }
  return params;
}

/** A statement that mostly returns its whole LIMIT shows that LIMIT in its mean. One that starves gives only a floor. */
function guessLimit({ meanRows = 0, calls }: ApplicationSearch, k: number): number {
  const next = USUAL_LIMITS.find((limit) => limit >= meanRows) ?? Math.ceil(meanRows);
  const isReached = (calls ?? 0) >= 20 && meanRows >= 0.98 * next;
  return isReached ? next : Math.max(k, next);
}

function isRangeType(type: string): boolean {
  return isNumericType(type) || isTimeType(type);
}

/** For `metadata @> $2` with a logged object, returns the scope that is made of that object's keys. */
function findContainedScope(
  { conditions, search }: BoundQuery,
  number: number,
  logged: string | null | undefined,
) {
  const [column] = comparisonsWith({ conditions }, number)
    .filter(({ name }) => name === '@>')
    .flatMap(columnsIn)
    .filter(({ use, column }) => use === search.column.use && column.type === 'jsonb');
  const json = tryParseJson(logged ?? undefined);
  const entries =
    typeof json === 'object' && json !== null && !Array.isArray(json) ? Object.entries(json) : [];
  if (!column || entries.length === 0 || entries.some(([, value]) => typeof value === 'object'))
    return undefined;
  const pairs = entries.map(
    ([key]) => `${literal(key)}, ${printName(column.column.name)} -> ${literal(key)}`,
  );
  return `jsonb_build_object(${pairs.join(', ')})`;
}

/** Returns a value with which a comparison such as `created_at > $3` or `id <> $3` keeps about every row. */
function loosestValue(bound: BoundQuery, number: number, type: string, label: string): string {
  const [comparison, other] = comparisonsWith(bound, number);
  const isOnRight = comparison?.operands[1] && parametersIn(comparison.operands[1]).includes(number);
  const name = other ? '' : (comparison?.name ?? '');
  if (name === '<>') return dummyValue(type) ?? '00000000-0000-0000-0000-000000000000';
  if (/^[<>]=?$/.test(name) && isRangeType(type)) {
    const sign = name.startsWith('>') === Boolean(isOnRight) ? '-' : '';
    return (
      sign +
      (type.startsWith('int') ? String(2 ** (8 * Math.min(4, Number(type.slice(3))) - 1) - 1) : 'infinity')
    );
  }
  throw new AdvisorError(`the value of ${label} is hidden, and decides which rows it searches`, {
    help: LOG_HELP,
  });
}

/** The operators of the statement's conditions that have the parameter itself as an operand. */
function comparisonsWith({ conditions }: Pick<BoundQuery, 'conditions'>, number: number) {
  const isParameter = (term: Term) => term.kind === 'parameter' && term.number === number;
  return conditions
    .flatMap(({ term }) => subterms(term))
    .flatMap((term) =>
      term.kind === 'operator' && term.operands.map(withoutCasts).some(isParameter) ? term : [],
    );
}

/**
 * Fixes the scopes that are more likely a flag or a status than a tenant, at the value that the log shows or else the
 * table's most common one. Otherwise rows that the application never asks for would raise alarms.
 */
export function narrowScopes(
  found: ApplicationSearch,
  query: BoundQuery,
  census: Census,
  { notes }: Assumptions,
): { params: Parameters; census: Census } {
  const countValues = ({ sql }: ScopeExpression) =>
    unique(census.scopes.map(({ scope }) => scope[sql])).length;
  const mostValues = Math.max(...query.scopes.map(countValues));
  const params: Parameters = {};
  let { scopes } = census;
  for (const expression of query.scopes) {
    const { sql, label, column } = expression;
    const uses = query.parameters.flatMap((each, index) =>
      each.kind === 'scope' && each.scope.sql === sql ? index : [],
    );
    const logged = uses.map((index) => unique(loggedValues(found, query, index)));
    const isInSetting = query.setup.settings.some(
      ({ value }) => typeof value !== 'string' && value.sql === sql,
    );
    const values = countValues(expression);
    const isStatus = column?.type === 'bool' || (values <= FEW_VALUES && values < mostValues);
    if (!isStatus || isInSetting || uses.length === 0 || logged.some(({ length }) => length > 1)) continue;

    const byValue = groupBy(scopes, ({ scope }) => scope[sql]);
    const commonest = minBy(byValue, (group) => -totalRows(group))[0].scope[sql] ?? null;
    const chosen = uses.map((index, position) => {
      const isArray = at(query.parameters, index).type.endsWith('[]');
      const value = logged[position]?.[0] ?? (isArray ? arrayLiteral([commonest]) : commonest);
      params[index + 1] = { value };
      return value;
    });
    if (logged.flat().length === 0) {
      notes.push(
        `The value of ${label} is hidden, and the most common was used: ${label} = ${commonest ?? 'NULL'}.`,
      );
    }
    const matching = scopes.filter(({ scope }) => chosen.includes(scope[sql] ?? null));
    scopes = mergeScopes(matching.length > 0 ? matching : scopes, sql);
  }
  return { params, census: { ...census, scopes } };
}

/** Takes one expression out of the scopes, and adds up those that then have the same values. */
function mergeScopes(scopes: readonly LiveScope[], removed: string): LiveScope[] {
  const narrowed = scopes.map(({ scope, rows }) => {
    return { rows, scope: Object.fromEntries(Object.entries(scope).filter(([sql]) => sql !== removed)) };
  });
  return groupBy(narrowed, ({ scope }) => JSON.stringify(scope))
    .map((group) => ({ scope: group[0].scope, rows: totalRows(group) }))
    .sort((a, b) => b.rows - a.rows);
}

/** Returns each logged call's scope, as far as its values and settings show it, with its query vector. */
export function readLoggedCalls(
  { samples }: Pick<ApplicationSearch, 'samples'>,
  { parameters, placeholders, setup }: BoundQuery,
) {
  return samples.map(({ values, settings }) => {
    const valueAt = (index: number) => values[(Number(placeholders[index]?.key) || index + 1) - 1];
    const pairs = [
      ...parameters.flatMap((each, index) =>
        each.kind === 'scope'
          ? [[each.scope.sql, valueAt(index)?.replace(/^\{"?([^",{}]*)"?\}$/, '$1')]]
          : [],
      ),
      ...setup.settings.flatMap(({ name, value }) =>
        typeof value === 'string' ? [] : [[value.sql, settings[name]]],
      ),
    ];
    const scope = Object.fromEntries(pairs.filter(([, value]) => value !== undefined)) as Scope;
    return { scope, text: valueAt(parameters.findIndex(({ kind }) => kind === 'vector')) ?? '' };
  });
}
