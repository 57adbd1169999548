import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { errorOf, read, rowsOf } from './support.js';

test('a missing key is NULL, and a vector can be text', async () => {
  const text = '\uFEFF{"a":"x","embedding":[1,2]}\r\n\r\n{"embedding":"[3,4]","b":true}\r\n{"a":null}';
  expect(await read({ 'ROWS.JSONL.GZ': gzipSync(text) })).toMatchObject({
    numbers: [1, 3, 4],
    rows: [
      { a: 'x', b: null, embedding: [1, 2] },
      { a: null, b: 'true', embedding: [3, 4] },
      { a: null, b: null, embedding: null },
    ],
  });
});

test.each([
  ['9007199254740993', '9007199254740993'],
  ['0.12345678901234567890', '0.12345678901234567890'],
  ['7.0', '7'],
  ['{"id": 9007199254740993, "tags": ["é", null]}', '{"id":9007199254740993,"tags":["é",null]}'],
  ['[1, 2]', '[1,2]'],
  ['""', ''],
])('the value %s is read as %j, whatever the ending', async (json, a) => {
  expect(await rowsOf({ 'rows.txt': `{"a": ${json}, "embedding": [1]}` })).toEqual([{ a, embedding: [1] }]);
});

test.each([
  ['{"embedding":[1,', /^rows.jsonl:2 this is not valid JSON/],
  ['{"embedding":[1,NaN]}', /^rows.jsonl:2 .*JSON has no NaN/],
  ['{"embedding":[1,null]}', /^rows.jsonl:2 this vector holds "null"/],
  ['{"embedding":[1,1e999]}', /^rows.jsonl:2 this vector holds "Infinity"/],
  ['{"embedding":[[1,2]]}', /^rows.jsonl:2 this vector holds "\[1"/],
  ['{"embedding":[1]}', /^rows.jsonl:2 this vector has 1 dimension, and 2 were expected/],
  ['{"embedding":7}', /^rows.jsonl:2 7 is not a vector/],
  [
    '[{"embedding":[1,2]}]',
    /^rows.jsonl:2 this line is not a JSON object; write one JSON object on each line/,
  ],
])('the line %s is refused', async (line, expected) => {
  expect(await errorOf(read({ 'rows.jsonl': `{"embedding":[1,2]}\n${line}\n` }))).toMatch(expected);
});

test('nesting too deep for the stack is refused', async () => {
  const line = `{"embedding":[1],"a":${'['.repeat(1e5)}${']'.repeat(1e5)}}`;
  expect(await errorOf(read({ 'rows.jsonl': line }))).toMatch(/^rows.jsonl:1 /);
});

test('an array is streamed, even on one line that is longer than a row may be', async () => {
  const rows = Array.from({ length: 70 }, (_, index) => ({
    a: `"],${'\\é'.repeat(2 ** 16)}`,
    embedding: [index],
  }));
  const { rows: found, numbers } = await read({ 'rows.txt': JSON.stringify(rows) });
  expect(found).toEqual(rows);
  expect(numbers.at(-1)).toBe(70);
});

test.each([
  ['[]', /^rows.json:1 the file is empty/],
  ['[\n{"embedding":[1]},\n{"embedding":[1,2]}]', /^rows.json:3 element 2: this vector has 2 dimensions/],
  ['[[1,2],[3,4]]', /^rows.json:1 element 1: this element is not a JSON object; write each row as an object/],
  ['[{"embedding":[1]} {"embedding":[1]}]', /^rows.json:1 element 1: this is not valid JSON/],
  ['[{"embedding":[1]},\n{"embedding":[1]}', /^rows.json:2 .* the array is never closed/],
  ['[{"embedding":[1]}]\n[{"embedding":[1]}]', /^rows.json:2 .* text follows the end of the array/],
])('the array %j is refused', async (content, expected) => {
  expect(await errorOf(read({ 'rows.json': content }))).toMatch(expected);
});
