import { expect, test } from 'vitest';
import { resortedSql } from '../../src/sql/search/rewrite.js';
import { onFastestEngine, useDatabase } from '../support/engines.js';
import { searchIn } from '../support/tables.js';

const SETUP = `CREATE EXTENSION vector;
  CREATE TABLE notes (id int PRIMARY KEY, tenant text, embedding vector(3));
  INSERT INTO notes SELECT g, 't' || g % 3, ARRAY[g % 7, g % 5, 1] FROM generate_series(1, 70) AS g;
  CREATE INDEX ON notes USING hnsw (embedding vector_l2_ops);
  SET enable_seqscan = off`;

onFastestEngine('a statement that is sorted again', (engine) => {
  const database = useDatabase(engine, SETUP);
  const run = (text) => database().query(text, ['[0.3,0.17,0]']);

  test.each([
    'SELECT id FROM notes ORDER BY embedding <-> $1, id LIMIT 9',
    'SELECT id, embedding <-> $1 AS d FROM notes ORDER BY d ASC, id DESC LIMIT 9 OFFSET 2',
    'SELECT id AS distance, 1 - (embedding <-> $1) FROM notes ORDER BY embedding <-> $1, 1 LIMIT 9;',
    `SELECT upper(tenant), 'a\n b' AS "Two Lines" FROM notes -- why\nORDER BY embedding <-> $1, id LIMIT 9 -- end`,
    'SELECT id FROM notes, LATERAL (SELECT -id AS distance) AS n ORDER BY embedding <-> $1, distance LIMIT 9',
    'SELECT id FROM notes, LATERAL (SELECT -id AS last) AS n ORDER BY embedding <-> $1, n.last LIMIT 9',
    'SELECT id FROM notes, LATERAL (SELECT id AS first) AS n ORDER BY embedding <-> $1, n.first DESC NULLS LAST LIMIT 9',
    'SELECT id FROM notes, LATERAL (SELECT -id AS desc) AS n ORDER BY embedding <-> $1, n.desc LIMIT 9',
    'WITH wanted AS (SELECT 1) SELECT n.id FROM notes n ORDER BY n.embedding <-> $1, n.id LIMIT 9',
  ])('gives the same rows and names, and keeps its sort: %s', async (sql) => {
    const resorted = resortedSql(searchIn(sql));
    expect(await run(resorted)).toEqual(await run(sql));
    const plan = (await run(`EXPLAIN ${resorted}`)).map((row) => row['QUERY PLAN']);
    expect(plan[0]).toMatch(/^Sort /);
    expect(plan.join()).toContain('Order By: (embedding <->');
  });
});

test.each([
  'SELECT id, id FROM notes ORDER BY embedding <-> $1 LIMIT 9',
  'SELECT * FROM (SELECT id FROM notes ORDER BY embedding <-> $1 LIMIT 9) AS near',
])('it is left alone where that cannot be done: %s', (sql) => {
  expect(resortedSql(searchIn(sql))).toBeUndefined();
});
