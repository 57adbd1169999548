import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadProject } from '../../src/project/project.js';
import { containing, failureOf, inFolder, projectFiles } from '../support/project.js';

const NAMED = 'SELECT id FROM notes WHERE tenant = :tenant ORDER BY embedding <=> :q LIMIT :k';
const load = ({ files, ...rest }) =>
  inFolder(projectFiles({ ...rest, files: { 'recall.sql': NAMED, ...files } }), (root) =>
    loadProject(join(root, 'advisor.yaml')),
  );

test('params are given by name or by position', async () => {
  const [query] = (await load({ query: { params: { k: { value: 5 }, 2: 'vector' } } })).queries;
  expect(query.params).toEqual({ 2: 'vector', 3: { value: 5 } });
  expect(query.placeholder(1)).toEqual({ key: 'tenant', label: ':tenant' });
});

test.each([
  [{ tenat: 'vector' }, 'no parameter tenat', 'did you mean tenant?'],
  [{ ':q': 'vector' }, 'no parameter :q', 'did you mean q?'],
  [{ 4: 'vector' }, 'no parameter 4', 'tenant, q and k'],
  [{ 2: 'vector', q: 'vector' }, 'given twice', 'keep one'],
])('params of %j are refused', async (params, cause, fix) => {
  expect(await failureOf(load({ query: { params } }))).toMatchObject({
    file: 'advisor.yaml',
    message: containing(cause),
    help: containing(fix),
  });
});

test("a fallback and a rewrite use their query's names", async () => {
  const { queries, candidates } = await load({
    query: { fallback: 'second.sql' },
    files: { 'second.sql': 'SELECT :k, :tenant' },
    candidates: { both: 'SET LOCAL a.b = 1;\n-- advisor: replaces recall\nSELECT :q, :k;\nANALYZE notes;' },
  });
  expect(queries[0].fallback.text).toBe('SELECT $3, $1');
  expect(candidates[1].replacements.get('recall').text).toBe('SELECT $2, $3');
  expect(candidates[1]).toMatchObject({
    settings: [{ name: 'a.b' }],
    ddl: [{ source: { text: 'ANALYZE notes' } }],
  });
});
