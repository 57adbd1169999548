// @module-tag integration
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { lint } from '../../src/index.js';
import { inFolder, projectFiles, schemaSql } from '../support/project.js';
import { anyEngine } from '../support/schema.js';

const indexesWith = (files, schema = {}) =>
  inFolder(projectFiles({ files, config: { schema: { migrations: 'db', ...schema } } }), async (root) => {
    const { queries } = await lint({ ...anyEngine, config: join(root, 'advisor.yaml') });
    return queries[0].indexes;
  });
const dbmate = (sql) => ({ 'db/1_a.sql': `-- migrate:up\n${sql}\n${schemaSql()}` });

test.each([
  ['dbmate', '1_a.sql', '-- migrate:up', 'version FROM schema_migrations'],
  ['golang-migrate', '1_a.up.sql', '', 'dirty FROM schema_migrations'],
  ['goose', '1_a.sql', '-- +goose Up', 'version_id FROM goose_db_version'],
  ['flyway', 'V1__a.sql', '', 'installed_rank FROM ${flyway:table}'],
  ['prisma', '1_a/migration.sql', '', 'migration_name FROM "_prisma_migrations"'],
  ['drizzle', '1_a/migration.sql', '', 'hash FROM drizzle.__drizzle_migrations'],
  ['supabase', '1_a.sql', '', 'statements FROM supabase_migrations.schema_migrations'],
])("a migration can use %s's history table", async (layout, name, marker, read) => {
  const files = { [`db/${name}`]: `${marker}\nSELECT ${read};\n${schemaSql()}` };
  expect(await indexesWith(files, { layout })).toEqual(['notes_hnsw']);
});

test.each(['', 'IF NOT EXISTS'])('a migration keeps the table of its CREATE TABLE %s', async (clause) => {
  const files = dbmate(
    `CREATE TABLE ${clause} public.schema_migrations (own int); SELECT own FROM schema_migrations;`,
  );
  expect(await indexesWith(files)).toEqual(['notes_hnsw']);
});

test('a table from schema.before is kept', async () => {
  const files = {
    ...dbmate('SELECT own FROM schema_migrations;'),
    'before.sql': 'CREATE TABLE schema_migrations (own int);',
  };
  expect(await indexesWith(files, { before: ['before.sql'] })).toEqual(['notes_hnsw']);
});
