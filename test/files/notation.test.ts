import { expect, test } from 'vitest';
import { firstOf } from '../../src/core/collections.js';
import { readColumnValues } from '../../src/corpus/files/importer.js';
import { fileRef } from '../../src/project/text-file.js';
import { inFolder } from '../support/project.js';
import { chunks, nearest, useSeeding } from '../support/seeding.js';
import { csv, EMBEDDING, errorOf, npy, rowsOf, vectors } from './support.js';

/** The values of one column, as Postgres is given them. */
async function column(type, cells, { delimiter = ';', ...hints } = {}) {
  const text = [`a${delimiter}embedding`, ...cells.map((cell) => `"${cell}"${delimiter}[1]`)].join('\n');
  return (await rowsOf({ 'rows.csv': text }, EMBEDDING, { types: { a: type }, ...hints })).map(({ a }) => a);
}

test.each([
  ['date', ['01/02/2024', '', '25/03/2024'], ['2024-02-01', null, '2024-03-25']],
  ['date', ['01/02/2024', '3/25/2024'], ['2024-01-02', '2024-03-25']],
  ['date', ['1.2.2024', '2024-01-02', '13-02-2024'], ['2024-02-01', '2024-01-02', '2024-02-13']],
  ['date', ['01/02/99', '25/03/70'], ['1999-02-01', '1970-03-25']],
  ['date', ['05/05/2024', 'infinity', '2 Jan 2024'], ['2024-05-05', 'infinity', '2 Jan 2024']],
  [
    'timestamptz',
    ['01/02/2024 10:11:12+01', 'Mon 25/03/2024 1:02 PM'],
    ['2024-02-01 10:11:12+01', 'Mon 2024-03-25 1:02 PM'],
  ],
  ['timestamp', ['10:00 01/02/2024', '9:30 PM 25/03/2024'], ['10:00 2024-02-01', '9:30 PM 2024-03-25']],
  ['date[]', ['{01/02/2024,25/03/2024}'], ['{2024-02-01,2024-03-25}']],
  ['daterange', ['[01/02/2024,25/03/2024)'], ['[2024-02-01,2024-03-25)']],
  ['text', ['01/02/2024', '0,5'], ['01/02/2024', '0,5']],
  ['float8', ['0,5', '-12', '1,5E-3', 'NaN'], ['0.5', '-12', '1.5E-3', 'NaN']],
  ['numeric', ['1.234', '1,234', '1.234.567,8', '1 000,5'], ['1234', '1.234', '1234567.8', '1000.5']],
  ['numeric', ['1.234', '1,234', '0.5'], ['1.234', '1234', '0.5']],
  ['int4', ['1.234', '7,0', '8'], ['1234', '7', '8']],
  ['int4', ['1,234', '1,000'], ['1234', '1000']],
])('a column of %s with %j is read by the one notation that fits it', async (type, cells, expected) => {
  expect(await column(type, cells)).toEqual(expected);
});

test.each([
  ['date', '01/02/2024', 'dateOrder', { dmy: '2024-02-01', mdy: '2024-01-02' }],
  ['timestamp', '25-03-24 10:00', 'dateOrder', { dmy: '2024-03-25 10:00', ymd: '2025-03-24 10:00' }],
  ['numeric', '1,234', 'decimalSeparator', { '.': '1234', ',': '1.234' }],
  ['int4', '1.000', 'decimalSeparator', { '.': '1', ',': '1000' }],
])('the %s %s is refused until %s is given', async (type, cell, key, meanings) => {
  const error = await errorOf(column(type, ['', cell]));
  expect(error).toContain(`rows.csv:3 ${cell} in a can mean ${Object.values(meanings).join(' or ')},`);
  expect(error).toContain(`add ${key}: `);
  for (const [value, meaning] of Object.entries(meanings)) {
    expect(await column(type, [cell], { [key]: value })).toEqual([meaning]);
  }
});

test('between tabs, a whole number such as 1.000 is refused until decimalSeparator is given', async () => {
  expect(await errorOf(column('int4', ['1.000', '500'], { delimiter: '\t' }))).toContain(
    'can mean 1 or 1000',
  );
});

test('a JSON number has a decimal point, whatever the corpus says of its other files', async () => {
  const options = { types: { a: 'numeric' }, decimalSeparator: ',' };
  const rows = await rowsOf({ 'rows.jsonl': '{"a": 1.234, "embedding": [1]}' }, EMBEDDING, options);
  expect(rows).toMatchObject([{ a: '1.234' }]);
});

test('one stray space in the header does not trim the rows', async () => {
  expect(await rowsOf({ 'rows.csv': 'a,embedding \nacme ,[1]\n ,[1]' })).toMatchObject([
    { a: 'acme ' },
    { a: ' ' },
  ]);
});

test('outside a file with semicolons, 1.234 is a fraction', async () => {
  expect(await column('numeric', ['1.234'], { delimiter: ',' })).toEqual(['1.234']);
});

test.each([
  ['date', ['25/03/2024', '03/25/2024'], {}, ':3 03/25/2024 in a is not written the same way as 25/03/2024'],
  ['date', ['25/03/2024'], { dateOrder: 'mdy' }, ':2 25/03/2024 in a does not fit dateOrder: mdy'],
  ['float4', ['0.5', '0,5'], {}, ':3 0,5 in a is not written the same way as 0.5'],
  ['float4', ['1.234', '0,5'], { delimiter: '\t' }, ':3 0,5 in a is not written the same way as 1.234'],
])('a column of %s with %j and %j is refused', async (type, cells, hints, expected) => {
  expect(await errorOf(column(type, cells, hints))).toContain(expected);
});

test("a migration's scopes are read as the rows were loaded", () =>
  inFolder({ 'rows.csv': 'March\nday,embedding\n01/02/2024,[1]' }, async (root) => {
    const corpus = { data: fileRef(root, 'rows.csv'), hints: { dateOrder: 'dmy' } };
    const values = readColumnValues(corpus, [{ name: 'day', type: 'date' }, EMBEDDING], ['day']);
    expect(await firstOf(values)).toEqual(['2024-02-01']);
  }));

const seed = useSeeding();

test.each([
  ['a column', 'day', 'day = $2'],
  ['an expression', 'day + 0', 'day + 0 = $2'],
])(
  'metadata and real queries are read alike, for a scope that is %s',
  { tags: 'integration' },
  async (_, scope, filter) => {
    const [rows, asked] = [vectors(80, 'rows', 8), vectors(70, 'asked', 8)];
    const dayOf = (index) => (index < 79 ? '01/02/2024' : '25/03/2024');
    const queries = [...asked.map((vector) => ['01.02.2024', vector]), ['25.03.2024', asked[0]]];
    const project = {
      schema: chunks('day date NOT NULL, score real'),
      sql: nearest(filter),
      query: { params: { 2: { scope } } },
      corpora: { own: { kind: 'file', path: 'v.npy', metadata: 'm.csv', queries: 'q.csv' } },
      files: {
        'v.npy': npy(rows),
        'm.csv': ['Rows of March', 'Day;Score', ...rows.map((_, index) => `${dayOf(index)};0,5`)].join('\n'),
        'q.csv': csv(`Queries of March\n${scope},embedding`, queries),
      },
    };
    await seed(project, async ({ slices }, ask) => {
      expect(await ask("SELECT count(*)::int FROM chunks WHERE day = '2024-02-01' AND score = 0.5")).toBe(79);
      const real = slices.filter(({ name }) => name.endsWith('real queries')).flatMap(({ probes }) => probes);
      expect(real.flatMap((probe) => Object.values(probe.scope))).toContain('2024-02-01');
    });
  },
);
