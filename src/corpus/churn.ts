// The `churn` of a corpus: dead tuples such as a table in production collects between vacuums.
import { describePostgresError, PostgresError, type Database } from '../postgres/index.js';
import { identifier, literal, type Column } from '../sql/index.js';
import { readTriggers } from './load.js';
import type { SeedModel } from './seed/model.js';

/**
 * Makes `share` of the searched table's tuples dead, in the heap and in its indexes. It updates rows and rolls the
 * update back, so the live rows and their true answers do not change.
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
    ...(await readTriggers(database, [query.table], 'update')).map(({ disableSql }) => disableSql),
  ];
  const column = identifier(source.name);
  let remaining = Math.round((rows * share) / (1 - share));
  for (let round = 1; remaining > 0; round++) {
    const text = `UPDATE ${query.table.sqlName} SET ${column} = ${changedVectorSql(source, model.vectorSchema, round)}
      WHERE (tableoid, ctid) IN (SELECT tableoid, ctid FROM ${query.table.sqlName} WHERE ${column} IS NOT NULL
        ORDER BY md5(ctid::text || ${round}) LIMIT ${remaining})`;
    const { rowCount } = await database
      .inRolledBackTransaction(() => database.send({ text }), setup.join('; '))
      .catch((error: unknown) => {
        throw error instanceof PostgresError ? refuse(describePostgresError(error)) : error;
      });
    if (rowCount === 0) throw refuse('no row could be updated');
    remaining -= rowCount;
  }
}

/**
 * Returns SQL for a slightly changed copy of the vector. HNSW stores equal vectors in one element, so a dead copy
 * of the same vector would not use up a scan's `ef_search`. Each round therefore changes the vector in another way.
 * In a dense vector it flips the sign of one entry, which also changes the vector's binary quantisation.
 */
function changedVectorSql(source: Column, vectorSchema: string, round: number): string {
  const column = identifier(source.name);
  if (source.type === 'bit' || source.type === 'varbit') {
    const position = `${round} % length(${column})`;
    return `set_bit(${column}, ${position}, 1 - get_bit(${column}, ${position}))`;
  }
  if (source.type === 'sparsevec') {
    return `regexp_replace(${column}::text, ':([^,}]*)', ${literal(`:${round / 1000}`)})::${source.sqlType}`;
  }
  const entries = `${column}::${vectorSchema}.vector::real[]`;
  const flipped = `(CASE WHEN entry > 0 THEN -entry ELSE 0.001 - entry END)::real`;
  // The smallest entries move the vector least, and the first 32 are likely to be part of any indexed subvector.
  return `(SELECT whole[:place - 1] || ${flipped} || whole[place + 1:]
    FROM (SELECT ${entries} OFFSET 0) AS own (whole), unnest(whole[:32]) WITH ORDINALITY AS early (entry, place)
    ORDER BY abs(entry), place LIMIT 1 OFFSET ${round - 1} % least(32, ${vectorSchema}.vector_dims(${column})))::${source.sqlType}`;
}
