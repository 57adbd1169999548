import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { AdvisorError } from '../../src/core/errors.js';
import { readLines } from '../../src/corpus/files/stream.js';
import { fileRef } from '../../src/project/text-file.js';
import { inFolder } from '../support/project.js';
import { fvecs, jsonLines, npy, rowsOf } from './support.js';

const RUNS = {
  numRuns: Number(process.env.PROPERTY_RUNS ?? 100),
  seed: Number(process.env.PROPERTY_SEED ?? 1),
};

const text = fc.string({ unit: fc.constantFrom(...'aNnt1é😀 ,;|"\\\t\r\n[]{}().'), maxLength: 8 });
const float = fc.float({ noNaN: true, noDefaultInfinity: true }).map((value) => value + 0);
const tables = fc
  .array(fc.record({ a: fc.option(text), b: fc.option(text), embedding: fc.tuple(float, float) }), {
    maxLength: 5,
  })
  // A NULL and a stray quote leave no doubt about the form of a file with tabs.
  .map((rows) => [...rows, { a: null, b: '"x', embedding: [1, 2] }]);

const delimited = (delimiter, end, write) => (rows) =>
  [['a', 'b', 'embedding'], ...rows.map(({ a, b, embedding }) => [a, b, `[${embedding}]`].map(write))]
    .map((fields) => fields.join(delimiter) + end)
    .join('');
const quoted = (value) => (value === null ? '' : `"${value.replaceAll('"', '""')}"`);
const escaped = (value) =>
  value?.replace(/[\\\t\r\n]/g, (char) => JSON.stringify(char).slice(1, -1)) ?? '\\N';

const WRITERS = {
  'rows.csv': delimited(',', '\n', quoted),
  'excel.csv': (rows) => Buffer.from(`\uFEFF${delimited(';', '\r\n', quoted)(rows)}`, 'utf16le'),
  'copy.tsv': delimited('\t', '\n', escaped),
  'rows.jsonl': jsonLines,
  'rows.json': (rows) => JSON.stringify(rows),
  'indented.json': (rows) => Buffer.from(`\uFEFF${JSON.stringify(rows, null, 2)}`, 'utf16le'),
  'rows.csv.gz': (rows) => gzipSync(delimited('|', '\r', quoted)(rows)),
};
const BINARY = {
  'rows.npy': (rows) => npy(rows.map(({ embedding }) => embedding)),
  'rows.fvecs': (rows) => fvecs(rows.map(({ embedding }) => embedding)),
};

test.each(Object.entries(WRITERS))('whatever is written to %s is read back', (name, write) =>
  fc.assert(
    fc.asyncProperty(tables, async (rows) => {
      expect(await rowsOf({ [name]: write(rows) }, undefined, { nullText: '' })).toEqual(rows);
    }),
    RUNS,
  ),
);

const damage = fc.array(fc.tuple(fc.nat(), fc.nat(40), fc.oneof(fc.uint8Array({ maxLength: 4 }), text)), {
  minLength: 1,
  maxLength: 3,
});

test.each(Object.entries({ ...WRITERS, ...BINARY }))(
  'a damaged %s gives sound rows or a clear error',
  (name, write) =>
    fc.assert(
      fc.asyncProperty(tables, damage, async (rows, edits) => {
        const content = edits.reduce(
          (bytes, [place, dropped, added]) => {
            const at = place % (bytes.length + 1);
            return Buffer.concat([bytes.subarray(0, at), Buffer.from(added), bytes.subarray(at + dropped)]);
          },
          Buffer.from(write(rows)),
        );
        const result = await rowsOf({ [name]: content }).catch((error) => error);
        if (result instanceof Error) {
          expect(result).toBeInstanceOf(AdvisorError);
          expect(result.position.file).toBe(name);
        } else expect(result.flatMap(({ embedding }) => embedding ?? []).every(Number.isFinite)).toBe(true);
      }),
      RUNS,
    ),
);

test('lines end in the same places wherever a chunk does', () =>
  fc.assert(
    fc.asyncProperty(fc.nat(8), text, async (gap, tail) => {
      const content = 'x'.repeat(2 ** 18 - gap) + tail;
      const lines = [];
      await inFolder({ content }, async (root) => {
        for await (const line of readLines(fileRef(root, 'content'))) lines.push(line.text + line.end);
      });
      expect(lines).toEqual(content.split(/(?<=\n|\r(?!\n))/));
    }),
    RUNS,
  ));
