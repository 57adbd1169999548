// A migration is measured only if a statement can reach what it changes.
// @module-tag integration
import { expect, test } from 'vitest';
import { checkChange, migration, ONE_GRAPH, project } from '../support/git.js';
import { containing, RECALL } from '../support/project.js';

const SCHEMA = `${ONE_GRAPH}
  CREATE TABLE hidden (tenant text);
  CREATE TABLE invoices (id int PRIMARY KEY, total numeric);
  CREATE FUNCTION is_hidden(name text) RETURNS boolean LANGUAGE plpgsql STABLE AS
    $$ BEGIN RETURN EXISTS (SELECT FROM hidden WHERE tenant = name); END $$;`;

const checkMigration = (sql, schema = SCHEMA) =>
  checkChange(
    project({
      schema,
      query: { fallback: 'exact' },
      files: { 'recall.sql': RECALL.replace('content', 'is_hidden(tenant)') },
    }),
    migration(sql),
  );

test.each([
  ['a table that refers to the searched one', 'CREATE TABLE tags (note bigint REFERENCES notes, name text);'],
  [
    'a column and rows of another table',
    'ALTER TABLE invoices ADD paid boolean; INSERT INTO invoices VALUES (1);',
  ],
])('%s needs no rows', async (_, sql) => {
  const { outcome, slices, caveats } = await checkMigration(sql);
  expect({ outcome, slices }).toEqual({ outcome: 'pass', slices: [] });
  expect(caveats).toContainEqual(containing('cannot affect recall'));
});

test.each([
  ['an option of the index', 'ALTER INDEX notes_hnsw SET (m = 8);'],
  ['a statistics target', 'ALTER TABLE notes ALTER tenant SET STATISTICS 5;'],
  ['a row of a table that a function reads', "INSERT INTO hidden VALUES ('a');"],
  ['the cost of that function', 'ALTER FUNCTION is_hidden COST 5000;'],
  ['a child table', 'CREATE TABLE old_notes () INHERITS (notes);'],
  [
    'a stored setting',
    "DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET random_page_cost = 2', current_database()); END $$;",
  ],
])('%s is measured', async (_, sql) => {
  expect((await checkMigration(sql)).slices).not.toEqual([]);
});

test('any table is in reach of a function that builds its SQL', async () => {
  const dynamic = SCHEMA.replace('BEGIN RETURN', "BEGIN EXECUTE 'SELECT FROM invo' || 'ices'; RETURN");
  expect((await checkMigration('INSERT INTO invoices VALUES (1);', dynamic)).slices).not.toEqual([]);
});
