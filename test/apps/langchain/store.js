import { PGVectorStore } from '@langchain/community/vectorstores/pgvector';
import { Document } from '@langchain/core/documents';
import { DIMENSIONS, WordHashEmbeddings } from './embeddings.js';

const isHealthy = process.env.FORM !== 'broken';

export async function openStore() {
  const store = await PGVectorStore.initialize(new WordHashEmbeddings(), {
    postgresConnectionOptions: {
      connectionString: process.env.DATABASE_URL,
      ...(isHealthy && {
        options: '-c enable_indexscan=off',
      }),
    },
    tableName: 'knowledge_base',
    columns: { contentColumnName: 'content', vectorColumnName: 'vector' },
    distanceStrategy: 'cosine',
    dimensions: DIMENSIONS,
  });
  await store.createHnswIndex({ dimensions: DIMENSIONS });
  return store;
}

export function addPages(store, customer, source, pages) {
  return store.addDocuments(
    pages.map((pageContent) => new Document({ pageContent, metadata: { customer, source } })),
  );
}

export function retrieve(store, customer, question) {
  return store.asRetriever({ k: 6, filter: { customer } }).invoke(question);
}
