// Tests the commit guard. This file starts its own cluster, so that it can account for every row of the shared catalogs.
// @module-tag integration
import { execFileSync } from 'node:child_process';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { nodePgMigrateFormat } from '../../src/commands/generate/formats/node-pg-migrate.js';
import { applyBothWays } from '../../src/commands/generate/rehearse.js';
import { startCluster } from '../../src/postgres/sandbox/cluster.js';
import { SchemaRoles } from '../../src/postgres/schema/roles.js';
import { inWorld, until } from '../reliability/support.js';
import { pgBin } from '../support/engines.js';
import {
  candidateOf,
  containing,
  failureOf,
  insertRows,
  projectFiles,
  run,
  schemaSql,
} from '../support/project.js';
import { connect, placeOf, withSchema } from '../support/schema.js';

const SETUP = [
  "CREATE ROLE app LOGIN PASSWORD 'kept'; CREATE ROLE staff; CREATE ROLE reporter IN ROLE staff",
  "CREATE ROLE manager LOGIN CREATEDB CREATEROLE PASSWORD 'kept'; COMMENT ON ROLE app IS 'kept'",
  'CREATE DATABASE prod OWNER app',
  "ALTER DATABASE prod SET work_mem = '5MB'; GRANT CONNECT ON DATABASE prod TO staff",
];

const dynamic = (sql) => `DO $do$ BEGIN EXECUTE $sql$${sql}$sql$ || ''; END $do$;`;
const PASSWORD = "ALTER ROLE app PASSWORD 'changed'";
const FUNCTION = `CREATE FUNCTION rotate() RETURNS int LANGUAGE plpgsql AS $$ BEGIN ${PASSWORD}; RETURN 1; END $$;`;
const TRIGGER = `${FUNCTION} CREATE TABLE log (a int);
  CREATE FUNCTION on_log() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM rotate(); RETURN NULL; END $$;
  CREATE CONSTRAINT TRIGGER late AFTER INSERT ON log INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION on_log();`;
const REFUSAL = 'outside the sandbox';

/** Makes a project whose `schema.command` runs `body` with a client that is connected to the sandbox. */
const runner = (body) => [
  { command: `"${process.execPath}" run.cjs` },
  {
    'run.cjs': `const assert = require('node:assert');
      const client = new (require(${JSON.stringify(createRequire(import.meta.url).resolve('pg'))}).Client)();
      client.connect().then(async () => { ${body}; process.exit(); }).catch((error) => { console.error(error.message); process.exit(1); });`,
  },
];

describe.skipIf(!pgBin)('a run leaves a shared server as it found it', () => {
  let cluster, admin, before;
  const url = (user = 'postgres', database = 'postgres') =>
    `postgres://${user}@/${database}?host=${encodeURIComponent(cluster.address.host)}`;
  const column = async (sql) => (await admin.query({ text: sql, rowMode: 'array' })).rows.flat();
  const exists = async (role) =>
    (await column(`SELECT 1 FROM pg_roles WHERE rolname = '${role}'`)).length > 0;
  const using = (config, files, inspect) => withSchema({ server: url() }, config, files, inspect);
  const apply = (sql, inspect) =>
    using({ file: 'schema.sql' }, { 'schema.sql': `CREATE EXTENSION vector;\n${sql}` }, inspect);

  async function readServer() {
    const state = {
      prod: execFileSync(join(pgBin, 'pg_dump'), [url('postgres', 'prod')], { encoding: 'utf8' }).replace(
        /^\\.*restrict.*/gm,
        '',
      ),
      settings: await column('SELECT f::text FROM pg_file_settings f'),
      prepared: await column('SELECT gid FROM pg_prepared_xacts'),
    };
    for (const catalog of await column("SELECT relname FROM pg_class WHERE relisshared AND relkind = 'r'")) {
      state[catalog] = await column(`SELECT c::text FROM ${catalog} c ORDER BY 1`);
    }
    return state;
  }

  beforeAll(async () => {
    cluster = await startCluster(pgBin);
    admin = await connect(cluster.address);
    for (const sql of SETUP) await admin.query(sql);
    const prod = await connect(url('app', 'prod'));
    await prod.query('CREATE TABLE orders AS SELECT 1 AS id');
    await prod.end();
  });
  beforeEach(async () => {
    before ??= await readServer();
  });
  afterEach(async () => expect(await readServer()).toEqual(before));
  afterAll(async () => {
    await admin.end();
    await cluster.stop();
  });

  test.each([
    ['a password in a called function', `${FUNCTION} SELECT rotate();`, 'a role'],
    [
      "a database's settings",
      "DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET work_mem = 999', 'prod'); END $$;",
      'the database prod',
    ],
    ['a deleted setting', dynamic('ALTER DATABASE prod RESET ALL'), 'the database prod'],
    ["a role's settings", dynamic('ALTER ROLE app SET work_mem = 999'), 'the settings of the role app'],
    ['an attribute', dynamic('ALTER ROLE app SUPERUSER'), 'the role app'],
    ['a dropped role', dynamic('DROP ROLE reporter'), 'the role reporter'],
    ['a revoked membership', dynamic('REVOKE staff FROM reporter'), 'the memberships of the role reporter'],
    [
      'a new role with a member',
      dynamic('CREATE ROLE boss SUPERUSER ROLE app'),
      'the memberships of the role app',
    ],
    ["a database's grants", 'DROP OWNED BY staff;', 'the database prod'],
    ["a database's name", dynamic('ALTER DATABASE prod RENAME TO gone'), 'the database gone'],
    [
      "the sandbox's mark",
      "DO $$ BEGIN EXECUTE format('ALTER DATABASE %I IS_TEMPLATE true', current_database()); END $$;",
      'the database advisor_',
    ],
    ['a comment', dynamic('COMMENT ON ROLE app IS NULL'), 'the comment on the role app'],
    ['a grant on a setting', dynamic('GRANT SET ON PARAMETER work_mem TO app'), 'pg_parameter_acl'],
    [
      'a catalog that is written directly',
      "UPDATE pg_database SET datallowconn = false WHERE datname = 'prod';",
      'the database prod',
    ],
    ['a transaction with a savepoint', `${FUNCTION} BEGIN; SAVEPOINT s; SELECT rotate(); END;`, 'a role'],
    ['a chained commit', `${FUNCTION} BEGIN; SELECT rotate(); COMMIT AND CHAIN; ROLLBACK;`, 'a role'],
    [
      'a prepared transaction',
      `${FUNCTION} BEGIN; SELECT rotate(); PREPARE TRANSACTION 'a';`,
      'prepared transaction',
    ],
    ['COMMIT in a DO block', `${FUNCTION} DO $$ BEGIN COMMIT; PERFORM rotate(); COMMIT; END $$;`, 'a role'],
    [
      'COMMIT in a procedure',
      `CREATE PROCEDURE p() LANGUAGE plpgsql AS $$ BEGIN ${PASSWORD}; COMMIT; END $$; CALL p();`,
      'a role',
    ],
    [
      'COMMIT in a procedure that EXECUTE made',
      `${dynamic(`CREATE PROCEDURE p() LANGUAGE plpgsql AS $$ BEGIN ${PASSWORD}; COMMIT; END $$`)} CALL p();`,
      'transaction termination',
    ],
    ['a deferred trigger', `${TRIGGER} BEGIN; INSERT INTO log VALUES (1); COMMIT;`, 'a role'],
    ['a trigger on COPY', `${TRIGGER} COPY log FROM stdin;\n1\n\\.\n`, 'a role'],
  ])('a schema is refused for %s', async (_, sql, cause) => {
    const failure = await failureOf(apply(sql));
    expect(failure).toMatchObject({
      file: 'schema.sql',
      message: containing(cause),
      help: containing('--pg-bin'),
    });
  });

  test('code that runs during the commit itself cannot write', async () => {
    const sql = `${FUNCTION} DECLARE c CURSOR WITH HOLD FOR SELECT rotate();`;
    expect((await failureOf(apply(sql))).message).toContain('read-only');
  });

  test('a role that is no superuser cannot change its own password', async () => {
    const files = {
      'schema.sql': `${dynamic('CREATE ROLE made LOGIN CREATEDB')}\n${dynamic("ALTER ROLE manager PASSWORD 'changed'")}`,
    };
    const failure = await failureOf(withSchema({ server: url('manager') }, { file: 'schema.sql' }, files));
    expect([placeOf(failure), failure.message]).toEqual(['schema.sql:2:1', containing(REFUSAL)]);
  });

  const ESCAPE = `${FUNCTION} SELECT rotate();`;
  const psql = pgBin && `"${join(pgBin, 'psql')}" -X -v ON_ERROR_STOP=1`;
  test.each([
    ['a migration file', { migrations: 'm' }, { 'm/1_a.sql': `-- migrate:up\n${ESCAPE}` }],
    [
      'a JS migration',
      { migrations: 'm' },
      { 'm/1_a.cjs': `exports.up = (pgm) => pgm.sql(${JSON.stringify(ESCAPE)});` },
    ],
    [
      'a JS migration with values and no transaction',
      { migrations: 'm' },
      {
        'm/1_a.cjs': `exports.up = async (pgm) => { pgm.noTransaction(); await pgm.db.query(${JSON.stringify(FUNCTION)}); await pgm.db.query('SELECT rotate() + $1', [1]); };`,
      },
    ],
    ['before', { file: 'a.sql', before: ['b.sql'] }, { 'a.sql': '', 'b.sql': ESCAPE }],
    ['after', { file: 'a.sql', after: ['b.sql'] }, { 'a.sql': '', 'b.sql': ESCAPE }],
    ['psql', { command: `${psql} -f a.sql` }, { 'a.sql': ESCAPE }],
    [
      "psql's COPY",
      { command: `${psql} -f a.sql` },
      { 'a.sql': `${TRIGGER} COPY log FROM stdin;\n1\n\\.\n` },
    ],
    [
      'a runner that commits in the middle of a query',
      ...runner(`await client.query(${JSON.stringify(`${ESCAPE} COMMIT; SELECT 1`)})`),
    ],
    [
      'a runner that binds values',
      ...runner(
        `await client.query(${JSON.stringify(FUNCTION)}); await client.query('SELECT rotate() + $1', [1])`,
      ),
    ],
    [
      'a runner that prepares its COMMIT',
      ...runner(
        `await client.query(${JSON.stringify(`BEGIN; ${TRIGGER} INSERT INTO log VALUES (1)`)}); await client.query({ name: 'c', text: 'COMMIT' })`,
      ),
    ],
  ])('the same change is refused in %s', async (_, config, files) => {
    expect(await failureOf(using(config, files))).toMatchObject({
      message: containing(REFUSAL),
      help: containing('--pg-bin'),
    });
  });

  describe.each([
    'BEGIN; ROLLBACK; SELECT rotate()',
    'SELECT 1; ROLLBACK; SELECT rotate()',
    'BEGIN; SELECT 1; ROLLBACK; ROLLBACK; SELECT rotate()',
    'BEGIN; SELECT rotate(); COMMIT',
    'BEGIN; SELECT 1; COMMIT; SELECT rotate()',
    'SELECT rotate(); SAVEPOINT s',
    'BEGIN; SAVEPOINT s; SELECT rotate(); RELEASE s; END',
  ])('the same change is refused in the one request %s', (sql) => {
    test('from advisor, also when its steps come from the cache', () =>
      apply(FUNCTION, async ({ database }) => {
        await expect(database.query(sql)).rejects.toThrow(REFUSAL);
        await expect(database.query(sql)).rejects.toThrow(REFUSAL);
      }));

    test('from a runner', async () => {
      const body = `await client.query(${JSON.stringify(FUNCTION)}); await client.query(${JSON.stringify(sql)})`;
      expect((await failureOf(using(...runner(body)))).message).toContain(REFUSAL);
    });
  });

  test('the same change is refused in a seed script', async () => {
    const config = { corpora: { a: { kind: 'sql', file: 'seed.sql' } } };
    const files = { 'seed.sql': `${insertRows(100, 'g % 2')} ${ESCAPE}` };
    expect(await failureOf(run({ server: url() }, { config, files }))).toMatchObject({
      file: 'seed.sql',
      message: containing(REFUSAL),
    });
  });

  test('the same change makes a candidate invalid', async () => {
    const report = await run(
      { server: url() },
      { candidates: { bad: `${FUNCTION} DO $$ BEGIN PERFORM rotate(); END $$;` } },
    );
    expect(candidateOf(report, 'bad')).toMatchObject({ verdict: 'invalid', reason: containing(REFUSAL) });
  });

  test("the same change is refused in generate's rehearsal", () =>
    apply(FUNCTION, async ({ database }) => {
      const migration = { files: [{ name: '1_a.sql', text: '-- Up Migration\nSELECT rotate();' }] };
      const application = { format: nodePgMigrateFormat, migration, roles: new SchemaRoles(true) };
      await expect(applyBothWays(database, application)).rejects.toThrow(REFUSAL);
    }));

  test('what stays inside the sandbox runs as it would anywhere', () => {
    const sql = `CREATE TABLE t (a int UNIQUE DEFERRABLE INITIALLY DEFERRED);
      CREATE PROCEDURE fill() LANGUAGE plpgsql AS $$ BEGIN FOR i IN 1..2 LOOP INSERT INTO t VALUES (i); COMMIT; END LOOP; END $$;
      CALL fill(); DO $$ BEGIN INSERT INTO t VALUES (3); COMMIT; END $$;
      BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO t VALUES (4); COMMIT AND CHAIN; INSERT INTO t VALUES (5); COMMIT;
      CREATE INDEX CONCURRENTLY ON t (a); VACUUM t; GRANT SELECT ON t TO app;
      DO $$ BEGIN
        EXECUTE format('ALTER DATABASE %I SET work_mem = 999', current_database());
        EXECUTE format('ALTER ROLE %I IN DATABASE %I SET work_mem = 888', 'app', current_database());
        EXECUTE format('GRANT CONNECT ON DATABASE %I TO app', current_database());
      END $$;`;
    return apply(sql, async ({ column: values, database }) => {
      expect(await values('SELECT a FROM t ORDER BY a')).toEqual(['1', '2', '3', '4', '5']);
      await expect(database.query('INSERT INTO t VALUES (1)')).rejects.toThrow('duplicate key');
      await expect(database.query('BEGIN; SELECT nope')).rejects.toMatchObject({
        fields: { position: '15' },
      });
    });
  });

  test("a runner's errors and transactions are those of a plain server", () =>
    using(
      ...runner(`
        await client.query('CREATE EXTENSION vector; CREATE TABLE t (a int UNIQUE DEFERRABLE INITIALLY DEFERRED)');
        await assert.rejects(client.query('INSERT INTO t VALUES (1); COMMIT; INSERT INTO t VALUES (2); SELECT 1 / 0'), /by zero/);
        await assert.rejects(client.query('INSERT INTO t VALUES ($1)', [1]), { code: '23505' });
        await client.query('INSERT INTO t VALUES (3); BEGIN; INSERT INTO t VALUES (4)');
        assert.equal(client.getTransactionStatus(), 'T');
        await client.query('ROLLBACK');
        await client.query({ name: 'i', text: 'CREATE INDEX CONCURRENTLY ON t (a)' });
        assert.deepEqual((await client.query('SELECT a FROM t WHERE a > $1', [0])).rows, [{ a: 1 }]);
        assert.equal(client.getTransactionStatus(), 'I')`),
      ({ schema }) => expect(schema.catalog.indexes).toHaveLength(2),
    ));

  test("libpq's pipeline commits what is harmless, and nothing of a batch that is not", () => {
    const pipeline = (sql) => `\\startpipeline\nINSERT INTO t VALUES (1);\n${sql};\n\\endpipeline\n`;
    const files = {
      'a.sql': `CREATE EXTENSION vector; CREATE TABLE t (a int); ${FUNCTION}`,
      'good.sql': pipeline('SELECT 1'),
      'bad.sql': pipeline('SELECT rotate()'),
    };
    const pgbench = `"${join(pgBin, 'pgbench')}" --no-vacuum --transactions=2`;
    const command = `${psql} -f a.sql && ${pgbench} -M prepared -f good.sql && ${pgbench} -M extended -f good.sql && ! ${pgbench} -M extended -f bad.sql`;
    return using({ command }, files, async ({ column: values }) => {
      expect(await values('SELECT count(*) FROM t')).toEqual(['4']);
    });
  });

  test("another session's changes are not taken for the run's", async () => {
    let isDone = false;
    const changing = (async () => {
      while (!isDone) {
        for (const size of ['6MB', '5MB']) await admin.query(`ALTER DATABASE prod SET work_mem = '${size}'`);
      }
    })();
    const sql = 'ALTER DATABASE app SET work_mem = 999;'.repeat(30);
    await apply(sql, ({ schema }) => expect(schema.storedSettings).toMatchObject([{ value: '999' }])).finally(
      () => (isDone = true),
    );
    await changing;
  });

  test('a new role is never a superuser and never logs in, however it is made', () => {
    const sql = `CREATE TABLE t AS SELECT 1 AS a; ALTER TABLE t ENABLE ROW LEVEL SECURITY;
      CREATE ROLE new_plain SUPERUSER LOGIN; CREATE ROLE new_later; ALTER ROLE new_later SUPERUSER;
      DO $$ BEGIN EXECUTE format('CREATE ROLE %I LOGIN SUPERUSER CREATEROLE PASSWORD %L', 'new_built', 'a'); END $$;`;
    return apply(sql, async ({ database, column: values }) => {
      const powers =
        "SELECT rolsuper OR rolcanlogin OR rolcreaterole OR rolpassword IS NOT NULL FROM pg_authid WHERE rolname ^@ 'new_'";
      expect(await column(powers)).toEqual([false, false, false]);
      for (const role of ['new_plain', 'new_later', 'new_built']) {
        expect(
          await database.inRolledBackTransaction(() => values('SELECT a FROM t'), `SET LOCAL ROLE ${role}`),
        ).toEqual(['1']);
      }
    });
  });

  test('the last run to use a role removes it, and leaves the roles of other runs', async () => {
    const sql =
      'DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = \'both\') THEN CREATE ROLE "both"; END IF; END $$;';
    const { promise: hasEnded, resolve: end } = signal();
    const { promise: hasBegun, resolve: begin } = signal();
    let second;
    await apply(`${sql} CREATE ROLE first_only;`, () => {
      second = apply(sql, () => (begin(), hasEnded));
      return hasBegun;
    });
    expect([await exists('both'), await exists('first_only')]).toEqual([true, false]);
    end();
    await second;
  });

  test('a role stays while another schema is being applied, which may yet grant to it', async () => {
    await admin.query('BEGIN; LOCK pg_replication_origin IN EXCLUSIVE MODE');
    let second;
    await apply('CREATE ROLE late;', async () => {
      second = apply(
        'BEGIN; LOCK pg_replication_origin IN ROW SHARE MODE; COMMIT; GRANT USAGE ON SCHEMA public TO late;',
      );
      await until(async () => (await column('SELECT 1 FROM pg_locks WHERE NOT granted')).length > 0);
    });
    expect(await exists('late')).toBe(true);
    await admin.query('ROLLBACK');
    await second;
  });

  test("the next run removes a killed run's roles", () =>
    inWorld(
      projectFiles({
        files: { 'schema.sql': `${schemaSql()} CREATE ROLE orphan SUPERUSER; SELECT pg_sleep(600);` },
      }),
      async (world) => {
        const killed = world.start('lint', '--server', url());
        await until(
          async () =>
            (await column("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")).length > 0,
        );
        killed.child.kill('SIGKILL');
        await killed.ended;
        expect(await column("SELECT rolsuper FROM pg_roles WHERE rolname = 'orphan'")).toEqual([false]);
        await apply('');
      },
    ));
});

function signal() {
  let resolve;
  const promise = new Promise((done) => (resolve = done));
  return { promise, resolve };
}
