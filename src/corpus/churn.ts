import { describePostgresError, PostgresError, type Database, type Query } from '../postgres/index.js';
import { identifier, literal, type Column } from '../sql/index.js';
import type { SeedModel } from './seed/model.js';
import { readTriggers } from './seed/safeguards.js';

/**
 * Leaves `share` of a table's tuples dead, in it and in its indexes, as updates do until a vacuum.
 * Rows are written again and that is rolled back, so the live rows and their truth stay as they are.
 */
export async function addDeadTuples(
  database: Database,
  { model, rows, share }: { model: SeedModel; rows: number; share: number },
  refuse: (cause: string) => Error,
): Promise<void> {
  const { query } = model;
  const source = query.column.generated ? model.source : query.column;
  const setup = [
    `SET LOCAL search_path = ${model.searchPath}`,
    ...(await readTriggers(database, [query.table], 'update')).map(({ off }) => off),
  ];
  const column = identifier(source.name);
  let owed = Math.round((rows * share) / (1 - share));
  for (let round = 1; owed > 0; round++) {
    const text = `UPDATE ${query.table.sqlName} SET ${column} = ${nudged(source, model.vectorSchema, round)}
      WHERE (tableoid, ctid) IN (${someRows(query, column, round)} LIMIT ${owed})`;
    const { rowCount } = await database
      .inRolledBackTransaction(() => database.send({ text }), setup.join('; '))
      .catch((error: unknown) => {
        throw error instanceof PostgresError ? refuse(describePostgresError(error)) : error;
      });
    if (rowCount === 0) throw refuse('no row could be updated');
    owed -= rowCount;
  }
}

function someRows({ table }: Query, column: string, round: number): string {
  return `SELECT tableoid, ctid FROM ${table.sqlName} WHERE ${column} IS NOT NULL ORDER BY md5(ctid::text || ${round})`;
}

/**
 * A graph keeps equal values in one entry, which takes one place in a scan. So each round turns another
 * dimension's sign, which shows in a binary index of the vector too.
 */
function nudged(source: Column, vectorSchema: string, round: number): string {
  const column = identifier(source.name);
  if (source.type === 'bit' || source.type === 'varbit') {
    const place = `${round} % length(${column})`;
    return `set_bit(${column}, ${place}, 1 - get_bit(${column}, ${place}))`;
  }
  if (source.type === 'sparsevec') {
    return `regexp_replace(${column}::text, ':([^,}]*)', ${literal(`:${round / 1000}`)})::${source.sqlType}`;
  }
  const entries = `${column}::${vectorSchema}.vector::real[]`;
  const turned = `(CASE WHEN entry > 0 THEN -entry ELSE 0.001 - entry END)::real`;
  // A small entry moves the vector least, and an early one is in any subvector that is indexed.
  return `(SELECT whole[:place - 1] || ${turned} || whole[place + 1:]
    FROM (SELECT ${entries} OFFSET 0) AS own (whole), unnest(whole[:32]) WITH ORDINALITY AS early (entry, place)
    ORDER BY abs(entry), place LIMIT 1 OFFSET ${round - 1} % least(32, ${vectorSchema}.vector_dims(${column})))::${source.sqlType}`;
}
