import { describe, expect, test } from 'vitest';
import {
  numberPlaceholders,
  numberPlaceholdersLike,
  restorePlaceholders,
} from '../../src/sql/placeholders/numbering.js';
import { positionAt } from '../../src/sql/syntax/source.js';
import { containing, failureOf } from '../support/project.js';

const template = (text) => ({ source: { file: 'q.sql', text } });
const number = (text) => numberPlaceholders(template(text));
const keysOf = ({ placeholders }) => placeholders.map(({ key }) => key).join(' ');

describe('each style becomes $1 to $n', () => {
  test.each([
    ['$3, $1, $3', '$2, $1, $2', '1 3'],
    [
      ':b::int, CAST(:a AS int), a=:b, ARRAY[:a], f(x := :a)',
      '$1::int, CAST($2 AS int), a=$1, ARRAY[$2], f(x := $2)',
      'b a',
    ],
    [':limit, :order, a[:limit]', '$1, $2, a[$1]', 'limit order'],
    ["%(q)s, e<=>%(q)s, a %% 2, e <%%> %(b)s, 'x%%'", "$1, e<=>$1, a % 2, e <%> $2, 'x%'", 'q b'],
    ['%s, e<=>%s::vector, %s%%%s, a %%s', '$1, e<=>$2::vector, $3%$4, a %s', '1 2 3 4'],
    [
      "?, a=?, m ?? ?, m ??| ?, ?||'x', m \\? 'k' LIMIT?",
      "$1, a=$2, m ? $3, m ?| $4, $5||'x', m ? 'k' LIMIT $6",
      '1 2 3 4 5 6',
    ],
    ['m ? ?, ? ? ?, e OPERATOR(x.<=>) ?', 'm ? $1, $2 ? $3, e OPERATOR(x.<=>) $4', '1 2 3 4'],
    ['?2, ?1', '$2, $1', '1 2'],
    [
      "@a, b=@b::int, sqlc.arg(a), sqlc.narg('c'), t @@q, t <@u",
      '$1, b=$2::int, $1, $3, t @@q, t <@u',
      'a b c',
    ],
    ['${a}, $(b.c), $a', '$1, $2, $1', 'a b.c'],
    ['a IN :ids, a not in :ids', 'a = ANY($1), a <> ALL($1)', 'ids'],
  ])('%s', (written, numbered, keys) => {
    const result = number(`SELECT ${written}`);
    expect([result.source.text, keysOf(result)]).toEqual([`SELECT ${numbered}`, keys]);
  });
});

test.each([
  "a::text, m ? 'k', m ?| b, m ?& b, m @? '$.a ? (@ > $x)', (m) ? k, data ? 'k', m->'a'?'b'",
  'a[1:n], a[:n], a[i:j], a[f(i):j], f(x := y), f(x:=y), @n',
  "e <%> b, a % 2, a %s, a%s, a %(b), 'x%%'",
  `':a %s ? $2', E'\\' :a', "?", $$ :a ? $$, $x$ %s $x$ /* :a /* ? */ %s */ -- :b ?\n`,
])('look-alikes stay as they are: %s', (text) => {
  const result = number(`SELECT ${text}, $1`);
  expect([result.source.text, keysOf(result)]).toEqual([`SELECT ${text}, $1`, '1']);
});

describe('an inlined vector', () => {
  test.each([
    [
      "1 - (e <=> '[0.1, 2e-3]') ORDER BY '[0.1,2e-3]'::vector <=> e",
      '1 - (e <=> $1) ORDER BY $1::vector <=> e',
    ],
    ['e <-> ARRAY[1, -2]::vector, a = ANY(ARRAY[1, 2])', 'e <-> $1::vector, a = ANY(ARRAY[1, 2])'],
    ["e <=> '[1,2,...]', m @> '[1,2]', t = :t", "e <=> $2, m @> '[1,2]', t = $1"],
    ["* FROM near(q => '[0.1,0.2]', ids => ARRAY[1, 2])", '* FROM near(q => $1, ids => ARRAY[1, 2])'],
    ["b <~> binary_quantize('[1,2]'::vector), e <=> '[1,2]'", 'b <~> binary_quantize($1::vector), e <=> $1'],
    ["s <#> '{1:0.5}/9', name <-> 'word'", "s <#> $1, name <-> 'word'"],
    ["b <%> B'101'", 'b <%> $1'],
  ])('becomes a parameter: %s', (written, numbered) => {
    expect(number(`SELECT ${written}`).source.text).toBe(`SELECT ${numbered}`);
  });

  test.each([
    "e <=> $1, e <-> '[0,0]', ts_rank(ARRAY[0.1, 0.2, 0.4, 1.0], t, q)",
    "* FROM near($1, '[1,2]')",
  ])('is not seen in the constants of %s', (text) => {
    expect(keysOf(number(`SELECT ${text}`))).toBe('1');
  });
});

test("positions still point into the user's file", async () => {
  const { source } = number('SELECT %(long_name)s,\n  %(other)s, é, here');
  expect(positionAt(source, source.text.indexOf('here'))).toEqual({ file: 'q.sql', line: 2, column: 17 });
});

test.each([
  ['SELECT :a,\n $1', 2, 'mixes :name and $n'],
  ['SELECT %s, %(a)s', 1, 'mixes %s and %(name)s'],
  ['SELECT a\nFROM ??', 2, 'identifier'],
  ["SELECT e <=> '[1]',\n e <=> '[2]'", 2, 'two different vectors'],
  ['SELECT :a\nFROM :table', 2, 'syntax error'],
  ["SELECT :a,\n 'open", 2, 'unterminated'],
])('%s is refused', async (text, line, cause) => {
  expect(await failureOf(() => number(text))).toMatchObject({ line, message: containing(cause) });
});

describe("a statement that takes another's parameters", () => {
  const like = (own, text) => numberPlaceholdersLike(template(text), number(own).placeholders, 'recall').text;

  test('uses its names, its positions or its vector', () => {
    expect(like('SELECT :a, :b', 'SELECT :b, :b')).toBe('SELECT $2, $2');
    expect(like('SELECT :a, :b', 'SELECT $2')).toBe('SELECT $2');
    expect(like('SELECT $1, $3', 'SELECT $3')).toBe('SELECT $2');
    expect(like("SELECT ?, e <=> '[1]'", "SELECT e <=> '[2]', ?")).toBe('SELECT e <=> $2, $1');
  });

  test('cannot bring its own', async () => {
    expect(await failureOf(() => like('SELECT :tenant', 'SELECT :tenat'))).toMatchObject({
      message: 'recall has no parameter :tenat',
      help: 'did you mean tenant?',
    });
    expect((await failureOf(() => like('SELECT ?, ?', 'SELECT ?'))).message).toContain('which is which');
  });
});

test.each(["SELECT :a, :b, '$1', :a", "SELECT %(a)s %% 2, 'x%%'", 'SELECT $3, $1'])(
  '%s is written back as it was',
  (text) => {
    const { source, placeholders } = number(text);
    expect(restorePlaceholders(source.text, placeholders)).toBe(text);
  },
);
