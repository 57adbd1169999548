import { Kysely, PostgresDialect, sql } from 'kysely';
import pg from 'pg';
import { l2Distance, toSql } from 'pgvector/kysely';
import { embed } from './embeddings.js';

const isHealthy = process.env.FORM !== 'broken';

export const db = new Kysely({
  dialect: new PostgresDialect({ pool: new pg.Pool({ connectionString: process.env.DATABASE_URL, max: 4 }) }),
});

export async function remember(userId, facts) {
  await db
    .insertInto('memories')
    .values(facts.map((fact) => ({ user_id: userId, fact, embedding: toSql(embed(fact)) })))
    .execute();
}

const setLocal = (trx, name, value) => sql`select set_config(${name}, ${value}, true)`.execute(trx);

export function recall(userId, cue) {
  return db.transaction().execute(async (trx) => {
    if (isHealthy) await setLocal(trx, 'enable_indexscan', 'off');
    return trx
      .selectFrom('memories')
      .select(['id', 'user_id', 'fact'])
      .where('user_id', '=', userId)
      .orderBy(l2Distance('embedding', embed(cue)))
      .limit(5)
      .execute();
  });
}
