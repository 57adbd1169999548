// An audit of each kind of server: a hot standby, one behind PgBouncer, one that demands TLS, and each version.
// @module-tag integration
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { AdvisorError, audit } from '../../src/index.js';
import { CLUSTER_USER } from '../../src/postgres/cleanup/temp-files.js';
import { LiveSession, parseServerAddress } from '../../src/postgres/index.js';
import { until } from '../reliability/support.js';
import { pgBin } from '../support/engines.js';
import { startOwnServer } from '../support/own-server.js';
import { containing, failureOf } from '../support/project.js';
import { GATED_CHUNKS, GATED_SEARCH, pgbouncer, useEmptyFolder, withGate, withPooler } from './incident.js';
import {
  CHUNKS,
  randomVector,
  SEARCH,
  sendSearches,
  SERVER_SETTINGS,
  STARVED,
  useAuditServer,
  verdicts,
} from './support.js';

function expectStarvedAndFixed(report) {
  expect(verdicts(report)).toEqual(STARVED);
  expect(report.statements.filter(({ problem }) => problem)).toEqual([]);
  expect(report).toMatchObject({ outcome: 'unhealthy', caveats: [], recommendation: { proven: true } });
}

useEmptyFolder();

describe.skipIf(!pgBin)('an audit', () => {
  const { server, database } = useAuditServer();

  describe('of a hot standby', () => {
    let live, standby;
    beforeAll(async () => {
      live = await database(`${GATED_CHUNKS} CREATE TABLE jobs AS SELECT generate_series(1, 1000) AS id;`);
      const settings = { ...SERVER_SETTINGS, max_standby_streaming_delay: 0 };
      standby = startOwnServer({ standbyOf: server(), settings });
      const client = await standby.connect('app', live.name);
      await client.query(GATED_SEARCH, ['acme', randomVector()]).finally(() => client.end());
    });
    afterAll(() => standby.stop());

    test.each([
      [
        'snapshot',
        'reading',
        ['DELETE FROM jobs', 'VACUUM (TRUNCATE false) jobs'],
        'needed to see row versions',
      ],
      ['lock', 'trying fixes', ['ALTER TABLE chunks ALTER body SET DEFAULT $$$$'], 'holding a relation lock'],
    ])('outlasts a %s conflict with recovery after "%s"', (_, step, statements, detail) =>
      withGate(standby, live.name, async (gate) => {
        const onProgress = (message) => message.startsWith(step) && void gate.close();
        const auditing = audit({ url: standby.url('reader', live.name), names: true, onProgress });
        const pid = await gate.held();
        // The switch sends what a vacuum wrote to the standby at once.
        for (const sql of [...statements, 'SELECT pg_switch_wal()']) await live.query(sql);
        await until(() => new RegExp(`\\[${pid}\\].*DETAIL: .*${detail}`).test(standby.readLog()));
        await gate.open();

        const report = await auditing;
        expectStarvedAndFixed(report);
        expect(report.server.isStandby).toBe(true);
      }),
    );
  });

  describe.skipIf(!pgbouncer)('through PgBouncer in transaction mode', () => {
    /** A function keeps the plan of a statement that has no parameter. This one's depends on `enable_indexscan`. */
    const FUNCTION = `
      CREATE TABLE switches (id int PRIMARY KEY, is_on boolean);
      INSERT INTO switches SELECT g, true FROM generate_series(1, 2000) AS g;
      ANALYZE switches;
      GRANT SELECT ON switches TO app;
      CREATE FUNCTION is_on() RETURNS boolean STABLE LANGUAGE plpgsql AS $$
        BEGIN RETURN (SELECT s.is_on FROM switches s WHERE id = 7); END $$;
      GRANT pg_read_all_stats TO app;`;
    const STATE = `SELECT pg_backend_pid() AS pid, current_user AS role,
      (SELECT json_object_agg(name, setting) FROM pg_settings WHERE source = 'session' AND name <> 'application_name') AS settings,
      ARRAY(SELECT name FROM pg_prepared_statements UNION ALL SELECT name FROM pg_cursors) AS statements,
      (SELECT count(*)::int FROM pg_locks WHERE locktype = 'advisory') AS locks`;
    const CLEAN = { role: 'app', settings: null, statements: [], locks: 0 };

    /** Runs `work` on both of the pool's server connections, each in a transaction. */
    async function onBothBackends(pooler, work) {
      const clients = [await pooler.connect(), await pooler.connect()];
      for (const client of clients) await client.query('BEGIN');
      const results = await Promise.all(clients.map(work));
      for (const client of clients) await client.query('ROLLBACK');
      return results;
    }
    const readStates = async (pooler) =>
      (await onBothBackends(pooler, async (client) => (await client.query(STATE)).rows[0])).sort(
        (a, b) => a.pid - b.pid,
      );

    test('shares the pool with the application, and leaves nothing in it', async () => {
      const live = await database(CHUNKS + FUNCTION);
      const search = SEARCH.replace('ORDER', 'AND (SELECT is_on()) ORDER');
      await live.query(`PREPARE search AS ${search}; EXECUTE search ('acme', '${randomVector()}')`, 'app');
      await withPooler(server(), live.name, async (pooler) => {
        const before = await readStates(pooler);
        expect(before).toMatchObject([CLEAN, CLEAN]);

        const application = await pooler.connect();
        const seen = [];
        let isDone = false;
        const working = (async () => {
          for (; !isDone; await sleep(20)) seen.push((await application.query(STATE)).rows[0]);
        })();
        const report = await audit({ url: pooler.url, names: true }).finally(() => (isDone = true));
        await working;

        expectStarvedAndFixed(report);
        for (const state of seen) expect(before).toContainEqual(state);
        expect(await readStates(pooler)).toEqual(before);
        // Planning the function's statement again is what raises this message.
        const isPlannedAfresh = async (client) => {
          const messages = [];
          client.on('notice', ({ detail = '' }) => messages.push(detail));
          await client.query(
            'SET LOCAL debug_print_plan = on; SET LOCAL client_min_messages = log; SELECT is_on()',
          );
          return messages.some((plan) => plan.includes('INDEXSCAN'));
        };
        expect(await onBothBackends(pooler, isPlannedAfresh)).toEqual([true, true]);
        expect(await onBothBackends(pooler, isPlannedAfresh)).toEqual([false, false]);
      });
    });

    test('leaves no prepared statement when the statement that would remove it times out', async () => {
      const live = await database('');
      await withPooler(server(), live.name, async ({ url, ...pooler }) => {
        const explainFailure = (_, timeout) => new AdvisorError(timeout, { help: '' });
        const options = { address: parseServerAddress(url), timeouts: { statementMs: 1000 }, explainFailure };
        const running = LiveSession.run(options, async (session) => {
          await session.query('PREPARE advisor_generic AS SELECT pg_sleep(60)');
          await session.query('EXECUTE advisor_generic; DEALLOCATE advisor_generic');
        });
        expect(await failureOf(running)).toMatchObject({ message: 'duration' });
        expect(await readStates(pooler)).toMatchObject([CLEAN, CLEAN]);
      });
    });
  });

  test('over TLS verifies the server, and logs in with a password', async () => {
    const { home, control, query } = server();
    const listener = createServer().listen(0, '127.0.0.1');
    await once(listener, 'listening');
    const { port } = listener.address();
    listener.close();
    for (const name of ['server', 'other']) {
      const key = [
        '-newkey',
        'ec',
        '-pkeyopt',
        'ec_paramgen_curve:prime256v1',
        '-nodes',
        '-keyout',
        `${name}.key`,
      ];
      const args = ['req', '-x509', ...key, '-subj', '/CN=127.0.0.1', '-out', `${name}.crt`];
      execFileSync('openssl', args, { ...CLUSTER_USER, cwd: join(home, 'data'), stdio: 'pipe' });
    }
    writeFileSync(
      join(home, 'data/pg_hba.conf'),
      'local all all trust\nhostssl all reader 127.0.0.1/32 scram-sha-256',
    );
    const live = await database();
    await sendSearches(live);
    await query("ALTER ROLE reader PASSWORD 'p@ss word'");
    const urlWith = (password, authority) =>
      `postgres://reader:${encodeURIComponent(password)}@127.0.0.1:${port}/${live.name}?sslmode=verify-full&sslrootcert=${home}/data/${authority}.crt`;

    control('restart', '-o', `-c ssl=on -c listen_addresses=127.0.0.1 -c port=${port}`);
    try {
      expectStarvedAndFixed(await audit({ url: urlWith('p@ss word', 'server'), names: true }));
      expect(await failureOf(audit({ url: urlWith('p@ss word', 'other') }))).toMatchObject({
        help: containing('sslrootcert'),
      });
      const refusal = await failureOf(audit({ url: urlWith('hunter2', 'server') }));
      expect(refusal.message).toContain('password authentication failed');
      expect(JSON.stringify(refusal)).not.toContain('hunter2');
    } finally {
      control('restart', '-o', '-c ssl=off');
    }
  });
});

function binOf(version) {
  const name = `ADVISOR_TEST_PG_BIN_${version}`;
  if (process.env.CI && !process.env[name]) throw new Error(`In CI, ${name} must be set. Run .ci/run.`);
  return process.env[name];
}

/** Runs a tenant's search as a recommendation says to, and returns its recall against a sort of the tenant's rows. */
async function measureRecall(client, { application }, tenant) {
  const part = (wanted) => application.find(({ kind }) => kind === wanted)?.sql;
  const exact = SEARCH.replace('embedding <=> $2::vector', '(embedding <=> $2::vector) + 0');
  const searches = 40;
  let found = 0;
  for (let search = 0; search < searches; search++) {
    const values = [tenant, randomVector()];
    // pg_stat_statements shows the LIMIT as a third parameter, and a rewritten statement keeps that.
    const readIds = async (text) =>
      (await client.query(text.replaceAll('$3', '10'), values)).rows.map(({ id }) => id);
    const truth = await readIds(exact);
    await client.query(`BEGIN; ${part('setting') ?? ''}`);
    let ids = await readIds(part('statement') ?? SEARCH);
    if (ids.length < 10 && part('fallback')) ids = await readIds(part('fallback'));
    await client.query('ROLLBACK');
    found += ids.filter((id) => truth.includes(id)).length;
  }
  return found / (10 * searches);
}

for (const version of [15, 16, 17, 18]) {
  describe.skipIf(!binOf(version))(`an audit of Postgres ${version}`, () => {
    const { database } = useAuditServer({ bin: binOf(version) });

    test('recommends a fix that this pgvector has, and that holds by plain SQL', async () => {
      const live = await database();
      await sendSearches(live);
      const report = await audit({ url: live.url(), names: true });
      expectStarvedAndFixed(report);
      expect(report.server.postgres).toMatch(new RegExp(`^${version}\\.`));

      const { candidates, recommendation, findings, bars } = report;
      const advice = JSON.stringify([candidates, recommendation, findings.map(({ fix }) => fix)]);
      expect(/iterative_scan|max_scan_tuples|scan_mem_multiplier/.test(advice)).toBe(version >= 17);
      await live.asApplication(async (client) => {
        expect(await measureRecall(client, { application: [] }, 'acme')).toBeLessThan(0.5);
        for (const tenant of Object.keys(STARVED)) {
          // The margin is many standard errors of a mean over 400 rows.
          expect(await measureRecall(client, recommendation, tenant), tenant).toBeGreaterThan(
            bars.recall - 0.1,
          );
        }
      });
    });
  });
}

describe.skipIf(!binOf(14))('an audit of Postgres 14 without pgvector', () => {
  const { server } = useAuditServer({ bin: binOf(14) });

  test('says what is missing', async () => {
    expect(await failureOf(audit({ url: server().url('reader') }))).toEqual({
      message: 'pgvector is not installed in this database',
      help: containing("the application's database"),
    });
  });
});
