// The whole loop on a live database of 1,500 tenants, by the commands that a user would type.
// @module-tag slow
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { RANDOM_VECTOR, randomVector, SEARCH, useAuditServer } from '../audit/support.js';
import { advisor } from '../support/cli.js';
import { pgBin, server as sandbox } from '../support/engines.js';
import { psql, succeeded } from '../support/production.js';
import { inFolder } from '../support/project.js';

const TENANTS = 1500;

const insert = (tenant, from) => `INSERT INTO chunks (tenant, body, embedding)
  SELECT ${tenant}, repeat('x', 200), ${RANDOM_VECTOR} FROM ${from}`;

/** Tenant t has 8,000 / t rows, and at least 12. With no btree, every search takes the one graph, and most starve. */
const PRODUCTION = `
  CREATE TABLE chunks (id bigserial PRIMARY KEY, tenant text NOT NULL, body text NOT NULL, embedding vector(8) NOT NULL);
  ${insert(`'shop_' || t`, `generate_series(1, ${TENANTS}) AS t, generate_series(1, greatest(12, 8000 / t)) AS g ORDER BY random()`)};
  CREATE INDEX chunks_hnsw ON chunks USING hnsw (embedding vector_cosine_ops);
  GRANT SELECT ON chunks TO app, reader;
  ANALYZE chunks;`;

const INDEXED = `SELECT substring(indexdef FROM '''(.*)''') AS tenant FROM pg_indexes WHERE indexdef ~ 'hnsw.*WHERE'`;

describe.skipIf(!pgBin || !sandbox)('on a production of 1,500 tenants', () => {
  const { database } = useAuditServer();

  it(
    'audit fails, the suggested migration mends it within its limit, and updates keep it so',
    { timeout: 900_000 },
    async () => {
      const live = await database(PRODUCTION);
      await live.asApplication((client) => client.query(SEARCH, ['shop_1', randomVector()]));
      const rowsOf = async (sql) => (await live.asApplication((client) => client.query(sql))).rows;
      const indexed = async () => (await rowsOf(INDEXED)).map(({ tenant }) => tenant);

      await inFolder({}, async (cwd) => {
        const run = async (expected, ...args) => {
          const env = { ADVISOR_AUDIT_URL: live.url(), ADVISOR_SERVER_URL: sandbox };
          const { status, stdout, stderr } = await advisor([...args, '--format', 'json'], { cwd, env });
          expect([expected].flat(), stderr).toContain(status);
          return JSON.parse(stdout);
        };
        const apply = async ({ files }) => succeeded(await psql(live.url('postgres'), join(cwd, files[0])));
        const tierRules = ({ findings }) =>
          findings.map(({ rule }) => rule).filter((rule) => rule.startsWith('tier-'));
        const expectHealthy = async () => {
          const report = await run(0, 'audit', '--budget', '5m');
          expect(report.scopes.filter(({ verdict }) => verdict === 'pass')).toHaveLength(TENANTS);
          expect(tierRules(report)).toEqual([]);
        };

        const { id } = await run(1, 'audit', '--budget', '20s');
        const config = ['--config', `reports/${id}/advisor.yaml`];
        // This team wants a fix that the application has no part in.
        appendFileSync(join(cwd, config[1]), 'allow: [index, per-scope-index]\n');
        const suggested = await run(0, 'suggest', ...config, '--builds', '1');
        const { changes, price } = suggested.candidates.find(
          ({ name }) => name === suggested.recommendation.candidate,
        );
        expect(changes).toContain('per-scope-index');

        await apply(await run(0, 'generate', ...config));
        const first = await indexed();
        expect(first).toContain('shop_1');
        expect(first.length).toBeLessThanOrEqual(price.safeScopes.scopes);
        await expectHealthy();

        await live.query(
          `DELETE FROM chunks WHERE tenant = 'shop_1'; ${insert(`'newcomer'`, 'generate_series(1, 8000) AS g')}`,
        );
        await live.query('VACUUM ANALYZE chunks');
        // Whether the newcomer starves meanwhile depends on whether the fix kept the shared index.
        expect(tierRules(await run([0, 1], 'audit', '--budget', '5m'))).toEqual([
          'tier-outgrown',
          'tier-vacated',
        ]);

        await apply(await run(0, 'generate', '--url', live.url()));
        expect((await indexed()).sort()).toEqual(
          [...first.filter((tenant) => tenant !== 'shop_1'), 'newcomer'].sort(),
        );
        await expectHealthy();
      });
    },
  );
});
