// Alembic with declarative SQLAlchemy models, and Django.
import { differences, quoted, runPython, RUNTIMES } from './programs.js';

const runAlembic =
  (...args) =>
  (url, root) =>
    runPython(url, root, '-m', 'alembic', ...args);

const ALEMBIC_ENV = `from alembic import context
from sqlalchemy import engine_from_config, pool

from models import Base

config = context.config
engine = engine_from_config(config.get_section(config.config_ini_section), poolclass=pool.NullPool)

with engine.connect() as connection:
    context.configure(connection=connection, target_metadata=Base.metadata)
    with context.begin_transaction():
        context.run_migrations()
`;

export const alembic = {
  runtime: RUNTIMES.python,
  folder: 'alembic/versions',
  files: ({ table = 'notes', scope = 'tenant' } = {}) => ({
    'alembic.ini': `[alembic]
script_location = %(here)s/alembic
prepend_sys_path = .
path_separator = os
sqlalchemy.url = postgresql+psycopg://
`,
    'alembic/env.py': ALEMBIC_ENV,
    'alembic/versions/3f2a9c1d7b64_notes.py': `"""Create the notes

Revision ID: 3f2a9c1d7b64
Revises:
"""

import sqlalchemy as sa
from alembic import op
from pgvector.sqlalchemy import Vector

revision: str = "3f2a9c1d7b64"
down_revision: str | None = None
branch_labels = None
depends_on = None


def upgrade() -> None:
    op.execute("CREATE EXTENSION vector")
    op.create_table(
        ${quoted(table)},
        sa.Column("id", sa.BigInteger(), primary_key=True),
        sa.Column(${quoted(scope)}, sa.Text(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
        sa.Column("embedding", Vector(32)),
    )
    op.create_index(
        "notes_hnsw",
        ${quoted(table)},
        ["embedding"],
        postgresql_using="hnsw",
        postgresql_ops={"embedding": "vector_cosine_ops"},
    )


def downgrade() -> None:
    op.drop_table(${quoted(table)})
`,
    'models.py': `from pgvector.sqlalchemy import Vector
from sqlalchemy import BigInteger, Index, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Base(DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = ${quoted(table)}
    __table_args__ = (
        Index(
            "notes_hnsw",
            "embedding",
            postgresql_using="hnsw",
            postgresql_ops={"embedding": "vector_cosine_ops"},
        ),
    )

    id: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    tenant: Mapped[str] = mapped_column(${quoted(scope)}, Text)
    content: Mapped[str] = mapped_column(Text)
    embedding: Mapped[list[float] | None] = mapped_column(Vector(32))
`,
  }),
  up: runAlembic('upgrade', 'head'),
  down: runAlembic('downgrade', '-1'),
  diff: async (url, root) =>
    differences(await runAlembic('check')(url, root), {
      none: /No new upgrade operations detected/,
      some: /New upgrade operations detected/,
    }),
};

const manage = (url, root, ...args) => runPython(url, root, 'manage.py', ...args);

const DJANGO_MANAGE = `import os
import sys

from django.core.management import execute_from_command_line

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
execute_from_command_line(sys.argv)
`;

const DJANGO_SETTINGS = `import os

SECRET_KEY = "only-for-tests"
INSTALLED_APPS = ["django.contrib.postgres", "notes"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}}
`;

const DJANGO_INDEX = 'HnswIndex(name="notes_hnsw", fields=["embedding"], opclasses=["vector_cosine_ops"])';

export const django = {
  runtime: RUNTIMES.python,
  folder: 'notes/migrations',
  files: ({ table = 'notes', scope = 'tenant' } = {}) => ({
    'manage.py': DJANGO_MANAGE,
    'config/__init__.py': '',
    'config/settings.py': DJANGO_SETTINGS,
    'notes/__init__.py': '',
    'notes/models.py': `from django.db import models
from pgvector.django import HnswIndex, VectorField


class Note(models.Model):
    tenant = models.TextField(db_column=${quoted(scope)})
    content = models.TextField()
    embedding = VectorField(dimensions=32, null=True)

    class Meta:
        db_table = ${quoted(table)}
        indexes = [
            ${DJANGO_INDEX},
        ]
`,
    'notes/migrations/__init__.py': '',
    'notes/migrations/0001_initial.py': `import pgvector.django
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        pgvector.django.VectorExtension(),
        migrations.CreateModel(
            name="Note",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("tenant", models.TextField(db_column=${quoted(scope)})),
                ("content", models.TextField()),
                ("embedding", pgvector.django.VectorField(dimensions=32, null=True)),
            ],
            options={
                "db_table": ${quoted(table)},
                "indexes": [
                    pgvector.django.${DJANGO_INDEX},
                ],
            },
        ),
    ]
`,
  }),
  up: (url, root) => manage(url, root, 'migrate'),
  /** Django reverts to a migration that is named, so this looks up the one before the last. */
  async down(url, root) {
    const { stdout } = await manage(url, root, 'showmigrations', 'notes');
    const applied = [...stdout.matchAll(/\[X\] (\S+)/g)].map(([, name]) => name);
    return manage(url, root, 'migrate', 'notes', applied.at(-2) ?? 'zero');
  },
  diff: async (url, root) =>
    differences(await manage(url, root, 'makemigrations', '--check', '--dry-run'), {
      none: /No changes detected/,
      some: /Migrations for/,
    }),
};
