import { join } from 'node:path';
import { expect, test } from 'vitest';
import { checkCoverage } from '../../src/project/coverage/coverage.js';
import { loadWithoutCorpora } from '../../src/project/project.js';
import { inFolder, projectFiles } from '../support/project.js';

const places = (files) =>
  inFolder(projectFiles({ files }), async (root) => {
    const found = await checkCoverage(await loadWithoutCorpora(join(root, 'advisor.yaml')));
    return found.map(({ kind, file, line }) => `${kind} ${file}:${line}`);
  });
const FILLED_IN = 'run("SELECT id FROM t ORDER BY e::halfvec(#{width}) #{operator} \'[:q]\' LIMIT 1")';
const PRESETS = 'def presets\n  [{ operator: "<#>" }]\nend';

test.each([
  ['sql', 'a.rb', FILLED_IN],
  ['sql', 'a.py', 'run(f"SELECT id, embedding {op} %s AS d FROM t ORDER BY d")'],
  ['sql', 'a.py', 'run(f"SELECT id, {column} {op} :q::vector AS d FROM t ORDER BY d")'],
  ['sql', 'a.py', 'run(f"SELECT id FROM t ORDER BY {distance}(embedding, :q)")'],
  ['sql', 'a.ts', 'run(`SELECT id FROM t ORDER BY ${column} ${op} $1`);'],
  ['sql', 'a.go', 'fmt.Sprintf("SELECT id FROM t ORDER BY e %s $1", op)'],
  ['sql', 'a.java', 'run("SELECT id FROM t ORDER BY embedding " + op + " ? LIMIT 5");'],
  ['orm', 'a.ts', 'knex("t").orderByRaw(`embedding ${op} ?`, [q]);'],
])('a search whose operator is filled in is listed: %s in %s, %#', async (kind, file, code) => {
  expect(await places({ [file]: code })).toEqual([`${kind} ${file}:1`]);
});

test.each([
  'run(f"SELECT id FROM t ORDER BY {column} {direction} LIMIT :n")',
  'run(f"SELECT id FROM embeddings {joins} {filters} ORDER BY id")',
  'run(f"SELECT id FROM t WHERE embedding_id {op} :id")',
  'log(f"embedding {done} {total}")',
])('%s is not a search', async (code) => {
  expect(await places({ 'a.py': code })).toEqual([]);
});

test('bare operators are listed only where no statement explains them', async () => {
  expect(await places({ 'a.rb': FILLED_IN, 'b.rb': PRESETS })).toEqual(['sql a.rb:1']);
  expect(await places({ 'b.rb': PRESETS })).toEqual(['orm b.rb:2']);
  const applied = 'OPS = {"l2": "<->"}\nT.e.op(OPS[metric])(q)';
  expect(await places({ 'a.rb': FILLED_IN, 'c.py': applied })).toEqual(['sql a.rb:1', 'orm c.py:1']);
});

test('a statement and the fragments that it is built from are one search', async () => {
  const code = `function build() {
  filters.push(\`1 - (e <=> $1) > $2\`);
  return \`SELECT id FROM t WHERE \${filters.join(' AND ')} ORDER BY e <=> $1\`;
}`;
  expect(await places({ 'a.ts': code })).toEqual(['sql a.ts:3']);
});
