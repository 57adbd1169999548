// Round trips and damaged files are in test/files/properties.test.ts.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { npy, read, rowsOf } from '../files/support.js';
import { answerOrError, holds, hostile, mutated, soup } from './support.js';

const FIELDS = [
  ...',;|\t"\n',
  '""',
  '\\N',
  '\\.',
  '\\101',
  '\\x00',
  '[1,2]',
  '"[1,2]"',
  '(1 row)',
  '---+--',
  'sep=;\n',
  'a',
];
const NUMBERS = [
  ...'[]{}(),:/01- ',
  '.5',
  'e9',
  'e99',
  'nan',
  '...',
  'array(',
  'np.float32(',
  '/3',
  '1:2',
  '""',
  '99999999999',
];
const JSON_PIECES = [
  ...'[]{},:"\n',
  '"a"',
  '"__proto__"',
  '"embedding"',
  'null',
  '1.5',
  '1e999',
  'NaN',
  '"\\u0000"',
];
const FILES = {
  'rows.csv': ['a,embedding\nx,"[1,2]"\n"y\nz",\n', FIELDS],
  'rows.tsv': ['a\tembedding\nx\\ty\t[1,2]\n\\N\t\\N\n\\.\n', FIELDS],
  'rows.txt': ['a|embedding\nx|[1,2]\n(1 row)\n', FIELDS],
  'rows.jsonl': [
    '{"a":{"b":[1.5]},"embedding":[1,2]}\n{"a":12345678901234567890,"embedding":"[3,4]"}\n',
    JSON_PIECES,
  ],
};

test.each(Object.entries(FILES))(
  'any %s gives rows or a clear error, with any line end',
  (file, [sound, pieces]) =>
    holds(hostile(fc.constant(sound), pieces), async (text) => {
      const outcome = (content) => answerOrError({ file, text }, () => read({ [file]: content }));
      const clean = await outcome(text);
      const saved = await outcome(`\uFEFF${text.replace(/^\uFEFF/, '').replaceAll('\n', '\r\n')}`);
      // A quoted field keeps the line ends inside it.
      expect(JSON.stringify(saved)?.replaceAll('\\r\\n', '\\n')).toBe(JSON.stringify(clean));
    }),
);

test.each([
  ['vector', '[1,2.5,-3e2]'],
  ['sparsevec', '{1:0.5,3:2}/3'],
  ['bit', '0110'],
])('any text for a %s gives finite numbers or a clear error', (type, sound) =>
  holds(hostile(fc.constant(sound), NUMBERS), async (value) => {
    const source = { file: 'rows.csv', text: `a,embedding\nx,"${value.replaceAll('"', '""')}"` };
    const column = { name: 'embedding', type, width: null };
    const rows = await answerOrError(source, ({ file, text }) => rowsOf({ [file]: text }, column));
    // JSON writes a number that is not finite as null.
    if (rows?.[0].embedding) expect(JSON.stringify(rows[0].embedding)).not.toContain('null');
  }),
);

const headers = fc.record({
  descr: fc.constantFrom('<f4', '>f4', '<f2', '<f8', '|u1', '<i8', '|b1', '<c8', '|O1'),
  version: fc.constantFrom(1, 1, 2, 3, 4),
  order: fc.constantFrom('False', 'False', 'True', ''),
  shape: fc.oneof(mutated(fc.constant('2, 2'), [...'0124,L']), soup([...'0124,', '9'.repeat(30)], 4)),
});

test('any .npy header gives all the values or a clear error', () =>
  holds(headers, async (header) => {
    const content = npy(
      [
        [1, 0],
        [0, 1],
      ],
      header,
    );
    const rows = await answerOrError({ file: 'rows.npy', text: '' }, ({ file }) =>
      rowsOf({ [file]: content }),
    );
    if (rows) expect(rows.flatMap(({ embedding }) => embedding)).toHaveLength(4);
  }));
