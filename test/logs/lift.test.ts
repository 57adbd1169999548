import { expect, test } from 'vitest';
import { liftConstants } from '../../src/sql/index.js';

test.each([
  [`a = 'it''s' AND b = E'x\\n' AND c = $q$'$q$`, 'a = $1 AND b = $2 AND c = $3', ["it's", 'x\n', "'"]],
  [`a = U&'d!0061' UESCAPE '!' AND b = 'x'\n'y'`, 'a = $1 AND b = $2', ['da', 'xy']],
  [`a = $2 AND b = 'é😀' AND c = 'x'`, 'a = $2 AND b = $3 AND c = $4', [undefined, undefined, 'é😀', 'x']],
  [
    `d > date '2025-01-01' AND e <=> vector(1) '[1]' < 0.5`,
    'd > $1::date AND e <=> $2::vector(1) < 0.5',
    ['2025-01-01', '[1]'],
  ],
  [`e <=> ARRAY[0.1, -0.2]::vector < 1`, 'e <=> $1::float8[]::vector < 1', ['{0.1,-0.2}'], ['float8[]']],
  [
    `a = -1 AND 0 <> b AND c = -(2.5)`,
    'a = $1 AND $2 <> b AND c = $3',
    ['-1', '0', '-2.5'],
    [undefined, undefined, 'numeric'],
  ],
  [`a = 3000000000`, 'a = $1', ['3000000000'], ['bigint']],
  [`a IN (1, 2) AND b NOT IN ('x"', NULL)`, 'a = ANY($1) AND b <> ALL($2)', ['{1,2}', '{"x\\"",NULL}']],
  [`a IN ('x'::uuid, 'y'::uuid)`, 'a = ANY($1::uuid[])', ['{"x","y"}']],
  [`a IN (1, b)`, 'a IN ($1, b)', ['1']],
  [`a = ANY(ARRAY[1, 2]) AND t && ARRAY['x']`, 'a = ANY($1) AND t && $2::text[]', ['{1,2}', '{"x"}']],
  [`e <=> '[1,2]' < e <-> '[1,2]'::vector`, 'e <=> $1 < e <-> $1::vector', ['[1,2]']],
  [`a = 'x' AND b = 'x'`, 'a = $1 AND b = $2', ['x', 'x']],
  [`a LIKE'x'AND(b)IN(1)`, 'a LIKE $1 AND(b) = ANY($2)', ['x', '{1}']],
  [`a /* trace='1' */ = 1 -- why\n  AND b`, 'a = $1\n  AND b', ['1']],
  [`v @@ to_tsquery('english', 'cat')`, `v @@ to_tsquery('english', $1)`, ['cat']],
  [`v @@ to_tsquery('cat')`, `v @@ to_tsquery($1)`, ['cat']],
])('lifts %s', (condition, lifted, values, types = values.map(() => undefined)) => {
  expect(liftConstants(`SELECT 1 WHERE ${condition};`)).toEqual({
    sql: `SELECT 1 WHERE ${lifted}`,
    values,
    types,
  });
});

test.each([
  `SELECT m -> 'a' ->> 'b'::text, m #> '{a}', m #>> ARRAY['a', 'b'], m -> 0 FROM t`,
  `SELECT current_setting('app.tenant', true), 'english'::regconfig, extract(year FROM d) FROM t`,
  `SELECT 1 - (e <=> $1::vector(3)) FROM t WHERE 1 = 1 AND a = true AND b > 0.8 ORDER BY 1 LIMIT 5 OFFSET 2`,
  `SELECT now() - interval '1 day', '2 days'::interval, NULL`,
])('keeps the structure of %s', (sql) => {
  expect(liftConstants(sql).sql).toBe(sql);
});

test.each(['', 'SELECT 1; SELECT 2', 'SELECT (', 'SELECT $999999999'])('refuses "%s"', (sql) => {
  expect(() => liftConstants(sql)).toThrow(expect.objectContaining({ name: 'AdvisorError' }));
});
