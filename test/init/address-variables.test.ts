import { expect, test } from 'vitest';
import { findAddressAssignments } from '../../src/commands/init/address-variables.js';
import { findApplications } from '../../src/commands/init/applications.js';
import { findSchemas } from '../../src/commands/init/find-schema.js';
import { inFolder } from '../support/project.js';
import { initOn } from './support.js';

test.each([
  [
    'config.py',
    'class Store(BaseSettings):\n    model_config = dict(env_prefix="DB_")\n    URI: str = (\n        "postgresql+psycopg://localhost/a"\n    )',
    ['DB_URI="postgresql+psycopg://${DATABASE_URL#*://}"'],
  ],
  [
    'config/test.exs',
    'hostname: System.get_env("POSTGRES_HOST", "localhost"),\nport: System.get_env("POSTGRES_PORT", "5433")',
    ['POSTGRES_HOST="$PGHOST"', 'POSTGRES_PORT="$PGPORT"'],
  ],
  [
    'a.ts',
    "const url = process.env.STORE_URL ??\n  'postgres://localhost/a';",
    ['STORE_URL="$DATABASE_URL"'],
  ],
  ['a.go', 'os.Getenv("DB_PASSWORD")', ['DB_PASSWORD="$PGPASSWORD"']],
  ['a.ts', 'process.env.DATABASE_URL; process.env.PGHOST; process.env.PORT', []],
  ['a.py', '# postgres\nos.getenv("REDIS_DB_HOST")\nos.environ["REDIS_URL"]', []],
  ['a.py', 'os.getenv("DB_HOST")\nos.getenv("DB_PORT", 3306)', []],
])('the Postgres variables of %s are assigned: %#', async (file, text, assignments) => {
  expect(await inFolder({ [file]: text }, (root) => findAddressAssignments(root, [file]))).toEqual(
    assignments,
  );
});

test('the command for capture exports them first', async () => {
  const { keys } = await initOn({
    'a.py':
      'import pgvector\nos.getenv("POSTGRES_HOST")\nselect(Note).order_by(Note.embedding.l2_distance(q))',
  });
  expect(keys.capture).toBe('export POSTGRES_HOST="$PGHOST" && COMMAND');
});

test('a guessed command for the schema exports them too', () =>
  inFolder(
    {
      'alembic.ini': '[alembic]\nscript_location = alembic',
      'alembic/env.py': 'from alembic import context\nos.getenv("POSTGRES_HOST")',
      'alembic/versions/1_notes.py': 'from alembic import op\nop.execute("CREATE EXTENSION vector")',
      'pyproject.toml': '[project]\ndependencies = ["pgvector"]',
      'a.py': 'import pgvector\nselect(Note).order_by(Note.embedding.l2_distance(q))',
    },
    async (root) => {
      const [{ value }] = await findSchemas(root, await findApplications(root));
      expect(value.command).toMatch(/^export POSTGRES_HOST="\$PGHOST" && .*alembic/);
    },
  ));
