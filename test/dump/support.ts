import { printSchema, readSchemaObjects, selectNeeded } from '../../src/postgres/index.js';

/** Reads the objects through `query`, which returns rows. `setup` runs first, in the same transaction. */
export async function readObjects(query, options = {}, setup = 'SELECT') {
  await query('BEGIN READ ONLY');
  try {
    await query(`${setup}; SET LOCAL search_path = ''`);
    return await readSchemaObjects(async (sql) => Object.values((await query(sql))[0])[0], options);
  } finally {
    await query('ROLLBACK');
  }
}

export const rowsFrom = (client) => async (sql) => (await client.query(sql)).rows;

/** Prints everything but the roles that the schema has nothing to do with. */
export const printAll = (objects) =>
  printSchema(selectNeeded(objects, [], [], ({ kind }) => !['role', 'membership'].includes(kind)));
