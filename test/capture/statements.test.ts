// @module-tag integration
// What capture makes of the statements that it hears.
import { expect, test } from 'vitest';
import { lint } from '../../src/index.js';
import { onEachEngine } from '../support/engines.js';
import { inFolder } from '../support/project.js';
import { anyEngine } from '../support/schema.js';
import { captureIn, captureScript, rulesOf, script, SEARCH } from './support.js';

const send = (sql, ...calls) =>
  calls
    .map((values) => `await db.query(${JSON.stringify(sql)}, [VECTOR, ...${JSON.stringify(values)}])`)
    .join(';');
const captureCalls = (sql, calls, options) =>
  captureScript(`await db.query(NOTES); ${send(sql, ...calls)}`, options);

test('repeats are merged, and the LIMIT is the largest that was asked for', async () => {
  const { report, config, queries } = await captureScript(
    `await db.query(NOTES); await search(db, 'a', 5); await search(db, 'b', 25); await search(db, 'a', 5)`,
  );
  expect(report).toMatchObject({ outcome: 'captured', findings: [] });
  expect(report.queries).toMatchObject([
    { name: 'notes_by_tenant', status: 'added', calls: 3, scopes: ['tenant'] },
  ]);
  expect(queries).toMatchObject([
    { text: SEARCH, params: { 1: { scope: 'tenant' }, 2: 'vector', 3: { value: 25 } } },
  ]);
  expect(queries[0].prepared).toBeUndefined();
  expect(config.capture).toBe('node tests/run.cjs');
});

test('statements with their values written out are one, with its constants back in place', async () => {
  const call = (tenant, limit) =>
    `await db.query("SELECT id FROM notes WHERE tenant = '${tenant}' AND status = 'published' AND embedding <=> '" + VECTOR + "' < 0.4 ORDER BY embedding <=> '" + VECTOR + "' LIMIT ${limit}")`;
  const { queries, written } = await captureScript(
    `await db.query(NOTES); ${call('acme', 5)}; ${call('zenith', 30)}`,
  );
  expect(queries).toMatchObject([
    {
      text: "SELECT id FROM notes WHERE tenant = $1 AND status = 'published' AND embedding <=> $2 < 0.4 ORDER BY embedding <=> $2 LIMIT 30",
      params: { 1: { scope: 'tenant' }, 2: 'vector' },
    },
  ]);
  expect(written).not.toMatch(/acme|zenith|0\.375/);
});

test.each([
  [
    'a tenant stays a scope even with one value',
    'tenant = $2',
    [['acme'], ['acme']],
    { 2: { scope: 'tenant' } },
  ],
  ['a status with one usual value is a constant', 'status = $2', [['active']], { 2: { value: 'active' } }],
  ['a status that varies is a scope', 'status = $2', [['active'], ['draft']], { 2: { scope: 'status' } }],
  [
    'a word of the code is a constant beside a scope',
    'tenant = $2 AND body = $3',
    [
      ['a', 'faq'],
      ['b', 'faq'],
    ],
    { 3: { value: 'faq' } },
  ],
  [
    'a word of the tests alone is not',
    'tenant = $2 AND body = $3',
    [
      ['a', 'memo'],
      ['b', 'memo'],
    ],
    { 3: { scope: 'body' } },
  ],
  [
    'a shared tenant is a constant',
    '(tenant = $2 OR tenant = $3)',
    [
      ['a', 'faq'],
      ['b', 'faq'],
    ],
    { 2: { scope: 'tenant' }, 3: { value: 'faq' } },
  ],
  [
    'a bound JSON key is part of the scope',
    'meta ->> $2 = $3',
    [['team', 'x']],
    { 2: { scope: "meta ->> 'team'" } },
  ],
  [
    'a JSON object gives its keys',
    'meta @> $2',
    [[{ team: 'x' }]],
    { 2: { scope: "jsonb_build_object('team', meta -> 'team')" } },
  ],
  [
    'rows to leave out are no scope',
    'tenant = $2 AND NOT (id IN ($3, $4))',
    [['a', 70, 80]],
    { 3: { value: 0 }, 4: { value: 0 } },
  ],
  [
    'a threshold that varies is the loosest',
    'embedding <=> $1 < $2',
    [[0.1], [0.1], [0.9]],
    { 2: { value: 0.9 } },
  ],
  [
    'a threshold is the real one',
    'tenant = $2 AND 1 - (embedding <=> $1) > $3',
    [['a', 0.78]],
    { 3: { value: 0.78 } },
  ],
  [
    'an optional filter that is never given is off',
    'tenant = $2 AND ($3::text IS NULL OR body = $3)',
    [['a', null]],
    { 3: { value: null } },
  ],
])('%s', async (_, filter, calls, params) => {
  const files = { 'src/kinds.js': "export const KIND = 'faq';" };
  const { queries } = await captureCalls(
    `SELECT id FROM notes WHERE ${filter} ORDER BY embedding <=> $1 LIMIT 5`,
    calls,
    { files },
  );
  expect(queries).toMatchObject([{ params }]);
});

test.each(['<->', '<#>'])('a vector after %s is not taken for a JSON key', async (operator) => {
  const sql = `SELECT id FROM notes ORDER BY embedding ${operator} $1 LIMIT 5`;
  expect((await captureCalls(sql, [[]])).queries).toMatchObject([{ text: sql, params: { 1: 'vector' } }]);
});

test('no row, vector, search text or secret is kept', async () => {
  const { queries, written } = await captureScript(
    `await db.query(NOTES + "; CREATE EXTENSION pgcrypto; CREATE TABLE users (canary_column text)");
     await db.query("CREATE ROLE capture_reader LOGIN PASSWORD 'canary'; GRANT SELECT ON notes TO capture_reader");
     await db.query("ALTER DATABASE app SET app.jwt_secret = 'canary'; SET app.api_token = 'canary'");
     await db.query("INSERT INTO notes (tenant, body, embedding) VALUES ('canary', 'canary', $1)", [VECTOR]);
     await db.query(\`SELECT id, hmac(body, 'canary', 'md5') /* user: canary */ FROM notes
       WHERE tenant = $2 AND body ILIKE $3 AND id <> $4 AND status <> ALL ($5) AND meta @> $6
       ORDER BY embedding <=> $1 LIMIT 5\`, [VECTOR, 'canary', '%canary%', 987654, ['canary'], { tags: ['canary'] }])`,
    { command: 'API_KEY=canary node tests/run.cjs' },
  );
  expect(queries[0].params).toMatchObject({ 2: { scope: 'tenant' }, 3: { value: '%word%' } });
  expect(written).not.toMatch(/canary|987654|0\.375/);
});

onEachEngine('sessions', (engine) => {
  test('each search has the role and the settings that were in force, and says if it was prepared', async () => {
    const { queries } = await captureScript(
      `await db.query(NOTES + \`CREATE ROLE capture_app; GRANT SELECT ON notes TO capture_app;
         ALTER TABLE notes ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON notes USING (tenant = current_setting('app.tenant'))\`);
       const other = await connect({ options: '-c hnsw.ef_search=77' });
       await other.query('SET hnsw.ef_search = 5; RESET ALL');
       assert.equal((await other.query('SHOW hnsw.ef_search')).rows[0]['hnsw.ef_search'], '77');
       await other.query('BEGIN; SET LOCAL enable_sort = off; ROLLBACK');
       await other.query('BEGIN; SET LOCAL ROLE capture_app');
       await other.query('SELECT set_config($1, $2, true)', ['app.tenant', 'acme']);
       await other.query({ name: 'n', text: 'SELECT id FROM notes ORDER BY embedding <=> $1 LIMIT 5', values: [VECTOR] });
       await other.query('COMMIT')`,
      {},
      engine,
    );
    expect(queries).toMatchObject([{ role: 'capture_app', prepared: true }]);
    expect(queries[0].settings).toEqual({ 'app.tenant': { scope: 'tenant' }, 'hnsw.ef_search': 77 });
  });

  test("one connection's settings are not taken for another's", async () => {
    const { queries } = await captureScript(
      `await db.query(NOTES); await search(db);
       await (await connect()).query("SELECT '[1]'::vector; SET hnsw.ef_search = 99"); await search(db)`,
      {},
      engine,
    );
    expect(queries.map(({ settings }) => settings)).toEqual([undefined]);
  });

  test('a pool keeps the settings and the prepared statements of each connection apart', async () => {
    const { report, queries } = await captureScript(
      `await db.query(NOTES);
       const pool = new Pool({ max: 6 });
       const pause = (ms) => new Promise((done) => setTimeout(done, ms));
       await Promise.all([...Array(18).keys()].map(async (n) => {
         const client = await pool.connect();
         await client.query('SELECT set_config($1, $2, false)', ['app.session', 's' + n]);
         await client.query('BEGIN');
         await client.query("SET LOCAL app.local = 'l" + n + "'; SET LOCAL hnsw.ef_search = " + (n % 2 ? 100 : 200));
         if (n % 3 === 1) await client.query("INSERT INTO notes (tenant) VALUES ('a')");
         if (n === 0) await pause(600);
         await client.query({ name: 'search', text: SEARCH, values: ['t' + n, VECTOR, 5] });
         const show = "SELECT current_setting('app.session') AS session, current_setting('app.local') AS local";
         assert.deepEqual((await client.query(show)).rows, [{ session: 's' + n, local: 'l' + n }]);
         await client.query('COMMIT');
         assert.equal((await client.query("SELECT coalesce(current_setting('app.local', true), '') AS v")).rows[0].v, '');
         client.release();
         if (n === 5) await db.query('DISCARD ALL');
       }))`,
      {},
      engine,
    );
    expect(report.findings).toEqual([]);
    expect(report.queries.map(({ calls }) => calls)).toEqual([9, 9]);
    expect(queries.map(({ name, settings }) => [name, settings])).toEqual([
      ['notes_by_tenant', { 'hnsw.ef_search': 100 }],
      ['notes_by_tenant_2', { 'hnsw.ef_search': 200 }],
    ]);
  });
});

test('a call of a search function is a search, and its definition is not', async () => {
  const { report, queries, schema } = await captureScript(
    `await db.query(NOTES + \`CREATE FUNCTION match_notes(who text, query vector, count int) RETURNS SETOF notes LANGUAGE sql
       AS 'SELECT * FROM notes WHERE tenant = who ORDER BY embedding <=> query LIMIT count'\`);
     await db.query('SELECT id FROM match_notes($1, $2, $3)', ['acme', VECTOR, 12])`,
  );
  expect(report.findings).toEqual([]);
  expect(queries).toMatchObject([{ name: 'match_notes_by_tenant', params: { 3: { value: 12 } } }]);
  expect(schema).toMatch(/FUNCTION public\.match_notes/);
});

test('a search that bypassed row-level security gets no verdict until the user names a role', () =>
  inFolder(
    script(`await db.query(NOTES + "ALTER TABLE notes ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON notes USING (status = 'x')");
      await search(db)`),
    async (root) => {
      expect(rulesOf(await captureIn(root))).toEqual(['warning role-unknown']);
      await expect(lint({ ...anyEngine, config: `${root}/advisor.yaml` })).rejects.toThrow(/without a role/);
    },
  ));

test('a search that locks rows or always fails is reported, and one that fails once is not', async () => {
  const { report, queries } = await captureScript(
    `await db.query(NOTES); await search(db); await db.query(SEARCH + ' FOR UPDATE', ['a', VECTOR, 5]);
     await assert.rejects(search(db, 'a', -1));
     await assert.rejects(db.query('SELECT nope FROM notes ORDER BY embedding <=> $1', [VECTOR]))`,
  );
  expect(queries).toHaveLength(1);
  expect(report.findings.map(({ message }) => message)).toEqual([
    expect.stringContaining('did more than SELECT'),
    expect.stringContaining('column "nope" does not exist'),
  ]);
});

test('each JSON key and each optional filter that is given makes a search of its own', async () => {
  const sql =
    'SELECT id FROM notes WHERE meta ->> $2 = $3 AND ($4::text IS NULL OR body = $4) ORDER BY embedding <=> $1 LIMIT 5';
  const calls = [
    ['lang', 'en', null],
    ['lang', 'de', null],
    ['author', 'kim', null],
    ['lang', 'en', 'zebra'],
  ];
  const { report } = await captureCalls(sql, calls);
  expect(report.findings).toEqual([]);
  expect(report.queries.map(({ name, calls }) => `${name} ${calls}`).sort()).toEqual([
    'notes_by_author 1',
    'notes_by_lang 2',
    'notes_by_lang_and_body 1',
  ]);
});

test("a user's text is not kept as a JSON key, or because the code interpolates it", async () => {
  const { written, queries } = await captureCalls(
    `SELECT id FROM notes WHERE meta ->> $2 = 'read' AND meta ->> 'bob@canary.org' IS NULL AND status = 'Canary Ltd'
     AND body ILIKE '%canary flu%' ORDER BY embedding <=> $1 LIMIT 5`,
    [['ann@canary.org'], ['kim@canary.org']],
  );
  expect(queries).toHaveLength(1);
  expect(written).not.toMatch(/canary/i);
});

test.each([
  [
    'a function',
    "CREATE FUNCTION tune() RETURNS text RETURN set_config('hnsw.ef_search', '5', true); BEGIN; SELECT tune()",
  ],
  ['a DO block', 'BEGIN; DO $$ BEGIN SET LOCAL hnsw.ef_search = 5; END $$'],
])('a setting that %s makes is recorded', async (_, sql) => {
  const { queries } = await captureScript(
    `await db.query(NOTES); await db.query(${JSON.stringify(sql)}); await search(db)`,
  );
  expect(queries[0].settings).toEqual({ 'hnsw.ef_search': 5 });
});

test('a search through a cursor is recorded as its SELECT', async () => {
  const { queries } = await captureScript(
    `await db.query(NOTES + 'BEGIN'); await db.query('DECLARE page NO SCROLL CURSOR WITH HOLD FOR ' + SEARCH, ['a', VECTOR, 5])`,
  );
  expect(queries).toMatchObject([{ text: SEARCH }]);
});

test("a setting that only the tests name is left out, and one of the application's stays", async () => {
  const files = {
    'src/store.js': `export const TUNE = 'SET hnsw.ef_search = 80';\nexport const FIND = '${SEARCH}';`,
  };
  const { report, queries, schema } = await captureScript(
    `await db.query(NOTES + 'ALTER DATABASE app SET hnsw.iterative_scan = strict_order');
     await db.query('SET enable_indexscan = off; SET hnsw.ef_search = 80'); await search(db)`,
    { files },
  );
  expect(queries[0].settings).toEqual({ 'hnsw.ef_search': 80 });
  expect(schema).not.toContain('iterative_scan');
  expect(rulesOf(report)).toEqual(['warning setting-left-out', 'warning setting-left-out']);
});
