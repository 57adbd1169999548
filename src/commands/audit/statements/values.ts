// Chooses what an observed statement's parameters are given: a scope, a logged value, or an assumed one.
import { AdvisorError, at, groupBy, minBy, percentile, sum, unique } from '../../../core/index.js';
import type { BoundQuery } from '../../../postgres/index.js';
import type { LoggedCall, QueryConfig } from '../../../project/index.js';
import {
  columnsIn,
  distancesIn,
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
} from '../../../sql/index.js';
import { dummyValue } from '../../init/draft-queries.js';
import { LOG_HELP, type ApplicationSearch } from './find.js';

export type Parameters = QueryConfig['params'];

/** Why some verdicts cannot be trusted, which makes them `unproven`. */
export interface Doubt {
  readonly message: string;
  readonly help: string;
  /**
   * Which verdicts it concerns: all that rest on a vector index, only the passes among those, those that rest on an exact
   * plan, or none that is listed.
   */
  readonly covers: 'index' | 'passes' | 'exact' | 'unlisted';
}

/** What has been assumed about a statement so far. */
export interface Assumptions {
  readonly notes: string[];
  readonly doubts: Doubt[];
}

const USUAL_LIMITS = [1, 3, 4, 5, 8, 10, 15, 20, 25, 30, 50, 100, 200, 250, 500, 1000];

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
 * could not infer, and `chosen` are those that have a value already.
 *
 * @throws AdvisorError if nothing shows a value on which the result depends.
 */
export function chooseParameters(
  found: ApplicationSearch,
  bound: BoundQuery,
  { unknown, chosen }: { readonly unknown: ReadonlySet<number>; readonly chosen: Parameters },
  { limit, k }: { readonly limit: number | undefined; readonly k: number },
  { notes, doubts }: Assumptions,
): Parameters {
  const { search, whole = search, placeholders } = bound;
  const params = { ...chosen };
  const isIn = (clause: 'limitCount' | 'limitOffset', number: number) =>
    [whole, ...bound.others].some(({ steps }) =>
      steps.some(({ level }) => parametersIn(level.term(level.select[clause])).includes(number)),
    );
  const windowKeys = placeholders.flatMap(({ key }, index) =>
    isIn('limitCount', index + 1) || isIn('limitOffset', index + 1) ? Number(key) : [],
  );
  const deepest = findDeepestCall(found, windowKeys);
  for (const [index, parameter] of bound.parameters.entries()) {
    const number = index + 1;
    if (number in chosen) continue;
    const { key, label } = at(placeholders, index);
    const logged = loggedValues(found, bound, index);
    if (parameter.kind === 'scope' && logged.length > 0 && logged.every((value) => value === null)) {
      params[number] = { value: null };
    }
    if (parameter.kind !== 'value') continue;
    const isLimit = isIn('limitCount', number);
    const isOffset = isIn('limitOffset', number);
    const isFilter = unknown.has(number) && (bound.unfollowed !== undefined || mayFilter(bound, number));
    const contained = isFilter ? findContainedScope(bound, number, mostCommon(logged)) : undefined;
    if (contained) params[number] = { scope: contained };
    else if (isLimit && (limit !== undefined || logged.length === 0)) {
      const value = limit ?? guessLimit(found, k);
      params[number] = { value };
      if (limit === undefined) {
        notes.push(`The LIMIT is hidden, and was taken to be ${value}. --limit gives another.`);
      }
      if (limit === undefined && value > k && !returnsWholeLimit(found)) {
        const message =
          'its calls return different numbers of rows, so its LIMIT may be larger than the one tried';
        doubts.push({ message, help: 'give its largest LIMIT with --limit', covers: 'unlisted' });
      }
    } else if (logged.length > 0) {
      const value = (isLimit || isOffset ? deepest?.values[Number(key) - 1] : mostCommon(logged)) ?? null;
      params[number] = { value };
      if (unique(logged).length === 1) continue;
      notes.push(
        `${label} varies in the log, and ${isLimit || isOffset ? `the ${isLimit ? 'LIMIT' : 'OFFSET'} ${value ?? 'NULL'}` : 'its most common value'} was used.`,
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
      const value = loosestValue(bound, number, parameter.type);
      if (value === undefined) {
        const cause = `the value of ${label} is hidden, and decides which rows it searches`;
        throw new AdvisorError(cause, { help: LOG_HELP });
      }
      params[number] = { value };
      const message = `the value of ${label} is hidden, so its filter was taken to let every row through`;
      doubts.push({ message, help: LOG_HELP, covers: isIndexed(bound, number) ? 'index' : 'passes' });
    } else {
      params[number] = { value: parameter.value };
      if (!unknown.has(number)) notes.push(describeAssumed(bound, number, label, parameter.value));
      if (isOffset && !returnsWholeLimit(found, limit ?? guessLimit(found, k))) {
        const message = 'its OFFSET is hidden, and some calls came back short, as later pages do first';
        doubts.push({ message, help: LOG_HELP, covers: 'passes' });
      }
    }
  }
  return params;
}

function describeAssumed(
  { conditions }: BoundQuery,
  number: number,
  label: string,
  value: string | null,
): string {
  const isThreshold = conditions.some(
    ({ term }) => parametersIn(term).includes(number) && distancesIn(term).length > 0,
  );
  const assumed = `${label} is hidden, and was taken to be ${value ?? 'NULL'}.`;
  return isThreshold
    ? `${assumed} A stricter threshold leaves fewer rows to miss, and --log shows the real one.`
    : assumed;
}

/** A parameter that is only a column of a subquery or of VALUES, and that no condition reads, decides nothing. */
function mayFilter({ search, conditions }: BoundQuery, number: number): boolean {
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

/** The calls that ask for the most rows starve first, so this finds the deepest apart from the top hundredth. */
function findDeepestCall({ samples }: ApplicationSearch, numbers: readonly number[]): LoggedCall | undefined {
  const depthOf = ({ values }: LoggedCall) => sum(numbers.map((number) => Number(values[number - 1])));
  const known = samples.filter((call) => !Number.isNaN(depthOf(call)));
  const depth = known.length > 0 ? percentile(known.map(depthOf), 99) : undefined;
  return known.find((call) => depthOf(call) === depth);
}

/** A statement that mostly returns its whole LIMIT shows that LIMIT in its mean. One that starves gives only a floor. */
function guessLimit(found: ApplicationSearch, k: number): number {
  const isShown = (found.calls ?? 0) >= 20 && returnsWholeLimit(found);
  return isShown ? nextUsualLimit(found) : Math.max(k, nextUsualLimit(found));
}

function nextUsualLimit({ meanRows = 0 }: ApplicationSearch): number {
  return USUAL_LIMITS.find((limit) => limit >= meanRows) ?? Math.ceil(meanRows);
}

function returnsWholeLimit(found: ApplicationSearch, limit = nextUsualLimit(found)): boolean {
  return (found.meanRows ?? 0) >= 0.98 * limit;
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
function loosestValue(bound: BoundQuery, number: number, type: string): string | undefined {
  const [term, other] = bound.conditions
    .flatMap(({ term }) => subterms(term))
    .filter((each) => 'operands' in each && each.operands.some((operand) => isParameter(operand, number)))
    .filter(({ kind }) => kind !== 'cast');
  if (!term || other || !('operands' in term)) return undefined;
  const { kind, name, operands } = term;
  const isOnRight = operands[1] !== undefined && isParameter(operands[1], number);
  if (kind === 'or') return 'true';
  if (kind === 'all' && name === '<>') return '{}';
  if (kind !== 'operator') return undefined;
  if (name === '<>') return dummyValue(type) ?? '00000000-0000-0000-0000-000000000000';
  if (type === 'interval') return isAgeLimit(bound, term) ? '1000 years' : undefined;
  if (!/^[<>]=?$/.test(name) || !isRangeType(type)) return undefined;
  const sign = name.startsWith('>') === isOnRight ? '-' : '';
  const bytes = type.startsWith('int') ? Math.min(4, Number(type.slice(3))) : undefined;
  return sign + (bytes ? String(2 ** (8 * bytes - 1) - 1) : 'infinity');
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
function isIndexed({ conditions, catalog, table }: BoundQuery, number: number): boolean {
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
