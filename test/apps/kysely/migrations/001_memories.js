import { sql } from 'kysely';

export async function up(db) {
  await sql`create extension if not exists vector`.execute(db);
  await db.schema
    .createTable('memories')
    .addColumn('id', 'bigint', (column) => column.primaryKey().generatedAlwaysAsIdentity())
    .addColumn('user_id', 'integer', (column) => column.notNull())
    .addColumn('fact', 'text', (column) => column.notNull())
    .addColumn('embedding', sql`vector(48)`, (column) => column.notNull())
    .addColumn('created_at', 'timestamptz', (column) => column.notNull().defaultTo(sql`now()`))
    .execute();
  await db.schema
    .createIndex('memories_embedding_hnsw')
    .on('memories')
    .using('hnsw')
    .expression(sql`embedding vector_l2_ops`)
    .execute();
}

export async function down(db) {
  await db.schema.dropTable('memories').execute();
}
