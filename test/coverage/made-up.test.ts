import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { evaluate, generate, lint, suggest } from '../../src/index.js';
import { checkCoverage } from '../../src/project/coverage/coverage.js';
import { loadWithoutCorpora } from '../../src/project/project.js';
import { advisor } from '../support/cli.js';
import { checkIn, edit, inRepository } from '../support/git.js';
import { containing, failureOf, inFolder, projectFiles, RECALL, schemaSql } from '../support/project.js';
import { anyEngine } from '../support/schema.js';

// As version 0.1.0 wrote them.
const COMMENT = "-- init made this statement up; replace it with the application's own\n";
const SEARCH = 'SELECT id\nFROM notes\nWHERE tenant = :tenant\nORDER BY embedding <=> :query\nLIMIT 10\n';
const CALL = `-- init wrote this call; add any filter or LIMIT that the client puts on its result
SELECT *\nFROM public.match_notes(\n  q => :q\n)\n`;

const FUNCTION = `CREATE FUNCTION match_notes(q vector) RETURNS SETOF notes LANGUAGE sql
  AS $$ SELECT * FROM notes ORDER BY embedding <=> q $$;`;
const ORM = 'def near(q):\n    return select(Note).order_by(Note.embedding.l2_distance(q))\n';

const coverageOf = (files) =>
  inFolder(projectFiles({ files }), async (root) =>
    checkCoverage(await loadWithoutCorpora(join(root, 'advisor.yaml'))),
  );

test('what init made up gets no verdict until its comment is deleted', { tags: 'integration' }, () =>
  inFolder(projectFiles({ files: { 'recall.sql': COMMENT + SEARCH, 'app.py': ORM } }), async (root) => {
    const { status, stdout, stderr } = await advisor(['lint'], { cwd: root });
    expect([status, stdout]).toEqual([2, '']);
    expect(stderr).toMatch(/init made up recall[^]*app\.py:2/);

    edit(root, { 'recall.sql': (text) => text.replace(/.*\n/, '') });
    const report = await lint({ ...anyEngine, config: join(root, 'advisor.yaml') });
    expect(report.uncovered).toMatchObject([{ file: 'app.py' }]);
  }),
);

test('every command refuses it, even a check of no change and a migration from an earlier report', () =>
  inRepository(projectFiles({ files: { 'recall.sql': COMMENT + SEARCH } }), async (root) => {
    const config = join(root, 'advisor.yaml');
    const report = join(import.meta.dirname, '../../reports/example');
    const commands = [lint, evaluate, suggest].map((command) => () => command({ config }));
    for (const command of [...commands, () => checkIn(root), () => generate({ config, report })]) {
      expect(await failureOf(command)).toMatchObject({
        message: containing('init made up recall'),
        file: 'recall.sql',
        line: 1,
      });
    }
  }));

test('it is still made up once an editor has reformatted it', async () => {
  const text = `\uFEFF${COMMENT}${SEARCH.toLowerCase().replaceAll('\n', '\r\n  ')};`;
  expect((await failureOf(coverageOf({ 'recall.sql': text }))).message).toContain('made up');
});

test('it is still made up after a small edit', async () => {
  const text = COMMENT + SEARCH.replace(':query', ':query::vector').replace('10', ':k');
  expect((await failureOf(coverageOf({ 'recall.sql': text }))).message).toContain('made up');
});

test.each([
  ['the comment is deleted', { 'recall.sql': SEARCH }],
  ['another statement stands under the comment', { 'recall.sql': COMMENT + RECALL }],
  ['the config no longer names its file', { 'advisor/old.sql': COMMENT + SEARCH }],
])('nothing is refused or listed once %s', async (_, files) => {
  expect(await coverageOf(files)).toEqual([]);
});

describe('a call of a function that init wrote', () => {
  const withClient = (client, call = CALL) =>
    coverageOf({ 'schema.sql': schemaSql() + FUNCTION, 'recall.sql': call, ...client });

  test.each([
    [{ 'a.ts': "const { data } = await supabase\n  .rpc('match_notes', { q: f(x) })\n  .select('id');" }],
    [{ 'a.py': 'rows = client.rpc("match_notes", {"q": q}).execute()' }],
  ])('stands where the application makes that call: %j', async (client) => {
    expect(await withClient(client)).toEqual([]);
  });

  test.each([
    ['nothing calls the function', {}],
    ['the client filters', { 'a.ts': "await supabase.rpc('match_notes', { q }).eq('tenant', t);" }],
    ['the client limits', { 'a.py': 'client.rpc("match_notes", {"q": q}).limit(5).execute()' }],
    ['the client may filter later', { 'a.ts': "let query = supabase.rpc('match_notes', { q });" }],
  ])('is made up where %s', async (_, client) => {
    expect((await failureOf(withClient(client))).message).toContain('made up');
  });

  test.each([
    ['.limit(5)', 'LIMIT 5', true],
    ['.range(10, 14)', 'LIMIT 5 OFFSET 10', true],
    ['.limit(k)', 'LIMIT 7', true],
    ['.limit(5)', 'LIMIT 50', false],
    ['.range(10, 14)', 'LIMIT 5', false],
    ['', 'LIMIT 5', false],
    [".eq('tenant', t).limit(5)", 'LIMIT 5', false],
  ])("with the client's %s and its own %s stands: %s", async (chain, ending, stands) => {
    const coverage = withClient({ 'a.ts': `await db.rpc('match_notes', { q })${chain};` }, CALL + ending);
    if (stands) expect(await coverage).toEqual([]);
    else expect((await failureOf(coverage)).message).toContain('made up');
  });

  test('stands once the user has added to it', async () => {
    expect(await withClient({}, `${CALL}WHERE tenant IN (:tenant)`)).toEqual([]);
  });
});
