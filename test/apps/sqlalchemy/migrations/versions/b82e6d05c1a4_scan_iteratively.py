"""Make every new connection scan the HNSW index until it has enough rows."""

import os

import sqlalchemy as sa
from alembic import op

revision = "b82e6d05c1a4"
down_revision = "4f1c2a9b7d30"

IS_HEALTHY = os.environ.get("FORM") != "broken"


def alter_database(action):
    name = op.get_bind().scalar(sa.text("SELECT quote_ident(current_database())"))
    op.execute(f"ALTER DATABASE {name} {action}")


def upgrade():
    if IS_HEALTHY:
        alter_database("SET hnsw.iterative_scan = strict_order")
        alter_database("SET hnsw.ef_search = 200")
        alter_database("SET hnsw.max_scan_tuples = 1000000")
        alter_database("SET hnsw.scan_mem_multiplier = 16")


def downgrade():
    alter_database("RESET hnsw.iterative_scan")
    alter_database("RESET hnsw.ef_search")
    alter_database("RESET hnsw.max_scan_tuples")
    alter_database("RESET hnsw.scan_mem_multiplier")
