// What init supplies so that a statement runs: a missing schema, an interpolated name, and a client's call.
// @module-tag integration
import { describe, expect, test } from 'vitest';
import { lint } from '../../src/index.js';
import { onEachEngine } from '../support/engines.js';
import { containing, failureOf, inFolder, projectFiles, RECALL, schemaSql } from '../support/project.js';
import { initOn } from './support.js';

onEachEngine('a schema that search_path names and nothing creates', (engine) => {
  const migration = (path) => ({
    'db/1_a.sql': schemaSql(4)
      .replace('\n', `\nSET search_path = ${path};\n`)
      .replace(/\bvector(?=[(_])/g, 'public.vector'),
  });

  test.each(['kb, pg_catalog', "'kb'"])('is explained, and then supplied by init: %s', async (path) => {
    const files = { ...migration(path), 'recall.sql': RECALL.replace('notes', 'kb.notes') };
    const project = projectFiles({ config: { schema: { migrations: 'db' } }, files });
    const failure = await inFolder(project, (root) =>
      failureOf(lint({ ...engine, config: `${root}/advisor.yaml` })),
    );
    expect(failure.help).toMatch(/CREATE SCHEMA.*schema\.before/);

    const { keys, starters, after } = await initOn(files, { engine, then: lint });
    expect(keys.schema).toEqual({ migrations: 'db', before: ['advisor/before.sql'] });
    expect(starters).toEqual([containing('CREATE SCHEMA IF NOT EXISTS kb;')]);
    expect(after.queries).toMatchObject([{ indexes: ['notes_hnsw'] }]);
  });
});

describe('an interpolated name', () => {
  const store = (from) => `def near(self):\n  run(f"""${RECALL.replace('notes', from)}""")`;
  const OTHER = 'CREATE TABLE images (id int, embedding vector(4));';

  test.each([
    ['{self.table_name}', { table_name: 'notes' }],
    ['"{schema}"."{kind}s"', { schema: 'public', kind: 'note' }],
  ])('is guessed where one fits: %s', async (from, interpolate) => {
    const files = { 'schema.sql': schemaSql(4) + OTHER, 'store.py': store(from) };
    const { keys, text, next, after } = await initOn(files, { then: lint });
    expect(keys.queries.near.interpolate).toEqual(interpolate);
    expect(text).toMatch(/: notes? # guess:/);
    expect(next).toEqual(['advisor lint', 'advisor evaluate']);
    expect(after).toMatchObject({ queries: [{ indexes: ['notes_hnsw'] }], uncovered: [] });
  });

  test('is left to the user where two fit', async () => {
    const files = {
      'schema.sql': `${schemaSql(4)} CREATE TABLE drafts (LIKE notes);`,
      'store.py': store('{table}'),
    };
    const { keys, report } = await initOn(files);
    expect(keys.queries).toBeUndefined();
    expect(report.findings).toMatchObject([{ help: containing('interpolate: { table: NAME }') }]);
  });
});

describe("a client's call of a search function", () => {
  const create = (
    name,
  ) => `CREATE FUNCTION ${name}(q vector, floor float, who text DEFAULT 'all') RETURNS SETOF notes
    LANGUAGE sql STABLE AS $$ SELECT * FROM notes WHERE embedding IS NOT NULL AND content <> who
      AND 1 - (embedding <=> q) > floor ORDER BY embedding <=> q $$;`;
  const withClient = (client, more = '', then = lint) =>
    initOn({ 'schema.sql': schemaSql(4) + create('near') + more, ...client }, { then });

  test.each([
    [
      { 'a.ts': "const TOP = 5;\nawait db.rpc('near', { q: f(a, b), floor: 0.8 }).select('id').limit(TOP);" },
      /floor => :floor\n\)\nLIMIT 5\n$/,
      { q: 'vector', floor: { value: 0.8 } },
    ],
    [
      { 'a.py': 'db.rpc("near", {"q": q, "floor": -1, "who": "me"}).range(20, 29).execute()' },
      /who => :who\n\)\nLIMIT 10\nOFFSET 20\n$/,
      { q: 'vector', floor: { value: -1 }, who: { value: 'me' } },
    ],
    [
      { 'a.ts': "await db.rpc('near', { q, floor: 0 }).limit(count);" },
      /LIMIT :client_limit\n$/,
      { q: 'vector', floor: { value: 0 }, client_limit: { value: 10 } },
    ],
  ])('gets its LIMIT and its constants: %j', async (client, sql, params) => {
    const { keys, starters, next, after } = await withClient(client);
    expect(starters).toEqual([expect.stringMatching(sql)]);
    expect(keys.queries.near.params).toEqual(params);
    expect(next).toEqual(['advisor lint', 'advisor evaluate']);
    expect(after.uncovered).toEqual([]);
  });

  test('is written once for each LIMIT, and a function that nothing calls is only named', async () => {
    const call = (limit) => `await db.rpc('near', { q, floor: 0 }).limit(${limit});\n`;
    const { starters, report, after } = await withClient(
      { 'a.ts': [5, 5, 50].map(call).join('') },
      create('old'),
    );
    expect(starters.map((text) => /LIMIT \d+/.exec(text)[0])).toEqual(['LIMIT 5', 'LIMIT 50']);
    expect(report.findings).toMatchObject([{ message: containing('old is left out') }]);
    expect(after.uncovered).toMatchObject([{ kind: 'function', name: 'old' }]);
  });

  test('is made up if the client filters, and the log is what shows the filter', async () => {
    const client = { 'a.ts': "await db.rpc('near', { q, floor: 0 }).eq('tenant', t).limit(5);" };
    const { next, after } = await withClient(client, '', (options) => failureOf(lint(options)));
    expect(next[0]).toBe('advisor capture --log FILE');
    expect(after.message).toContain('made up');
  });
});
