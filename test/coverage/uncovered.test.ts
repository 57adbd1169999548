import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { formatHtml, formatReport, lint } from '../../src/index.js';
import { checkCoverage, withUncovered } from '../../src/project/coverage/coverage.js';
import { loadWithoutCorpora } from '../../src/project/project.js';
import { checkChange, inRepository } from '../support/git.js';
import { containing, inFolder, projectFiles, RECALL, run, schemaSql } from '../support/project.js';
import { anyEngine } from '../support/schema.js';

const OTHER = 'SELECT id FROM notes ORDER BY embedding <-> $1 LIMIT 3';
const search = (name) =>
  `CREATE FUNCTION ${name}(q vector) RETURNS SETOF notes LANGUAGE sql AS $$ ${OTHER.replace('$1', 'q')} $$;\n`;

const coverageIn = async (root, config = 'advisor.yaml') =>
  checkCoverage(await loadWithoutCorpora(join(root, config)));
const uncovered = (files, rest = {}) => inFolder(projectFiles({ files, ...rest }), coverageIn);
const places = async (files, rest) =>
  (await uncovered(files, rest)).map(({ kind, file, line }) => `${kind} ${file}:${line}`);

test('a statement is listed with the reference that would cover it', async () => {
  const files = {
    'sql/other.sql': OTHER,
    'store.py': `def near():\n  run("${OTHER}")\ndef built(t):\n  run(f"SELECT id FROM {t} ORDER BY e <=> %s")`,
  };
  expect(await uncovered(files)).toEqual([
    { kind: 'sql', file: 'store.py', line: 2, name: 'near', reference: 'store.py#near' },
    { kind: 'sql', file: 'store.py', line: 4, name: 'built', reference: null },
    { kind: 'sql', file: 'sql/other.sql', line: 1, name: '1', reference: 'sql/other.sql' },
  ]);
  expect(await places(files, { query: { sql: 'store.py#near', fallback: 'sql/other.sql' } })).toEqual([
    'sql recall.sql:1',
    'sql store.py:4',
  ]);
});

test.each([
  ['SQLAlchemy', 'a.py', 'stmt = select(Item).order_by(Item.embedding.max_inner_product(q))'],
  ['an operator by name', 'a.py', 'stmt = select(Item).order_by(Item.embedding.op("<=>")(q))'],
  ['Django', 'a.py', 'Item.objects.order_by(L2Distance("embedding", q))[:5]'],
  ['LangChain', 'a.py', 'await PGVector(e).asimilarity_search_with_score(q, k=4)'],
  ['Drizzle', 'a.ts', 'const s = sql<number>`1 - (${cosineDistance(items.embedding, q)})`; db.orderBy(s);'],
  ['a template of Drizzle', 'a.ts', 'db.select().orderBy(sql`${items.embedding} <=> ${q}`);'],
  ['Knex', 'a.js', "knex('items').orderByRaw('embedding <-> ?', [q]);"],
  ['pgvector for Knex', 'a.js', "knex('items').orderBy(knex.l2Distance('embedding', q));"],
  ['TypeORM', 'a.ts', "repo.createQueryBuilder('i').orderBy('embedding <=> :q');"],
  ['Rails', 'a.rb', 'Item.nearest_neighbors(:embedding, q, distance: "cosine").first(5)'],
  ['GORM', 'a.go', 'db.Order(clause.Expr{SQL: "embedding <-> ?", Vars: vars})'],
  ['EF Core', 'a.cs', 'ctx.Items.OrderBy(x => x.Embedding!.CosineDistance(q)).Take(5);'],
  ['Diesel', 'a.rs', 'items::table.order(items::embedding.l2_distance(q)).limit(5)'],
  ['Laravel', 'a.php', "Item::query()->nearestNeighbors('embedding', $q, Distance::L2)->take(5);"],
  ['Ecto', 'a.ex', 'from(i in Item, order_by: l2_distance(i.embedding, ^q), limit: 5)'],
])('a call of %s is listed', async (_, file, code) => {
  expect(await places({ [file]: `\n${code}\n` })).toEqual([`orm ${file}:2`]);
});

test.each([
  ['a copy of a query', { 'a.js': `run(\`${RECALL.replaceAll('\n', '\n    ')};\`)` }],
  ['a comment', { 'a.py': `# Item.embedding.l2_distance(q)\n# ${OTHER}`, 'a.sql': `SELECT 1 -- a <=> b` }],
  ['a docstring', { 'a.py': 'def f():\n    """Sorts by embedding <=> :q,\n    nearest first."""' }],
  ['prose', { 'a.js': 'log("client <-> server");' }],
  ['a list of punctuation', { 'a.js': "new Set(':;<=>?@');" }],
  ["Ruby's own operator", { 'a.rb': 'rows.sort { |a, b| a.score <=> b.score }' }],
  ['a function of its own', { 'a.py': 'import django\ndef l2_distance(a, b): pass\nl2_distance(a, b)' }],
  ["another vendor's store", { 'a.py': 'Chroma().similarity_search(q)' }],
  ['a test, or ignored code', { 'tests/a.sql': OTHER, 'old/a.sql': OTHER, '.gitignore': 'old' }],
  ['a candidate', { 'fixes/a.sql': `-- advisor: replaces recall\n${OTHER}` }],
  ['another project', { 'other/advisor.yaml': '', 'other/a.sql': OTHER }],
  ['a file that does not scan', { 'a.sql': "SELECT a <=> 'b" }],
])('%s is not listed', async (_, files) => {
  expect(await uncovered(files)).toEqual([]);
});

test("a comment that names a query covers one function's calls", async () => {
  const code = (name) => `def ${name}(q):\n  a = T.e.l2_distance(q)\n  b = T.e.l2_distance(q)\n`;
  const text = `# advisor: recall\n${code('a')}${code('b')}# advisor: gone\n${code('c')}`;
  expect(await places({ 'a.py': text })).toEqual(['orm a.py:6', 'orm a.py:10']);
});

test('a search function is listed unless a query reaches it or a migration drops it', async () => {
  const files = {
    'db/1_a.sql': `-- migrate:up\n${['inner_one', 'old', 'unused'].map(search).join('')}-- migrate:down\nDROP FUNCTION unused;`,
    'db/2_b.sql': `-- migrate:up
DROP FUNCTION old; CREATE FUNCTION outer_one(q vector) RETURNS SETOF notes AS $x$ SELECT * FROM inner_one(q) $x$ LANGUAGE sql;
-- migrate:down\n${search('old')}`,
    'recall.sql': 'SELECT * FROM outer_one($1)',
    'a.go': 'db.Query("SELECT id FROM unused($1)")',
    'b.ts': "await db.rpc('inner_one', { q }).eq('tenant', t);",
  };
  expect(await places(files, { config: { schema: { migrations: 'db' } } })).toEqual([
    'sql a.go:1',
    'orm b.ts:1',
    'function db/1_a.sql:4',
  ]);
});

test.each([
  ['no LIMIT', '', {}, ['orm a.ts:2']],
  ['another LIMIT', 'LIMIT $2', { 2: { value: 50 } }, ['orm a.ts:2']],
  ['its LIMIT', 'LIMIT 5', {}, []],
  ['its LIMIT as a parameter', 'LIMIT $2', { 2: { value: 5 } }, []],
])('an RPC with a limit is judged against a call with %s', async (_, ending, params, expected) => {
  for (const comment of ['', '// advisor: recall']) {
    const files = {
      'schema.sql': schemaSql() + search('near'),
      'recall.sql': `SELECT * FROM near($1) ${ending}`,
      'a.ts': `${comment}\nawait db.rpc('near', { q }).limit(5);`,
    };
    expect(await places(files, { query: { params } })).toEqual(expected);
  }
});

test('an RPC whose function is not in the project is listed if its names are those of a search', async () => {
  const code = "await db.rpc('match_docs', { query_embedding });\nawait db.rpc('save_doc', { embedding });";
  expect(await places({ 'a.ts': code })).toEqual(['orm a.ts:1']);
});

test('ignoreSearches takes paths, statements and functions', async () => {
  const files = {
    'schema.sql': schemaSql() + search('unused'),
    'scripts/a.sql': OTHER,
    'a.py': `def one():\n  run("${OTHER}")\ndef two():\n  run("${OTHER}")`,
  };
  const config = { ignoreSearches: ['scripts/', 'a.py#one', 'unused'] };
  expect(await places(files, { config })).toEqual(['sql a.py:4']);
});

test('a config in a folder of its own sees the project that its statements are in', () =>
  inRepository(
    {
      'ops/advisor.yaml': 'schema: { file: ../schema.sql }\nqueries: { recall: { sql: ../src/a.sql } }',
      'schema.sql': schemaSql(),
      'src/a.sql': RECALL,
      'src/b.sql': OTHER,
    },
    async (root) => {
      expect(await coverageIn(root, 'ops/advisor.yaml')).toMatchObject([{ file: '../src/b.sql' }]);
    },
  ));

test('lint lists a module without running it', { tags: 'integration' }, () => {
  const module = `import fs from 'node:fs';\nfs.writeFileSync(new URL('ran', import.meta.url), '');
export const near = \`SELECT id FROM \${table} ORDER BY embedding <=> $1\`;`;
  return inFolder(projectFiles({ files: { 'q.mjs': module } }), async (root) => {
    const { caveats } = await lint({ ...anyEngine, config: join(root, 'advisor.yaml') });
    expect(caveats).toContainEqual(containing('1 statement: q.mjs:3 (near)'));
    expect(existsSync(join(root, 'ran'))).toBe(false);
  });
});

test('each form of a report lists them', { tags: 'integration' }, async () => {
  const report = await run(anyEngine, { files: { 'other.sql': OTHER } });
  expect(report.uncovered).toMatchObject([{ file: 'other.sql' }]);
  for (const text of [
    formatReport(report, 'text'),
    formatReport(report, 'markdown'),
    await formatHtml(report),
  ]) {
    expect(text).toContain('other.sql:1');
  }
  // A migration takes over the report's caveats, and looks at the project again.
  expect(JSON.stringify(withUncovered(report, []))).not.toContain('other.sql');
});

test('check lists a new statement although no input has changed', { tags: 'integration' }, async () => {
  expect(await checkChange(projectFiles(), { 'other.sql': OTHER })).toMatchObject({
    outcome: 'unchanged',
    uncovered: [{ file: 'other.sql' }],
    caveats: [containing('other.sql:1')],
  });
});
