import { describe, expect, test } from 'vitest';
import { exactSql, filtersOnParameter } from '../../src/sql/search/rewrite.js';
import { isExactOnPurpose, searchConjuncts } from '../../src/sql/search/search.js';
import { findAnswerDistance, extractChannel } from '../../src/sql/search/true-answer.js';
import { keyedSql, unrankedSql } from '../../src/sql/search/truth-sql.js';
import { findTable, searchIn } from '../support/tables.js';

const NEAREST = 'SELECT id, embedding <=> $1 AS d FROM notes ORDER BY d LIMIT 9';
const squeezed = (sql) => sql.replace(/\s+/g, ' ').trim();

test.each([
  ['SELECT id FROM notes ORDER BY embedding <-> $1::vector(3) LIMIT 5', '<->'],
  ['SELECT id FROM notes n ORDER BY $1 <#> n.embedding, id FETCH FIRST 5 ROWS ONLY', '<#>'],
  ['SELECT id, 1 - (embedding <=> $1) FROM notes ORDER BY 2 DESC LIMIT 5', '<=>'],
  ['SELECT id FROM notes ORDER BY l1_distance(embedding, $1) LIMIT 5', '<+>'],
  ['SELECT id FROM notes ORDER BY inner_product(embedding, $1) DESC LIMIT 5', '<#>'],
  ['SELECT id FROM notes ORDER BY embedding OPERATOR(ext.<=>) $1 LIMIT 5', '<=>'],
  [`WITH near AS (${NEAREST}) SELECT * FROM near WHERE d < 0.5 ORDER BY id`, '<=>'],
  [
    'SELECT id FROM (SELECT * FROM notes ORDER BY binary_quantize(embedding) <~> binary_quantize($1) LIMIT 99) s ORDER BY embedding <-> $1 LIMIT 5',
    '<->',
  ],
])('%s ranks by %s', (sql, operator) => {
  const search = searchIn(sql);
  expect(search.column.column.name).toBe('embedding');
  expect(findAnswerDistance(search)).toMatchObject({
    operator,
    storedSql: 'embedding',
    querySql: expect.stringMatching(/^\$1/),
  });
});

describe('a shape that cannot be ranked has its reason', () => {
  test.each([
    ['SELECT id FROM notes ORDER BY embedding <=> $1 DESC LIMIT 5', 'farthest'],
    ['SELECT id FROM notes ORDER BY 1 - (embedding <=> $1) LIMIT 5', 'farthest'],
    ['SELECT DISTINCT id, embedding <=> $1 FROM notes ORDER BY 2 LIMIT 5', 'DISTINCT'],
    [`SELECT max(id) AS id FROM (${NEAREST}) s GROUP BY d`, 'grouped'],
    [
      'SELECT id FROM (SELECT id, rank() OVER (ORDER BY embedding <=> $1) FROM notes) s WHERE rank < 9',
      'window',
    ],
    ['SELECT id FROM notes ORDER BY (embedding <=> $1) * rank LIMIT 5', 'other than their distance'],
    ['SELECT id FROM notes WHERE embedding <=> $1 < 0.5', 'no sort'],
    [
      'SELECT id FROM notes ORDER BY embedding <=> (SELECT embedding FROM notes WHERE id = $1) LIMIT 5',
      'not a parameter',
    ],
    [`SELECT id FROM (${NEAREST}) s UNION SELECT id FROM owners`, 'merged'],
    [`SELECT id FROM (${NEAREST}) s ORDER BY id LIMIT 3`, 'other than their distance'],
    [
      'SELECT id FROM (SELECT * FROM notes LIMIT 99) s ORDER BY embedding <=> $1 LIMIT 5',
      'other than their distance',
    ],
    [`WITH s AS (${NEAREST}) SELECT id FROM s WHERE d < (SELECT avg(d) FROM s)`, 'more than once'],
    [
      'SELECT h.id FROM owners o, LATERAL (SELECT id FROM notes WHERE tenant = o.tenant ORDER BY embedding <=> $1 LIMIT 5) h',
      'once for each of several rows',
    ],
    ["SELECT id FROM notes ORDER BY embedding <=> '[1,2]' LIMIT 5", 'not a parameter'],
    ['SELECT id FROM notes ORDER BY subvector(embedding, 1, rank) <=> $1 LIMIT 5', 'more of the row'],
    ['(SELECT id FROM notes) ORDER BY embedding <=> $1 LIMIT 5', 'outside the parentheses'],
    ['SELECT id FROM notes ORDER BY embedding <=> $1 FETCH FIRST 5 ROWS WITH TIES', 'WITH TIES'],
  ])('%s', (sql, reason) => {
    expect(findAnswerDistance(searchIn(sql))).toContain(reason);
  });
});

test.each([
  [
    `WITH q AS (SELECT $1 AS v), words AS (SELECT id FROM owners), near AS (SELECT id FROM notes, q ORDER BY embedding <=> v LIMIT 9)
     SELECT id FROM words FULL JOIN near USING (id)`,
    'WITH q AS (SELECT $1 AS v) SELECT * FROM (SELECT id FROM notes, q ORDER BY embedding <=> v LIMIT 9) AS channel',
  ],
  [`SELECT id, sum(d) FROM ((SELECT id, 1 AS d FROM owners) UNION ALL (${NEAREST})) s GROUP BY id`, NEAREST],
  [`SELECT json_agg(s) FROM (${NEAREST}) s`, NEAREST],
  [`SELECT * FROM owners WHERE id IN (SELECT id FROM (${NEAREST}) s)`, `SELECT id FROM (${NEAREST}) s`],
  [`SELECT * FROM (${NEAREST}) s WHERE d < 0.5`, undefined],
  ['SELECT DISTINCT id FROM (SELECT id FROM notes ORDER BY embedding <=> $1) s', undefined],
])('the channel of %s', (sql, channel) => {
  expect(extractChannel(searchIn(sql), findTable)?.search.script.source.text).toBe(channel);
});

test('a key is carried up through each select list that lacks a star', () => {
  const sql =
    'SELECT d FROM (SELECT * FROM (SELECT embedding <=> $1 FROM notes n ORDER BY 1 LIMIT 5) a (d)) b';
  expect(keyedSql(searchIn(sql), ['id'])).toBe(
    'SELECT d, "b".advisor_key_1 FROM (SELECT * FROM (SELECT embedding <=> $1, "n"."id" AS advisor_key_1 FROM notes n ORDER BY 1 LIMIT 5) a (d)) b',
  );
});

test('the unranked statement loses every sort and limit, and nothing that only looks like one', () => {
  const sql = `-- ORDER BY
    SELECT s.id AS "limit", s.d FROM (
      SELECT id, embedding <=> $1 AS d FROM notes
      WHERE tenant IS DISTINCT FROM 'ORDER BY' AND id IN (SELECT id FROM owners ORDER BY id LIMIT 7)
      ORDER BY d LIMIT $2 OFFSET 1
    ) s ORDER BY d + 0; -- done`;
  expect(squeezed(unrankedSql(searchIn(sql), ['id']))).toBe(
    `SELECT advisor_key_1 FROM (SELECT s.id AS "limit", s.d, "s".advisor_key_1 FROM ( SELECT id, embedding <=> $1 AS d, "notes"."id" AS advisor_key_1 FROM notes WHERE tenant IS DISTINCT FROM 'ORDER BY' AND id IN (SELECT id FROM owners ORDER BY id LIMIT 7) ) s ) AS eligible`,
  );
});

test.each([
  [
    'SELECT n.id FROM notes n WHERE n.live ORDER BY n.embedding <=> $1 LIMIT 5',
    'SELECT n.id FROM ( SELECT * FROM notes n WHERE n.live OFFSET 0 ) AS n ORDER BY n.embedding <=> $1 LIMIT 5',
  ],
  [
    'SELECT n.id, embedding <=> $1 AS gap FROM notes n JOIN owners USING (id) ORDER BY gap ASC, id LIMIT 5',
    'SELECT n.id, embedding <=> $1 AS gap FROM notes n JOIN owners USING (id) ORDER BY (embedding <=> $1) + 0 ASC, id LIMIT 5',
  ],
  [
    'SELECT id, rank() OVER (ORDER BY embedding <=> $1 ASC) FROM notes JOIN owners USING (id) LIMIT 5',
    'SELECT id, rank() OVER (ORDER BY (embedding <=> $1) + 0 ASC) FROM notes JOIN owners USING (id) LIMIT 5',
  ],
])('the exact form of %s', (sql, exact) => {
  expect(isExactOnPurpose(searchIn(sql))).toBe(false);
  expect(squeezed(exactSql(searchIn(sql)))).toBe(exact);
  expect(isExactOnPurpose(searchIn(exact))).toBe(true);
});

test('sorting an index scan again is not an exact search', () => {
  expect(
    isExactOnPurpose(searchIn(`WITH s AS MATERIALIZED (${NEAREST}) SELECT * FROM s ORDER BY d + 0`)),
  ).toBe(false);
});

test.each([
  [NEAREST, false],
  [`SELECT * FROM (${NEAREST}) s WHERE id > 1`, false],
  [`SELECT * FROM (${NEAREST}) s WHERE d < 0.5`, true],
  [`SELECT s.id FROM (${NEAREST}) s JOIN owners o ON o.id = s.id AND d < 0.5`, true],
  ['SELECT id FROM notes WHERE embedding <=> $1 < 0.5 ORDER BY embedding <=> $1', true],
])('%s filters on the query vector: %s', (sql, expected) => {
  expect(filtersOnParameter(searchIn(sql), 1)).toBe(expected);
});

test('a WHERE clause is split at each AND that joins conditions', () => {
  const where =
    'rank BETWEEN 1 AND 2 AND (live AND (id = 1 OR id = 2)) AND CASE WHEN live AND id > 1 THEN true END';
  const conjuncts = searchConjuncts(
    searchIn(`SELECT id FROM notes WHERE ${where} ORDER BY embedding <=> $1`),
  );
  expect(conjuncts.map(({ text }) => text)).toEqual([
    'rank BETWEEN 1 AND 2',
    'live',
    'id = 1 OR id = 2',
    'CASE WHEN live AND id > 1 THEN true END',
  ]);
});
