// @module-tag integration
import { beforeAll, describe, expect, test } from 'vitest';
import { audit } from '../../src/index.js';
import { pgBin } from '../support/engines.js';
import { containing } from '../support/project.js';
import {
  EXACT,
  expectMeasured,
  NEAREST,
  OF_TENANT,
  plainRecall,
  quickAudit,
  record,
  RICH_CHUNKS,
  searching,
  writeFiles,
} from './application.js';
import { CHUNKS, randomVector, SEARCH, STARVED, useAuditServer, verdicts } from './support.js';

const ITERATIVE = 'BEGIN; SET LOCAL hnsw.iterative_scan = relaxed_order';
const whales = (amount) => ({ tenants: Array(amount).fill('whale') });
const writeConfig = (sql = SEARCH) =>
  writeFiles({ 'advisor.yaml': 'queries: { recall: { sql: recall.sql } }', 'recall.sql': sql });
/** Sends a statement once for each value of its third parameter. */
const withEach = (text, values) => async (client) => {
  for (const value of values) await client.query(text, ['whale', randomVector(), value]);
};
const underTwoSettings = (plainCalls, iterativeCalls) => async (client) => {
  await searching(SEARCH, whales(plainCalls))(client);
  await client.query(ITERATIVE);
  await searching(SEARCH, whales(iterativeCalls))(client);
  await client.query('COMMIT');
};
const failingStatements = ({ scopes }) => [
  ...new Set(scopes.filter(({ verdict }) => verdict === 'fail').map(({ query }) => query)),
];

describe.skipIf(!pgBin)('an audit of a statement', () => {
  const { server, database } = useAuditServer();
  let live;
  beforeAll(async () => {
    live = await database(RICH_CHUNKS);
  });
  const run = (work, on = live) => record(server(), on, work);

  describe('that runs under two sets of settings', () => {
    test('measures both, though the config names it once', async () => {
      const log = await run(underTwoSettings(2, 3));
      const report = await quickAudit(live, { log, config: writeConfig() });
      expect(report.statements.map(({ name }) => name)).toEqual([
        'recall',
        expect.stringMatching(/^recall_\w{4}$/),
      ]);
      expect(report.outcome).toBe('unhealthy');
    });

    test('gives each the same name, whichever is called more', async () => {
      const first = await quickAudit(live, { log: await run(underTwoSettings(2, 3)) });
      const second = await quickAudit(live, { log: await run(underTwoSettings(3, 2)) });
      expect(failingStatements(first)).toHaveLength(1);
      expect(failingStatements(second)).toEqual(failingStatements(first));
    });
  });

  test('that was once run by hand is judged as the application runs it', async () => {
    const stored = await database();
    await stored.query(`ALTER ROLE app IN DATABASE ${stored.name} SET hnsw.iterative_scan = relaxed_order`);
    await run(searching(SEARCH, whales(150)), stored);
    await stored.asApplication(searching(SEARCH, whales(1)), 'postgres');
    expect(await quickAudit(stored)).toMatchObject({ outcome: 'healthy', statements: [{ calls: 150 }] });
  });

  test('raises no alarm for sessions that may have made a setting before the log began', async () => {
    const log = await run(async (client) => {
      await searching(SEARCH)(client);
      await client.query('SET hnsw.iterative_scan = relaxed_order');
      await searching(SEARCH)(client);
    });
    await live.query('SELECT pg_stat_statements_reset()');
    const report = await quickAudit(live, { log });
    expect(report.outcome).toBe('incomplete');
    expect(report.statements.map(({ problem }) => problem?.help)).toContainEqual(containing('--set'));
  });

  test('asks whether index scans are off, if the view has calls from before and after that fix', async () => {
    await run(async (client) => {
      await searching(SEARCH, whales(20))(client);
      for (let call = 0; call < 20; call++) {
        await client.query('BEGIN; SET LOCAL enable_indexscan = off');
        await searching(SEARCH, whales(1))(client);
        await client.query('COMMIT');
      }
    });
    expect((await quickAudit(live)).statements[0].problem.help).toContain('--set enable_indexscan=');
    expect((await quickAudit(live, { set: { enable_indexscan: 'off' } })).outcome).toBe('healthy');
  });

  test('whose calls are short does not pass on a setting that the application makes only for another', async () => {
    await run(async (client) => {
      for (let call = 0; call < 5; call++) {
        await client.query(ITERATIVE);
        await searching(SEARCH, whales(1))(client);
        await client.query('COMMIT');
        await searching(`${OF_TENANT} ${NEAREST}`, { tenants: ['acme'] })(client);
      }
    });
    const { outcome, statements } = await quickAudit(live, {
      set: { 'hnsw.iterative_scan': 'relaxed_order' },
    });
    expect(outcome).toBe('incomplete');
    expect(statements.filter(({ problem }) => problem).map(({ sql }) => sql)).toEqual([
      containing(OF_TENANT),
    ]);
  });

  test('whose exact form follows only a few of its short results proves no pass', async () => {
    const log = await run(async (client) => {
      await searching(SEARCH, { tenants: Array(20).fill('acme') })(client);
      await searching(EXACT, { tenants: ['acme', 'acme'] })(client);
    });
    for (const options of [{}, { log }]) {
      expect(await quickAudit(live, options)).toMatchObject({
        outcome: 'incomplete',
        statements: [{ problem: { help: containing('--fallback') } }],
      });
    }
  });

  test('on an empty table leaves the audit complete', async () => {
    const young = await database(
      `${CHUNKS} DROP INDEX chunks_hnsw; CREATE TABLE notes (LIKE chunks); GRANT SELECT ON notes TO app, reader`,
    );
    await run(async (client) => {
      await searching(SEARCH)(client);
      await searching(SEARCH.replace('chunks', 'notes'))(client);
    }, young);
    expect((await quickAudit(young)).outcome).toBe('healthy');
  });

  test('that the config names without a role keeps to the policies of the role that sends it', async () => {
    const secured = await database(`${CHUNKS} ALTER TABLE chunks ENABLE ROW LEVEL SECURITY;
      CREATE POLICY own ON chunks TO app USING (tenant = 'acme'); CREATE POLICY every ON chunks TO reader USING (true)`);
    const text = 'SELECT id FROM chunks ORDER BY embedding <=> $1 LIMIT 10';
    await run((client) => client.query(text, [randomVector()]), secured);
    const report = await quickAudit(secured, { config: writeConfig(text) });
    expect(report).toMatchObject({
      outcome: 'incomplete',
      statements: [{ problem: { help: containing('connect as app') } }],
    });
  });

  test('that can ask for NULL has a scope for it', async () => {
    const shared = await database(`${CHUNKS} ALTER TABLE chunks ALTER tenant DROP NOT NULL;
      UPDATE chunks SET tenant = NULL WHERE tenant = 'acme'; ANALYZE`);
    await shared.query(`ALTER DATABASE ${shared.name} SET enable_seqscan = off`);
    const text = SEARCH.replace('= $1', 'IS NOT DISTINCT FROM $1');
    expect(await plainRecall(shared, text, (vector) => [null, vector])).toBeLessThan(0.5);
    await run(searching(text), shared);
    const { scopes } = await quickAudit(shared, { set: { 'hnsw.iterative_scan': 'relaxed_order' } });
    const { kinds } = scopes.find(({ scope }) => scope.tenant === null);
    expect(kinds.map(({ kind }) => kind)).toEqual(['far', 'near']);
    expect(verdicts(await quickAudit(shared))).toMatchObject({ '': 'fail', whale: 'pass' });
    await run(searching(SEARCH), shared);
    expect(Object.keys(verdicts(await quickAudit(shared))).sort()).toEqual(['globex', 'initech', 'whale']);
  });

  describe('whose second filter varies in the log', () => {
    const minutesAgo = (minutes) => new Date(Date.now() - 60_000 * minutes).toISOString();

    test.each([
      ['AND created > $3', [9000, 9000, 9000, 200].map(minutesAgo)],
      ['AND $3 >= document', [499, 499, 499, 15]],
    ])('tries the narrowest range of %s', async (filter, values) => {
      const text = `${OF_TENANT} ${filter} ${NEAREST}`;
      expect(await plainRecall(live, text, (vector) => ['whale', vector, values.at(-1)])).toBeLessThan(0.5);
      const report = await quickAudit(live, { log: await run(withEach(text, values)) });
      expect(verdicts(report).whale).toBe('fail');
    });

    test('proves no pass with one of several patterns', async () => {
      const log = await run(withEach(`${OF_TENANT} AND language LIKE $3 ${NEAREST}`, ['e%', 'e%', 'f%']));
      expect(verdicts(await quickAudit(live, { log }))).toEqual({ ...STARVED, whale: 'unproven' });
    });

    test('has no doubt about a row that is left out', async () => {
      const report = await quickAudit(live, {
        log: await run(withEach(`${OF_TENANT} AND id <> $3 ${NEAREST}`, [1, 2, 3])),
      });
      expectMeasured(report);
      expect(verdicts(report)).toEqual(STARVED);
    });
  });

  describe('whose LIMIT is hidden', () => {
    const unscoped = (limits) => async (client) => {
      for (const limit of limits) {
        await client.query('SELECT id FROM chunks ORDER BY embedding <=> $1 LIMIT $2', [
          randomVector(),
          limit,
        ]);
      }
    };

    test('takes --limit only if neither a log nor the rows of its calls show a larger one', async () => {
      const log = await run(unscoped(Array(20).fill(100)));
      for (const options of [{}, { log }]) {
        expect((await quickAudit(live, { ...options, limit: 6 })).outcome).toBe('unhealthy');
      }
    });

    test('takes a steady number of rows for it', async () => {
      await run(unscoped(Array(20).fill(6)));
      expect(await quickAudit(live)).toMatchObject({ outcome: 'healthy', scopes: [{ trueRows: 6 }] });
    });

    test('names the one that it assumed in its conclusion', async () => {
      await run(searching(SEARCH));
      const { recommendation } = await quickAudit(live, { set: { 'hnsw.iterative_scan': 'relaxed_order' } });
      expect(recommendation.reason).toMatch(/if the LIMIT of \w+ is at most 10$/);
    });

    test.each([
      ['its rows are as many as the scan allows', Array(20).fill(200), '100'],
      ['nothing explains its short results', [5, 5, 5, 5, 5, 5, 5, 5, 5, 100], '40'],
    ])('asks for it if %s', async (_, limits, width) => {
      const capped = await database();
      await capped.query(`ALTER DATABASE ${capped.name} SET hnsw.ef_search = ${width}`);
      await run(unscoped(limits), capped);
      expect(await quickAudit(capped)).toMatchObject({
        outcome: 'incomplete',
        statements: [{ problem: { help: containing('--limit') } }],
      });
      expect((await quickAudit(capped, { limit: Math.max(...limits) })).outcome).toBe('unhealthy');
    });
  });

  describe('with a shortlist', () => {
    const LATE_FILTER = `SELECT id FROM (SELECT id, tenant, embedding <=> $2::vector AS distance FROM chunks ORDER BY distance LIMIT 20) AS nearest
      WHERE tenant = $1 ORDER BY distance LIMIT 10`;
    const RERANK = `SELECT id FROM (SELECT id, embedding FROM chunks WHERE tenant = $1
      ORDER BY binary_quantize(embedding)::bit(8) <~> binary_quantize($2::vector) LIMIT 10) AS shortlist ${NEAREST}`;

    test('gives no verdict while its size is hidden', async () => {
      await run(searching(LATE_FILTER));
      const report = await quickAudit(live, { limit: 10 });
      expect(new Set(Object.values(verdicts(report)))).toEqual(new Set(['unproven']));
      expect(report.statements[0].problem.message).toContain('inner LIMIT');
    });

    test('is not mended by an exact fallback if the filter comes after it', async () => {
      const log = await run(searching(LATE_FILTER));
      const { scopes } = await quickAudit(live, { log, fallback: true });
      expect(scopes[0]).toMatchObject({ verdict: 'fail', cause: 'statement' });
      const { recommendation } = await audit({ url: live.url(), config: false, log, budgetSeconds: 15 });
      expect(recommendation.fallback).toBe(false);
    });

    test('is not mended by an exact fallback if the shortlist loses the nearest rows', async () => {
      const quantised = await database(`${CHUNKS} DROP INDEX chunks_hnsw;
        CREATE INDEX ON chunks USING hnsw ((binary_quantize(embedding)::bit(8)) bit_hamming_ops)`);
      const log = await run(searching(RERANK), quantised);
      expect(verdicts(await quickAudit(quantised, { log, fallback: true })).acme).toBe('fail');
    });
  });

  test('that is rare and cannot be measured is passed over only if it looks like an experiment', async () => {
    const hidden = `SELECT id FROM chunks WHERE metadata ->> 'tenant' = $1 ${NEAREST}`;
    const outcomeWith = async (calls) => {
      await run(async (client) => {
        await searching(SEARCH, whales(1100))(client);
        await searching(hidden, whales(calls))(client);
      });
      return (await quickAudit(live, { set: { 'hnsw.iterative_scan': 'relaxed_order' } })).outcome;
    };
    expect([await outcomeWith(2), await outcomeWith(10)]).toEqual(['healthy', 'incomplete']);
  });

  test("leaves no setting that a later audit could take for the application's", async () => {
    await run(searching(SEARCH));
    await audit({ url: live.url('app'), config: false, budgetSeconds: 6 });
    const { statements } = await quickAudit(live);
    expect(statements[0].assumptions.join()).not.toMatch(/application sets|set_config/);
  });
});
