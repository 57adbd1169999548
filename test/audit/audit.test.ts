// What an audit says of a live database, and whether its fix holds by plain SQL.
// @module-tag integration
import { describe, expect, test } from 'vitest';
import { audit } from '../../src/index.js';
import { pgBin } from '../support/engines.js';
import { containing, inFolder } from '../support/project.js';
import {
  CHUNKS,
  HEALTHY,
  randomVector,
  SEARCH,
  sendSearches,
  STARVED,
  useAuditServer,
  verdicts,
} from './support.js';

const findingOf = ({ findings }, rule) => findings.find((each) => each.rule === rule);
const EXACT = SEARCH.replace('embedding <=> $2::vector', '(embedding <=> $2::vector) + 0');

/** Runs the recommended fix as an application would, and returns the least mean recall of any tenant. */
function leastRecallWithFix(live, { settings, application }) {
  const sqlOf = (kind) => application.find((each) => each.kind === kind)?.sql.replace('$3', '10');
  return live.asApplication(async (client) => {
    for (const [name, value] of Object.entries(settings)) await client.query(`SET ${name} = ${value}`);
    const recalls = [];
    for (const tenant of Object.keys(STARVED)) {
      let hits = 0;
      for (let probe = 0; probe < 50; probe++) {
        const values = [tenant, randomVector()];
        let { rows } = await client.query(sqlOf('statement') ?? SEARCH, values);
        if (rows.length < 10 && sqlOf('fallback')) ({ rows } = await client.query(sqlOf('fallback'), values));
        expect(rows).toHaveLength(10);
        const nearest = (await client.query(EXACT, values)).rows.map(({ id }) => id);
        hits += rows.filter(({ id }) => nearest.includes(id)).length;
      }
      recalls.push(hits / 500);
    }
    return Math.min(...recalls);
  });
}

describe.skipIf(!pgBin)('an audit', () => {
  const { database } = useAuditServer();
  const auditOf = async (sql, options = {}, search = SEARCH) => {
    const live = await database(sql);
    await sendSearches(live, search);
    return { live, report: await audit({ url: live.url(), names: true, config: false, ...options }) };
  };

  test('names the starving tenants from a URL alone, says why, and proves a fix that holds by plain SQL', async () => {
    const { live, report } = await auditOf(CHUNKS);
    expect(verdicts(report)).toEqual(STARVED);
    expect(report).toMatchObject({ outcome: 'unhealthy', evidence: 'production', judgedRows: 6000 });
    expect(report.scopes[0]).toMatchObject({ rows: 120, plan: 'index', trueRows: 10, cause: 'filter' });
    expect(report.scopes[0].fill).toBeLessThan(0.5);
    expect(findingOf(report, 'starvation').message).toMatch(
      /^3 tenants get too few rows.*the filter discarded/,
    );

    const { recommendation, candidates } = report;
    expect(recommendation.proven).toBe(true);
    const winner = candidates.find(({ name }) => name === recommendation.candidate);
    expect(winner).toMatchObject({ verdict: 'pass', scopesPassed: 4 });
    const passing = candidates.filter(({ verdict }) => verdict === 'pass');
    expect(winner.work).toBeLessThanOrEqual(1.25 * Math.min(...passing.map(({ work }) => work)));
    expect(await leastRecallWithFix(live, recommendation)).toBeGreaterThanOrEqual(0.87);
  });

  test('raises nothing on a healthy database, and tries no fix', async () => {
    const { report } = await auditOf(`${CHUNKS} DO $$ BEGIN
      EXECUTE format('ALTER DATABASE %I SET hnsw.iterative_scan = relaxed_order', current_database());
      EXECUTE format('ALTER DATABASE %I SET hnsw.ef_search = 100', current_database()); END $$`);
    expect(verdicts(report)).toEqual(HEALTHY);
    expect(report).toMatchObject({
      outcome: 'healthy',
      candidates: [],
      recommendation: { candidate: 'baseline' },
    });
    expect(report.findings.filter(({ severity }) => severity === 'error')).toEqual([]);
  });

  test("keeps to the config's allow", async () => {
    const live = await database();
    const config = `{ schema: { database: { urlEnv: URL } }, allow: [setting], queries: { search: { sql: search.sql } } }`;
    const report = await inFolder({ 'advisor.yaml': config, 'search.sql': SEARCH }, (root) =>
      audit({ url: live.url(), names: true, config: `${root}/advisor.yaml` }),
    );
    expect(verdicts(report)).toEqual(STARVED);
    expect(report.candidates.flatMap(({ changes }) => changes)).not.toContain('statement');
    expect(report.recommendation.changes).toEqual(['setting']);
    expect(await leastRecallWithFix(live, report.recommendation)).toBeGreaterThanOrEqual(0.87);
  });

  test('warns of a tenant that is right only until its plan flips', async () => {
    const live = await database(`${CHUNKS} CREATE INDEX ON chunks (tenant); ANALYZE chunks`);
    const config = `{ schema: { database: { urlEnv: URL } }, bars: { planMargin: 1000 }, queries: { search: { sql: search.sql } } }`;
    const report = await inFolder({ 'advisor.yaml': config, 'search.sql': SEARCH }, (root) =>
      audit({ url: live.url(), names: true, config: `${root}/advisor.yaml` }),
    );
    expect(report.outcome).toBe('healthy');
    expect(report.scopes.filter(({ plan }) => plan === 'exact')).toHaveLength(3);
    expect(findingOf(report, 'latent-starvation')).toMatchObject({
      severity: 'warning',
      message: containing('Once Postgres switches to the index'),
    });
  });

  test.each([
    [
      'dead-rows',
      `DELETE FROM chunks WHERE tenant <> 'whale' OR id % 10 > 0; ANALYZE chunks`,
      { enable_sort: 'off' },
      'deleted rows took up',
    ],
    [
      'scan-too-short',
      `DELETE FROM chunks WHERE tenant <> 'whale'; REINDEX TABLE chunks`,
      { 'hnsw.ef_search': '4' },
      'the index scan ends after 4 rows',
    ],
    [
      'budget',
      '',
      { 'hnsw.iterative_scan': 'strict_order', 'hnsw.max_scan_tuples': '10', 'hnsw.ef_search': '20' },
      'the iterative scan reached its limit',
    ],
  ])('tells the cause %s from the others', async (cause, sql, set, words) => {
    const { report } = await auditOf(CHUNKS + sql, { set });
    expect(report.scopes[0]).toMatchObject({ verdict: 'fail', cause });
    expect(findingOf(report, 'starvation').message).toContain(words);
  });

  test('reports an INVALID index, one that nothing uses, and lists that were made for fewer rows', async () => {
    const { report } = await auditOf(`${CHUNKS}
      CREATE INDEX chunks_lists ON chunks USING ivfflat (embedding vector_l2_ops) WITH (lists = 1);
      UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'chunks_hnsw'::regclass`);
    expect(verdicts(report)).toEqual(HEALTHY);
    expect(report.indexes).toMatchObject([
      { index: 'chunks_hnsw', valid: false },
      { index: 'chunks_lists', valid: true, scans: 0 },
    ]);
    expect(findingOf(report, 'invalid-index').message).toContain('chunks_hnsw on chunks is INVALID');
    expect(findingOf(report, 'index-unused').message).toContain('chunks_lists');
    expect(findingOf(report, 'ivfflat-too-few-lists').help).toContain('lists = 6');
    expect(findingOf(report, 'operator-class-mismatch').severity).toBe('warning');
  });

  test('reports a large scope with no vector index, and runs the static rules', async () => {
    const grow = `INSERT INTO chunks (tenant, body, embedding) SELECT tenant, '', embedding FROM chunks, generate_series(1, 9)`;
    const missing = await auditOf(`${CHUNKS} DROP INDEX chunks_hnsw; ${grow}`);
    expect(missing.report.outcome).toBe('healthy');
    expect(findingOf(missing.report, 'index-missing').message).toContain('56,400 distances');

    const bySimilarity = SEARCH.replace('embedding <=> $2::vector', '1 - (embedding <=> $2::vector) DESC');
    const { report } = await auditOf(CHUNKS, {}, bySimilarity);
    expect(verdicts(report)).toEqual(HEALTHY);
    expect(findingOf(report, 'order-not-indexable').fix.statement).toContain('ORDER BY embedding <=> $2');
  });

  test('reports a tenant that has outgrown its tier', async () => {
    const own = (tenant) =>
      `CREATE INDEX ON chunks USING hnsw (embedding vector_cosine_ops) WHERE tenant = '${tenant}';`;
    const { report } = await auditOf(`${CHUNKS} DROP INDEX chunks_hnsw; ${own('acme')} ${own('globex')}`);
    expect(findingOf(report, 'tier-outgrown').message).toContain(
      'tenant = whale has 5,640 rows and no index of its own',
    );
  });

  test('masks the names of per-tenant indexes even when it finds no statement', async () => {
    const own = `CREATE INDEX chunks_acme ON chunks USING hnsw (embedding vector_cosine_ops) WHERE tenant = 'acme'`;
    const report = await audit({ url: (await database(CHUNKS + own)).url(), config: false });
    expect(report.indexes).toHaveLength(2);
    expect(JSON.stringify(report)).not.toContain('acme');
  });

  test('gives an exact search as a setting that holds even for a plan that is cached', async () => {
    const { live, report } = await auditOf(CHUNKS);
    const { candidates } = report;
    const { settings, verdict } = candidates.find(({ name }) => name === 'no-index-scan');
    expect(verdict).not.toBe('fail');
    await live.asApplication(async (client) => {
      const search = () => client.query({ name: 'search', text: SEARCH, values: ['acme', randomVector()] });
      await client.query('SET plan_cache_mode = force_generic_plan');
      expect((await search()).rowCount).toBeLessThan(10);
      for (const [name, value] of Object.entries(settings)) await client.query(`SET ${name} = ${value}`);
      expect((await search()).rowCount).toBe(10);
    });
  });

  test('masks the names of tenants, and of their indexes, unless asked not to', async () => {
    const own = `CREATE INDEX chunks_acme ON chunks USING hnsw (embedding vector_cosine_ops) WHERE tenant = 'acme'`;
    const { report } = await auditOf(CHUNKS + own, { names: false });
    expect(report.scopes).toHaveLength(4);
    expect(JSON.stringify(report)).not.toMatch(/acme|globex|initech|whale/);
  });
});
