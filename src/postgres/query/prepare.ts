// Works out what defines a statement's true answer: its distance, its LIMIT and OFFSET, and the key of its rows.
import type { Node } from 'libpg-query';
import { at } from '../../core/index.js';
import {
  defineTrueAnswer,
  errorAt,
  findOutputName,
  parametersIn,
  printName,
  printTerm,
  withoutScalars,
  type Search,
  type SelectStep,
} from '../../sql/index.js';
import { ignorePostgresError, rethrowAtSource } from '../errors.js';
import type { Session } from '../session.js';
import type { InlinedStatement } from './inline.js';
import { bindParameters } from './input.js';
import type { BoundQuery, Metric, Query, RowWindow, StatementSetup } from './query.js';
import { setupSql } from './settings.js';

/** The LIMIT and OFFSET of one step of a search. */
interface StepWindow extends RowWindow {
  readonly step: SelectStep;
}

/** Rows of a table without a key are identified by their physical place, which holds until the table is rewritten. */
const PHYSICAL_KEY = ['tableoid', 'ctid'];

/** @throws AdvisorError if the statement's true answer cannot be established. */
export async function prepareQuery(session: Session, query: BoundQuery): Promise<Query> {
  const { search, table, channel } = query;
  refuseSecondSearch(query);
  const metric = await readMetric(session, query);
  const windows = await readStepWindows(session, query, search, query.innerSetup);
  if (!windows) {
    const offset = search.script.tokens.find(({ keyword }) => keyword === 'LIMIT')?.start ?? 0;
    const help = 'write a number, or a parameter with a value';
    throw errorAt(search.script.source, offset, 'LIMIT or OFFSET is not a known whole number', help);
  }

  const keyColumns = table.columns.filter(({ name }) => table.key?.includes(name));
  const outputs = keyColumns.map((column) => findOutputName(search, { ...search.column, column }));
  const returnsKey =
    !channel && query.keepsColumns && outputs.length > 0 && outputs.every((name) => name !== undefined);
  return {
    ...query,
    ...combineWindows(windows),
    metric,
    key: table.key ? keyColumns.map(({ name }) => name) : PHYSICAL_KEY,
    keyOutputs: returnsKey ? outputs : undefined,
    caveats: [...query.caveats, ...channelCaveats(query)],
  };
}

/** Two searches in one statement may scan the same index, so neither could be forced or counted by itself. */
export function refuseSecondSearch({ others, source }: InlinedStatement): void {
  if (others.length === 0) return;
  const cause = 'the true answer cannot be established: the statement has more than one vector search';
  throw errorAt(others[0] ?? source, 0, cause, 'give each search to advisor as a query of its own');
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

async function readMetric(session: Session, query: BoundQuery): Promise<Metric> {
  const { search, table, column, innerSetup, parameters } = query;
  const { operator, schema, storedSql, querySql } = defineTrueAnswer(
    search,
    (number) => parameters[number - 1]?.kind === 'vector',
  );
  // If the two operands differ in type, Postgres converts one of them. coalesce resolves to the same type.
  const text = `SELECT typname, format('%s.%I', typnamespace::regnamespace, typname) FROM pg_type
    WHERE oid = pg_typeof((SELECT coalesce(${storedSql}, ${querySql}) FROM ${table.sqlName} LIMIT 0))`;
  const row = await readRow(session, query, innerSetup.settings, text).catch(
    rethrowAtSource(query.source, 'compare two values of one vector type', null),
  );
  const [type, sqlType] = row as [string, string];

  const number = /^\$(\d+)(::[\w."]+(\(\d+\))?)*$/.exec(querySql)?.[1];
  const isProbeVector =
    parameters[Number(number) - 1]?.kind === 'vector' && !/halfvec/.test(`${querySql} ${type}`);
  return {
    operator,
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
  return at((await session.inRolledBackTransaction(read, setupSql({ settings }, {}))).rows, 0);
}

function channelCaveats({ name, channel }: BoundQuery): string[] {
  if (!channel) return [];
  return [
    `Only the nearest rows that ${name} picks were scored, and not its final result: ${channel.reason} afterwards, which would hide a short search.`,
  ];
}
