import { expect, test } from 'vitest';
import { containing } from '../support/project.js';
import { initOn } from './support.js';

const JS = {
  'package.json': JSON.stringify({ scripts: { test: 'vitest run' } }),
  'src/notes.ts':
    "export function findNearest(q) {\n  return knex('notes').orderByRaw('embedding <-> ?', [q]);\n}",
  'src/answers.ts': 'export function answerQuestion(q) {\n  return findNearest(q);\n}',
};
const CONNECTS = 'const url = process.env.DATABASE_URL;\n';
const SEARCHES = "test('a', () => findNearest(q));";
const PYTHON = {
  'src/backend/pyproject.toml': '[project]\nname = "service"',
  'src/backend/shop/search.py': 'import pgvector\ndef nearest(q):\n  select(N).order_by(N.e.l2_distance(q))',
  'tests/conftest.py': 'from shop import create_app\nHOST = os.getenv("POSTGRES_HOST")',
  'tests/test_api.py': 'def test_a(client): client.get("/search")',
};

test.each([
  ['name the function', { 'a.test.ts': CONNECTS + SEARCHES }],
  ['name a caller', { 'a.test.ts': `${CONNECTS}test('a', () => answerQuestion(q));` }],
  ['drive the application', { 'a.test.ts': `import request from 'supertest';\n${CONNECTS}test('a', run);` }],
  ['connect in their setup', { 'a.test.ts': SEARCHES, 'tests/setup.ts': CONNECTS }],
  [
    'mock the database only in another file',
    { 'a.test.ts': CONNECTS + SEARCHES, 'b.test.ts': `vi.mock('pg');\n${SEARCHES}` },
  ],
])('tests that %s are named', async (_, files) => {
  expect((await initOn({ ...JS, ...files })).next).toEqual(['advisor capture -- npm test']);
});

test.each([
  ['found no tests', {}],
  ['none seems to reach the search', { 'a.test.ts': `${CONNECTS}test('a', () => signIn());` }],
  ['do not seem to read', { 'a.test.ts': SEARCHES }],
  ['do not seem to read', { 'a.test.ts': `process.env.DATABASE_URL = 'unused';\n${SEARCHES}` }],
  ['do not seem to read', { 'a.test.ts': SEARCHES, 'b.test.ts': `${CONNECTS}test('b', () => signIn());` }],
  [
    'mock the database, so they cannot be captured (see a.test.ts)',
    { 'a.test.ts': `vi.mock('pg');\n${CONNECTS}${SEARCHES}` },
  ],
  ['a database of their own', { 'a.test.ts': `import '@electric-sql/pglite';\n${CONNECTS}${SEARCHES}` }],
  [
    '(see tests/setup.ts)',
    { 'a.test.ts': CONNECTS + SEARCHES, 'tests/setup.ts': "import '@testcontainers/postgresql';" },
  ],
  ['mock the database', { 'a.test.ts': `vi.mock('./src/notes');\n${CONNECTS}${SEARCHES}` }],
  ['do not seem to read', { 'a.test.ts': `${CONNECTS}process.env.DATABASE_URL = 'unused';\n${SEARCHES}` }],
  [
    'none seems to reach',
    { 'ui/a.test.ts': `import './notes';\n${CONNECTS}test('a', run);`, 'ui/notes.ts': '' },
  ],
  ['names no runner', { 'a.test.ts': CONNECTS + SEARCHES, 'package.json': '{}' }],
])('init asks for a script or a log, and says why: %s, %#', async (why, files) => {
  const { next, report } = await initOn({ ...JS, ...files });
  expect(next).toEqual(['advisor capture -- COMMAND']);
  expect(report.advice).toContain(why);
  expect(report.advice).toMatch(/advisor capture .*--log FILE.*findNearest in src\/notes\.ts/);
});

test("tests in a folder above may import the package by its module's name", async () => {
  const { keys } = await initOn({ ...PYTHON, 'requirements-dev.txt': 'pytest' });
  expect(keys).toEqual({ capture: 'pytest' });
});

test.each([
  ['pytest', { ...PYTHON, 'requirements.txt': 'fastapi' }],
  [
    'rspec',
    {
      Gemfile: "gem 'rubocop-rspec'",
      'app/note.rb': 'order("embedding <-> ?")',
      'spec/note_spec.rb': "require 'rails_helper'\nRSpec.describe Note",
    },
  ],
])('%s is not named unless the manifest has it', async (_, files) => {
  const { keys, report } = await initOn(files);
  expect([keys, report.advice]).toEqual([{ capture: 'COMMAND' }, containing('names no runner')]);
});
