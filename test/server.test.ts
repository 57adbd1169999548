// @module-tag integration
import { chmodSync, readdirSync } from 'node:fs';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startCluster } from '../src/postgres/sandbox/cluster.js';
import { advisor, interruptAt } from './support/cli.js';
import { pgBin } from './support/engines.js';
import { containing, failureOf, inFolder, projectFiles, run, schemaSql } from './support/project.js';

// A cluster of its own, so that every database on it can be accounted for.
describe.skipIf(!pgBin)('on a shared server', () => {
  const BYSTANDERS = ['advisor_sandbox_of_another_run', 'postgres', 'production', 'template0', 'template1'];
  let cluster, admin;
  const urlFor = (user) =>
    `postgres://${user}:hunter2@/production?host=${encodeURIComponent(cluster.address.host)}`;
  const column = async (sql) => (await admin.query({ text: sql, rowMode: 'array' })).rows.flat();
  const databases = () => column('SELECT datname FROM pg_database ORDER BY 1');

  beforeAll(async () => {
    cluster = await startCluster(pgBin);
    const setup = new pg.Client(cluster.address);
    await setup.connect();
    for (const sql of [
      'CREATE DATABASE production',
      'CREATE DATABASE advisor_sandbox_of_another_run',
      'CREATE ROLE guest LOGIN',
      'CREATE ROLE hasty LOGIN SUPERUSER; ALTER ROLE hasty SET idle_session_timeout = 1000',
    ]) {
      await setup.query(sql);
    }
    await setup.end();
    admin = new pg.Client(urlFor('postgres'));
    await admin.connect();
  });
  afterAll(async () => {
    await admin.end();
    await cluster.stop();
  });

  test('a run changes nothing but its own databases, and drops those', async () => {
    const stored =
      'ALTER DATABASE production SET hnsw.ef_search = 77; ALTER ROLE postgres SET work_mem = 999;';
    const report = await run(
      { server: urlFor('postgres'), builds: 2, jobs: 2 },
      {
        files: { 'schema.sql': schemaSql() + stored },
        candidates: { btree: 'CREATE INDEX ON notes (tenant);', broken: 'DROP INDEX nope;' },
      },
    );
    expect(JSON.stringify(report)).not.toContain('hunter2');
    expect(await databases()).toEqual(BYSTANDERS);
    expect(await column('SELECT setconfig FROM pg_db_role_setting')).toEqual([['idle_session_timeout=1000']]);
    expect(await column('SELECT relname FROM pg_class WHERE oid >= 16384')).toEqual([]);
  });

  test('a failure leaves no database', async () => {
    const project = {
      config: { corpora: { a: { kind: 'realistic' }, b: { kind: 'sql', file: 'seed.sql' } } },
      files: { 'seed.sql': 'SELECT 1 / 0' },
    };
    expect(await failureOf(run({ server: urlFor('postgres'), builds: 3, jobs: 2 }, project))).toMatchObject({
      file: 'seed.sql',
    });
    expect(await databases()).toEqual(BYSTANDERS);
  });

  test('Ctrl-C leaves no database', () =>
    inFolder(projectFiles({ config: { corpora: { a: { kind: 'realistic' } } } }), async (cwd) => {
      const { status } = await advisor(['evaluate', '--server', urlFor('postgres')], {
        cwd,
        onProgress: interruptAt('building'),
      });
      expect(status).toBe(130);
      expect(await databases()).toEqual(BYSTANDERS);
    }));

  test("the server's own timeouts end no session that waits for another", async () => {
    const candidates = { slow: 'DO $$ BEGIN PERFORM pg_sleep(1.5); END $$;' };
    const report = await run({ server: urlFor('hasty') }, { candidates });
    expect(report.candidates[1].verdict).toBe('fail');
    expect(await databases()).toEqual(BYSTANDERS);
  });

  test('a run outlives the session that makes its databases', async () => {
    const ended = [];
    const onProgress = (step) =>
      step.endsWith('measuring baseline') &&
      ended.push(
        column(
          `SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = 'production' AND application_name = 'advisor'`,
        ),
      );
    await run(
      { server: urlFor('postgres'), onProgress },
      { candidates: { slow: 'DO $$ BEGIN PERFORM pg_sleep(1); END $$;' } },
    );
    expect(await Promise.all(ended)).toEqual([[true]]);
    expect(await databases()).toEqual(BYSTANDERS);
  });

  test('a role without CREATEDB is told so', async () => {
    expect(await failureOf(run({ server: urlFor('guest') }))).toMatchObject({ help: containing('CREATEDB') });
  });
});

describe.skipIf(!pgBin)('--pg-bin', () => {
  test.each([
    ['ends', 1, undefined],
    ['is interrupted', 130, interruptAt('building')],
  ])('leaves no file behind when the run %s', (_, expected, onProgress) =>
    inFolder(projectFiles(), (cwd) =>
      inFolder({}, async (TMPDIR) => {
        // As root, the cluster runs as another user.
        chmodSync(TMPDIR, 0o755);
        const { status } = await advisor(['evaluate', '--pg-bin', pgBin], {
          cwd,
          env: { TMPDIR },
          onProgress,
        });
        expect(status).toBe(expected);
        expect(readdirSync(TMPDIR)).toEqual([]);
      }),
    ),
  );
});
