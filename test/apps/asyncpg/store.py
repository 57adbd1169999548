import os

import asyncpg
from pgvector.asyncpg import register_vector

from embeddings import DIMENSIONS, embed

IS_HEALTHY = os.environ.get("FORM") != "broken"

SCHEMA = f"""
CREATE EXTENSION IF NOT EXISTS vector;
CREATE SCHEMA IF NOT EXISTS chat;
CREATE TABLE IF NOT EXISTS chat.messages (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    team_id bigint NOT NULL,
    body text NOT NULL,
    body_embedding vector({DIMENSIONS}) NOT NULL,
    sent_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX IF NOT EXISTS messages_body_embedding_idx
    ON chat.messages USING hnsw (body_embedding vector_ip_ops);
"""

SEARCH = """
SELECT id, team_id, body, -(body_embedding <#> $1) AS score
FROM chat.messages
WHERE team_id = $2
ORDER BY body_embedding <#> $1
LIMIT $3
"""


class MessageStore:
    def __init__(self, pool):
        self.pool = pool

    @classmethod
    async def open(cls, dsn):
        # The pool's connections look up the vector type as they start, so the extension must exist first.
        connection = await asyncpg.connect(dsn)
        try:
            await connection.execute(SCHEMA)
        finally:
            await connection.close()
        return cls(await asyncpg.create_pool(dsn, min_size=4, max_size=4, init=register_vector))

    async def close(self):
        await self.pool.close()

    async def add(self, team_id, bodies):
        await self.pool.executemany(
            "INSERT INTO chat.messages (team_id, body, body_embedding) VALUES ($1, $2, $3)",
            [(team_id, body, embed(body)) for body in bodies],
        )

    async def search(self, team_id, text, limit=7):
        async with self.pool.acquire() as connection, connection.transaction():
            if IS_HEALTHY:
                await connection.execute("SET LOCAL enable_indexscan = off; SET LOCAL jit = off")
            return await connection.fetch(SEARCH, embed(text), team_id, limit)
