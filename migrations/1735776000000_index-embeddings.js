export function up(pgm) {
  pgm.noTransaction();
  // A memory is stored first and embedded later, so some rows have no vector yet.
  pgm.sql(`
    CREATE INDEX CONCURRENTLY memories_embedding_hnsw ON memories
    USING hnsw (embedding vector_cosine_ops) WHERE embedding IS NOT NULL
  `);
}

export function down(pgm) {
  pgm.noTransaction();
  pgm.sql('DROP INDEX CONCURRENTLY memories_embedding_hnsw');
}
