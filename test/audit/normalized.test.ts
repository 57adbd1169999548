import { describe, expect, test } from 'vitest';
import { restoreNormalized, statementShape, withParameterTypes } from '../../src/sql/index.js';

const restore = (text) => restoreNormalized({ file: 'pg_stat_statements', text });

describe('a statement from pg_stat_statements', () => {
  test.each([
    ['SELECT $2 - (e <=> $1) FROM t', 'SELECT 1 - (e <=> $1) FROM t'],
    ['SELECT (e <#> $1) * $2 FROM t', 'SELECT (e <#> $1) * (-1) FROM t'],
    ['SELECT * FROM t ORDER BY (e <-> $1) + $2', 'SELECT * FROM t ORDER BY (e <-> $1) + 0'],
    ['SELECT e <=> ARRAY[$1, $2, $3]::vector FROM t', 'SELECT e <=> $1::vector FROM t'],
    ['SELECT e <=> ARRAY[$1 /*, ... */]::halfvec(3) FROM t', 'SELECT e <=> $1::halfvec(3) FROM t'],
    ['SELECT FROM t WHERE at > now() - interval $1', 'SELECT FROM t WHERE at > now() - $1::interval'],
    ['SELECT extract($1 FROM at) FROM t', 'SELECT extract(epoch FROM at) FROM t'],
    ['SELECT FROM t WHERE a IN ($1 /*, ... */)', 'SELECT FROM t WHERE a = ANY ($1)'],
    ['SELECT FROM t WHERE a NOT IN ($1 /*, ... */)', 'SELECT FROM t WHERE a <> ALL ($1)'],
    ['SELECT FROM t WHERE a = ANY (ARRAY[$1 /*, ... */])', 'SELECT FROM t WHERE a = ANY ($1)'],
    ['SELECT FROM t WHERE EXISTS (SELECT $1 FROM u)', 'SELECT FROM t WHERE EXISTS (SELECT 1 FROM u)'],
    [
      'SELECT FROM t JOIN u ON $2 WHERE $3 = $4 AND a = $1',
      'SELECT FROM t JOIN u ON true WHERE 1 = 1 AND a = $1',
    ],
    ['/* controller */ SELECT a FROM t;', 'SELECT a FROM t'],
  ])('%s is restored', (text, sql) => {
    expect(restore(text)).toEqual({ sql, types: undefined });
  });

  test.each([
    'SELECT (e <=> $1) * $2, (e <=> $1) - $3 FROM t',
    'SELECT $2 - (e <=> $1) FROM t WHERE a = $2',
    'SELECT FROM t WHERE $1 = $2 OR a = $1',
    'SELECT FROM t WHERE a IN ($1, $2) AND ($3 OR b)',
  ])('%s has no constant that can be known', (text) => {
    expect(restore(text).sql).toBe(text);
  });

  test('keeps the types of a PREPARE', () => {
    expect(restore('PREPARE q (vector(3), numeric(4, 2)) AS SELECT $1, $2')).toEqual({
      sql: 'SELECT $1, $2',
      types: ['vector(3)', 'numeric(4, 2)'],
    });
  });

  test('is refused if it is not SQL', () => {
    expect(() => restore('SELECT FROM WHERE')).toThrow(/syntax error/);
  });
});

test('a declared type is cast at each use of its parameter, and not in strings', () => {
  expect(withParameterTypes("SELECT $1, $1::int8, $10, '$1'", new Map([[1, 'int8']]))).toBe(
    "SELECT $1::int8, $1::int8, $10, '$1'",
  );
});

describe("a statement's shape", () => {
  test.each([
    ["a = 'x' AND b = true LIMIT 10;", 'a = $1  and b = $2 limit $3'],
    ['a = $1::uuid', 'a = $1'],
    ['a > $1::timestamp with time zone AND b < $2::double precision', 'a > $1 AND b < $2'],
    ['e <=> $1::extensions.vector(3) < 1', 'e <=> $1 < $2'],
    ['e <=> ARRAY[0.1, -0.2]::vector < 1', 'e <=> $1::float8[]::vector < $2'],
    ['(e <#> $1) * -1 > -0.5', '(e <#> $1) * (-1) > $2'],
    ["at > now() - interval '1 day'", 'at > now() - $1::interval'],
    ["a IN ('x', 'y') AND b NOT IN (1, 2)", 'a = ANY ($1) AND b <> ALL ($2)'],
    ['extract(year FROM at) = 2020', 'extract(epoch FROM at) = $1'],
  ])('is the same for %s and %s', (one, other) => {
    expect(statementShape(`SELECT FROM t WHERE ${one}`)).toBe(statementShape(`SELECT FROM t WHERE ${other}`));
  });

  test.each([
    ['a = $1', 'b = $1'],
    ['a IN ($1)', 'a NOT IN ($1)'],
    ['e <=> $1 < $2', 'e <-> $1 < $2'],
    ['e::halfvec(3) <=> $1 < $2', 'e <=> $1 < $2'],
  ])('differs for %s and %s', (one, other) => {
    expect(statementShape(`SELECT FROM t WHERE ${one}`)).not.toBe(
      statementShape(`SELECT FROM t WHERE ${other}`),
    );
  });
});
