// Has Postgres read each real query as it read the rows, so that 007 is the scope 7 and a halfvec is rounded.
import { at } from '../../core/index.js';
import { describePostgresError, PostgresError, setupSql, type Database } from '../../postgres/index.js';
import {
  flatColumnsIn,
  flattenOverTable,
  identifier,
  SEARCHED_MENTION,
  type Column,
} from '../../sql/index.js';
import type { RealQuery } from '../load.js';
import type { Point } from '../points.js';
import type { SeedModel } from '../seed/model.js';
import { vectorSpaceFor, type RefuseSpace } from '../space.js';
import type { QueryFields } from './query-fields.js';
import type { TargetColumn } from './values.js';

type Normalise = (
  vector: Point,
  values: readonly (string | null)[],
  refuse: RefuseSpace,
) => Promise<RealQuery>;

/** Only Postgres knows the type of a scope that is an expression. The first column is the vector. */
const INPUT_TYPES = `
  SELECT coalesce(base.typname, own.typname) AS type
  FROM pg_attribute JOIN pg_type own ON own.oid = atttypid LEFT JOIN pg_type base ON base.oid = own.typbasetype
  WHERE attrelid = 'pg_temp.advisor_queries'::regclass AND attnum > 1 ORDER BY attnum`;

/** Values are inserted and not cast, since a cast would cut one that is too long down to another scope's. */
export function withNormaliser(
  database: Database,
  model: SeedModel,
  { vector: { column }, inputs, scopes }: QueryFields,
  work: (normalise: Normalise, targets: readonly TargetColumn[]) => Promise<void>,
): Promise<void> {
  const { query, vectorSchema, searchPath } = model;
  const [given, searched] = [vectorSpaceFor(column.type), vectorSpaceFor(query.column.type)];
  const columns = [
    identifier(column.name),
    ...inputs.map(({ sql, name }) => `(${sql}) AS ${identifier(name)}`),
  ];
  const outputs = [
    searched.outputSql(madeFrom(column, query.column, model), vectorSchema),
    ...scopes.values(),
  ];
  const text = `INSERT INTO advisor_queries AS ${identifier(query.table.name)}
    VALUES (${columns.map((_, index) => `$${index + 1}`).join(', ')})
    RETURNING ${outputs.map((sql) => `(${sql})`).join(', ')}`;

  const normalise: Normalise = async (vector, values, refuse) => {
    const { rows } = await database
      .queryText({ text, values: [given.text(vector), ...values] })
      .catch((error: unknown) => {
        if (!(error instanceof PostgresError)) throw error;
        throw refuse(
          `Postgres cannot read this query: ${describePostgresError(error)}`,
          'correct it, or leave it out',
        );
      });
    const [output, ...printed] = at(rows, 0);
    if (!output) throw refuse(`${query.column.name} comes out as NULL`, 'correct the query, or leave it out');
    const entries = [...scopes.keys()].map((sql, index) => [sql, printed[index] ?? null] as const);
    return {
      vector: searched.fromOutput(output),
      scope: scopes.size > 0 ? Object.fromEntries(entries) : undefined,
    };
  };
  // The settings are those that the rows' scopes are printed under.
  const setup = `${setupSql({ settings: query.innerSetup.settings }, {})} SET LOCAL search_path = ${searchPath};
    CREATE TEMP TABLE advisor_queries AS SELECT ${columns.join(', ')} FROM ${query.table.sqlName} WITH NO DATA`;
  return database.inRolledBackTransaction(async () => {
    const types = await database.query<{ type: string }>(INPUT_TYPES);
    const targets = inputs.map(
      ({ column, label }, index) => column ?? { name: label, type: at(types, index).type },
    );
    return work(normalise, targets);
  }, setup);
}

/** SQL for a column, over the one that it is generated or settled from. */
function madeFrom(source: Column, column: Column, model: SeedModel): string {
  if (column === source) return identifier(source.name);
  const { table } = model.query;
  const sql = column.generated ?? model.settled.get(column)?.sql ?? 'NULL';
  const read = flatColumnsIn(flattenOverTable(sql, table, SEARCHED_MENTION)).map(
    (place) => table.columns[place.column],
  );
  const from = read.find((each) => each !== column) ?? source;
  return `(SELECT (${sql})::${column.sqlType} FROM (SELECT ${madeFrom(source, from, model)} AS ${identifier(from.name)}) AS step)`;
}
