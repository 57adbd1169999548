// Tests a server whose configuration changes pgvector's defaults.
// @module-tag integration
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startCluster } from '../../src/postgres/sandbox/cluster.js';
import { pgBin } from '../support/engines.js';
import { lintOf, NEAREST } from '../support/lint.js';
import { candidateOf, containing, findingsOf, inFolder, run } from '../support/project.js';
import { connect } from '../support/schema.js';
import { starving, suggestIn } from '../support/suggest.js';

describe.skipIf(!pgBin)("the server's defaults", () => {
  let cluster, engine;
  beforeAll(async () => {
    cluster = await startCluster(pgBin);
    engine = { server: `postgres://postgres@/postgres?host=${encodeURIComponent(cluster.address.host)}` };
  });
  afterAll(() => cluster.stop());

  async function configure(settings) {
    const admin = await connect(cluster.address);
    await admin.query("LOAD 'vector'");
    await admin.query('ALTER SYSTEM RESET ALL');
    for (const [name, value] of Object.entries(settings)) {
      await admin.query(`ALTER SYSTEM SET ${name} = ${value}`);
    }
    await admin.query('SELECT pg_reload_conf()');
    for (const [name, value] of Object.entries(settings)) {
      await expect
        .poll(async () => (await admin.query(`SHOW ${name}`)).rows[0][name], { timeout: 30_000 })
        .toBe(value);
    }
    await admin.end();
  }
  const findingsFor = async (limit) =>
    (await lintOf(engine, { sql: NEAREST.replace('LIMIT 10', limit) })).findings;

  it.each([
    [{ 'hnsw.iterative_scan': 'strict_order' }, 'LIMIT 100', []],
    [{ 'hnsw.iterative_scan': 'strict_order' }, '', []],
    [{ 'hnsw.iterative_scan': 'relaxed_order' }, 'LIMIT 10', [{ rule: 'relaxed-order-unsorted' }]],
    [{ 'hnsw.ef_search': '200' }, 'LIMIT 100', []],
    [
      { 'hnsw.ef_search': '5' },
      'LIMIT 10',
      [{ message: containing('hnsw.ef_search ends the scan after 5') }],
    ],
    [
      { 'hnsw.iterative_scan': 'strict_order', 'hnsw.max_scan_tuples': '50' },
      'LIMIT 100',
      [{ message: containing('hnsw.max_scan_tuples ends the scan after 50') }],
    ],
  ])('%j decide what lint says of "%s"', async (settings, limit, expected) => {
    await configure(settings);
    expect(await findingsFor(limit)).toMatchObject(expected);
  });

  it('let a LIMIT above ef_search pass where the scan iterates', async () => {
    await configure({ 'hnsw.iterative_scan': 'strict_order' });
    const report = await run(engine, {
      files: {
        'recall.sql': 'SELECT id FROM notes WHERE embedding IS NOT NULL ORDER BY embedding <=> $1 LIMIT 100',
      },
      config: {
        bars: { recall: 0.5, fill: 0.8 },
        corpora: { typical: { kind: 'realistic', rows: 600, scopes: 2 } },
      },
    });
    expect(findingsOf(report, 'baseline').map(({ rule }) => rule)).not.toContain('limit-exceeds-ef-search');
    expect(candidateOf(report, 'baseline').verdict).toBe('pass');
  });

  it('are what a suggestion starts from', async () => {
    await configure({
      'hnsw.iterative_scan': 'strict_order',
      'hnsw.max_scan_tuples': '10',
      'hnsw.ef_search': '20',
    });
    const report = await inFolder(starving({ config: { allow: ['setting'] } }), (root) =>
      suggestIn(root, {}, engine),
    );
    // 40 is pgvector's built-in default, so advisor would leave it unset if it ignored the server's configuration.
    expect(report.search.steps.map(({ name }) => name)).toContain('strict-scan-ef-40');
  });
});
