import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadProject } from '../../src/project/project.js';
import { checkChange } from '../support/git.js';
import { containing, failureOf, inFolder, projectFiles, schemaSql } from '../support/project.js';

const filesWith = (file, text, interpolate, files = {}) =>
  projectFiles({ query: { sql: `${file}#recall`, interpolate }, files: { [file]: text, ...files } });
const load = (...project) =>
  inFolder(filesWith(...project), async (root) => (await loadProject(join(root, 'advisor.yaml'))).queries[0]);

test.each([
  [
    'a.py',
    'recall = f"SELECT 1 FROM {self.schema}.{self.table} ORDER BY e <=> %s"',
    { schema: 'kb', table: 'notes' },
  ],
  ['a.py', 'recall = SQL("SELECT 1 FROM kb.{} ORDER BY e <=> %s").format(Identifier(t))', { arg1: 'notes' }],
  [
    'a.py',
    'recall = f"SELECT 1 FROM {a.name}.{b.name} ORDER BY e <=> %s"',
    { 'a.name': 'kb', 'b.name': 'notes' },
  ],
  ['a.go', 'recall := fmt.Sprintf("SELECT 1 FROM %s.notes ORDER BY e <=> \'%s\'", s, v)', { arg1: 'kb' }],
  ['A.java', 'String recall = "SELECT 1 FROM kb." + kind + "s ORDER BY e <=> ?";', { kind: 'note' }],
  ['a.ts', 'recall = sql`SELECT 1 FROM ${sql(table)} ORDER BY e <=> ${v}`', { table: 'kb.notes' }],
  [
    'a.ts',
    'throw 1; export const recall = `SELECT 1 FROM kb.${table} ORDER BY e <=> $1`',
    { table: 'notes' },
  ],
])('the config fills the holes of %s: %s', async (file, text, interpolate) => {
  expect((await load(file, text, interpolate)).source.text).toBe('SELECT 1 FROM kb.notes ORDER BY e <=> $1');
});

test('the error for a missing name gives each key to add', async () => {
  const text = 'recall = f"SELECT {self.table}.id FROM {schema}.{self.table} ORDER BY e <=> %s"';
  expect(await failureOf(load('a.py', text))).toMatchObject({
    message: containing('{schema} stands for a schema'),
    help: containing('interpolate: { schema: NAME, table: NAME }'),
  });
});

test('a clause is reported before a name, since the name alone would not help', async () => {
  const text = 'recall = f"SELECT 1 FROM {table} WHERE {filters} ORDER BY e <=> %s"';
  expect((await failureOf(load('a.py', text))).message).toContain('{filters} may build SQL');
});

test('an entry for a hole that the source has lost is refused', async () => {
  const text = 'recall = "SELECT 1 FROM notes ORDER BY e <=> %s"';
  expect(await failureOf(load('a.py', text, { table: 'notes' }))).toMatchObject({
    file: 'advisor.yaml',
    message: 'the statement does not interpolate table',
  });
});

test('check fails a change of the name to a table without the index', { tags: 'integration' }, async () => {
  const text =
    'recall = f"SELECT id FROM {table} WHERE embedding IS NOT NULL ORDER BY embedding <=> %s LIMIT 5"';
  const schema = `${schemaSql()} CREATE TABLE drafts (LIKE notes, PRIMARY KEY (id));
    CREATE INDEX ON drafts USING hnsw (embedding vector_l2_ops);`;
  const on = (table) => filesWith('a.py', text, { table }, { 'schema.sql': schema });
  const { outcome, findings } = await checkChange(on('notes'), {
    'advisor.yaml': on('drafts')['advisor.yaml'],
  });
  expect(outcome).toBe('fail');
  expect(findings).toContainEqual(expect.objectContaining({ rule: 'operator-class-mismatch' }));
});
