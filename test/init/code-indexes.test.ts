// @module-tag integration
import { expect, test } from 'vitest';
import { lint } from '../../src/index.js';
import { initOn } from './support.js';

const TABLE = 'CREATE EXTENSION vector; CREATE TABLE notes (id int PRIMARY KEY, embedding vector(4));';
const index = (table) => `CREATE INDEX ON ${table} USING hnsw (embedding vector_l2_ops);`;
const run = (schema, code) =>
  initOn(
    {
      'schema.sql': schema,
      'a.sql': 'SELECT id FROM notes ORDER BY embedding <-> $1 LIMIT 5',
      'start.ts': code,
    },
    { then: lint },
  );

test.each(['notes', '${table}'])('an index that code builds on %s is a To do and a caveat', async (table) => {
  const { report, text, next, after } = await run(TABLE, `await db.query(\`${index(table)}\`);`);
  expect(report.findings).toMatchObject([{ rule: 'index-left-out', file: 'start.ts', line: 1 }]);
  expect(text).toContain('# To do: start.ts:1: this code builds a vector index');
  expect(report.advice).toContain('must run the code in start.ts');
  expect(next[0]).toBe('advisor capture -- COMMAND');
  expect(after.caveats.join()).toContain('start.ts:1 builds a vector index');
});

test.each([
  [TABLE + index('notes'), `await db.query('${index('notes')}');`],
  [TABLE, `// ${index('notes')}`],
  [TABLE, `await db.query('${index('others')}');`],
])('a schema that lacks no index gets neither: %#', async (schema, code) => {
  const { report, after } = await run(schema, code);
  expect([report.findings, after.caveats]).toEqual([[], []]);
});
