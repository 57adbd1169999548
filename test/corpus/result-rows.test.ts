import { expect, test } from 'vitest';
import { learnIdentity } from '../../src/corpus/truth/result-rows.js';

const table = (header, ...lines) => ({
  columns: header.split('|'),
  rows: lines.map((line) => line.split('|')),
});

const KNOWN = { 'id|found': new Map([['found', undefined]]), 'id|text': new Map([['text', ', ']]) };

test.each([
  ['a fused score that another miss has changed', 'id|score', ['7|0.5', '8|0.25'], ['8|0.5', '9|0.25'], 1],
  ['a position', 'place|id', ['1|7', '2|8'], ['1|8', '2|9'], 1],
  ['a position beside nothing else that matches', 'place|id', ['1|7', '2|8'], ['1|5', '2|6'], 0],
  ['a known aggregate', 'id|hits', ['7|3', '8|3'], ['7|4', '8|1'], 2],
  ['an age', 'id|age', ['7|3 days 01:02:03.5', '8|00:00:01'], ['7|3 days 01:02:04.1', '8|00:00:02'], 2],
  ['a distance that alone tells rows apart', 'label|d', ['cat|0.1', 'cat|0.2'], ['cat|0.1', 'cat|0.3'], 1],
  ['equal rows, as a multiset', 'label', ['cat', 'cat', 'dog'], ['cat', 'dog', 'dog'], 2],
  ['two columns of one name', 'id|id', ['5|7', '6|7'], ['5|7', '9|7'], 1],
  ['records', 'near', ['(7,"a, ""b""",0.5)', '(8,,0.25)'], ['(8,,0.5)', '(9,,0.25)'], 1],
  ['JSON objects', 'near', ['{"id": 7, "s": 0.5}', '{"id": 8, "s": 0.2}'], ['{"id": 8, "s": 0.5}'], 1],
  ['an aggregate that is the only trace of the rows', 'id|mean', ['7|0.5', '8|0.25'], ['7|0.5', '8|0.75'], 1],
  ['an array for each row', 'id|found', ['1|{7,8}', '2|{8,9}'], ['1|{8}', '2|{7,9}'], 2],
  ['text for each row', 'id|text', ['1|a, b', '2|c, d'], ['1|b', '2|a, d'], 2],
  ['an array inside an object', 'near', ['{"t": "a", "hits": [7, 8, 9]}'], ['{"t": "a", "hits": [9, 7]}'], 2],
  ['one JSON array', 'near', ['[{"id": 7}, {"id": 8}, {"id": 9}]'], ['[{"id": 9}, {"id": 7}]'], 2],
])('rows are matched across %s', (_, header, exactLines, otherLines, shared) => {
  const [exact, other] = [exactLines, otherLines].map((lines) => table(header, ...lines));
  const { identify } = learnIdentity(exact, {
    ignored: ['hits'],
    essential: ['mean'],
    collections: KNOWN[header],
  });
  expect(identify(other).filter((name) => identify(exact).includes(name))).toHaveLength(shared);
});
