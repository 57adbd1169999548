// @module-tag integration
import { beforeAll, describe, expect, test } from 'vitest';
import { pgBin } from '../support/engines.js';
import { expectMeasured, plainRecall, quickAudit, record, TENANT, writeFiles } from './application.js';
import { CHUNKS, randomVector, STARVED, useAuditServer, verdicts } from './support.js';

const SEARCH = 'SELECT id FROM chunks ORDER BY embedding <=> $1 LIMIT 10';
const ALL_TENANTS = Object.keys(STARVED);
const SECURED = `${CHUNKS}
  ALTER TABLE chunks ENABLE ROW LEVEL SECURITY; ALTER TABLE chunks OWNER TO owner; GRANT SELECT ON chunks TO bypasser;`;
const POLICY = "CREATE POLICY own ON chunks USING (tenant = current_setting('app.tenant'));";
const PARENT = `CREATE TABLE tenants (name text PRIMARY KEY); GRANT SELECT ON tenants TO app;
  INSERT INTO tenants SELECT DISTINCT ${TENANT} FROM generate_series(1, 50) AS g;
  ALTER TABLE chunks ADD FOREIGN KEY (tenant) REFERENCES tenants;`;
/** Supabase's policies read the user from the claims of a token, which PostgREST puts in a setting. */
const JWT_POLICY = `CREATE SCHEMA auth; GRANT USAGE ON SCHEMA auth TO PUBLIC;
  CREATE FUNCTION auth.jwt() RETURNS jsonb LANGUAGE sql STABLE
    AS $$ SELECT nullif(current_setting('request.jwt.claims', true), '')::jsonb $$;
  CREATE POLICY own ON chunks TO authenticated USING (tenant = (SELECT auth.jwt() ->> 'sub'));
  GRANT SELECT ON chunks TO authenticated;`;

const searchingAs =
  (tenants, setup = (tenant) => [['app.tenant', tenant]]) =>
  async (client) => {
    for (const tenant of tenants) {
      await client.query('BEGIN');
      for (const values of setup(tenant)) await client.query('SELECT set_config($1, $2, true)', values);
      await client.query(SEARCH, [randomVector()]);
      await client.query('COMMIT');
    }
  };

describe.skipIf(!pgBin)('an audit under row-level security', () => {
  const { server, database } = useAuditServer();
  let live;
  beforeAll(async () => {
    await server().query(`
      CREATE ROLE owner LOGIN IN ROLE pg_read_all_stats; CREATE ROLE bypasser LOGIN BYPASSRLS IN ROLE pg_read_all_stats;
      CREATE ROLE authenticated; CREATE ROLE authenticator LOGIN NOINHERIT IN ROLE authenticated;
      GRANT app TO owner, bypasser WITH INHERIT FALSE; GRANT authenticated TO bypasser;
      CREATE ROLE stranger LOGIN BYPASSRLS IN ROLE pg_read_all_stats, pg_read_all_data`);
    live = await database(SECURED + POLICY);
  });
  const run = (tenants, on = live) => record(server(), on, searchingAs(tenants));
  const auditAs = (user, options = {}, on = live) => quickAudit(on, { url: on.url(user), ...options });

  test('plain SQL agrees that the policy starves a small tenant', async () => {
    const recall = (tenant) =>
      plainRecall(live, SEARCH, (vector) => [vector], { setup: `SET app.tenant = ${tenant}` });
    expect(await recall('whale')).toBeGreaterThan(0.95);
    expect(await recall('acme')).toBeLessThan(0.3);
  });

  describe("as the application's role", () => {
    test('learns the tenants from a parent table', async () => {
      const withParent = await database(SECURED + POLICY + PARENT);
      await run(['whale'], withParent);
      const report = await auditAs('app', {}, withParent);
      expect(verdicts(report)).toEqual(STARVED);
      expectMeasured(report, { role: 'app' });
    });

    test('learns the tenants from a log', async () => {
      const report = await auditAs('app', { log: await run(ALL_TENANTS) });
      expect(verdicts(report)).toEqual(STARVED);
      expectMeasured(report);
    });

    test('learns a tenant from --set', async () => {
      await run(['whale']);
      expect(verdicts(await auditAs('app', { set: { 'app.tenant': 'acme' } }))).toEqual({ acme: 'fail' });
    });

    test('is not healthy if the only tenant that it learns is the large one', async () => {
      const report = await auditAs('app', { log: await run(['whale']) });
      expect(verdicts(report)).toEqual({ whale: 'pass' });
      expect(report.outcome).toBe('incomplete');
      expect(report.statements[0].problem.message).toContain('row-level security hides');
    });

    test('is not healthy if the tenant that it learns has outgrown the statistics', async () => {
      const grown = await database(`${SECURED} ${POLICY}
        INSERT INTO chunks (tenant, body, embedding) SELECT 'whale', body, embedding + embedding FROM chunks LIMIT 600`);
      const report = await auditAs('app', { log: await run(['whale'], grown) }, grown);
      expect(report.outcome).toBe('incomplete');
    });

    test('is not healthy if a setting that is no scope shows it one tenant', async () => {
      const policy = "CREATE POLICY own ON chunks USING (strpos(current_setting('app.tenant'), tenant) > 0)";
      const opaque = await database(SECURED + policy);
      const report = await auditAs('app', { log: await run(ALL_TENANTS.slice(0, 1), opaque) }, opaque);
      expect(report.outcome).toBe('incomplete');
    });

    test('is not healthy if it learns no tenant', async () => {
      await run(['whale']);
      const report = await auditAs('app');
      expect(report).toMatchObject({ outcome: 'incomplete', scopes: [] });
      expect(report.statements[0].problem.help).toContain('BYPASSRLS');
    });
  });

  describe('as a role that bypasses the policies', () => {
    test.each([
      ['owner', 'app'],
      ['bypasser', 'app'],
      ['bypasser', undefined],
    ])('%s with --role %s lists every tenant, and searches as the application', async (user, role) => {
      await run(['whale']);
      const report = await auditAs(user, { role });
      expect(verdicts(report)).toEqual(STARVED);
      expectMeasured(report, { role: 'app' });
    });

    test("measures nothing if it cannot switch to the application's role", async () => {
      await run(['whale']);
      const report = await auditAs('stranger');
      expect(report).toMatchObject({ outcome: 'incomplete', scopes: [] });
      expect(report.statements[0].problem.help).toContain('connect as app');
    });

    test('measures nothing if no source names the role', async () => {
      const log = writeFiles({
        log: `2026-01-01 00:00:00.000 UTC [1] LOG:  statement: ${SEARCH.replace('$1', `'${randomVector()}'`)}\n`,
      });
      await run([]);
      const report = await auditAs('bypasser', { log });
      expect(report).toMatchObject({ outcome: 'incomplete', scopes: [] });
      expect(report.statements[0].problem.help).toContain('--role');
    });
  });

  test('raises no alarm if results are full and set_config does more than name the tenant', async () => {
    const withScan = (tenant) => [
      ['app.tenant', tenant],
      ['hnsw.iterative_scan', 'relaxed_order'],
    ];
    await record(server(), live, searchingAs(Array(5).fill(ALL_TENANTS).flat(), withScan));
    const report = await auditAs('bypasser');
    expect(report.outcome).toBe('incomplete');
    expect(report.statements[0].problem.help).toContain('--set');
    await run(Array(20).fill('whale'));
    expect(verdicts(await auditAs('bypasser'))).toEqual(STARVED);
  });

  test('reads the tenant from the claims of a token', async () => {
    const supabase = await database(SECURED + JWT_POLICY);
    const claims = (sub) => [
      ['role', 'authenticated'],
      ['request.jwt.claims', JSON.stringify({ sub, role: 'authenticated', exp: 1 })],
    ];
    const log = await record(server(), supabase, searchingAs(ALL_TENANTS, claims), 'authenticator');
    for (const [user, options] of [
      ['bypasser', {}],
      ['authenticator', { log }],
    ] as const) {
      const report = await auditAs(user, options, supabase);
      expectMeasured(report, { role: 'authenticated' });
      const bySub = report.scopes.map(({ scope, verdict }) => [
        JSON.parse(Object.values(scope).join()).sub,
        verdict,
      ]);
      expect(Object.fromEntries(bySub)).toEqual(STARVED);
    }
  });
});
