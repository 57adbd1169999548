import { index, pgTable, text, uuid, vector } from 'drizzle-orm/pg-core';
import { DIMENSIONS } from './embeddings.js';

export const articles = pgTable(
  'articles',
  {
    id: uuid('id').primaryKey().defaultRandom(),
    orgId: uuid('org_id').notNull(),
    title: text('title').notNull(),
    status: text('status').notNull().default('published'),
    embedding: vector('embedding', { dimensions: DIMENSIONS }).notNull(),
  },
  (table) => [index('articles_embedding_idx').using('hnsw', table.embedding.op('vector_cosine_ops'))],
);
