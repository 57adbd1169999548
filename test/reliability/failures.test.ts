// @module-tag integration
import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { evaluate, lint } from '../../src/index.js';
import { onEachEngine, onFastestEngine, pgBin } from '../support/engines.js';
import {
  candidateOf,
  containing,
  failureOf,
  inFolder,
  projectFiles,
  RECALL,
  run,
  schemaSql,
} from '../support/project.js';
import { useServer } from './support.js';

const FALLBACK = { fallback: '-- advisor: fallback exact' };
const WAY_ON = 'then add --resume, to take over the 1 finished build';

afterEach(() => vi.unstubAllEnvs());

/** Evaluates a project in two builds, with a cache of its own. `between` is called as the second begins. */
function inTwoBuilds(options, work) {
  return inFolder(projectFiles({ candidates: FALLBACK }), (root) => {
    vi.stubEnv('ADVISOR_CACHE_DIR', join(root, 'cache'));
    const notices = [];
    const go = ({ between, ...more } = {}) =>
      evaluate({
        ...{ config: join(root, 'advisor.yaml'), builds: 2, jobs: 1, ...options, ...more },
        onProgress: (step) => step.endsWith('build 2 of 2: measuring baseline') && between?.(),
        onNotice: (notice) => notices.push(notice),
      });
    return work(go, notices, root);
  });
}

describe.skipIf(!pgBin)('on a server', () => {
  const server = useServer();
  /** At once, so that the run goes no further meanwhile. */
  const psql = (sql, url = server.url()) =>
    expect(spawnSync(join(pgBin, 'psql'), ['-Xc', sql, url]).status).toBe(0);

  test('a lost connection is told, and the finished build is kept', () =>
    inTwoBuilds({ server: server.url() }, async (go) => {
      const between = () =>
        psql(
          `SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'advisor'`,
        );
      expect(await failureOf(go({ between }))).toMatchObject({
        message: containing('the connection to the sandbox was lost'),
        help: containing(WAY_ON),
      });
      expect(await server.databases()).toEqual([]);
      expect((await go({ resume: true })).provenance.resumed).toBe(1);
    }));

  test('a server that turns the run away leaves its databases to the next', async () => {
    psql('CREATE ROLE shut_out LOGIN SUPERUSER');
    await inTwoBuilds({ server: server.url('shut_out') }, async (go, notices) => {
      const between = () =>
        psql(
          `ALTER ROLE shut_out NOLOGIN; COMMIT; SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = 'shut_out'`,
        );
      expect((await failureOf(go({ between }))).help).toContain(WAY_ON);
      expect(notices).toContainEqual(containing('the next run there removes them'));
      expect(await server.databases()).not.toEqual([]);
      psql('ALTER ROLE shut_out LOGIN');
      expect((await go({ resume: true })).provenance.resumed).toBe(1);
      expect(await server.databases()).toEqual([]);
    });
  });

  test('a role without CREATEDB is told what else it can do', async () => {
    psql('CREATE ROLE guest LOGIN');
    expect(await failureOf(run({ server: server.url('guest') }))).toEqual({
      message: 'the server could not create a database: permission denied to create database',
      help: 'connect as a role with CREATEDB, or leave out --server to use the embedded engine',
    });
  });
});

onEachEngine('a candidate that never returns', (engine) => {
  test('is invalid, and the others are measured', async () => {
    const endless = `CREATE FUNCTION endless(id bigint) RETURNS boolean STABLE LANGUAGE plpgsql AS $$ BEGIN LOOP END LOOP; END $$;`;
    // The embedded engine's first start is slow, and counts as its first statement.
    if (!engine.server) await run(engine);
    const report = await run(
      { ...engine, timeoutSeconds: engine.server ? 3 : 10 },
      {
        files: { 'schema.sql': schemaSql() + endless },
        candidates: {
          ddl: 'DO $$ BEGIN LOOP END LOOP; END $$;',
          'endless-statement': `-- advisor: replaces recall\n${RECALL.replace('WHERE', 'WHERE endless(id) AND')};`,
          ...FALLBACK,
        },
      },
    );
    for (const name of ['ddl', 'endless-statement']) {
      expect(candidateOf(report, name)).toMatchObject({
        verdict: 'invalid',
        reason: containing('ran past the limit'),
      });
    }
    expect(report.recommendation.candidate).toBe('fallback');
  });
});

onFastestEngine('a run', (engine) => {
  test.each([
    ['never returns', 'exports.up = () => new Promise(() => {});'],
    ['loops for ever', 'exports.up = () => { for (;;); };'],
    ['loops for ever as it loads', 'for (;;); exports.up = () => {};'],
  ])('gives up on a JS migration that %s', (_, code) => {
    const files = { 'migrations/1_a.cjs': code };
    return inFolder(
      projectFiles({ config: { schema: { migrations: 'migrations' } }, files }),
      async (root) => {
        const timeoutSeconds = engine.server ? 2 : 15;
        expect(
          await failureOf(lint({ ...engine, config: join(root, 'advisor.yaml'), timeoutSeconds })),
        ).toMatchObject({
          file: 'migrations/1_a.cjs',
          message: `the migration ran past the limit of ${timeoutSeconds} s`,
        });
      },
    );
  });

  const lintAfter = (code) => {
    const files = { 'migrations/1_a.sql': schemaSql(), 'migrations/2_b.mjs': code };
    return inFolder(projectFiles({ config: { schema: { migrations: 'migrations' } }, files }), (root) =>
      lint({ ...engine, config: join(root, 'advisor.yaml') }),
    );
  };

  test('survives a JS migration that exits, and names the line', async () => {
    expect(await failureOf(lintAfter('export function up() {\n  process.exit(0);\n}'))).toMatchObject({
      file: 'migrations/2_b.mjs',
      line: 2,
      message: 'the migration failed: it calls process.exit',
    });
  });

  test("passes a JS migration's values, rows, errors and console output between threads", async () => {
    const log = vi.spyOn(console, 'log').mockImplementation(() => undefined);
    await lintAfter(`export async function up({ db }) {
      const values = [Buffer.from('ab'), { toPostgres: () => 'own' }];
      const [{ bytes, text }] = await db.select('SELECT $1::bytea AS bytes, $2::text AS text', values);
      console.log(bytes.toString('hex'), text);
      console.log('%s', await db.query('SELECT 1 / $1', [0]).catch(({ code }) => code), '100%');
    }`);
    expect(log.mock.calls).toEqual([['6162 own'], ['22012 100%']]);
    log.mockRestore();
  });

  test('says once that its builds cannot be saved, and goes on', () =>
    inTwoBuilds(engine, async (go, notices, root) => {
      writeFileSync(join(root, 'cache'), 'no folder');
      expect((await go()).recommendation.candidate).toBe('fallback');
      expect(notices).toEqual([containing('Results are not being cached')]);
    }));

  test("does not take Postgres's full disk for a fault of the schema or of its own", async () => {
    const full = `CREATE FUNCTION fills(id bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
      CREATE INDEX ON notes (fills(id));`;
    expect(await failureOf(run(engine, { files: { 'schema.sql': schemaSql() + full } }))).toMatchObject({
      message: containing('Postgres ran out of disk'),
      help: containing('make room on its disk'),
    });
  });
});
