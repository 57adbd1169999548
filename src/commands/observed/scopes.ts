// Decides which of an observed statement's equality filters are its scope. Binding takes each of them for one, but a
// status, an optional filter or a list of values would then be probed in ways that the application never calls it.
import { at, groupBy, list, minBy, sum, unique, uniqueBy } from '../../core/index.js';
import { totalRows, type Census, type LiveScope } from '../../corpus/index.js';
import { arrayLiteral, type BoundQuery, type Scope, type ScopeExpression } from '../../postgres/index.js';
import { columnsIn, parametersIn, subterms, withoutCasts, type Term } from '../../sql/index.js';
import { ENOUGH_CALLS, type Assumptions } from './assumptions.js';
import { LOG_HELP, type ApplicationSearch } from './find.js';
import { loggedValues, type Parameters } from './values.js';

/** The parameters that one scope expression is compared with, and what the table and the log show of their values. */
interface Filter {
  readonly expression: ScopeExpression;
  readonly indexes: readonly number[];
  /** Whether one call can ask for several values, as with IN or ANY. */
  readonly takesList: boolean;
  /** The table's values, with the most common first. */
  readonly rowsByValue: ReadonlyMap<string | null, number>;
  readonly calls: readonly Call[];
}

/** The value of each of a filter's parameters in one call, and the column's values that these ask for. */
interface Call {
  readonly given: readonly (string | null)[];
  readonly asked: readonly (string | null)[];
}

/** A column with no more values than this, beside one that has more, may be a status and not a tenant. */
const FEW_VALUES = 10;
/** A list is probed one value at a time if this share of the logged calls ask for only one. */
const SINGLE_SHARE = 0.1;
export const TENANT_NAME =
  /tenant|org(?:ani[sz]ation|_?id|\b)|account|customer|client|workspace|team|project|user|owner|namespace|collection/i;
const STATUS_NAME = /(?:status|phase|visibility)\W*$/i;
/** Applications search the rows that have one of these statuses, or whose flag of such a name is true. */
export const SEARCHED = /^(?:is_?)?(?:active|live|published|ready|current|latest|enabled|visible|approved)$/i;
/** Applications search the rows whose flag of such a name is false. */
const NOT_SEARCHED = /deleted|archived|hidden|disabled|removed|trashed|draft/i;

/**
 * Turns off the filters such as `$3 IS NULL OR kind = $3`, unless the log shows that they are always on. If the statement
 * has no other scope, one of them stays on and is its scope.
 */
export function chooseOptionalFilters(
  found: ApplicationSearch,
  bound: BoundQuery,
  { doubts }: Assumptions,
): Parameters {
  const { parameters, placeholders, conditions } = bound;
  const scopeOf = (number: number) => {
    const parameter = parameters[number - 1];
    return parameter?.kind === 'scope' ? parameter.scope : undefined;
  };
  const optional = conditions.flatMap(({ term }) => {
    const [tested] = subterms(term).flatMap(findTestedForNull);
    if (tested === undefined || !(term.kind === 'or' || parametersIn(term).length === 1)) return [];
    const numbers = unique(parametersIn(term));
    if (numbers.some((number) => parameters[number - 1]?.kind === 'vector')) return [];
    const [scope] = numbers.flatMap((number) => scopeOf(number) ?? []);
    return { tested, numbers, scope, logged: loggedValues(found, bound, tested - 1) };
  });
  const hasOwnScope = bound.scopes.some(
    (each) => !isStatus(each) && !optional.some(({ scope }) => scope?.sql === each.sql),
  );
  const usable = optional.filter(
    ({ scope, logged }) => scope && !isStatus(scope) && (logged.length === 0 || logged.some(isGiven)),
  );
  const kept =
    usable.find(({ scope }) => TENANT_NAME.test(scope?.label ?? '')) ?? (hasOwnScope ? undefined : usable[0]);
  const hasTenant = bound.scopes.some(
    (each) => TENANT_NAME.test(each.label) && each.sql !== kept?.scope?.sql,
  );

  const params: Parameters = {};
  const untried = [];
  for (const filter of optional) {
    const { tested, numbers, scope, logged } = filter;
    if (logged.length > 0 && logged.every(isGiven)) continue;
    if (scope && filter === kept && !(hasOwnScope && hasTenant)) {
      if (!scopeOf(tested)) params[tested] = { scope: scope.label };
      continue;
    }
    for (const number of numbers) params[number] = { value: null };
    if (logged.length === 0 || logged.some(isGiven)) untried.push(at(placeholders, tested - 1).label);
  }
  if (untried.length > 0) {
    doubts.push({
      message: `it was tried only with NULL for ${list(untried)}, and a value there filters out more rows`,
      help:
        found.samples.length > 0
          ? 'add it under queries in advisor.yaml, and give the parameter of each such filter as { scope: COLUMN }'
          : LOG_HELP,
      covers: 'passes',
    });
  }
  return params;
}

/** Returns the number of the parameter in `$1 IS NULL` or `coalesce($1, kind)`. */
function findTestedForNull(term: Term): number[] {
  const isTest =
    (term.kind === 'is' && term.name === 'null') || (term.kind === 'function' && term.name === 'coalesce');
  const operand = isTest ? withoutCasts(at(term.operands, 0)) : undefined;
  return operand?.kind === 'parameter' ? [operand.number] : [];
}

function isGiven(value: string | null): boolean {
  return value !== null;
}

export function isStatus({ label, column }: ScopeExpression): boolean {
  return column?.type === 'bool' || STATUS_NAME.test(label);
}

/**
 * Gives a fixed value to each filter that is not a tenant's, and takes it out of the scopes. Otherwise rows that the
 * application never asks for would raise alarms.
 */
export function narrowScopes(
  found: ApplicationSearch,
  query: BoundQuery,
  census: Census,
  assumptions: Assumptions,
): { params: Parameters; census: Census } {
  const filters = query.scopes.map((expression) => describeFilter(found, query, census, expression));
  const params: Parameters = {};
  // Another search or another branch of an OR can find rows in a scope that has none with the fixed value.
  const mayFindOthers =
    query.furtherSearches.length > 0 || query.conditions.some(({ term }) => hasBranches(term));
  let { scopes } = census;
  for (const filter of filters.filter(({ indexes }) => indexes.length > 0)) {
    const { sql } = filter.expression;
    const keepAsked = (calls: readonly Call[]) => {
      const asked = new Set(calls.flatMap((call) => call.asked));
      const matching = scopes.filter(({ scope }) => asked.has(scope[sql] ?? null));
      return matching.length > 0 && !mayFindOthers ? matching : scopes;
    };
    const shared = findSharedValues(filter);
    const own = withoutParameters(filter, shared, query);
    for (const [index, value] of shared) params[index + 1] = { value };
    const fixed = chooseFixedCall(own, filters, query, assumptions);
    if (fixed) {
      own.indexes.forEach(
        (index, position) => (params[index + 1] = { value: fixed.given[position] ?? null }),
      );
      scopes = mergeScopes(keepAsked([fixed]), sql);
    } else if (isStatus(filter.expression)) scopes = keepAsked(filter.calls);
  }
  return { params, census: { ...census, scopes } };
}

function hasBranches(term: Term): boolean {
  return term.kind === 'or' && unique(columnsIn(term).map(({ column }) => column.name)).length > 1;
}

/** A scope that is also passed in a setting must stay one, so its filter is given no parameters. */
function describeFilter(
  found: ApplicationSearch,
  query: BoundQuery,
  census: Census,
  expression: ScopeExpression,
): Filter {
  const { sql } = expression;
  const { parameters, placeholders, conditions, setup } = query;
  const isInSetting = setup.settings.some(({ value }) => typeof value !== 'string' && value.sql === sql);
  const indexes = parameters.flatMap((each, index) =>
    each.kind === 'scope' && each.scope.sql === sql && !isInSetting ? index : [],
  );
  const countUses = (term: Term) => indexes.filter((index) => parametersIn(term).includes(index + 1)).length;
  const byValue = groupBy(census.scopes, ({ scope }) => scope[sql])
    .map((group) => [group[0].scope[sql] ?? null, totalRows(group)] as const)
    .sort((a, b) => b[1] - a[1]);
  const calls = found.samples
    .map(({ values }) => indexes.map((index) => values[Number(placeholders[index]?.key) - 1]))
    .filter((given) => given.every((value) => value !== undefined));
  return {
    expression,
    indexes,
    takesList:
      indexes.some((index) => isList(query, index)) || conditions.some(({ term }) => countUses(term) > 1),
    rowsByValue: new Map(byValue),
    calls: calls.map((given) => toCall(query, indexes, given)),
  };
}

function toCall(query: BoundQuery, indexes: readonly number[], given: Call['given']): Call {
  const asked = indexes.flatMap((index, position) => readValues(query, index, given[position] ?? null));
  return { given, asked: unique(asked) };
}

/** In `tenant = $1 OR tenant = $2`, finds the parameters that the log shows with one value while another varies. */
function findSharedValues({ indexes, takesList, calls }: Filter): Map<number, string | null> {
  const constant = indexes.flatMap((index, position) => {
    const values = unique(calls.map(({ given }) => given[position] ?? null));
    return values.length === 1 ? [[index, values[0] ?? null] as const] : [];
  });
  return new Map(takesList && constant.length < indexes.length ? constant : []);
}

function withoutParameters(filter: Filter, removed: ReadonlyMap<number, unknown>, query: BoundQuery): Filter {
  const indexes = filter.indexes.filter((index) => !removed.has(index));
  const remaining = ({ given }: Call) => given.filter((_, each) => !removed.has(at(filter.indexes, each)));
  return { ...filter, indexes, calls: filter.calls.map((call) => toCall(query, indexes, remaining(call))) };
}

/** Returns the one call that a filter is always given, or undefined if it stays a scope. */
function chooseFixedCall(
  filter: Filter,
  all: readonly Filter[],
  query: BoundQuery,
  assumptions: Assumptions,
): Call | undefined {
  const { expression, takesList, rowsByValue, calls } = filter;
  const { label } = expression;
  const { doubts } = assumptions;
  const isBesideScope = all.some(
    (other) =>
      other.expression !== expression &&
      (TENANT_NAME.test(other.expression.label) || other.rowsByValue.size > rowsByValue.size),
  );
  const mayBeStatus =
    isStatus(expression) || (!TENANT_NAME.test(label) && rowsByValue.size <= FEW_VALUES && isBesideScope);
  if (calls.length === 0) {
    if (mayBeStatus) return assumeStatus(filter, query, assumptions);
    if (takesList && rowsByValue.size > 1) {
      const message = `it takes a list of ${label}, which the server did not record, and only lists of one value were tried`;
      doubts.push({ message, help: LOG_HELP, covers: 'index' });
    }
    return undefined;
  }

  const distinct = uniqueBy(calls, ({ given }) => JSON.stringify(given));
  const singles = calls.filter(({ asked }) => asked.length === 1).length;
  // A value that is in every list stands for rows that all tenants share, so no tenant is ever searched alone.
  const hasShared = at(calls, 0).asked.some((value) => calls.every(({ asked }) => asked.includes(value)));
  const isAlwaysList = singles < (hasShared ? 1 : SINGLE_SHARE) * calls.length;
  if (!isAlwaysList && !(mayBeStatus && distinct.length === 1)) return undefined;
  if (distinct.length > 1 || !(isStatus(expression) || calls.length >= ENOUGH_CALLS)) {
    doubts.push({
      message: `only one ${isAlwaysList ? 'list' : 'value'} of ${label} was tried, the narrowest in the log`,
      help: `add it under queries in advisor.yaml, and give ${label} as { scope: COLUMN } or { value: VALUE }`,
      covers: 'unlisted',
    });
  }
  return minBy(distinct, ({ asked }) => sum(asked.map((value) => rowsByValue.get(value) ?? 0)));
}

/**
 * Takes a hidden status to be the one that applications search. Without such a one it takes the values that keep the most
 * rows, so that a failure is real, and a pass does not settle the matter.
 */
function assumeStatus(filter: Filter, query: BoundQuery, { notes, doubts }: Assumptions): Call {
  const { expression, indexes, takesList, rowsByValue } = filter;
  const { label, column } = expression;
  const values = [...rowsByValue.keys()];
  const usualFlag = SEARCHED.test(label) ? 't' : NOT_SEARCHED.test(label) ? 'f' : undefined;
  const [usual, other] = values.filter((value) =>
    column?.type === 'bool' ? value === usualFlag : SEARCHED.test(value ?? ''),
  );
  const isUsual = usual !== undefined && other === undefined && !takesList;
  const given = indexes.map((index, position) => {
    if (isList(query, index)) return arrayLiteral(values);
    return isUsual ? usual : at(values, takesList ? position % values.length : 0);
  });
  const call = toCall(query, indexes, given);
  // Masking finds a value by the label before it.
  notes.push(
    `The server did not record the value of ${label}, so advisor tried ${list(call.asked.map((value) => `${label} = ${value ?? 'NULL'}`))}.`,
  );
  if (!isUsual && values.length > 1) {
    const message = `the server did not record the value of ${label}, and advisor tried only the one that keeps the most rows`;
    doubts.push({ message, help: LOG_HELP, covers: 'unlisted' });
  }
  return call;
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

/** Whether a parameter is an array of a scope's values, as opposed to one value of a column that holds arrays. */
function isList({ parameters }: BoundQuery, index: number): boolean {
  const parameter = at(parameters, index);
  const column = parameter.kind === 'scope' ? parameter.scope.column : undefined;
  return parameter.type.endsWith('[]') && !column?.type.endsWith('[]');
}

/** Returns the values that a parameter holds, spelt as Postgres prints them. */
export function readValues(query: BoundQuery, index: number, text: string | null): (string | null)[] {
  if (text === null) return [null];
  if (at(query.parameters, index).type === 'bool') return [/^(?:t|y|on|1)/i.test(text) ? 't' : 'f'];
  if (!isList(query, index)) return [text];
  return [...text.matchAll(/"((?:[^"\\]|\\.)*)"|[^\s",{}][^",{}]*/gs)].map(
    ([bare, quoted]) => quoted?.replace(/\\(.)/gs, '$1') ?? bare.trim(),
  );
}

/** Returns each logged call's scope, as far as its values and settings show it, with its query vector. */
export function readLoggedCalls({ samples }: Pick<ApplicationSearch, 'samples'>, query: BoundQuery) {
  const { parameters, placeholders, setup } = query;
  return samples.map(({ values, settings }) => {
    const valueAt = (index: number) => values[(Number(placeholders[index]?.key) || index + 1) - 1];
    const pairs = [
      ...parameters.flatMap((each, index) => {
        const text = valueAt(index);
        if (each.kind !== 'scope' || text === undefined) return [];
        const asked = readValues(query, index, text);
        return asked.length === 1 ? [[each.scope.sql, asked[0]]] : [];
      }),
      ...setup.settings.flatMap(({ name, value }) =>
        typeof value === 'string' ? [] : [[value.sql, settings[name]]],
      ),
    ];
    const scope = Object.fromEntries(pairs.filter(([, value]) => value !== undefined)) as Scope;
    return { scope, text: valueAt(parameters.findIndex(({ kind }) => kind === 'vector')) ?? '' };
  });
}
