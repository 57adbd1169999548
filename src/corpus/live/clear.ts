import { countRows, PostgresError, type Database } from '../../postgres/index.js';
import type { Table } from '../../sql/index.js';
import { USE_AN_SQL_CORPUS } from '../seed/settled.js';
import type { Refuse } from '../seed/vector-source.js';

const FOREIGN_KEYS = `
  SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', name, conname) AS drop,
    format('ALTER TABLE %s ADD CONSTRAINT %I %s', name, conname, pg_get_constraintdef(k.oid)) AS add
  FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid, format('%s.%I', relnamespace::regnamespace, relname) AS name
  WHERE contype = 'f' AND conparentid = 0 AND confrelid = ANY ($1) ORDER BY k.oid`;

const MATERIALIZED_VIEWS = `SELECT relname AS name FROM pg_class WHERE relkind = 'm' AND oid = ANY ($1)`;

const [FOREIGN_KEY_VIOLATION, WRONG_OBJECT_TYPE] = ['23503', '42809'];

/**
 * Makes way for sampled rows, in any order: takes off the foreign keys to their tables, and removes the
 * rows of migrations, which the live database has too. Returns the way to put the keys back.
 */
export async function clearTables(
  database: Database,
  tables: readonly Table[],
  refuse: Refuse,
): Promise<() => Promise<void>> {
  const oids = tables.flatMap(({ partitions }) => partitions);
  const [view] = await database.query<{ name: string }>(MATERIALIZED_VIEWS, [oids]);
  if (view) throw refuse(`${view.name} is a materialized view, which takes no rows`, USE_AN_SQL_CORPUS);

  const keys = await database.query<{ drop: string; add: string }>(FOREIGN_KEYS, [oids]);
  for (const { drop } of keys) await database.query(drop);
  for (const { sqlName } of tables) {
    if ((await countRows(database, sqlName)) > 0) await database.query(`TRUNCATE ${sqlName}`);
  }

  const fails = (sql: string, code: string) =>
    database.query(sql).then(
      () => false,
      (error: unknown) => {
        if (error instanceof PostgresError && error.code === code) return true;
        throw error;
      },
    );
  return async () => {
    for (const { add } of keys) {
      // A row may refer to one that was not sampled. Before Postgres 18, a partitioned table then does without.
      if (await fails(add, FOREIGN_KEY_VIOLATION)) await fails(`${add} NOT VALID`, WRONG_OBJECT_TYPE);
    }
  };
}
