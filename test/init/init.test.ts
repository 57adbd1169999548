// @module-tag integration
import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { init, lint } from '../../src/index.js';
import { loadProject } from '../../src/project/project.js';
import { advisor } from '../support/cli.js';
import { server } from '../support/engines.js';
import { containing, failureOf, inFolder, RECALL, schemaSql } from '../support/project.js';

/** Runs init, and then `check` on the config that it wrote. */
const initIn = (files, check = (config) => lint({ config, server })) =>
  inFolder(files, async (root) => {
    const path = join(root, 'advisor.yaml');
    const report = await init({ config: path, server });
    const [text, ...starters] = report.files.map((file) => readFileSync(file, 'utf8'));
    return { ...report, ...parse(text), text, starters, checked: await check(path) };
  });

const secured = (policy, more = '') => `${schemaSql(4)}
  CREATE ROLE init_app; GRANT SELECT ON notes TO init_app; ${more}
  ALTER TABLE notes ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON notes USING (${policy});`;
const UNFILTERED = 'SELECT id FROM notes WHERE embedding IS NOT NULL ORDER BY embedding <=> $1 LIMIT 5';

describe('init finds', () => {
  test("the application's statements, and says which it leaves out", async () => {
    const { queries, findings, text } = await initIn({
      'sql/schema.sql': `${schemaSql(4)} CREATE TABLE drafts (LIKE notes);`,
      'sql/recall.sql': RECALL,
      'src/recall.py': `def run(table):
    db.execute("SET LOCAL hnsw.ef_search = 80")
    db.execute("SELECT id FROM notes WHERE (%(t)s IS NULL OR tenant = %(t)s) AND length(content) > %(n)s ORDER BY embedding <=> %(q)s LIMIT 5")
    db.execute(f"SELECT id FROM {table} ORDER BY embedding <=> %s")
    db.execute("SELECT id FROM gone ORDER BY embedding <=> %s")`,
      '.gitignore': 'scratch/',
      'src/.gitignore': 'old.sql',
      ...Object.fromEntries(
        ['scratch/a.sql', 'src/old.sql', 'node_modules/a/a.sql', 'tests/a.sql'].map((file) => [file, RECALL]),
      ),
      'src/huge.sql': RECALL + ' '.repeat(2 ** 20),
    });
    expect(queries).toEqual({
      recall: { sql: 'sql/recall.sql', params: { 1: 'vector', 2: { scope: 'tenant' } } },
      recall_2: {
        sql: 'src/recall.py#1',
        params: { t: { value: null, type: 'text' }, n: { value: 0 }, q: 'vector' },
        settings: { 'hnsw.ef_search': '80' },
      },
    });
    expect(findings).toMatchObject([
      { rule: 'statement-left-out', line: 4, message: containing('stands for a table') },
      { rule: 'statement-left-out', line: 5, message: containing('"gone" does not exist') },
      { rule: 'value-guessed', query: 'recall_2' },
    ]);
    expect(text).toMatch(/n: \{ value: 0 \} # guess/);
    expect(text).toContain('# To do: src/recall.py:4');
  });

  test('no setting in a comment or another function, and no statement in a docstring', async () => {
    const { queries, findings } = await initIn({
      'schema.sql': schemaSql(4),
      'store.py': `def other():
    db.execute("SET hnsw.ef_search = 500")
def near():
    """Sorts by embedding <=> q, which is what rows from the table's index come in."""
    # TODO: SET LOCAL hnsw.iterative_scan = strict_order
    db.execute("${UNFILTERED}")`,
      'Notes.java': `interface Notes {\n  @Query(value = "${UNFILTERED}", nativeQuery = true)\n  List<Long> nearest(String q);\n}`,
      'top.ts': `const TOP = 100;\nexport const top = (q) => sql\`${UNFILTERED.replace('$1', '${q}').replace('5', '${TOP}')}\`;`,
    });
    expect(findings).toEqual([]);
    expect(queries).toEqual({
      nearest: { sql: 'Notes.java#nearest', params: { 1: 'vector' } },
      near: { sql: 'store.py#near', params: { 1: 'vector' } },
      top: { sql: 'top.ts#top', params: { q: 'vector' } },
    });
  });

  test('a scope for a containment filter', async () => {
    const { queries } = await initIn({
      'schema.sql': `${schemaSql(4)} ALTER TABLE notes ADD meta jsonb;`,
      'recall.sql': UNFILTERED.replace('WHERE', 'WHERE meta @> $2 AND'),
    });
    expect(queries.recall.params[2]).toEqual({ scope: "jsonb_build_object('tenant', meta -> 'tenant')" });
  });

  test('a Supabase function that only a client calls', async () => {
    const { schema, queries, starters, checked } = await initIn({
      'supabase/migrations/20260101000000_a.sql': `create extension vector with schema extensions;
        create table docs (id bigserial primary key, owner uuid references auth.users, embedding vector(4));
        create index on docs using hnsw (embedding vector_cosine_ops);
        alter table docs enable row level security;
        create policy own on docs for select to authenticated using ((select auth.uid()) = owner);
        create function match_docs(query_embedding vector, match_threshold float, match_count int default null, skip int default 7) returns setof docs
        language sql stable as $$ select * from docs where 1 - (embedding <=> query_embedding) > match_threshold and id <> skip
          order by embedding <=> query_embedding limit match_count $$;`,
      'app.ts':
        "const { data } = await supabase.rpc('match_docs', { query_embedding, match_threshold, ...rest });",
    });
    expect(schema).toEqual({ migrations: 'supabase/migrations' });
    expect(queries.match_docs).toEqual({
      sql: 'advisor/match_docs.sql',
      params: {
        query_embedding: 'vector',
        match_threshold: { value: 0 },
        match_count: { value: 10 },
        skip: { value: 7 },
      },
      role: 'authenticated',
      settings: { 'request.jwt.claim.sub': { scope: 'owner' } },
    });
    expect(starters[0]).toContain('FROM public.match_docs(');
    expect(checked.queries[0].indexes).toHaveLength(1);
  });

  test.each([
    [
      'a helper that is handed the column',
      secured(
        'mine(tenant)',
        `CREATE FUNCTION mine(t text) RETURNS bool LANGUAGE plpgsql STABLE AS $$
        DECLARE own text := current_setting('app.tenant'); BEGIN RETURN t = own; END $$;`,
      ),
      { 'app.tenant': { scope: 'tenant' } },
    ],
    [
      'a membership table',
      secured(
        `tenant IN (SELECT tenant FROM members WHERE person = current_setting('app.person')::int)`,
        'CREATE TABLE members (tenant text, person int); GRANT SELECT ON members TO init_app;',
      ),
      { 'app.person': { scope: 'members.person' } },
    ],
    [
      'JSON claims',
      secured(
        `tenant = current_setting('jwt.claims', true)::jsonb -> 'app' ->> 'org' AND current_setting('app.mode') = 'read'`,
      ),
      {
        'jwt.claims': { scope: "jsonb_build_object('app', jsonb_build_object('org', tenant))" },
        'app.mode': 'read',
      },
    ],
  ])('the settings of a policy with %s', async (_, schema, settings) => {
    const { queries } = await initIn({ 'schema.sql': schema, 'recall.sql': UNFILTERED });
    expect(queries.recall).toMatchObject({ role: 'init_app', settings });
  });
});

test('init supplies what the schema counts on: a role and the extension', async () => {
  const { schema, queries, starters, checked } = await initIn({
    'advisor/mine.txt': 'not to be touched',
    'schema.sql': `CREATE TABLE "my: items" (id int PRIMARY KEY, org_id int, gone bool, v vector(4));
      CREATE INDEX near ON "my: items" USING hnsw ((v::halfvec(4)) halfvec_ip_ops) WHERE NOT gone;
      ALTER TABLE "my: items" ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
      CREATE POLICY p ON "my: items" USING (org_id = current_setting('app.org')::int);`,
    'near.sql':
      'SELECT id FROM "my: items" WHERE org_id = :org_id AND NOT gone ORDER BY v::halfvec(4) <#> :q LIMIT 5',
  });
  expect(schema).toEqual({ file: 'schema.sql', before: ['advisor_2/before.sql'] });
  expect(Object.values(queries)).toMatchObject([
    { role: 'advisor_app', params: { org_id: { scope: 'org_id' } } },
  ]);
  expect(starters[0]).toContain('CREATE EXTENSION');
  expect(checked).toMatchObject({ findings: [], queries: [{ indexes: ['near'] }] });
});

describe('without a schema that applies, init still writes the config', () => {
  test('and names the failure', async () => {
    const files = { 'schema.sql': `${schemaSql(4)}\nSELECT nothing();`, 'recall.sql': RECALL };
    const { findings, checked } = await initIn(files, loadProject);
    expect(findings).toMatchObject([{ rule: 'schema-not-applied', file: 'schema.sql', line: 10 }]);
    expect(checked.queries).toMatchObject([{ name: 'recall' }]);
  });

  test.each([
    [{ 'my api/alembic.ini': 'script_location = .' }, 'cd "./my api" && alembic upgrade head'],
    [{ 'my $api/alembic.ini': 'script_location = .' }, "cd './my $api' && alembic upgrade head"],
    [
      { 'knexfile.js': '', 'migrations/1_a.js': 'exports.up = (knex) => knex.raw("vector");' },
      'npx --no knex migrate:latest',
    ],
  ])('with a command that it does not run: %j', async (files, command) => {
    const { schema, findings } = await initIn({ ...files, 'recall.sql': RECALL }, () => undefined);
    expect(schema).toEqual({ command });
    expect(findings).toMatchObject([{ message: containing('has not been run') }]);
  });

  test('for an empty folder, with the way to the JSON Schema', () =>
    inFolder({}, async (cwd) => {
      const { status, stdout } = await advisor(['init', '--config', 'my.yaml'], { cwd });
      expect([status, stdout]).toEqual([0, containing('found no pgvector search')]);
      const [, path] = /^# yaml-language-server: \$schema=(.*)/.exec(
        readFileSync(join(cwd, 'my.yaml'), 'utf8'),
      );
      expect(existsSync(resolve(cwd, path))).toBe(true);
    }));
});

test('init overwrites nothing', () =>
  inFolder({ 'advisor.yaml': 'mine' }, async (root) => {
    const config = join(root, 'advisor.yaml');
    expect((await failureOf(init({ config }))).message).toContain('exists');
    expect(readFileSync(config, 'utf8')).toBe('mine');
  }));
