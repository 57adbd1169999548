import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { startCluster } from '../../src/postgres/sandbox/cluster.js';
import { readPsql } from '../../src/sql/syntax/psql.js';
import { pgBin, server } from '../support/engines.js';
import { containing, failureOf, inFolder } from '../support/project.js';
import { anyEngine, connect, placeOf, planIn, withSchema } from '../support/schema.js';

const SHOP = String.raw`
  CREATE EXTENSION vector; CREATE EXTENSION pg_trgm;
  CREATE ROLE shop_owner; CREATE ROLE shop_readers; CREATE ROLE shop_audit BYPASSRLS;
  CREATE USER shop_app IN ROLE shop_readers;
  CREATE SCHEMA shop AUTHORIZATION shop_owner;
  CREATE TABLE shop.items (id serial PRIMARY KEY, name text, shown boolean, embedding vector(2));
  ALTER TABLE shop.items OWNER TO shop_owner, ENABLE ROW LEVEL SECURITY;
  CREATE POLICY shown ON shop.items TO shop_readers USING (shown);
  GRANT USAGE ON SCHEMA shop TO shop_readers, shop_audit;
  GRANT SELECT ON shop.items TO shop_readers, shop_audit;
  GRANT UPDATE ON shop.items TO shop_audit WITH GRANT OPTION;
  SET ROLE shop_audit; GRANT UPDATE ON shop.items TO shop_readers; RESET ROLE;
  CREATE INDEX lists ON shop.items USING ivfflat (embedding);
  INSERT INTO shop.items (name, shown) VALUES (E'it''s; \\.', true), (NULL, false);
  COMMENT ON TABLE shop.items IS E'\n\\connect elsewhere';
  COMMENT ON DATABASE "my shop" IS 'the shop';
  GRANT CONNECT ON DATABASE "my shop" TO shop_readers;
  ALTER DATABASE "my shop" SET hnsw.ef_search = 77;
  ALTER DATABASE "my shop" SET app.jwt_secret = 'hunter2';
  ALTER ROLE shop_app SET search_path = shop, public;
  ALTER ROLE shop_app SET log_statement = 'all';`;

const asRole = ({ database, column }, role, sql) =>
  database.inRolledBackTransaction(() => column(sql), `SET LOCAL ROLE ${role}`);

describe.skipIf(!pgBin)('from another server', { tags: 'integration' }, () => {
  let cluster, url;
  const dump = (...flags) => execFileSync(join(pgBin, 'pg_dump'), [...flags, url]);

  beforeAll(async () => {
    cluster = await startCluster(pgBin);
    url = `postgres://postgres:hunter2@/my%20shop?host=${encodeURIComponent(cluster.address.host)}`;
    const admin = await connect(cluster.address);
    await admin.query('CREATE DATABASE "my shop"');
    await admin.end();
    const shop = await connect(url);
    await shop.query(SHOP);
    await expect(shop.query('CREATE UNIQUE INDEX CONCURRENTLY broken ON shop.items ((1))')).rejects.toThrow();
    await shop.end();
  });
  afterAll(async () => {
    vi.unstubAllEnvs();
    await cluster.stop();
  });

  test.each([
    ['server', ['--create', '--clean']],
    ['server', ['--clean', '--inserts']],
    ['embedded', []],
  ])('a dump keeps its rows, owners, grants and policies (%s) %j', (engine, flags) =>
    withSchema(
      engine === 'server' ? { server } : {},
      { file: 'dump.sql' },
      { 'dump.sql': dump(...flags) },
      async (made) => {
        expect(await asRole(made, 'shop_readers', 'SELECT name FROM shop.items')).toEqual(["it's; \\."]);
        expect(await asRole(made, 'shop_owner', 'SELECT count(*) FROM shop.items')).toEqual(['2']);
        expect(await made.column('SELECT session_user')).toEqual(['postgres']);
        expect(made.schema.builtEmpty.size).toBe(0);
      },
    ),
  );

  test("pg_dumpall's roles, run first, bring the memberships that a dump lacks", () => {
    const files = {
      'roles.sql': execFileSync(join(pgBin, 'pg_dumpall'), ['--roles-only', '-d', url]),
      'dump.sql': dump(),
    };
    return withSchema({ server }, { before: ['roles.sql'], file: 'dump.sql' }, files, async (made) => {
      expect(await asRole(made, 'shop_app', 'SELECT count(*) FROM shop.items')).toEqual(['1']);
      expect(await asRole(made, 'shop_audit', 'SELECT count(*) FROM shop.items')).toEqual(['2']);
    });
  });

  test.each(['custom', 'tar'])('a %s archive is refused, with the way to convert it', (format) =>
    inFolder({ 'db.dump': dump(`--format=${format}`) }, async (root) => {
      expect((await failureOf(planIn(root, { file: 'db.dump' }))).help).toContain('pg_restore --schema-only');
    }),
  );

  const LIVE = { database: { urlEnv: 'SHOP_URL' } };

  test('a live schema is copied with its roles and settings, and nothing is written to it', async () => {
    vi.stubEnv('SHOP_URL', url);
    vi.stubEnv('PATH', '');
    const shop = await connect(url);
    const nextTransaction = async () =>
      (await shop.query('SELECT pg_snapshot_xmax(pg_current_snapshot())')).rows;
    const before = await nextTransaction();

    await withSchema({}, LIVE, {}, async (made) => {
      expect(await made.column('SELECT count(*) FROM shop.items')).toEqual(['0']);
      await made.column("INSERT INTO shop.items (name, shown) VALUES ('a', true), ('b', false)");
      expect(await asRole(made, 'shop_app', 'SELECT name FROM shop.items')).toEqual(['a']);
      expect(await asRole(made, 'shop_audit', 'SELECT name FROM shop.items')).toEqual(['a', 'b']);
      expect(made.schema.leftOut).toMatchObject([{ name: 'broken', tableName: 'items' }]);
      expect(made.schema.storedSettings).toMatchObject([
        { role: null, name: 'hnsw.ef_search', value: '77' },
        { role: 'shop_app', name: 'search_path', value: 'shop, public' },
      ]);
    });
    expect(await nextTransaction()).toEqual(before);
    await shop.end();
  });

  test('a variable that is not set is named', async () => {
    vi.stubEnv('SHOP_URL', '');
    expect((await failureOf(withSchema({ server }, LIVE, {}))).message).toBe('SHOP_URL is not set');
  });
});

test(
  "Rails's structure.sql is a dump, and an error in it has its place",
  { tags: 'integration' },
  async () => {
    const structure = `SET transaction_timeout = 0;
SET default_tablespace = fast;
SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA public;
CREATE TABLE public.schema_migrations (version text);
SET search_path TO "$user", public;
COPY schema_migrations FROM stdin;
'é
\\.
SELECT nope;`;
    const failure = await failureOf(
      withSchema(anyEngine, { file: 'structure.sql' }, { 'structure.sql': structure }),
    );
    expect([placeOf(failure), failure.message]).toEqual(['structure.sql:10:8', containing('"nope"')]);
  },
);

describe('reading a file as psql does', () => {
  const read = (text) => readPsql({ file: 'a.sql', text });

  test('a backslash in a string, a name or a comment is no meta-command', () => {
    const sql = String.raw`SELECT '\', E'\'\i', "\i", $a$ $$ \i $a$, 1 AS a$b$ /* /* ' */ \i */, 2`;
    const { statements } = read(`\\restrict it's\n-- \\i '\n${sql};\n\\unrestrict it's`);
    expect(statements.map(({ source }) => source.text)).toEqual([sql]);
  });

  test('a COPY may have no rows', () => {
    const { statements } = read('COPY a FROM stdin;\n\\.\n-- b\nCOPY b FROM STDIN;\n1\n\\.');
    expect(statements.map(({ rows }) => rows)).toEqual(['', '1\n']);
  });

  test.each([
    ['SELECT 1;\n\\i other.sql', 'needs psql'],
    ['\\c one\n\\c two', 'second database'],
  ])('%j is refused', async (text, cause) => {
    expect(await failureOf(() => read(text))).toMatchObject({ line: 2, message: containing(cause) });
  });
});

describe('\\gexec', { tags: 'integration' }, () => {
  const apply = (sql, inspect) =>
    withSchema(
      anyEngine,
      { file: 'schema.sql' },
      { 'schema.sql': `CREATE EXTENSION vector;\n${sql}` },
      inspect,
    );

  test('runs each statement that its query returns', () =>
    apply(
      `SELECT format('CREATE TABLE made_%s ()', n) FROM generate_series(1, 2) AS n \\gexec`,
      ({ schema }) => {
        expect(schema.catalog.tables.map(({ name }) => name)).toEqual(['made_1', 'made_2']);
      },
    ));

  test.each([
    ['the statement that it ends', 'CREATE DATABASE escaped \\gexec'],
    ['those that it is given', `SELECT 'CREATE DATABASE escaped' \\gexec`],
  ])('keeps inside the sandbox %s', async (_, sql) => {
    expect(await failureOf(apply(sql))).toMatchObject({ line: 2, message: containing('reaches outside') });
  });
});
