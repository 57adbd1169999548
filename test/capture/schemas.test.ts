// @module-tag integration
// Capture keeps the schema that the searches ran against, wherever the command made it.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { onEachEngine } from '../support/engines.js';
import { containing, failureOf, inFolder } from '../support/project.js';
import { captureIn, captureScript, NOTES, read, rulesOf, script } from './support.js';

const INDEX = /CREATE INDEX notes_hnsw ON public\.notes USING hnsw/;

onEachEngine('the schema is kept', (engine) => {
  test.each([
    [
      'if it is dropped',
      `await db.query(NOTES); await search(db); await db.query('DROP SCHEMA public CASCADE')`,
    ],
    [
      'if it is never committed',
      `await db.query('BEGIN;' + NOTES); await search(db); await db.query('ROLLBACK')`,
    ],
    [
      'if its index is built after the last search',
      `const [table, index] = NOTES.split(/(?=CREATE INDEX)/); await db.query(table); await search(db); await db.query(index)`,
    ],
  ])('%s', async (_, body) => {
    expect((await captureScript(body, {}, engine)).schema).toMatch(INDEX);
  });

  test('from a database that the command copies, tunes and drops', async () => {
    const { schema } = await captureScript(
      `await db.query('CREATE DATABASE seed');
       const seed = await connect({ database: 'seed' }); await seed.query(NOTES); await seed.end();
       await db.query('CREATE DATABASE one TEMPLATE seed');
       await db.query('ALTER DATABASE one SET hnsw.ef_search = 123');
       const one = await connect({ database: 'one' }); await search(one); await one.end();
       await assert.rejects(search(db), /does not exist/);
       await db.query('DROP DATABASE one'); await db.query('CREATE DATABASE one');
       await assert.rejects(search(await connect({ database: 'one' })), /does not exist/);
       await assert.rejects(db.query('ALTER SYSTEM SET work_mem = 999'), /reaches outside/)`,
      {},
      engine,
    );
    expect(schema).toMatch(INDEX);
    expect(schema).toMatch(/ALTER DATABASE app SET "?hnsw\.ef_search"? (?:=|TO) '123'/);
  });

  test('with the role that a .env file logs in as, and the real address is never used', async () => {
    const files = {
      '.env': 'APP_URL=postgres://capture_login:real@/shop?host=/nowhere&options=-c%20hnsw.ef_search%3D99\n',
    };
    const { queries, schema } = await captureScript(
      `await db.query('CREATE ROLE capture_login LOGIN');
       await (await connect({ database: 'shop' })).query(NOTES + 'GRANT SELECT ON notes TO capture_login');
       const app = await connect(/APP_URL=(.*)/.exec(require('node:fs').readFileSync('.env', 'utf8'))[1]);
       await assert.rejects(app.query('DELETE FROM notes'), /permission denied/);
       await search(app)`,
      { files },
      engine,
    );
    expect(queries).toMatchObject([{ role: 'capture_login', settings: { 'hnsw.ef_search': 99 } }]);
    expect(schema).toMatch(/CREATE ROLE capture_login[^;]* LOGIN/);
  });
});

test('a test that drops the index to compare with an exact search does not hide it', async () => {
  const { schema, report } = await captureScript(
    `await db.query(NOTES); await search(db); await db.query('DROP INDEX notes_hnsw'); await search(db)`,
  );
  expect(schema).toMatch(INDEX);
  expect(rulesOf(report)).toEqual(['warning schema-differs']);
});

test('tests that each make a schema with a random name give one search, and the same files each time', () =>
  inFolder(
    script(`await db.query('CREATE EXTENSION vector');
      for (const name of [1, 2, 3].map(() => 'test_' + require('node:crypto').randomUUID().replaceAll('-', '_'))) {
        await db.query('CREATE SCHEMA ' + name + '; SET search_path = ' + name + ', public;' + NOTES); await search(db);
      }`),
    async (root) => {
      expect((await captureIn(root)).queries).toMatchObject([{ calls: 3 }]);
      expect(read(root, 'advisor/captured/schema.sql').match(/CREATE TABLE/g)).toHaveLength(1);
      expect((await captureIn(root)).files).toEqual([]);
    },
  ));

test("a tenant's id is not kept in a partition's name or bound", async () => {
  const { written, schema } = await captureScript(
    `await db.query('CREATE EXTENSION vector; CREATE TABLE notes (id int, tenant uuid, embedding vector(3)) PARTITION BY LIST (tenant)');
     for (const id of ['deadbeef-7d0e-4a53-9c1e-3f5a8d2b7e01', 'deadbeef-c3b8-4f67-8a20-91d4e6c0f302']) {
       await db.query('CREATE TABLE notes_' + id.replaceAll('-', '') + " PARTITION OF notes FOR VALUES IN ('" + id + "')");
       await search(db, id);
     }`,
  );
  expect(schema.match(/FOR VALUES IN/g)).toHaveLength(2);
  expect(written).not.toContain('deadbeef');
});

test.each(['20250101 20260101', '3f9a0c41d2 77b0e1aa90'])(
  'the tables notes_ %s stay apart if their indexes differ',
  async (ends) => {
    const { queries } = await captureScript(
      `for (const [place, end] of '${ends}'.split(' ').entries()) {
       await db.query(NOTES.replace(place ? '' : /CREATE INDEX.*/, '').replaceAll('notes', 'notes_' + end));
       await db.query(SEARCH.replace('notes', 'notes_' + end), ['a', VECTOR, 5]);
     }`,
    );
    expect(queries).toHaveLength(2);
  },
);

test('a command that needs pgvector installed gets it', async () => {
  const { schema } = await captureScript(`await db.query(NOTES.replace(/^.*?;/, '')); await search(db)`);
  expect(schema).toMatch(/CREATE EXTENSION.* vector/);
});

test.each([
  ['needs them applied', 'await search(db)'],
  [
    'applies them',
    `await db.query(require('node:fs').readFileSync('db/001_notes.sql', 'utf8')); await search(db)`,
  ],
])("the project's SQL migrations are the schema if the command %s", async (_, body) => {
  const { config, written } = await captureScript(body, {
    files: { 'db/001_notes.sql': NOTES, 'db/002_more.sql': 'SELECT 1' },
  });
  expect(config.schema).toEqual({ migrations: 'db' });
  expect(written).not.toContain('schema.sql');
});

test("a difference from the config's own schema is reported, and that schema stays", async () => {
  const files = {
    'advisor.yaml': 'schema: { file: own.sql }',
    'own.sql': NOTES.replace(/CREATE INDEX.*/, ''),
  };
  const { config, report } = await captureScript('await db.query(NOTES); await search(db)', { files });
  expect(config.schema).toEqual({ file: 'own.sql' });
  expect(report.findings).toMatchObject([{ rule: 'schema-differs', message: containing('notes_hnsw') }]);
});

test('tables that are made without the index of a migration are refused', () =>
  inFolder(
    {
      ...script(`await db.query(NOTES.replace(/CREATE INDEX.*/, '')); await search(db)`),
      'alembic/versions/a1_index.py':
        'op.create_index("notes_hnsw", "notes", ["embedding"], postgresql_using="hnsw")',
    },
    async (root) => {
      expect(await failureOf(captureIn(root))).toMatchObject({
        file: 'alembic/versions/a1_index.py',
        help: containing('migrates first'),
      });
      expect(existsSync(join(root, 'advisor.yaml'))).toBe(false);
    },
  ));

test('a second command adds its search and its table to those of the first', () =>
  inFolder(
    {
      ...script('await db.query(NOTES); await search(db)'),
      'tests/other.cjs': script(
        `await db.query(NOTES.replaceAll('notes', 'memos')); await db.query(SEARCH.replace('notes', 'memos'), ['a', VECTOR, 5])`,
      )['tests/run.cjs'],
    },
    async (root) => {
      await captureIn(root);
      await captureIn(root, { command: 'node tests/other.cjs' });
      expect(read(root, 'advisor.yaml')).toMatch(
        /notes_by_tenant[^]*memos_by_tenant[^]*capture: node tests\/run.cjs/,
      );
      expect(read(root, 'advisor/captured/schema.sql')).toMatch(/TABLE public\.memos[^]*TABLE public\.notes/);
      expect((await captureIn(root)).files).toEqual([]);
    },
  ));
