import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadProject } from '../../src/project/project.js';
import { containing, failureOf, inFolder, projectFiles, RECALL } from '../support/project.js';

const load = (project) => inFolder(projectFiles(project), (root) => loadProject(join(root, 'advisor.yaml')));
const filesOf = ({ inputs }) => Object.keys(inputs).sort();
const PYTHON = `recall = """${RECALL}"""`;

test('backslashes divide folders, and reports have forward slashes', async () => {
  const files = {
    'db/m/1_a.sql': '',
    'db/roles.sql': '',
    'db/seed.sql': '',
    'db/rows.csv': '',
    'app/a.py': PYTHON,
  };
  const project = await load({
    config: {
      schema: { migrations: '.\\db\\m\\', before: ['db\\roles.sql'] },
      corpora: { a: { kind: 'sql', file: 'db\\seed.sql' }, b: { kind: 'file', path: 'db\\rows.csv' } },
    },
    query: { sql: 'app\\a.py#recall' },
    files,
  });
  expect(filesOf(project)).toEqual(['advisor.yaml', ...Object.keys(files)].sort());
});

test.skipIf(process.platform === 'win32')('a drive letter is part of the path before #name', async () => {
  const project = await load({
    query: { sql: 'C:\\C# app\\a.py#recall' },
    files: { 'C:/C# app/a.py': PYTHON },
  });
  expect(project.queries[0].source.file).toBe('C:/C# app/a.py');
});

test.each(['"queries\\recall.sql"', '"app\\queries.sql"'])(
  'the escape in %s is pointed out',
  async (path) => {
    const yaml = `schema: { file: schema.sql }\nqueries: { a: { sql: ${path} } }`;
    const { line, message, help } = await failureOf(load({ files: { 'advisor.yaml': yaml } }));
    expect([line, message + help]).toEqual([2, containing('write a path with /')]);
  },
);

test("macOS's own files are passed over, and spaces and capitals are not", async () => {
  const litter = Buffer.from([0, 5, 22, 7]);
  const project = await load({
    config: { schema: { migrations: 'My Migrations' } },
    files: {
      'My Migrations/1 first.SQL': '',
      'My Migrations/._1 first.SQL': litter,
      'My Migrations/.DS_Store': litter,
      'candidates/No index.SQL': 'DROP INDEX i',
      'candidates/._No index.SQL': litter,
      'candidates/.DS_Store': litter,
    },
  });
  expect(project.schema.sources.map(({ file }) => file)).toEqual(['My Migrations/1 first.SQL']);
  expect(project.candidates).toMatchObject([{ name: 'baseline' }, { name: 'No index', ddl: [{}] }]);
});

test.each([
  ['NFC', 'NFD'],
  ['NFD', 'NFC'],
])('a name that is written in %s finds a file that is stored in %s', async (written, stored) => {
  const project = await load({
    query: { sql: 'requêtes/é.py#recall'.normalize(written) },
    files: { ['requêtes/é.py'.normalize(stored)]: PYTHON },
  });
  expect(project.queries[0].source.text).toBe(RECALL);
});
