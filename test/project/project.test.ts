import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadProject } from '../../src/project/project.js';
import { containing, failureOf, inFolder, projectFiles } from '../support/project.js';

const HEAD = 'schema:\n  file: schema.sql\nqueries:\n  recall:\n    sql: recall.sql\n';
const load = (files) => inFolder(projectFiles({ files }), (root) => loadProject(join(root, 'advisor.yaml')));

test('the defaults are those of the manual', async () => {
  expect(await load({ 'advisor.yaml': `${HEAD}corpora:\n  # none yet\n` })).toMatchObject({
    corpora: [
      { name: 'adversarial', inScope: 2000, decoys: 2000, shape: 'cone' },
      { name: 'realistic', rows: 8000, scopes: 40 },
    ],
    bars: { k: 10, recall: 0.9, fill: 0.99, planMargin: 3 },
    allow: ['setting', 'statement', 'index', 'per-scope-index', 'partition'],
    candidates: [{ name: 'baseline' }],
  });
});

test('files saved on Windows read and hash as clean ones do', async () => {
  const clean = { ...projectFiles({ candidates: { wide: 'SET LOCAL hnsw.ef_search = 99; -- é\n' } }) };
  const saved = (encoding) =>
    Object.fromEntries(
      Object.entries(clean).map(([name, text]) => [
        name,
        Buffer.from(`\uFEFF${text.replaceAll('\n', '\r\n')}`, encoding),
      ]),
    );
  const { inputs, candidates, ...project } = await load(clean);
  const queries = project.queries.map(({ source, params }) => ({ source, params }));
  expect(await load(saved('utf8'))).toMatchObject({ inputs, candidates, queries });
  expect(await load(saved('utf16le'))).toMatchObject({ inputs, candidates, queries });
});

test.each([
  ['UTF-8', (text) => Buffer.from(text)],
  ['Windows-1252', (text) => Buffer.from(text.replace('€', '\x80'), 'latin1')],
  ['big-endian UTF-16', (text) => Buffer.from(`\uFEFF${text}`, 'utf16le').swap16()],
])('a statement in %s keeps its accents and signs', async (_, encode) => {
  const text = "SELECT 'café €'";
  const { queries } = await load({ 'advisor.yaml': HEAD, 'recall.sql': encode(text) });
  expect(queries[0].source.text).toBe(text);
});

test('our own words are read in any case, and the values of parameters exactly', async () => {
  const yaml = `${HEAD}    params: { 2: { value: 9007199254740993 }, 3: { value: null }, 4: { value: { kind: FAQ } } }\ncorpora: { a: { kind: Adversarial, shape: PLANE } }\n`;
  expect(await load({ 'advisor.yaml': yaml, 'recall.sql': 'SELECT $1, $2, $3, $4' })).toMatchObject({
    queries: [
      { params: { 2: { value: '9007199254740993' }, 3: { value: null }, 4: { value: { kind: 'FAQ' } } } },
    ],
    corpora: [{ kind: 'adversarial', shape: 'plane' }],
  });
});

test('a number in quotes is that number', async () => {
  expect((await load({ 'advisor.yaml': `${HEAD}bars: { recall: '0.8' }` })).bars.recall).toBe(0.8);
});

test('a no-break space in a statement is named', async () => {
  const failure = await failureOf(load({ 'recall.sql': 'SELECT id\nFROM t ORDER\u00a0BY a' }));
  expect(failure).toMatchObject({ line: 2, help: containing('no-break space') });
});

describe('a wrong config names its line, the cause and the fix', () => {
  test.each([
    [`${HEAD}bars: { recal: 0.9 }`, 6, 'unknown key, recal', 'did you mean recall?'],
    [HEAD.replace('queries', 'querys'), 3, 'unknown key, querys', 'did you mean queries?'],
    [`${HEAD}corpora:\n  a: { kind: realistic, row: 5 }`, 7, 'unknown key, row', 'did you mean rows?'],
    [`${HEAD}corpora:\n  a: { knd: realistic }`, 7, 'unknown key, knd', 'did you mean kind?'],
    [`${HEAD}    params: { 2: { scop: a } }`, 6, 'unknown key, scop', 'did you mean scope?'],
    [`${HEAD}    settings: { a.b: { scopes: a } }`, 6, 'unknown key, scopes', 'did you mean scope?'],
    [`${HEAD}    prepare: true`, 6, 'unknown key, prepare', 'did you mean prepared?'],
    [`${HEAD}waive:\n  - { rule: a, reasons: b }`, 7, 'unknown key, reasons', 'did you mean reason?'],
    [`${HEAD}waive:\n  - { rule: a }`, 7, 'waive.0.reason is missing', 'add it'],
    [`${HEAD}bars: { planmargin: 2 }`, 6, 'unknown key, planmargin', 'did you mean planMargin?'],
    [`${HEAD}allow: [settings]`, 6, 'allow.0', 'did you mean setting?'],
    [
      `${HEAD}corpora:\n  a:\n    kind: real`,
      8,
      'adversarial, realistic, sql, file or database',
      'docs/config.md',
    ],
    [`${HEAD}corpora:\n  a: { kind: realistic, rows: 1e9 }`, 7, '1000000', 'docs/config.md'],
    [`${HEAD}bars:\n  recall: 90`, 7, 'bars.recall: expected number to be <=1', 'docs/config.md'],
    [`${HEAD}    params:\n      1: vectr`, 7, 'expected vector', 'docs/config.md'],
    [HEAD.replace('file: schema.sql', 'before: []'), 1, 'exactly one of migrations', 'docs/config.md'],
    [HEAD.replace('file: ', 'file:\u00a0'), 2, 'no-break space', 'plain space'],
    [`\`\`\`yaml\n${HEAD}\`\`\``, 1, '', 'Markdown'],
    ['', 1, 'schema is missing', 'add it'],
    [`${HEAD}  recall: {}`, 6, 'unique', 'correct the YAML'],
    [`${HEAD}\tbars: 1`, 6, 'Tabs', 'correct the YAML'],
  ])('%#: %s', async (yaml, line, cause, fix) => {
    expect(await failureOf(load({ 'advisor.yaml': yaml }))).toMatchObject({
      file: 'advisor.yaml',
      line,
      message: containing(cause),
      help: containing(fix),
    });
  });
});

test.each([
  ['missing', { 'advisor.yaml': HEAD.replace('recall.sql', 'gone.sql') }, 'gone.sql', 'no such file'],
  [
    'empty',
    { 'advisor.yaml': `${HEAD}    params: { 1: vector }`, 'recall.sql': '' },
    'recall.sql',
    'no statement',
  ],
  ['binary', { 'recall.sql': Buffer.from([1, 0, 2]) }, 'recall.sql', 'not a text file'],
])('a file that is %s is refused', async (_, files, file, cause) => {
  expect(await failureOf(load(files))).toMatchObject({ file, message: containing(cause) });
});
