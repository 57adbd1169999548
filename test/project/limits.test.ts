import { execFileSync } from 'node:child_process';
import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { readReport } from '../../src/commands/report.js';
import { range } from '../../src/core/collections.js';
import { LIMITS, MEGABYTE } from '../../src/core/limits.js';
import { formatInteger } from '../../src/core/words.js';
import { loadProject } from '../../src/project/project.js';
import { readPsql } from '../../src/sql/syntax/psql.js';
import { npy, read } from '../files/support.js';
import { ROOT } from '../support/cli.js';
import { onFastestEngine } from '../support/engines.js';
import { lintOf } from '../support/lint.js';
import { containing, failureOf, inFolder, projectFiles, run, schemaSql } from '../support/project.js';
import { storedReport } from '../support/reports.js';

const HEAD = 'schema: { file: schema.sql }\nqueries: { recall: { sql: recall.sql } }\n';
const figure = ({ most, unit }) => `${formatInteger(most)} ${unit}`;
const many = (amount, write, separator = '') => range(amount).map(write).join(separator);
const entries = (amount, entry) => Object.fromEntries(range(amount).map(entry));
const padded = (text, megabytes) => text.padEnd(Math.ceil(megabytes * MEGABYTE));

/** Without Postgres. A candidate's problem counts as a failure. */
const load = (project, prepare = () => undefined) =>
  inFolder(projectFiles(project), async (root) => {
    prepare(root);
    const { candidates } = await loadProject(join(root, 'advisor.yaml'));
    for (const { problem } of candidates) if (problem) throw problem;
  });
const loadFile = (name, text, project) => load({ ...project, files: { [name]: text } });
const withValue = (value, before = '') =>
  loadFile(
    'advisor.yaml',
    `schema: { file: schema.sql }\n${before}queries: { a: { sql: recall.sql, params: { 2: { value: ${value} } } } }`,
  );
const stored = (text) => inFolder({ 'r.json': text }, (root) => readReport(join(root, 'r.json')));
const python = (text) => loadFile('a.py', text, { query: { sql: 'a.py#recall' } });

/** Reads an input that has a given amount of what its limit counts. */
const INPUTS = {
  configSize: ['advisor.yaml', (n) => loadFile('advisor.yaml', padded(`${HEAD}#`, n))],
  configDepth: ['advisor.yaml', (n) => withValue('['.repeat(n - 5) + ']'.repeat(n - 5))],
  aliases: ['advisor.yaml', (n) => withValue(`[${many(n, (i) => `&a${i} 1, *a${i}`, ', ')}]`)],
  anchorCopies: ['advisor.yaml', (n) => withValue(`[&a 1${', *a'.repeat(n - 1)}]`)],
  queries: [
    'advisor.yaml',
    (n) => load({ config: { queries: entries(n, (i) => [`q${i}`, { sql: 'recall.sql' }]) } }),
  ],
  corpora: [
    'advisor.yaml',
    (n) => load({ config: { corpora: entries(n, (i) => [`c${i}`, { kind: 'realistic' }]) } }),
  ],
  sourceSize: ['a.py', (n) => python(padded('recall = "SELECT 1" #', n))],
  sourceSelects: ['a.py', (n) => python(`recall = "SELECT 1"\n${'f("SELECT 2")\n'.repeat(n - 1)}`)],
  interpolations: ['a.py', (n) => python(`recall = f"SELECT 1${', a = {a}'.repeat(n)}"`)],
  statementTokens: [
    'recall.sql',
    (n) => loadFile('recall.sql', `SELECT 1${',1'.repeat(n / 2 - 1)}${';'.repeat(n % 2)}`),
  ],
  statementDepth: ['recall.sql', (n) => loadFile('recall.sql', `SELECT ${'NOT '.repeat(n - 2)}NULL`)],
  statementSelects: ['recall.sql', (n) => loadFile('recall.sql', `SELECT 1${', (SELECT 1)'.repeat(n - 1)}`)],
  parameters: ['recall.sql', (n) => loadFile('recall.sql', `SELECT ${many(n, () => '?', ', ')}`)],
  candidateSize: ['candidates/a.sql', (n) => load({ candidates: { a: padded('DROP INDEX i;', n) } })],
  candidates: ['candidates', (n) => load({ candidates: entries(n, (i) => [i, 'DROP INDEX i']) })],
  migrationFiles: [
    'm',
    (n) =>
      load({ config: { schema: { migrations: 'm' } }, files: entries(n, (i) => [`m/1.${i || 'sql'}`, '']) }),
  ],
  scriptSize: ['schema.sql', (n) => loadFile('schema.sql', padded('', n))],
  scriptTokens: ['schema.sql', (n) => loadFile('schema.sql', `SELECT ${'1,'.repeat(n).slice(0, n - 1)}`)],
  scriptDepth: [
    's.sql',
    async (n) => readPsql({ file: 's.sql', text: `SELECT ${'NOT '.repeat(n - 2)}NULL` }),
  ],
  rowSize: ['r.csv', (n) => read({ 'r.csv': `a,embedding\n${padded('x,[1]', n)}\n` })],
  rowDepth: [
    'r.jsonl',
    (n) => read({ 'r.jsonl': `{"embedding":[1],"a":${'['.repeat(n - 1)}0.5${']'.repeat(n - 1)}}` }),
  ],
  fields: ['r.csv', (n) => read({ 'r.csv': `embedding${','.repeat(n - 1)}\n[1]${','.repeat(n - 1)}` })],
  keys: ['r.jsonl', (n) => read({ 'r.jsonl': `{"embedding":[1]${many(n - 1, (i) => `,"k${i}":1`)}}` })],
  dimensions: ['r.npy', (n) => read({ 'r.npy': npy([range(n).map((i) => i % 2)]) }, { type: 'bit' })],
  reportSize: [containing('r.json'), (n) => stored(padded(JSON.stringify(storedReport('evaluate')), n))],
  reportDepth: [
    containing('r.json'),
    (n) =>
      stored(
        JSON.stringify({ ...storedReport('evaluate'), a: JSON.parse('['.repeat(n - 1) + ']'.repeat(n - 1)) }),
      ),
  ],
};

test.each(Object.entries(LIMITS))(
  '%s: the limit itself is read, and more is refused',
  async (name, limit) => {
    const [file, readWith] = INPUTS[name];
    await readWith(limit.most);
    const failure = await failureOf(readWith(limit.most + (limit.unit === 'MB' ? 1 / MEGABYTE : 1)));
    expect(failure).toMatchObject({ file, message: containing(`the limit of ${figure(limit)}`) });
  },
);

test('the manual gives each limit, in order', () => {
  const rows = readFileSync(join(ROOT, 'docs/limits.md'), 'utf8').match(/^\|.*/gm).slice(2);
  expect(rows.map((row) => row.split('|')[2].trim())).toEqual(Object.values(LIMITS).map(figure));
});

onFastestEngine('a statement as deep as the limit', (engine) =>
  test('can be checked', async () => {
    const filter = `${'NOT '.repeat(LIMITS.statementDepth.most - 4)}id > 0`;
    const sql = `SELECT id, ${filter} FROM notes WHERE ${filter} ORDER BY embedding <=> $1 LIMIT 10`;
    expect((await lintOf(engine, { sql })).queries).toMatchObject([{ indexes: ['notes_hnsw'] }]);
  }),
);

onFastestEngine('a policy too deep to follow', (engine) =>
  test('is refused, and is no crash', async () => {
    const policy = `CREATE ROLE deep_reader; GRANT SELECT ON notes TO deep_reader; ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
      CREATE POLICY deep ON notes USING (${'NOT '.repeat(2500)}id > 0);`;
    const project = { query: { role: 'deep_reader' }, files: { 'schema.sql': schemaSql() + policy } };
    expect((await failureOf(run(engine, project))).message).toContain('nested too deeply');
  }),
);

test.each([
  ['brackets', 'advisor.yaml', '['.repeat(500_000), 'nested deeper'],
  ['lists', 'advisor.yaml', '- '.repeat(400_000), 'nested deeper'],
  ['an alias of itself', 'advisor.yaml', `${HEAD}columns: &a { a: *a }`, 'inside its own anchor'],
  [
    'aliases that double',
    'advisor.yaml',
    `a0: &a0 { a: 1 }\n${many(40, (i) => `a${i + 1}: &a${i + 1} { a: *a${i}, <<: [*a${i}, *a${i}] }\n`)}`,
    'limit of 100 copies',
  ],
  ['parentheses', 'recall.sql', `SELECT ${'('.repeat(20_000)}1${')'.repeat(20_000)}`, 'nested deeper'],
  ['subqueries', 'recall.sql', `SELECT ${'(SELECT '.repeat(2000)}1${')'.repeat(2000)}`, 'nested deeper'],
  ['casts', 'recall.sql', `SELECT e <=> $1${'::vector'.repeat(20_000)}`, 'nested deeper'],
  [
    'a rewrite',
    'candidates/a.sql',
    `-- advisor: replaces recall\nSELECT 1${'+1'.repeat(999)}`,
    'nested deeper',
  ],
])('far past a limit there is still a clear error: %s', async (_, file, text, cause) => {
  expect(await failureOf(loadFile(file, text))).toMatchObject({ file, message: containing(cause) });
});

test('strings that are never closed are not tried without end', async () => {
  expect((await failureOf(python("\\'".repeat(100_000)))).message).toContain('never closed');
});

describe.skipIf(process.platform === 'win32').each([
  ['a pipe', (path) => execFileSync('mkfifo', [path]), 'a pipe'],
  ['a device', (path) => symlinkSync('/dev/zero', path), 'a device'],
  ['a link to itself', (path) => symlinkSync(path, path), 'leads back to itself'],
  ['a link to a folder', (path) => symlinkSync('.', path), 'is a folder'],
])('%s is refused', (_, make, cause) => {
  test.each([
    ['x.sql', { config: { schema: { file: 'x.sql' } } }],
    ['m/2.sql', { config: { schema: { migrations: 'm' } }, files: { 'm/1.sql': '' } }],
    ['x.py', { query: { sql: 'x.py#recall' } }],
    ['x.csv', { config: { corpora: { a: { kind: 'file', path: 'x.csv' } } } }],
    ['candidates/x.sql', { candidates: { a: 'DROP INDEX i' } }],
  ])('as %s', async (file, project) => {
    const failure = await failureOf(load(project, (root) => make(join(root, file))));
    expect(failure).toMatchObject({ file, message: containing(cause) });
  });
});
