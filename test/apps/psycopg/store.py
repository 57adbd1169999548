import os
from contextlib import contextmanager
from pathlib import Path

import psycopg
from pgvector import Vector
from pgvector.psycopg import register_vector
from psycopg.rows import dict_row

from embeddings import embed

IS_HEALTHY = os.environ.get("FORM") != "broken"


class ClauseStore:
    def __init__(self, url):
        self.connection = psycopg.connect(url, autocommit=True)
        if self.connection.execute("SELECT to_regclass('clauses')").fetchone()[0] is None:
            self.connection.execute(Path(__file__).with_name("schema.sql").read_text())
        register_vector(self.connection)

    def close(self):
        self.connection.close()

    @contextmanager
    def as_tenant(self, tenant_id):
        """Yields a cursor in a transaction that row-level security confines to one tenant."""
        with self.connection.transaction(), self.connection.cursor(row_factory=dict_row) as cursor:
            cursor.execute("SET LOCAL ROLE contracts_app")
            cursor.execute("SELECT set_config('app.tenant_id', %s, true)", [str(tenant_id)])
            yield cursor

    def add(self, tenant_id, wordings):
        with self.as_tenant(tenant_id) as cursor:
            cursor.executemany(
                "INSERT INTO clauses (tenant_id, wording, embedding) VALUES (%b, %b, %b)",
                [(tenant_id, wording, Vector(embed(wording))) for wording in wordings],
            )

    def search(self, tenant_id, text, limit=20):
        with self.as_tenant(tenant_id) as cursor:
            if IS_HEALTHY:
                cursor.execute("SELECT set_config('enable_indexscan', 'off', true)")
            cursor.execute(
                "SELECT id, tenant_id, wording FROM clauses ORDER BY embedding <=> %b LIMIT %b",
                [Vector(embed(text)), limit],
                binary=True,
            )
            return cursor.fetchall()
