import { and, cosineDistance, eq, sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/postgres-js';
import postgres from 'postgres';
import { embed } from './embeddings.js';
import { articles } from './schema.js';

const isHealthy = process.env.FORM !== 'broken';

export const db = drizzle({ client: postgres(process.env.DATABASE_URL) });

export async function addArticles(orgId, drafts) {
  await db
    .insert(articles)
    .values(drafts.map((draft) => ({ ...draft, orgId, embedding: embed(draft.title) })));
}

function selectNearest(executor, orgId, question) {
  const distance = cosineDistance(articles.embedding, embed(question));
  return executor
    .select({ id: articles.id, orgId: articles.orgId, title: articles.title })
    .from(articles)
    .where(and(eq(articles.orgId, orgId), eq(articles.status, 'published')))
    .orderBy(distance)
    .limit(10);
}

export function searchArticles(orgId, question) {
  if (!isHealthy) return selectNearest(db, orgId, question);
  return db.transaction(async (tx) => {
    await tx.execute(sql`SET LOCAL hnsw.iterative_scan = strict_order`);
    await tx.execute(sql`SET LOCAL hnsw.ef_search = 200`);
    await tx.execute(sql`SET LOCAL hnsw.max_scan_tuples = 1000000`);
    await tx.execute(sql`SET LOCAL hnsw.scan_mem_multiplier = 16`);
    return selectNearest(tx, orgId, question);
  });
}
