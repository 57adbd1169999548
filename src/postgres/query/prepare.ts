// Works out what defines a statement's true answer: its distance, its LIMIT and OFFSET, and the key of its rows.
import type { Node } from 'libpg-query';
import { at } from '../../core/index.js';
import {
  distancesIn,
  findAnswerDistance,
  findLimitStep,
  findOutputName,
  findResultLimitStep,
  findVectorScan,
  parametersIn,
  printName,
  printTerm,
  readsOtherRows,
  withoutScalars,
  type AnswerDistance,
  type Search,
  type SelectStep,
} from '../../sql/index.js';
import { ignorePostgresError, rethrowAtSource } from '../errors.js';
import type { Session } from '../session.js';
import { bindParameters } from './input.js';
import type { BoundQuery, Metric, Query, RowWindow, StatementSetup } from './query.js';
import { readAsEitherRole } from './settings.js';

/** The LIMIT and OFFSET of one step of a search. */
interface StepWindow extends RowWindow {
  readonly step: SelectStep;
}

/** Rows of a table without a key are identified by their physical place, which holds until the table is rewritten. */
const PHYSICAL_KEY = ['tableoid', 'ctid'];

/** Chooses the sources of a statement's true answer: `ranked` wherever it applies, and `exact-plan` for the rest. */
export async function prepareQuery(session: Session, query: BoundQuery): Promise<Query> {
  const { whole, search, table, channel, others, unfollowed, parameters, innerSetup } = query;
  const windows = await readStepWindows(session, query, search, innerSetup);
  const isVector = (number: number) => parameters[number - 1]?.kind === 'vector';
  const findDistance = (within: Search) =>
    unfollowed ??
    (others.length > 0 ? 'it has more than one vector search' : undefined) ??
    (windows ? findAnswerDistance(within, isVector) : 'its LIMIT or OFFSET is not a known whole number');
  const distance = findDistance(search);
  const ofWhole = findDistance(whole ?? search);
  const exactPlanReason = typeof ofWhole === 'string' ? ofWhole : undefined;

  // Where the search cannot be ranked, only the first LIMIT above its scan is of interest.
  const limitStep = findLimitStep(search);
  const { limit, offset } = combineWindows(
    (windows ?? []).filter(({ step }) => typeof distance !== 'string' || step === limitStep),
  );
  const resultStep = whole && findResultLimitStep(whole);
  const ofResult =
    resultStep && (await readStepWindows(session, query, { ...whole, steps: [resultStep] }, innerSetup));
  const resultLimit = exactPlanReason === undefined ? limit : (ofResult?.[0]?.limit ?? Infinity);

  // Groups that are sorted by a count are a vote, and it is no fault if all of the nearest rows agree.
  const [key] = resultStep?.level.sortKeys() ?? [];
  const isVote = key !== undefined && readsOtherRows(key.term) && distancesIn(key.term).length === 0;
  const isOneChannel = channel !== undefined && others.length === 0 && !unfollowed;

  const keyColumns = table.columns.filter(({ name }) => table.key?.includes(name));
  const outputs = keyColumns.map((column) => findOutputName(search, { ...search.column, column }));
  const returnsKey =
    !channel && query.keepsColumns && outputs.length > 0 && outputs.every((name) => name !== undefined);
  return {
    ...query,
    limit,
    offset,
    operator:
      typeof distance === 'string' ? (findVectorScan(search).distance?.operator ?? '<->') : distance.operator,
    metric: typeof distance === 'string' ? undefined : await readMetric(session, query, distance),
    exactPlanReason,
    resultLimit,
    hasShortlist: isOneChannel && !isVote && resultLimit <= limit && limit < Infinity,
    key: table.key ? keyColumns.map(({ name }) => name) : PHYSICAL_KEY,
    keyOutputs: returnsKey ? outputs : undefined,
    caveats:
      exactPlanReason === undefined
        ? query.caveats
        : [...query.caveats, describeExactPlan(query.name, exactPlanReason, typeof distance !== 'string')],
  };
}

/** Says why a statement's true answer is its own exact result, and what that cannot show. */
export function describeExactPlan(name: string, reason: string, isSearchRanked = false): string {
  const blind = isSearchRanked
    ? 'Its vector search was also checked apart from the rest of the statement.'
    : 'That comparison cannot reveal rows of another tenant, or rows that the statement loses even without the index.';
  return `The correct result of ${name} was taken from running it without a vector index (exact-plan), because ${reason}. ${blind}`;
}

/**
 * Has Postgres evaluate the LIMIT and OFFSET of each step of a search, and returns them innermost first. Returns
 * undefined if one of them varies by probe, is negative, or cannot be evaluated.
 */
export async function readStepWindows(
  session: Session,
  query: BoundQuery,
  { steps }: Search,
  { settings }: StatementSetup,
): Promise<StepWindow[] | undefined> {
  const constantSql = ({ level }: SelectStep, node: Node | undefined) => {
    if (!node) return 'NULL';
    const term = withoutScalars(level.term(node));
    return parametersIn(term).every((number) => query.parameters[number - 1]?.kind === 'value')
      ? printTerm(term)
      : undefined;
  };
  const expressions = steps.flatMap((step) => [
    constantSql(step, step.level.select.limitCount),
    constantSql(step, step.level.select.limitOffset),
  ]);
  if (!expressions.every((sql) => sql !== undefined)) return undefined;

  const text = `SELECT ${expressions.map((sql) => `(${sql})::int8`).join(', ')}`;
  const values = await readRow(session, query, settings, text).catch(ignorePostgresError);
  if (!values || values.some((value) => Number(value) < 0)) return undefined;
  return steps
    .map((step, index) => ({
      step,
      limit: Number(values[2 * index] ?? Infinity),
      offset: Number(values[2 * index + 1] ?? 0),
    }))
    .reverse();
}

/** Returns the one window that has the same effect as several that are applied in order. */
export function combineWindows(windows: readonly RowWindow[]): RowWindow {
  return windows.reduce<RowWindow>(
    (inner, { limit, offset }) => ({
      offset: inner.offset + offset,
      limit: Math.min(Math.max(0, inner.limit - offset), limit),
    }),
    { offset: 0, limit: Infinity },
  );
}

async function readMetric(session: Session, query: BoundQuery, distance: AnswerDistance): Promise<Metric> {
  const { table, column, innerSetup, parameters } = query;
  const { operator, schema, storedSql, querySql } = distance;
  // If the two operands differ in type, Postgres converts one of them. coalesce resolves to the same type.
  const text = `SELECT typname, format('%s.%I', typnamespace::regnamespace, typname) FROM pg_type
    WHERE oid = pg_typeof((SELECT coalesce(${storedSql}, ${querySql}) FROM ${table.sqlName} WHERE false))`;
  const row = await readRow(session, query, innerSetup.settings, text).catch(
    rethrowAtSource(query.source, 'compare two values of one vector type', null),
  );
  const [type, sqlType] = row as [string, string];

  const number = /^\$(\d+)(::[\w."]+(\(\d+\))?)*$/.exec(querySql)?.[1];
  const isProbeVector =
    parameters[Number(number) - 1]?.kind === 'vector' && !/halfvec/.test(`${querySql} ${type}`);
  return {
    operatorSql: schema === undefined ? operator : `OPERATOR(${printName(schema)}.${operator})`,
    type,
    storedSql: `(${storedSql})::${sqlType}`,
    querySql: `(${querySql})::${sqlType}`,
    plain: {
      stored: type === column.type && storedSql === printName(column.name),
      query: type === column.type && isProbeVector,
    },
  };
}

/** Runs a SELECT of one row that may use the statement's parameters. Those that vary by probe are NULL. */
async function readRow(
  session: Session,
  query: BoundQuery,
  settings: StatementSetup['settings'],
  text: string,
) {
  const read = () => session.queryText({ text, ...bindParameters(query, { vector: null, scope: {} }) });
  return at((await readAsEitherRole(session, { role: query.setup.role, settings }, read)).rows, 0);
}
