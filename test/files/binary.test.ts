import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { range } from '../../src/core/collections.js';
import { errorOf, fvecs, npy, read, rowsOf } from './support.js';

const TWO = [
  [1, 2, 3],
  [4, 5, 100],
];
const vectorsOf = async (files) => (await rowsOf(files)).map(({ embedding }) => embedding);

test.each(['<f4', '>f4', '<f8', '>f8', '|i1', '<i2', '>i4', '<i8', '|u1', '>u2', '<u4', '>u8'])(
  'a .npy file of %s is read',
  async (descr) => expect(await vectorsOf({ 'v.npy': npy(TWO, { descr }) })).toEqual(TWO),
);

test.each(['<f2', '>f2'])('a .npy file of %s is read', async (descr) => {
  const content = npy([[0x3c00, 0xc100, 0x0001, 0x7bff]], { descr });
  expect(await vectorsOf({ 'v.npy': content })).toEqual([[1, -2.5, 2 ** -24, 65504]]);
});

test.each([
  ['v.npy', npy(TWO, { version: 2 })],
  ['v.bin', npy(TWO, { version: 3 })],
  ['v.npy.gz', gzipSync(npy(TWO, { shape: '2L, 3L' }))],
  ['v.fvecs', fvecs(TWO)],
  ['V.FVECS.GZ', gzipSync(fvecs(TWO))],
])('%s is read', async (name, content) => expect(await vectorsOf({ [name]: content })).toEqual(TWO));

test('rows that straddle the chunks of a read come out whole', async () => {
  const rows = range(300).map((row) => range(777).map((index) => row + index));
  expect(await vectorsOf({ 'v.npy': npy(rows) })).toEqual(rows);
  expect(await vectorsOf({ 'v.fvecs': gzipSync(fvecs(rows)) })).toEqual(rows);
});

test.each([
  ['v.npy', /Fortran order.*ascontiguousarray/, npy(TWO, { order: 'True' })],
  ['v.npy', /Python objects.*np.stack/, npy(TWO, { descr: '|O' })],
  ['v.npy', /values of type <c8/, npy(TWO, { descr: '<c8' })],
  ['v.npy', /the shape \(6\).*reshape/, npy(TWO, { shape: '6,' })],
  ['v.npy', /is empty/, npy([], { shape: '0, 3' })],
  ['v.npy', /more than the limit of 64,000 dimensions/, npy(TWO, { shape: '2, 9999999999' })],
  [
    'v.npy',
    /row 3: the file is cut short.*promises 9,999,999,999 rows/,
    npy(TWO, { shape: '9999999999, 3' }),
  ],
  ['v.npy', /row 2: the file is cut short/, gzipSync(npy(TWO).subarray(0, -12))],
  ['v.npy', /row 3: the file goes on/, Buffer.concat([npy(TWO), npy(TWO)])],
  ['v.npy', /row 2: this vector holds "NaN"/, npy([[1], [NaN]])],
  ['v.npy', /row 1: this vector holds "1e\+300"/, npy([[1e300]], { descr: '<f8' })],
  ['v.npy', /version 4/, npy(TWO, { version: 4 })],
  ['v.npy', /header .* cut short/, npy(TWO).subarray(0, 100)],
  ['v.npy', /not a .npy file/, 'a,b'],
  ['v.fvecs', /row 2: this vector has 2 dimensions, and the first has 3/, fvecs([TWO[0], [1, 2]])],
  ['v.fvecs', /row 2: the file is cut short/, fvecs(TWO).subarray(0, -1)],
  ['v.fvecs', /row 1: this is not .fvecs/, 'tenant,embedding'],
  ['v.fvecs', /no vectors/, ''],
  ['v.bin', /not a text file.*\.fvecs, which needs that ending/, fvecs(TWO)],
])('%s is refused with %s', async (name, expected, content) => {
  const error = await errorOf(read({ [name]: content }));
  expect(error).toMatch(expected);
  expect(error.split(' ')[0]).toBe(name);
});

test.each([
  ['m.csv', 'tenant\na\n\nb\n'],
  ['m.jsonl', '{"tenant":"a"}\n{"tenant":"b"}'],
])('%s gives each vector its columns', async (name, content) => {
  expect(await rowsOf({ 'v.npy': npy(TWO), [name]: content })).toEqual([
    { tenant: 'a', embedding: TWO[0] },
    { tenant: 'b', embedding: TWO[1] },
  ]);
});

test.each([
  [/^m.csv:1 this file has 1 row, and v.npy has 2 vectors/, { 'v.npy': npy(TWO), 'm.csv': 'tenant\na' }],
  [
    /^m.csv:4 this file has 4 rows, and v.fvecs has 2/,
    { 'v.fvecs': fvecs(TWO), 'm.csv': 'tenant\na\nb\nc\nd' },
  ],
  [/^m.csv:4 this looks like a totals row/, { 'v.npy': npy(TWO), 'm.csv': 'tenant\na\nb\nTotal' }],
  [/^m.npy this file has no columns/, { 'v.npy': npy(TWO), 'm.npy': npy(TWO) }],
  [/^v.csv:1 this file has columns of its own/, { 'v.csv': 'embedding\n[1]', 'm.csv': 'tenant\na' }],
])('metadata is refused with %s', async (expected, files) => {
  expect(await errorOf(read(files))).toMatch(expected);
});
