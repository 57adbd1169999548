import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { estimateExtent } from '../../src/corpus/files/importer.js';
import { openTable } from '../../src/corpus/files/table.js';
import { fileRef } from '../../src/project/text-file.js';
import { inFolder } from '../support/project.js';
import { chunks, nearest, useSeeding } from '../support/seeding.js';
import { csv, EMBEDDING, errorOf, fvecs, jsonLines, npy, vectors } from './support.js';

const seed = useSeeding();
const VECTORS = vectors(40, 'rows', 8);
const project = (entry, files) => ({
  schema: chunks('tenant int NOT NULL, body text, retired bool'),
  sql: nearest('tenant = $2 AND retired IS NULL'),
  corpora: { own: { kind: 'file', ...entry } },
  files,
});

test('a key that first comes far into JSON Lines is not lost', { tags: 'integration' }, async () => {
  const rows = VECTORS.map((embedding) => ({ tenant: 1, body: 'x'.repeat(2 ** 18), embedding }));
  const files = { 'rows.jsonl': jsonLines([...rows, { ...rows[0], retired: true }]) };
  await seed(project({ path: 'rows.jsonl' }, files), async (_, ask) => {
    expect(await ask('SELECT count(retired)::int FROM chunks')).toBe(1);
  });
});

test('values are taken as pandas writes them, every field quoted', { tags: 'integration' }, async () => {
  const rows = VECTORS.map((embedding, index) => [index, '"1.0"', '""', '""', embedding]);
  const files = { 'rows.csv': csv('Unnamed: 0,tenant,body,retired,embedding', rows) };
  await seed(project({ path: 'rows.csv' }, files), async (_, ask) => {
    expect(
      await ask("SELECT count(*)::int FROM chunks WHERE tenant = 1 AND body = '' AND retired IS NULL"),
    ).toBe(40);
  });
});

test('an extra column is passed over once ignoreColumns names it', { tags: 'integration' }, async () => {
  const files = {
    'rows.csv': csv(
      'tenant,Checked by,embedding',
      VECTORS.map((each) => [1, '\\N', each]),
    ),
  };
  await seed(project({ path: 'rows.csv', ignoreColumns: ['checked by'] }, files), async (_, ask) => {
    expect(await ask('SELECT count(*)::int FROM chunks')).toBe(40);
  });
});

const tenants = (header, last = '1') => [header, ...Array(39).fill('1'), last].join('\n');

test.each([
  [/^v.npy a file of vectors alone lacks tenant.*under metadata/, { 'v.npy': npy(VECTORS) }],
  [
    /^v.npy row 1: this vector has 4 dimensions, and 8/,
    { 'v.npy': npy(vectors(40, '')), 'm.csv': tenants('tenant') },
  ],
  [/^m.csv:41 chunks refused this row.*"one"/, { 'v.npy': npy(VECTORS), 'm.csv': tenants('tenant', 'one') }],
  [/^m.csv:1 embedding is given twice/, { 'v.npy': npy(VECTORS), 'm.csv': tenants('tenant,embedding') }],
  [/^r.jsonl:2 chunks has no column tenat; did you mean tenant/, { 'r.jsonl': '{"tenant":1}\n{"tenat":1}' }],
  [
    /^r.csv:1 chunks has no column checked by; it is an extra column.*ignoreColumns: \["checked by"\]/,
    { 'r.csv': 'tenant,embedding,checked by\n1,,x' },
  ],
  [
    /^r.csv:42 this looks like a totals row/,
    { 'r.csv': csv('tenant,embedding', [...VECTORS.map((each) => [1, each]), ['Total', '']]) },
  ],
  [
    /^r.json:1 element 2: chunks refused this row.*"one"/,
    { 'r.json': JSON.stringify([1, 'one', 3].map((tenant) => ({ tenant, embedding: VECTORS[0] }))) },
  ],
  [/^r.jsonl:1 this row holds a NUL/, { 'r.jsonl': jsonLines([{ tenant: 1, body: '\0', embedding: null }]) }],
])('a corpus is refused with %s', { tags: 'integration' }, async (expected, files) => {
  const [path, metadata] = Object.keys(files);
  expect(await errorOf(seed(project({ path, metadata }, files)))).toMatch(expected);
});

const MANY = vectors(20_000, 'many', 8);
const asCsv = () =>
  csv(
    'embedding,body',
    MANY.map((vector) => [vector, 'x'.repeat(500)]),
  );

test.each([
  // Were it read to its end, the last row would be refused.
  ['rows.csv', () => `${asCsv()}\nbroken`],
  ['rows.csv.gz', () => gzipSync(`${asCsv()}\nbroken`)],
  ['rows.npy', () => npy([...MANY, Array(8).fill(NaN)])],
  ['rows.fvecs.gz', () => gzipSync(fvecs([...MANY, [1]]))],
])('the extent of %s is told from its start', async (name, content) => {
  const { rows, dimensions } = await inFolder({ [name]: content() }, async (root) => {
    const ref = fileRef(root, name);
    return estimateExtent(ref, await openTable(ref, 'start'), EMBEDDING, 0);
  });
  expect(dimensions).toBe(8);
  expect(rows / MANY.length).toBeCloseTo(1, 1);
});
