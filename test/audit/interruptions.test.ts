// An audit of a database that is in trouble: its connections are ended, its tables are locked or written, or time is short.
// @module-tag integration
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { audit } from '../../src/index.js';
import { until } from '../reliability/support.js';
import { pgBin } from '../support/engines.js';
import { startOwnServer } from '../support/own-server.js';
import { containing, failureOf } from '../support/project.js';
import {
  errorsOf,
  GATED_CHUNKS,
  GATED_SEARCH,
  pgbouncer,
  runAuditCommand,
  useEmptyFolder,
  withGate,
  withPooler,
} from './incident.js';
import {
  CHUNKS,
  makeDatabase,
  randomVector,
  ROLES,
  SEARCH,
  sendSearches,
  SERVER_SETTINGS,
  STARVED,
  useAuditServer,
  verdicts,
} from './support.js';

const STACK_TRACE = /^\s+at .*:\d+:\d+/m;

/** A table that no search reads, with each kind of definition that Postgres locks a table to print. */
const ORDERS = `
  CREATE TABLE orders (id serial PRIMARY KEY, total int CHECK (total > 0), owner text DEFAULT 'nobody');
  CREATE INDEX orders_large ON orders (lower(owner)) WHERE total > 100;
  ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
  CREATE POLICY own_orders ON orders USING (owner = current_user);
  CREATE VIEW large_orders AS SELECT * FROM orders WHERE total > 100;
  CREATE FUNCTION count_orders() RETURNS bigint BEGIN ATOMIC SELECT count(*) FROM orders; END;
  CREATE TABLE events (day int PRIMARY KEY) PARTITION BY RANGE (day);
  CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM (0) TO (10);
  CREATE TABLE events_2 PARTITION OF events FOR VALUES FROM (10) TO (20);
  CREATE TABLE visits (id int PRIMARY KEY);
  ALTER ROLE app SET app.theme = 'light';`;

useEmptyFolder();

describe.skipIf(!pgBin)('an audit', () => {
  const { server, database } = useAuditServer();

  async function gatedDatabase() {
    const live = await database(GATED_CHUNKS);
    await sendSearches(live, GATED_SEARCH);
    return live;
  }

  /** Runs `work` while another session is in a transaction that has run `sql`. */
  function whileHolding(live, sql, work) {
    return live.asApplication(async (client) => {
      await client.query(`BEGIN; ${sql}`);
      return work(client);
    }, 'postgres');
  }

  describe('whose connection is ended', () => {
    test.each(['reading the catalog', 'trying fixes'])(
      'in a search after "%s" connects again, and gives the right verdicts',
      async (step) => {
        const live = await gatedDatabase();
        await withGate(server(), live.name, async (gate) => {
          const onProgress = (message) => message.startsWith(step) && void gate.close();
          const auditing = audit({ url: live.url(), names: true, onProgress });
          await server().query(`SELECT pg_terminate_backend(${await gate.held()}, 10000)`);
          await gate.open();

          const report = await auditing;
          expect(verdicts(report)).toEqual(STARVED);
          expect(report).toMatchObject({ caveats: [], recommendation: { proven: true } });
          expect(report.statements.map(({ problem }) => problem)).toEqual([undefined]);
        });
      },
    );

    test('by a server that stays down says so, and does not exit with 0', async () => {
      const own = startOwnServer({ settings: SERVER_SETTINGS });
      try {
        await own.query(ROLES);
        const live = await makeDatabase(own, 'stopping', GATED_CHUNKS);
        await sendSearches(live, GATED_SEARCH);
        const { status, stdout, stderr } = await withGate(own, live.name, async (gate) => {
          await gate.close();
          const running = runAuditCommand(live.url());
          await gate.held();
          own.control('stop', '-m', 'fast');
          return running.finally(() => own.control('start'));
        });
        expect(status).toBe(2);
        expect(stdout + stderr).toMatch(/cannot connect to\s+the\s+server/);
        expect(stdout + stderr).not.toMatch(STACK_TRACE);
      } finally {
        own.stop();
      }
    });
  });

  describe('beside a migration', () => {
    test('that locks the searched table gives up, and says why', async () => {
      const live = await database();
      await sendSearches(live);
      expect(await whileHolding(live, 'LOCK chunks', () => failureOf(audit({ url: live.url() })))).toEqual({
        message: containing('holds a lock'),
        help: containing('try again'),
      });
    });

    test('that locks the searched table for a while leaves the queue, and then goes on', async () => {
      const live = await database();
      await sendSearches(live);
      const start = server().readLog().length;
      const report = await whileHolding(live, '', async (migration) => {
        const onProgress = (message) =>
          message.startsWith('searching') && void migration.query('LOCK chunks');
        const auditing = audit({ url: live.url(), names: true, onProgress });
        await until(() => server().readLog().includes('canceling statement due to lock timeout', start));
        await migration.query('COMMIT');
        return auditing;
      });
      expect(verdicts(report)).toEqual(STARVED);
      expect(report).toMatchObject({ caveats: [], recommendation: { proven: true } });
    });

    test('that locks other tables measures the searches that do not read them', async () => {
      const live = await database(`${CHUNKS} ${ORDERS} GRANT SELECT ON visits TO app, reader;`);
      await sendSearches(live);
      await sendSearches(live, SEARCH.replace('ORDER', 'AND id NOT IN (SELECT id FROM visits) ORDER'));
      const report = await whileHolding(live, 'LOCK orders, events_2, visits', async (migration) => {
        // The audit has then read the catalog without `visits`, so it cannot know what a search of that table does.
        const onProgress = (message) =>
          message.startsWith('finding') && void migration.query('ROLLBACK; BEGIN; LOCK orders, events_2');
        return audit({ url: live.url(), names: true, onProgress });
      });
      expect(verdicts(report)).toEqual(STARVED);
      expect(report.recommendation.proven).toBe(true);
      expect(report.statements.filter(({ problem }) => problem)).toMatchObject([
        { sql: containing('visits'), problem: { message: containing('held a lock on visits') } },
      ]);
    });
  });

  test('of a healthy database that is being written raises nothing', async () => {
    const live =
      await database(`${CHUNKS} CREATE INDEX ON chunks (tenant); CLUSTER chunks USING chunks_tenant_idx;
      ANALYZE chunks;`);
    await sendSearches(live);
    let isDone = false;
    let writes = 0;
    const someId = () => 1 + Math.floor(6000 * Math.random());
    const write = (text, values) =>
      live.asApplication(async (client) => {
        // Without a vacuum, many more writes would leave enough dead rows to starve the searches in earnest.
        for (let round = 0; !isDone && round < 1500; round++, writes++) {
          await client.query(text, values());
          await sleep(1);
        }
      }, 'postgres');
    const writers = [
      write(
        `INSERT INTO chunks (tenant, body, embedding) SELECT tenant, body, $2 FROM chunks WHERE id = $1`,
        () => [someId(), randomVector()],
      ),
      write('UPDATE chunks SET embedding = $2 WHERE id = $1', () => [someId(), randomVector()]),
      write('DELETE FROM chunks WHERE id = $1', () => [someId()]),
    ];
    await until(() => writes > 0);
    const before = writes;
    const report = await audit({ url: live.url(), names: true }).finally(() => (isDone = true));
    await Promise.all(writers);

    expect(writes).toBeGreaterThan(before + writers.length);
    expect(report.scopes).toHaveLength(4);
    expect(report.scopes.filter(({ verdict }) => verdict === 'fail')).toEqual([]);
    expect(errorsOf(report)).toEqual([]);
    expect(report.outcome).toBe('healthy');
  });

  describe('that is short of time', () => {
    test('leaves the scopes that it did not reach unproven, and exits with 2', async () => {
      // Every search is right, and takes so long that 60 tenants cannot all be probed within the budget.
      const live = await database(`${CHUNKS.replace(/coalesce\(.*'whale'\)/, "'t' || g % 60")}
        CREATE FUNCTION slow() RETURNS boolean STABLE LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.02); RETURN true; END $$;`);
      await sendSearches(live, SEARCH.replace('ORDER', 'AND (SELECT slow()) ORDER'));
      const flags = ['--set', 'hnsw.iterative_scan=strict_order', '--set', 'hnsw.ef_search=100'];
      const { status, stdout } = await runAuditCommand(live.url(), [
        ...flags,
        '--budget',
        '8s',
        '--format',
        'json',
      ]);

      const { outcome, scopes, timings } = JSON.parse(stdout);
      const unreached = scopes.filter(({ probes }) => probes === 0);
      expect({ status, outcome, scopes: scopes.length }).toEqual({
        status: 2,
        outcome: 'incomplete',
        scopes: 60,
      });
      expect(new Set(unreached.map(({ verdict }) => verdict))).toEqual(new Set(['unproven']));
      expect(timings.budgetMs).toBe(8000);
    });

    test('cancels the statement that is running when its budget ends', async () => {
      const live = await gatedDatabase();
      await withGate(server(), live.name, async (gate) => {
        await gate.close();
        const auditing = audit({ url: live.url(), budgetSeconds: 8, timeoutSeconds: 3600 });
        const pid = await gate.held();
        const report = await auditing;
        expect(report.outcome).toBe('incomplete');
        expect(errorsOf(report)).toEqual([]);
        await untilCancelled(pid);
      });
    });

    test('gives up on a search that outlasts --timeout, and fails no scope for it', async () => {
      const live = await gatedDatabase();
      const { status, stdout } = await withGate(server(), live.name, async (gate) => {
        await gate.close();
        return runAuditCommand(live.url(), ['--timeout', '1', '--format', 'json']);
      });
      const report = JSON.parse(stdout);
      expect(status).toBe(2);
      expect(report.statements).toMatchObject([{ problem: { help: containing('--timeout') } }]);
      expect(Object.values(verdicts(report))).not.toContain('fail');
      expect(errorsOf(report)).toEqual([]);
    });
  });

  /** The gate stays closed, so only a cancellation can have ended the statement in this way. */
  function untilCancelled(pid) {
    const cancelled = new RegExp(`\\[${pid}\\].*canceling statement due to user request`);
    return until(() => cancelled.test(server().readLog()));
  }

  describe('on Ctrl-C exits with 130, and cancels its statement', () => {
    async function interrupt(live, url) {
      await withGate(server(), live.name, async (gate) => {
        await gate.close();
        let child;
        const running = runAuditCommand(url, ['--timeout', '3600'], {
          onProgress: (_, own) => (child = own),
        });
        const pid = await gate.held();
        child.kill('SIGINT');
        const { status, stdout, stderr } = await running;
        expect({ status, stdout }).toEqual({ status: 130, stdout: '' });
        expect(stderr).not.toMatch(STACK_TRACE);
        await untilCancelled(pid);
      });
    }

    test('on the server', async () => {
      const live = await gatedDatabase();
      await interrupt(live, live.url());
    });

    test.skipIf(!pgbouncer)('through PgBouncer', async () => {
      const live = await gatedDatabase();
      await withPooler(server(), live.name, ({ url }) => interrupt(live, url));
    });
  });
});
