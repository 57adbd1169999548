import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseCandidate } from '../../src/project/candidates/candidate.js';
import { formatForEachDirective } from '../../src/project/candidates/directives.js';
import { positionAt } from '../../src/sql/syntax/source.js';
import { identifier } from '../../src/sql/terms/print.js';
import { answerOrError, holds, hostile, textFrom } from './support.js';

const QUERIES = [{ name: 'recall', settings: {}, placeholders: [{ key: 'q', label: ':q' }] }];
const read = (source) => parseCandidate('c', source, QUERIES);

const PARTS = [
  "-- advisor: for-each a, b min-rows=5 max-scopes=2\nCREATE INDEX ON t (e) WHERE a = :'a' AND b = :'b';",
  '/* advisor: for-each a */ CREATE TABLE :"a" ();',
  '-- advisor: replaces recall\nSELECT id FROM t ORDER BY e <=> :q;',
  '-- advisor: only recall\nSET LOCAL hnsw.ef_search = 200;',
  '-- advisor: fallback exact',
  "ALTER ROLE app SET work_mem = '8MB';",
  "COMMENT ON TABLE t IS 'é😀 -- advisor: only x';",
  'DROP INDEX i;',
];
const PIECES = [
  ...PARTS.flatMap((part) => part.split('\n').map((line) => `${line}\n`)),
  ...[
    '-- advisor:',
    'for-each ',
    'only ',
    'constructor',
    'min-rows=',
    '0',
    ',',
    ';',
    ":'a'",
    ':"',
    '/*',
    '*/',
  ],
];
const candidates = fc.shuffledSubarray(PARTS, { minLength: 1 }).map((parts) => parts.join('\n'));

const forEaches = fc.record(
  {
    columns: fc.uniqueArray(fc.string({ unit: fc.constantFrom(...'aZé1_ ,-="'), minLength: 1 }), {
      minLength: 1,
      maxLength: 3,
    }),
    minRows: fc.nat(),
    maxScopes: fc.integer({ min: 1 }),
  },
  { requiredKeys: ['columns', 'minRows'] },
);

test('a for-each is read back as it was written', () =>
  holds(
    forEaches,
    fc.constantFrom('-- §\n', '--§  \n', '/* § */', '/** §\n**/'),
    async (forEach, comment) => {
      const directive = formatForEachDirective({ ...forEach, columns: forEach.columns.map(identifier) });
      const where = forEach.columns.map((column) => `a = :'${column}'`).join(' AND ');
      const text = `${comment.replace('§', directive)}CREATE INDEX ON t (e) WHERE ${where}`;
      expect(read({ file: 'c.sql', text }).ddl[0].forEach).toEqual(forEach);
    },
  ));

test('each directive stays with its own statement, in any order', () =>
  holds(candidates, async (text) => {
    const { ddl, settings, replacements, fallback } = read({ file: 'c.sql', text });
    const repeated = ddl.filter(({ forEach }) => forEach);
    expect(repeated.length).toBe(text.split('for-each').length - 1);
    for (const { forEach, variables } of repeated) {
      expect(variables.map(({ column }) => column)).toEqual(forEach.columns);
    }
    expect(settings.length).toBe(text.split('SET ').length - 1);
    expect(replacements.has('recall')).toBe(text.includes('replaces'));
    expect(fallback).toBe(text.includes('fallback'));
  }));

test('any text gives statements that stand in the file, or a clear error', () =>
  holds(hostile(candidates, PIECES), async (text) => {
    const { ddl = [], settings = [] } = (await answerOrError({ file: 'c.sql', text }, read)) ?? {};
    for (const { source } of [...ddl, ...settings]) {
      expect(textFrom(text, positionAt(source, 0)).startsWith(source.text)).toBe(true);
    }
  }));
