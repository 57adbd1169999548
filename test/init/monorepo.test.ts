// @module-tag integration
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { lint } from '../../src/index.js';
import { containing, RECALL, schemaSql } from '../support/project.js';
import { initOn } from './support.js';

const manifest = (name, ...uses) =>
  JSON.stringify({
    name,
    scripts: { test: 'vitest run' },
    dependencies: Object.fromEntries(uses.map((each) => [each, 'workspace:*'])),
  });
const search = (name) => `function ${name}() {\n  return db.query(\`${RECALL}\`);\n}`;
const references = ({ queries }) => Object.values(queries).map(({ sql }) => sql);

// Every statement runs on every schema here, so only the layout can tell which belongs to which.
const WORKSPACE = {
  'pnpm-workspace.yaml': '',
  'packages/db/package.json': manifest('@acme/db'),
  'packages/db/migrations/1_notes.sql': schemaSql(4),
  'packages/db/shared.ts': search('shared'),
  'apps/api/package.json': manifest('api', '@acme/db'),
  'apps/api/store.ts': search('near'),
  'apps/bot/package.json': manifest('bot'),
  'apps/bot/schema.sql': schemaSql(8),
  'apps/bot/store.ts': search('remember'),
};

test('one application is taken with its db package, and the other is named', async () => {
  const { keys, report, root } = await initOn(WORKSPACE);
  expect(keys.schema).toEqual({ migrations: 'packages/db/migrations' });
  expect(references(keys)).toEqual(['apps/api/store.ts#near', 'packages/db/shared.ts#shared']);
  expect(report.findings).toMatchObject([
    {
      rule: 'application-left-out',
      help: containing(`init --config ${join(root, 'apps/bot/advisor.yaml')}`),
    },
  ]);
});

test.each([
  ['bot', { file: 'schema.sql' }, ['store.ts#remember']],
  [
    'api',
    { migrations: '../../packages/db/migrations' },
    ['store.ts#near', '../../packages/db/shared.ts#shared'],
  ],
])('the config in the folder of %s works', async (name, schema, sql) => {
  const { keys, after } = await initOn(WORKSPACE, { config: `apps/${name}/advisor.yaml`, then: lint });
  expect([keys.schema, references(keys)]).toEqual([schema, sql]);
  expect(after.queries.map(({ indexes }) => indexes)).toEqual(sql.map(() => ['notes_hnsw']));
});

test("an application without a schema does not get another's", async () => {
  const files = {
    ...WORKSPACE,
    'apps/api/package.json': manifest('api'),
    'apps/api/a.test.ts': "import './store';\nit('a', () => new Pool())",
  };
  const { keys } = await initOn(files, { config: 'apps/api/advisor.yaml' });
  expect(keys).toEqual({ capture: 'pnpm test' });
});

test('a dependency with a schema of its own keeps its statements', async () => {
  const { keys } = await initOn({
    ...WORKSPACE,
    'apps/bot/package.json': manifest('bot', '@acme/db'),
    'apps/api/store.ts': '',
  });
  expect([keys.schema, references(keys)]).toEqual([
    { file: 'apps/bot/schema.sql' },
    ['apps/bot/store.ts#remember'],
  ]);
});

test('a service uses the migrations at the top of its repository', async () => {
  const { keys } = await initOn({
    'db/migrations/1_notes.sql': schemaSql(4),
    'api/package.json': manifest('api'),
    'api/store.ts': search('near'),
  });
  expect([keys.schema, references(keys)]).toEqual([{ migrations: 'db/migrations' }, ['api/store.ts#near']]);
});

test('folders without manifests are applications if each has a schema and a search', async () => {
  const { keys, report } = await initOn({
    'one/db/schema.sql': schemaSql(4),
    'one/store.js': search('near'),
    'two/schema.sql': schemaSql(8),
    'two/store.js': search('remember'),
  });
  expect([keys.schema, references(keys)]).toEqual([{ file: 'one/db/schema.sql' }, ['one/store.js#near']]);
  expect(report.findings).toMatchObject([{ message: containing('two is another application') }]);
});

test.each([
  'src/__fixtures__/schema.sql',
  'e2e/init.sql',
  'integration-tests/migrations/1_a.sql',
  'db/test_schema.sql',
  'examples/schema.sql',
])('%s is not taken for the schema', async (file) => {
  const { keys } = await initOn({ [file]: schemaSql(4), 'src/store.js': search('near') });
  expect(keys).toEqual({ capture: 'COMMAND' });
});

test('a migration may be named after tests', async () => {
  const { keys } = await initOn({ 'db/1_add_test_runs.sql': schemaSql(4), 'store.js': search('near') });
  expect(keys.schema).toEqual({ migrations: 'db' });
});

const LIBRARY = {
  'pnpm-workspace.yaml': '',
  'packages/rag/package.json': manifest('rag'),
  'packages/rag/store.ts': search('near'),
  'packages/tools/package.json': manifest('tools', 'rag'),
  'apps/web/package.json': manifest('web', 'tools'),
  'apps/web/migrations/1_notes.sql': schemaSql(4),
  'examples/demo/package.json': manifest('demo', 'rag'),
  'examples/demo/schema.sql': schemaSql(8),
};

test('a library takes the schema of the application that depends on it', async () => {
  const { keys, report } = await initOn(LIBRARY);
  expect([keys.schema, references(keys), report.findings]).toEqual([
    { migrations: 'apps/web/migrations' },
    ['packages/rag/store.ts#near'],
    [],
  ]);
});

test("of a library's two applications, one is taken and the other is named", async () => {
  const other = { 'apps/work/package.json': manifest('work', 'rag'), 'apps/work/schema.sql': schemaSql(8) };
  const { keys, report } = await initOn({ ...LIBRARY, ...other });
  expect(keys.schema).toEqual({ migrations: 'apps/web/migrations' });
  expect(report.findings).toMatchObject([{ message: containing('apps/work is another application') }]);
});
