// What psql exports must come back as it was.
// @module-tag integration
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { literal } from '../../src/sql/terms/print.js';
import { pgBin, server } from '../support/engines.js';
import { runProgram, succeeded, withProduction } from '../support/production.js';
import { chunks, nearest, useSeeding } from '../support/seeding.js';
import { npy, vectors } from './support.js';

const TEXTS = [
  ...['acme', 'acme ', ' acme', ' ', '', null, '\t', 'a\tb', '\u00a0x\u00a0', '\uFEFFx', 'é😀', 'NULL'],
  ...['"', ' "x" ', 'a,b', 'a;b|c', 'a\nb', '\r\n', '\n\n', '\\N', '\\.', 'C:\\new', '(3 rows)', '---'],
  ...['Total', 'sep=;', 'tenant', '01/02/2024', '1,234', '[1,2]'],
];
const COLUMNS = 'tenant text, tags text[], meta jsonb, day date, at timestamptz, amount numeric, flag bool';
const SETUP = `CREATE EXTENSION vector; ${chunks(COLUMNS)}
  INSERT INTO chunks (tenant, tags, meta, day, at, amount, flag, embedding)
  SELECT text, ARRAY[text, ' '], jsonb_build_object('k', text), date '2024-02-01' + n::int,
    timestamptz '2024-02-01 10:00:00.5+00' + n * interval '1 day', n + 0.234, n % 2 = 0, ARRAY[n, 1, 0.1, 0, 0, 0, 0, copy]::vector
  FROM unnest(ARRAY[${TEXTS.map(literal).join()}]) WITH ORDINALITY AS t (text, n), generate_series(1, 2) AS copy;
  INSERT INTO chunks (tenant) VALUES (NULL), (''), (' ');`;
const NAMES = 'tenant, tags, meta, day, at, amount, flag, embedding';
const contentOf = (names) => `SELECT json_agg(json_build_array(${names}) ORDER BY id) FROM chunks`;

describe.skipIf(!server)('an export by psql loads exactly', () => {
  const seed = useSeeding();

  /** Exports some columns, loads the file, and compares the two tables. */
  const roundTrip = (names, options, corpusOf) =>
    withProduction(SETUP, async ({ url, column }) => {
      const copy = `\\copy (SELECT ${names} FROM chunks ORDER BY id) TO stdout ${options.copy}`;
      const commands = ['-c', `SET datestyle = '${options.datestyle ?? 'ISO'}'`, '-c', copy];
      const exported = await runProgram(join(pgBin, 'psql'), ['-Xq', ...commands, url], {
        env: { PGCLIENTENCODING: 'UTF8', PGTZ: 'UTC' },
      });
      succeeded(exported);
      const compared = names.replace('at,', 'extract(epoch FROM at),');
      const [expected] = await column(contentOf(compared));
      const { own, files } = corpusOf(exported.stdout, expected.length);
      let loaded;
      const project = { schema: chunks(COLUMNS), sql: nearest('tenant = $2'), corpora: { own }, files };
      await seed(project, async (_, ask) => (loaded = await ask(contentOf(compared))));
      expect(loaded).toEqual(expected);
    });

  test.each([
    { copy: 'csv header' },
    { copy: 'csv header', datestyle: 'SQL, DMY' },
    { copy: "(format csv, header, delimiter ';')", datestyle: 'German', hints: { decimalSeparator: '.' } },
    { copy: "(format csv, header, delimiter E'\\t')" },
    { copy: '(format csv, header, force_quote *)' },
    { copy: '(format text, header)' },
  ])('with %j', (options) =>
    roundTrip(NAMES, options, (text) => ({
      own: { kind: 'file', path: 'rows', ...options.hints },
      files: { rows: text },
    })),
  );

  test('as the one column of metadata', () =>
    roundTrip('tenant', { copy: 'csv header' }, (text, rows) => ({
      own: { kind: 'file', path: 'v.npy', metadata: 'm.csv' },
      files: { 'v.npy': npy(vectors(rows, 'rows', 8)), 'm.csv': text },
    })));
});
