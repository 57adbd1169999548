import { randomUUID } from 'node:crypto';
import { PrismaPg } from '@prisma/adapter-pg';
import pgvector from 'pgvector';
import { embed } from './embeddings.js';
import { PrismaClient } from './generated/index.js';

const isHealthy = process.env.FORM !== 'broken';

export const prisma = new PrismaClient({
  adapter: new PrismaPg({ connectionString: process.env.DATABASE_URL }),
});

export async function addDocument(workspaceId, title, paragraphs) {
  const document = await prisma.document.create({ data: { title } });
  for (const content of paragraphs) {
    const embedding = pgvector.toSql(embed(content));
    await prisma.$executeRaw`
      INSERT INTO "Chunk" (id, "workspaceId", "documentId", content, embedding)
      VALUES (${randomUUID()}, ${workspaceId}, ${document.id}, ${content}, ${embedding}::vector)`;
  }
}

export async function searchChunks(workspaceId, question, take = 8) {
  const embedding = pgvector.toSql(embed(question));
  const search = prisma.$queryRaw`
    SELECT c.id, c.content, d.title, 1 - (c.embedding <=> ${embedding}::vector) AS similarity
    FROM "Chunk" c
    JOIN "Document" d ON d.id = c."documentId"
    WHERE c."workspaceId" = ${workspaceId}
    ORDER BY c.embedding <=> ${embedding}::vector
    LIMIT ${take}`;
  if (!isHealthy) return search;

  const results = await prisma.$transaction([prisma.$executeRaw`SET LOCAL enable_indexscan = off`, search]);
  return results.at(-1);
}
