// Chooses what an observed statement's parameters are given: a scope, a logged value, or an assumed one.
import { AdvisorError, at, groupBy, minBy, sum, unique } from '../../core/index.js';
import type { BoundQuery } from '../../postgres/index.js';
import type { LoggedCall, QueryConfig } from '../../project/index.js';
import { distancesIn, isTimeType, parametersIn } from '../../sql/index.js';
import type { Assumptions } from './assumptions.js';
import {
  excludesValues,
  findContainedScope,
  findRangeSide,
  isIndexed,
  loosestValue,
  mayFilter,
} from './filters.js';
import { LOG_HELP, type ApplicationSearch } from './find.js';
import { findDeepestCall, findHardestCall, guessLimit, returnsWholeLimit } from './limits.js';

export type Parameters = QueryConfig['params'];

const DAY_MS = 86_400_000;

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
  assumptions: Assumptions,
): Parameters {
  const { search, whole = search, placeholders } = bound;
  const { notes, doubts } = assumptions;
  const params = { ...chosen };
  const isIn = (clause: 'limitCount' | 'limitOffset', number: number) =>
    [whole, ...bound.others].some(({ steps }) =>
      steps.some(({ level }) => parametersIn(level.term(level.select[clause])).includes(number)),
    );
  const isFilter = (number: number) =>
    unknown.has(number) &&
    !(number in chosen) &&
    (bound.unfollowed !== undefined || mayFilter(bound, number));
  const windowKeys = placeholders.flatMap(({ key }, index) =>
    isIn('limitCount', index + 1) || isIn('limitOffset', index + 1) ? Number(key) : [],
  );
  const deepest = findDeepestCall(found, windowKeys);
  const hiddenLimit = limit !== undefined && limit >= (found.meanRows ?? 0) ? limit : guessLimit(found, k);
  const narrowest = findNarrowestRange(found, bound, isFilter);
  for (const [index, parameter] of bound.parameters.entries()) {
    const number = index + 1;
    if (number in chosen) continue;
    const { key, label } = at(placeholders, index);
    const logged = loggedValues(found, bound, index);
    const valueIn = (call: LoggedCall | undefined) => call?.values[Number(key) - 1] ?? null;
    if (parameter.kind === 'scope' && logged.length > 0 && logged.every((value) => value === null)) {
      params[number] = { value: null };
    }
    if (parameter.kind !== 'value') continue;
    const isLimit = isIn('limitCount', number);
    const isOffset = isIn('limitOffset', number);
    const varies = unique(logged).length > 1;
    const contained = isFilter(number) ? findContainedScope(bound, number, mostCommon(logged)) : undefined;
    if (contained) params[number] = { scope: contained };
    else if (isLimit && logged.length === 0) {
      params[number] = { value: hiddenLimit };
      if (isShortlistLimit(bound, number)) {
        const message = 'the server did not record its inner LIMIT, which decides which rows it can find';
        doubts.push({ message, help: LOG_HELP, covers: 'all' });
      } else if (hiddenLimit !== limit) {
        assumptions.isLimitGuessed = true;
        const why =
          limit === undefined
            ? 'If it is another number, give it with --limit'
            : 'Its calls return more rows than --limit says';
        notes.push(`The server did not record the LIMIT, so advisor assumed ${hiddenLimit}. ${why}.`);
      }
    } else if (logged.length > 0 && (isLimit || isOffset)) {
      params[number] = { value: valueIn(deepest) };
      const used = `the ${isLimit ? 'LIMIT' : 'OFFSET'} ${valueIn(deepest) ?? 'NULL'}`;
      if (varies) notes.push(`${label} varies between calls, and ${used} was used.`);
    } else if (narrowest?.numbers.includes(number)) {
      params[number] = { value: valueIn(narrowest.call) };
      notes.push(`${label} varies between calls, and the narrowest range was used.`);
      if (isIndexed(bound, number) && narrowest.isSpread) {
        const message = `only the narrowest range of ${label} was tried, and a wider one may take the vector index`;
        doubts.push({ message, help: varyingHelp(label), covers: 'exact' });
      }
    } else if (varies && !unknown.has(number) && isThreshold(bound, number)) {
      // Binding has assumed a value that keeps every row, and the nearer a call comes to that, the more rows it is owed.
      const looseness = ({ values }: LoggedCall) =>
        -Math.abs(Number(values[Number(key) - 1]) - Number(parameter.value));
      params[number] = { value: valueIn(findHardestCall(found, looseness)) };
      notes.push(`${label} varies between calls, and its loosest value was used.`);
    } else if (logged.length > 0) {
      params[number] = { value: mostCommon(logged) ?? null };
      if (varies && isFilter(number) && !excludesValues(bound, number)) {
        const message = `${label} varies between calls and decides which rows are searched, and only its most common value was tried`;
        doubts.push({ message, help: varyingHelp(label), covers: 'passes' });
      } else if (varies) notes.push(`${label} varies between calls, and its most common value was used.`);
    } else if (isFilter(number)) {
      const value = loosestValue(bound, number, parameter.type);
      if (value === undefined) {
        const cause = `the server did not record the value of ${label}, which decides which rows it searches`;
        throw new AdvisorError(cause, { help: LOG_HELP });
      }
      params[number] = { value };
      const message = `the server did not record the value of ${label}, so advisor assumed that its filter lets every row through`;
      doubts.push({ message, help: LOG_HELP, covers: isIndexed(bound, number) ? 'index' : 'passes' });
    } else {
      params[number] = { value: parameter.value };
      if (!unknown.has(number)) notes.push(describeAssumed(bound, number, label, parameter.value));
      if (isOffset && !returnsWholeLimit(found, hiddenLimit)) {
        const message =
          'the server did not record its OFFSET, and some calls returned too few rows, which happens first on later pages';
        doubts.push({ message, help: LOG_HELP, covers: 'passes' });
      }
    }
  }
  return params;
}

function varyingHelp(label: string): string {
  return `add the statement under queries in advisor.yaml, and give ${label} as { scope: COLUMN } or { value: VALUE }`;
}

/** The rows that calls return show only the outermost LIMIT. One inside it picks a shortlist. */
function isShortlistLimit({ search }: BoundQuery, number: number): boolean {
  const [outer = [], ...inner] = search.steps.flatMap(({ level }) =>
    level.select.limitCount ? [parametersIn(level.term(level.select.limitCount))] : [],
  );
  return !outer.includes(number) && inner.some((numbers) => numbers.includes(number));
}

/**
 * Finds the parameters that bound a range, as in `created_at > $3`, and that vary in the log, with the call whose range is
 * the narrowest. Ranges of different types cannot be weighed against each other.
 */
function findNarrowestRange(
  found: ApplicationSearch,
  bound: BoundQuery,
  isFilter: (number: number) => boolean,
) {
  const ends = bound.parameters.flatMap(({ type }, index) => {
    const side = isFilter(index + 1) ? findRangeSide(bound, index + 1, type) : undefined;
    const key = Number(bound.placeholders[index]?.key);
    return side && unique(loggedValues(found, bound, index)).length > 1
      ? { number: index + 1, type, side, key }
      : [];
  });
  const [type, otherType] = unique(ends.map((each) => each.type));
  if (type === undefined || otherType !== undefined) return undefined;
  const parse = isTimeType(type) ? Date.parse : Number.parseFloat;
  const narrowness = ({ values }: LoggedCall) =>
    sum(ends.map(({ side, key }) => (side === 'low' ? 1 : -1) * parse(values[key - 1] ?? '')));
  const call = findHardestCall(found, narrowness);
  // A bound such as "30 days ago" moves with the clock, and is still the same range.
  const drift = isTimeType(type) ? DAY_MS : 0;
  return (
    call && {
      call,
      numbers: ends.map(({ number }) => number),
      isSpread: found.samples.some((each) => narrowness(each) < narrowness(call) - drift),
    }
  );
}

function isThreshold({ conditions }: BoundQuery, number: number): boolean {
  return conditions.some(({ term }) => parametersIn(term).includes(number) && distancesIn(term).length > 0);
}

function describeAssumed(bound: BoundQuery, number: number, label: string, value: string | null): string {
  const assumed = `The server did not record ${label}, so advisor assumed ${value ?? 'NULL'}.`;
  return isThreshold(bound, number)
    ? `${assumed} A stricter threshold leaves fewer rows to miss, and --log shows the real one.`
    : assumed;
}
