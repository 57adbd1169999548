// @module-tag integration
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { advisor, flagsFor, ROOT } from '../support/cli.js';
import { onEachEngine, pgBin } from '../support/engines.js';
import { containing, failureOf, inFolder, projectFiles } from '../support/project.js';
import { anyEngine, withSchema } from '../support/schema.js';

const NODE = `"${process.execPath}"`;

/** Makes the script for a `schema.command`. The command fails if an assertion in `body` does. */
const runner = (body) => ({
  'run.cjs': `const assert = require('node:assert');
    const { Client } = require(${JSON.stringify(createRequire(import.meta.url).resolve('pg'))});
    const connect = async (url) => { const client = new Client(url); await client.connect(); return client; };
    (async () => { ${body}; process.exit(); })();`,
});
const RUN = { command: `${NODE} run.cjs` };

afterEach(() => vi.unstubAllEnvs());

onEachEngine('schema.command', (engine) => {
  test("node-pg-migrate's own command line applies the example", () => {
    const cli = join(ROOT, 'node_modules/node-pg-migrate/bin/node-pg-migrate.js');
    const command = `${NODE} "${cli}" up -m "${join(ROOT, 'migrations')}"`;
    return withSchema(engine, { command }, {}, ({ schema }) => {
      expect(schema.catalog.indexes.map(({ name }) => name)).toContain('memories_embedding_hnsw');
    });
  });

  test.skipIf(!pgBin)('psql runs twice, with COPY, and is confined like a migration', () => {
    const psql = `"${join(pgBin, 'psql')}" -X -v ON_ERROR_STOP=1`;
    const files = {
      'a.sql': `CREATE EXTENSION vector; CREATE EXTENSION citext; CREATE TABLE t (a citext);
        CREATE USER from_command PASSWORD 'secret'; ALTER DATABASE production SET hnsw.ef_search = 9;
        COPY t FROM stdin;\nx\n\\.\nSET search_path = ''; BEGIN; DELETE FROM public.t;`,
    };
    const command = `${psql} -f a.sql && ${psql} "$DATABASE_URL" -c "INSERT INTO t VALUES ('y')"`;
    return withSchema(engine, { command }, files, async ({ schema, column }) => {
      expect(await column('SELECT a FROM t ORDER BY a')).toEqual(['x', 'y']);
      expect(await column("SELECT rolcanlogin FROM pg_roles WHERE rolname = 'from_command'")).toEqual(['f']);
      expect(schema.storedSettings.filter(({ isServerWide }) => !isServerWide)).toMatchObject([
        { name: 'hnsw.ef_search', value: '9' },
      ]);
    });
  });

  test('two connections at once keep their own settings, statements and transactions', () => {
    vi.stubEnv('DIRECT_URL', 'postgres://app@/production?host=/nowhere');
    vi.stubEnv('PGSERVICE', 'production');
    const files = runner(`
      assert.equal(process.env.PGSERVICE, undefined);
      await assert.rejects(connect({ password: 'wrong' }), /authentication failed/);
      const [lock, work] = [await connect(), await connect(process.env.DIRECT_URL)];
      await lock.query("SET search_path = ''; BEGIN");
      await lock.query({ name: 's', text: 'SELECT pg_advisory_xact_lock($1)', values: [1] });
      await work.query('CREATE EXTENSION vector; CREATE TABLE t (a int)');
      await assert.rejects(work.query('SELECT 1 / $1', [0]), /division by zero/);
      await assert.rejects(work.query('SELECT nope, $1', [0]), /nope/);
      await work.query({ name: 's', text: 'INSERT INTO t VALUES ($1)', values: [1] });
      await assert.rejects(work.query('ALTER SYSTEM SET work_mem = 999'), /reaches outside/);
      assert.equal((await lock.query('SHOW search_path')).rows[0].search_path, '""');
      await lock.query('INSERT INTO public.t VALUES (2)');
      await lock.query('ROLLBACK')`);
    return withSchema(engine, RUN, files, async ({ column }) => {
      expect(await column('SELECT a FROM t')).toEqual(['1']);
    });
  });

  test('a command that runs past the limit is ended, in the middle of a statement too', async () => {
    const files = runner(
      `await (await connect()).query('DO $$ BEGIN FOR i IN 1..2000000000 LOOP END LOOP; END $$')`,
    );
    expect(await failureOf(withSchema({ ...engine, timeoutMs: 2500 }, RUN, files))).toMatchObject({
      message: containing('the command ran past the limit'),
    });
  });
});

test('a failure shows the last of the output, without passwords', async () => {
  const files = runner(
    `console.log(process.env.DATABASE_URL); console.error('no table', process.env.PGPASSWORD); process.exit(3)`,
  );
  const { message, file } = await failureOf(withSchema(anyEngine, RUN, files));
  expect(file).toBe('schema.command');
  expect(message).toMatch(/status 3\n +postgres(ql)?:\/\/postgres:\*\*\*@.*\n +no table \*\*\*$/);
});

test('a command that never connects is not taken for a success', async () => {
  expect((await failureOf(withSchema(anyEngine, RUN, runner('')))).message).toContain('never connected');
});

test('Ctrl-C ends the command and whatever it started', async () => {
  // The runner keeps a socket to this test open, so the socket's end shows that the runner has exited.
  const witness = createServer().listen(0, '127.0.0.1');
  await once(witness, 'listening');
  const files = runner(
    `require('node:net').connect(${witness.address().port}, '127.0.0.1'); await new Promise(() => {})`,
  );
  await inFolder(
    projectFiles({ config: { schema: { command: `${RUN.command}; echo` } }, files }),
    async (cwd) => {
      let child;
      const running = advisor(['evaluate', ...flagsFor(anyEngine)], {
        cwd,
        onProgress: (_, own) => (child = own),
      });
      const [socket] = await once(witness, 'connection');
      const ended = once(socket.resume(), 'close');
      child.kill('SIGINT');
      expect((await running).status).toBe(130);
      await ended;
    },
  );
  witness.close();
});
