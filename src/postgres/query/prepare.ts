import { at } from '../../core/index.js';
import { defineTrueAnswer, errorAt, findOutputName, printName } from '../../sql/index.js';
import { rethrowAtSource } from '../blame.js';
import type { Session } from '../session.js';
import type { InlinedStatement } from './follow.js';
import type { BoundQuery, Metric, Query } from './query.js';
import { bindParameters, setupSql } from './session.js';
import { combineWindows, readStepWindows } from './window.js';

/** A table without a key still has a place for each row, until it is rewritten. */
const PLACE_KEY = ['tableoid', 'ctid'];

/** Works out what the true answer of a statement is, or refuses it with the reason. */
export async function prepareQuery(database: Session, query: BoundQuery): Promise<Query> {
  const { search, table, channel } = query;
  refuseSecondSearch(query);
  const metric = await metricOf(database, query);
  const cuts = await readStepWindows(database, query, search, query.innerSetup);
  if (!cuts) {
    const offset = search.script.tokens.find(({ keyword }) => keyword === 'LIMIT')?.start ?? 0;
    throw errorAt(
      search.script.source,
      offset,
      'LIMIT or OFFSET is not a known whole number',
      'write a number, or a parameter with a value',
    );
  }

  const keyColumns = table.columns.filter(({ name }) => table.key?.includes(name));
  const outputs = keyColumns.map((column) => findOutputName(search, { ...search.column, column }));
  const returnsKey =
    !channel && query.keepsColumns && outputs.length > 0 && outputs.every((name) => name !== undefined);
  return {
    ...query,
    ...combineWindows(cuts),
    metric,
    key: table.key ? keyColumns.map(({ name }) => name) : PLACE_KEY,
    keyOutputs: returnsKey ? outputs : undefined,
    caveats: [...query.caveats, ...caveatsOf(query)],
  };
}

/** Both searches may scan one index, so neither could be forced or counted by itself. */
export function refuseSecondSearch({ others, source }: InlinedStatement): void {
  if (others.length === 0) return;
  const cause = 'the true answer cannot be established: the statement has more than one vector search';
  throw errorAt(others[0] ?? source, 0, cause, 'give each search to advisor as a query of its own');
}

async function metricOf(database: Session, query: BoundQuery): Promise<Metric> {
  const { search, table, column, innerSetup, parameters } = query;
  const { operator, schema, storedSql, querySql } = defineTrueAnswer(
    search,
    (number) => parameters[number - 1]?.kind === 'vector',
  );
  // Where the two sides differ in type, Postgres converts one, and coalesce picks the same way.
  const text = `SELECT typname, format('%s.%I', typnamespace::regnamespace, typname) FROM pg_type
    WHERE oid = pg_typeof((SELECT coalesce(${storedSql}, ${querySql}) FROM ${table.sqlName} LIMIT 0))`;
  const { rows } = await database
    .inRolledBackTransaction(
      () => database.queryText({ text, ...bindParameters(query, { vector: null, scope: {} }) }),
      setupSql({ settings: innerSetup.settings }, {}),
    )
    .catch(rethrowAtSource(query.source, 'compare two values of one vector type', null));
  const [type, sqlType] = at(rows, 0) as [string, string];

  const number = /^\$(\d+)(::[\w."]+(\(\d+\))?)*$/.exec(querySql)?.[1];
  const isProbe = parameters[Number(number) - 1]?.kind === 'vector' && !/halfvec/.test(`${querySql} ${type}`);
  return {
    operator,
    operatorSql: schema === undefined ? operator : `OPERATOR(${printName(schema)}.${operator})`,
    type,
    storedSql: `(${storedSql})::${sqlType}`,
    querySql: `(${querySql})::${sqlType}`,
    plain: {
      stored: type === column.type && storedSql === printName(column.name),
      query: type === column.type && isProbe,
    },
  };
}

function caveatsOf({ name, channel }: BoundQuery): string[] {
  if (!channel) return [];
  return [
    `Only the nearest rows that ${name} picks were scored, and not its final result: ${channel.reason} afterwards, which would hide a short search.`,
  ];
}
