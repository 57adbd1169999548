// Makes one short run, from lint to a rehearsed migration, on each supported version of Postgres.
// @module-tag integration
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { lint, writeReport } from '../../src/index.js';
import { startCluster } from '../../src/postgres/sandbox/cluster.js';
import { HNSW, lintOf, NEAREST } from '../support/lint.js';
import { generateIn, migratedProject } from '../support/production.js';
import { candidateOf, containing, failureOf, inFolder, run, schemaSql } from '../support/project.js';
import { suggestIn, winnerOf } from '../support/suggest.js';

const SEARCH_FUNCTION = `CREATE FUNCTION search(wanted vector, who text) RETURNS TABLE (id bigint) LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN QUERY SELECT n.id FROM notes n WHERE n.tenant = who AND n.embedding IS NOT NULL ORDER BY n.embedding <=> wanted LIMIT 20;
END $$;`;

function binOf(version) {
  const name = `ADVISOR_TEST_PG_BIN_${version}`;
  if (process.env.CI && !process.env[name]) throw new Error(`In CI, ${name} must be set. Run .ci/run.`);
  return process.env[name];
}

for (const version of [15, 16, 17, 18]) {
  describe.skipIf(!binOf(version))(`Postgres ${version}`, () => {
    let cluster, engine;
    const hasIterativeScans = version >= 17;
    beforeAll(async () => {
      cluster = await startCluster(binOf(version));
      engine = { server: `postgres://postgres@/postgres?host=${encodeURIComponent(cluster.address.host)}` };
    });
    afterAll(() => cluster.stop());

    it('measures a PL/pgSQL search, and advises only what this pgvector has', async () => {
      const report = await run(engine, {
        files: { 'schema.sql': schemaSql() + SEARCH_FUNCTION, 'recall.sql': 'SELECT * FROM search($1, $2)' },
        config: { bars: { recall: 0.5 }, postgres: { settings: { random_page_cost: 1.1 } } },
        candidates: { iterative: 'SET LOCAL hnsw.iterative_scan = strict_order;' },
      });
      expect(report.provenance.versions.postgres).toMatch(new RegExp(`^${version}\\.`));
      expect(candidateOf(report, 'baseline').verdict).toBe('fail');
      expect(candidateOf(report, 'iterative').verdict).toBe(hasIterativeScans ? 'pass' : 'invalid');
      const advice = report.findings.map(({ help }) => help).join();
      expect(advice.includes('SET LOCAL hnsw.iterative_scan')).toBe(hasIterativeScans);
      expect(advice.includes('needs pgvector 0.8')).toBe(!hasIterativeScans);
    });

    it('suggests a fix, and rehearses its migration', () =>
      inFolder(migratedProject({ config: { allow: ['setting', 'index'] } }), async (root) => {
        expect((await lint({ ...engine, config: join(root, 'advisor.yaml') })).findings).toEqual([]);
        const report = await suggestIn(root, {}, engine);
        expect(winnerOf(report)).toMatchObject({ verdict: 'pass', fill: 1 });
        expect(report.search.steps.some(({ name }) => /relaxed|strict/.test(name))).toBe(hasIterativeScans);
        await writeReport(report, join(root, 'reports', report.id));
        expect(await generateIn(root, { store: true, dryRun: true }, engine)).toMatchObject({
          outcome: 'dry-run',
          rehearsal: { verdict: 'pass' },
        });
      }));

    it('knows whether a restated IS NOT NULL is dropped', async () => {
      const { findings } = await lintOf(engine, {
        migrations: ['ALTER TABLE notes ALTER embedding SET NOT NULL', `${HNSW} WHERE embedding IS NOT NULL`],
        sql: NEAREST.replace('ORDER', 'WHERE embedding IS NOT NULL ORDER'),
      });
      const errors = findings.filter(({ severity }) => severity === 'error').map(({ rule }) => rule);
      expect(errors).toEqual(version >= 17 ? ['predicate-not-restated'] : []);
    });

    it('knows whether a second sort key loses the index', async () => {
      const { findings } = await lintOf(engine, { sql: NEAREST.replace('BY d', 'BY d, id') });
      expect(findings).toMatchObject(
        version >= 17 ? [] : [{ message: containing('the sort has a second key') }],
      );
    });

    it('offers a fix for a LIMIT above 1,000 only where there is one', async () => {
      const { findings } = await lintOf(engine, { sql: NEAREST.replace('10', '2000') });
      const { fix, help } = findings.find(({ rule }) => rule === 'limit-exceeds-ef-search');
      expect(fix !== undefined).toBe(hasIterativeScans);
      expect(help).toContain(hasIterativeScans ? 'hnsw.iterative_scan' : 'upgrade to pgvector 0.8');
    });
  });
}

it.skipIf(!binOf(14))('Postgres 14 is refused', async () => {
  expect(await failureOf(lintOf({ pgBin: binOf(14) }))).toMatchObject({
    message: expect.stringMatching(/Postgres 14\.\d+, and advisor needs 15 or later/),
    help: containing('--pg-bin'),
  });
});
