// @module-tag integration
import { beforeAll, describe, expect, test } from 'vitest';
import { audit } from '../../src/index.js';
import { pgBin } from '../support/engines.js';
import { containing } from '../support/project.js';
import {
  EXACT,
  expectMeasured,
  HNSW,
  NEAREST,
  OF_TENANT,
  plainRecall,
  quickAudit,
  record,
  RICH_CHUNKS,
  searching,
  writeFiles,
} from './application.js';
import { CHUNKS, HEALTHY, randomVector, SEARCH, STARVED, useAuditServer, verdicts } from './support.js';

const ITERATIVE = { 'hnsw.iterative_scan': 'relaxed_order' };
const UNPROVEN = { whale: 'unproven', acme: 'unproven', globex: 'unproven', initech: 'unproven' };

const inlined = (write) => async (client) => {
  for (const tenant of ['whale', 'acme', 'whale']) await client.query(write(tenant, randomVector()));
};
const afterSetting = (setting) => async (client) => {
  for (const tenant of ['whale', 'acme', 'whale']) {
    await client.query(`BEGIN; ${setting}`);
    await client.query(SEARCH, [tenant, randomVector()]);
    await client.query('COMMIT');
  }
};
const writeConfig = () =>
  writeFiles({
    'advisor.yaml': 'schema: { file: schema.sql }\nqueries: { recall: { sql: recall.sql, role: app } }',
    'schema.sql': 'SELECT 1',
    'recall.sql': SEARCH,
  });

describe.skipIf(!pgBin)("an audit's sources", () => {
  const { server, database } = useAuditServer();
  let live;
  beforeAll(async () => {
    live = await database(RICH_CHUNKS);
  });
  const run = (work, on = live) => record(server(), on, work);

  test('plain SQL agrees that a small tenant starves, and not with an iterative scan', async () => {
    const recall = (tenant, setup = '') => plainRecall(live, SEARCH, (vector) => [tenant, vector], { setup });
    expect(await recall('whale')).toBeGreaterThan(0.95);
    expect(await recall('acme')).toBeLessThan(0.3);
    expect(await recall('acme', 'SET hnsw.iterative_scan = relaxed_order')).toBeGreaterThan(0.95);
  });

  test('with no statement the audit is incomplete, and lists the indexes', async () => {
    await run((client) => client.query('SELECT point(0, 0) <-> point(1, 1), count(*) FROM chunks'));
    const report = await quickAudit(live);
    expect(report).toMatchObject({ outcome: 'incomplete', statements: [], scopes: [] });
    expect(report.indexes).toMatchObject([{ table: 'chunks', method: 'hnsw', valid: true }]);
  });

  test('a statement that the config, the log and pg_stat_statements all have is counted once', async () => {
    const log = await run(searching(SEARCH));
    const report = await quickAudit(live, { url: live.url('app'), config: writeConfig(), log });
    expect(report.statements).toMatchObject([{ name: 'recall', source: 'config' }]);
    expect(verdicts(report)).toEqual(STARVED);
  });

  test("a later audit finds the application's calls, and nothing of an earlier audit", async () => {
    await run(() => Promise.resolve());
    const options = { url: live.url('app') };
    await live.query('ALTER ROLE app SET log_min_duration_statement = 0');
    const before = server().readLog().length;
    await audit({ ...options, config: writeConfig(), budgetSeconds: 5 });
    await live.asApplication(searching(SEARCH));
    await live.query('ALTER ROLE app RESET log_min_duration_statement');
    for (const log of [undefined, writeFiles({ log: server().readLog().slice(before) })]) {
      expectMeasured(await quickAudit(live, { ...options, log }), {
        calls: 3,
        settings: { 'hnsw.ef_search': '40' },
      });
    }
  });

  describe('a log', () => {
    test('gives inlined values, and is not counted again in pg_stat_statements', async () => {
      const log = await run(
        inlined(
          (
            tenant,
            vector,
          ) => `SELECT id FROM chunks WHERE tenant = '${tenant}' AND status IN ('live', 'draft')
            AND created > now() - interval '30 days' ORDER BY embedding <=> '${vector}' LIMIT 10`,
        ),
      );
      const report = await quickAudit(live, { log });
      expectMeasured(report, { source: 'log', calls: 3 });
      expect(verdicts(report)).toEqual(STARVED);
    });

    test('gives the query vectors of a scope that it has often enough', async () => {
      const log = await run(searching(SEARCH, { tenants: Array(40).fill('whale') }));
      const { scopes } = await quickAudit(live, { log, set: ITERATIVE });
      const kindsOf = (tenant) =>
        scopes.find(({ scope }) => scope.tenant === tenant).kinds.map(({ kind }) => kind);
      expect(kindsOf('whale')).toEqual(['logged']);
      expect(kindsOf('acme')).not.toContain('logged');
    });

    test('gives a SET LOCAL', async () => {
      const log = await run(afterSetting('SET LOCAL hnsw.iterative_scan = relaxed_order'));
      const report = await quickAudit(live, { log });
      expect(report).toMatchObject({ outcome: 'healthy', statements: [{ settings: ITERATIVE }] });
    });

    test('gives its settings to the same statement in the config', async () => {
      const log = await run(afterSetting('SET LOCAL hnsw.iterative_scan = relaxed_order'));
      expect(verdicts(await quickAudit(live, { log, config: writeConfig() }))).toEqual(HEALTHY);
    });

    test('gives the deepest page that is asked for, and pg_stat_statements doubts a hidden one', async () => {
      const log = await run(async (client) => {
        for (const offset of [0, 0, 40, 0, 0]) {
          await client.query(`SELECT id FROM chunks ORDER BY embedding <=> $1 LIMIT 10 OFFSET $2`, [
            randomVector(),
            offset,
          ]);
        }
      });
      expect((await quickAudit(live, { log })).scopes).toMatchObject([{ verdict: 'fail', fill: 0 }]);
      expect(await quickAudit(live)).toMatchObject({
        outcome: 'incomplete',
        scopes: [{ verdict: 'unproven' }],
      });
    });

    test('keeps a tenant that only one arm of a UNION finds rows for', async () => {
      const arms = await database(`${RICH_CHUNKS} UPDATE chunks SET status = 'live' WHERE tenant = 'acme'`);
      const arm = (status) => `(${OF_TENANT} AND status = '${status}' ${NEAREST})`;
      const log = await run(searching(`${arm('draft')} UNION ALL ${arm('live')}`), arms);
      expect(verdicts(await quickAudit(arms, { log })).acme).toBe('fail');
    });

    test('shows that a statement is prepared, so that its generic plan starves tenants', async () => {
      const indexed = await database(`${CHUNKS} CREATE INDEX ON chunks (tenant); ANALYZE`);
      const send = (name) => async (client) => {
        const search = (tenant) => client.query({ name, text: SEARCH, values: [tenant, randomVector()] });
        for (let call = 0; call < 8; call++) await search('whale');
        expect((await search('acme')).rowCount < 10).toBe(name !== undefined);
      };
      expect(verdicts(await quickAudit(indexed, { log: await run(send(undefined), indexed) }))).toEqual(
        HEALTHY,
      );
      expect(verdicts(await quickAudit(indexed, { log: await run(send('search'), indexed) }))).toEqual(
        STARVED,
      );
    });

    test("keeps a prepared statement's constants, which let its generic plan use a partial index", async () => {
      const partial = await database(`${RICH_CHUNKS.replace(HNSW, `${HNSW} WHERE status = 'live'`)}
        CREATE INDEX ON chunks (tenant); ANALYZE`);
      const text = `${OF_TENANT} AND status = 'live' ${NEAREST}`;
      const log = await run(async (client) => {
        const search = (tenant) => client.query({ name: 'search', text, values: [tenant, randomVector()] });
        for (let call = 0; call < 8; call++) await search('whale');
        expect((await search('acme')).rowCount).toBeLessThan(10);
      }, partial);
      expect(verdicts(await quickAudit(partial, { log }))).toEqual(STARVED);

      // pg_stat_statements does not show that it is prepared, but has counted a short result.
      const unseen = await quickAudit(partial);
      expect(verdicts(unseen)).toMatchObject({ whale: 'pass', acme: 'unproven' });
      expect(unseen).toMatchObject({
        outcome: 'incomplete',
        statements: [{ problem: { help: containing('--log') } }],
      });
      const set = { plan_cache_mode: 'force_generic_plan' };
      expect(verdicts(await quickAudit(partial, { set }))).toEqual(STARVED);
    });

    test.each([
      ['OR', searching(`${OF_TENANT} OR tenant = 'whale' ${NEAREST}`)],
      [
        'ANY',
        searching(`SELECT id FROM chunks WHERE tenant = ANY ($1) ${NEAREST}`, {
          tenants: [['whale'], ['acme', 'whale']],
        }),
      ],
    ])('raises no alarm for tenants that are always searched with shared rows, by %s', async (_, work) => {
      const log = await run(work);
      for (const options of [{ log }, {}]) {
        const { scopes } = await quickAudit(live, options);
        expect(scopes.length).toBeGreaterThan(0);
        expect(scopes.filter(({ verdict }) => verdict === 'fail')).toEqual([]);
      }
    });
  });

  describe('pg_stat_statements', () => {
    test.each([
      ['a least similarity', searching(`${OF_TENANT} AND 1 - (embedding <=> $2) > 0.1 ${NEAREST}`)],
      ['a status and a flag', searching(`${OF_TENANT} AND status = 'live' AND deleted = false ${NEAREST}`)],
      [
        'an inlined array, and the fillers of a query builder',
        inlined(
          (tenant, vector) => `SELECT id FROM chunks JOIN (VALUES (0)) AS one ON true
            WHERE 1 = 1 AND tenant = '${tenant}' ORDER BY embedding <=> ARRAY${vector}::vector LIMIT 10`,
        ),
      ],
    ])('gives a statement with %s', async (_, work) => {
      await run(work);
      const report = await quickAudit(live);
      expectMeasured(report, { source: 'pg_stat_statements', calls: 3 });
      expect(verdicts(report)).toEqual(STARVED);
    });

    test.each([
      ['an interval', searching(`${OF_TENANT} AND created > now() - interval '30 days' ${NEAREST}`)],
      ['an IN list', searching(`${OF_TENANT} AND status IN ('live', 'draft') ${NEAREST}`)],
      ['a language', searching(`${OF_TENANT} AND language = 'fr' ${NEAREST}`)],
      [
        'an optional filter',
        searching(`${OF_TENANT} AND ($3::int IS NULL OR document = $3) ${NEAREST}`, { values: [null] }),
      ],
    ])('hides %s, so tenants can fail but the audit cannot be healthy', async (_, work) => {
      await run(work);
      expect(verdicts(await quickAudit(live))).toMatchObject({
        acme: 'fail',
        globex: 'fail',
        initech: 'fail',
      });
      const report = await quickAudit(live, { set: ITERATIVE });
      expect(report).toMatchObject({
        outcome: 'incomplete',
        statements: [{ problem: { help: expect.stringContaining('--log') } }],
      });
    });

    test('keeps a few tenants as the scope beside a column that has more values', async () => {
      await run(searching(`${OF_TENANT} AND document = $3 ${NEAREST}`, { values: [0] }));
      const { scopes } = await quickAudit(live, { budgetSeconds: 8 });
      expect(new Set(scopes.map(({ scope }) => scope.tenant)).size).toBe(4);
    });

    test('raises no alarm for a status that the application does not search', async () => {
      await run(searching(`SELECT id FROM chunks WHERE status = $1 ${NEAREST}`, { tenants: ['live'] }));
      expect(await quickAudit(live)).toMatchObject({ outcome: 'healthy', scopes: [{ scope: {} }] });
    });

    test('has a value that it assumes masked', async () => {
      await run(searching(`${OF_TENANT} AND language = 'en' ${NEAREST}`));
      const { statements } = await quickAudit(live, { names: false });
      expect(statements[0].assumptions.join()).toMatch(/so advisor tried language = masked-\w+/);
    });

    test('shows a PREPARE, whose generic plan depends on its LIMIT being a constant', async () => {
      const indexed = await database(`${CHUNKS} CREATE INDEX ON chunks (tenant); ANALYZE`);
      await run(async (client) => {
        const search = (tenant) => client.query(`EXECUTE search ('${tenant}', '${randomVector()}')`);
        await client.query(`PREPARE search (text, vector) AS ${SEARCH}`);
        for (let call = 0; call < 8; call++) await search('whale');
        expect((await search('acme')).rowCount).toBeLessThan(10);
      }, indexed);
      expect(verdicts(await quickAudit(indexed))).toEqual(STARVED);
    });

    test('hides a JSON key, so the audit asks for a log', async () => {
      await run(searching(`SELECT id FROM chunks WHERE metadata ->> 'tenant' = $1 ${NEAREST}`));
      const report = await quickAudit(live);
      expect(report).toMatchObject({ outcome: 'incomplete', scopes: [] });
      expect(report.statements[0].problem.help).toContain('--log');
    });

    test('shows a hidden LIMIT in the rows that calls return', async () => {
      await run(
        searching(`${OF_TENANT} ${NEAREST.replace('10', '5')}`, { tenants: Array(20).fill('whale') }),
      );
      const trueRows = async (limit = undefined) =>
        (await quickAudit(live, { set: ITERATIVE, limit })).scopes[0].trueRows;
      expect(await trueRows()).toBe(5);
      expect(await trueRows(7)).toBe(7);
    });

    test("hides another role's statements, and the audit says what shows them", async () => {
      await run(searching(SEARCH));
      await live.query('CREATE ROLE outsider LOGIN; GRANT SELECT ON chunks TO outsider');
      const report = await quickAudit(live, { url: live.url('outsider') });
      expect(report.outcome).toBe('incomplete');
      expect(report.caveats.join()).toMatch(/statements of .*app.*pg_read_all_stats/);
    });
  });

  describe("the application's settings", () => {
    test.each(['SET LOCAL hnsw.ef_search = 100', "SELECT set_config('hnsw.ef_search', '100', true)"])(
      'are asked for where %s hides its value',
      async (setting) => {
        await run(afterSetting(setting));
        const hidden = await quickAudit(live);
        expect(verdicts(hidden)).toEqual(UNPROVEN);
        expect(hidden.outcome).toBe('incomplete');
        expect(hidden.statements[0].problem.help).toContain('--set hnsw.ef_search=');
        const given = await quickAudit(live, { set: { 'hnsw.ef_search': '100' } });
        expectMeasured(given, { settings: { 'hnsw.ef_search': '100' } });
        expect(verdicts(given)).toEqual(STARVED);
      },
    );

    test('prove nothing if only some session made them', async () => {
      await run(async (client) => {
        await searching(SEARCH)(client);
        await client.query('SET hnsw.iterative_scan = relaxed_order');
      });
      const report = await quickAudit(live);
      expect(verdicts(report)).toEqual(UNPROVEN);
      expect(report.statements[0].problem.help).toContain('--set hnsw.iterative_scan=');
    });

    test('are asked for by role, if a role has some stored and nothing names the role', async () => {
      const tuned = await database();
      await tuned.query(`ALTER ROLE app IN DATABASE ${tuned.name} SET hnsw.iterative_scan = relaxed_order`);
      const log = writeFiles({
        log: `LOG:  statement: ${SEARCH.replace('$1', "'acme'").replace('$2', `'${randomVector()}'`)}\n`,
      });
      const unnamed = await quickAudit(tuned, { log });
      expect(verdicts(unnamed)).toEqual(UNPROVEN);
      expect(unnamed.statements[0].problem.help).toContain('--role');
      expect(verdicts(await quickAudit(tuned, { log, role: 'app' }))).toEqual(HEALTHY);
    });

    test("are those stored for its role, and not for the auditor's", async () => {
      const stored = await database();
      const store = (role) =>
        `ALTER ROLE ${role} IN DATABASE ${stored.name} SET hnsw.iterative_scan = relaxed_order`;
      await run(searching(SEARCH), stored);
      await stored.query(store('reader'));
      expect(verdicts(await quickAudit(stored))).toEqual(STARVED);
      await stored.query(`ALTER ROLE reader IN DATABASE ${stored.name} RESET ALL; ${store('app')}`);
      expect(verdicts(await quickAudit(stored))).toEqual(HEALTHY);
    });
  });

  describe('an exact fallback', () => {
    test('is seen among the statements', async () => {
      await run(async (client) => {
        await searching(SEARCH)(client);
        await searching(EXACT, { tenants: ['acme'] })(client);
      });
      const report = await quickAudit(live);
      expect(report.statements).toHaveLength(1);
      expect(verdicts(report)).toEqual(HEALTHY);
    });

    test('is given by --fallback', async () => {
      await run(searching(SEARCH));
      expect(verdicts(await quickAudit(live, { fallback: true }))).toEqual(HEALTHY);
    });
  });
});
