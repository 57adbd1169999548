const isHealthy = process.env.FORM !== 'broken';

export async function up(knex) {
  await knex.raw('create extension if not exists vector');
  await knex.schema.createTable('tickets', (table) => {
    table.increments('id');
    table.integer('account_id').notNullable();
    table.string('subject').notNullable();
    table.specificType('subject_vector', 'vector(16)').notNullable();
    table.timestamp('deleted_at');
  });

  if (isHealthy) {
    // An account has few enough tickets for Postgres to sort them all, so the search is exact.
    await knex.schema.alterTable('tickets', (table) => table.index('account_id'));
  } else {
    await knex.raw(
      'create index tickets_subject_vector_index on tickets using hnsw (subject_vector vector_cosine_ops)',
    );
  }
}

export async function down(knex) {
  await knex.schema.dropTable('tickets');
  await knex.raw('drop extension vector');
}
