import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { evaluate } from '../../src/index.js';
import { advisor, flagsFor, interruptAt } from '../support/cli.js';
import { onFastestEngine } from '../support/engines.js';
import { candidateOf, inFolder, projectFiles, RECALL, schemaSql } from '../support/project.js';
import { connect } from '../support/schema.js';

const candidates = {
  fallback: '-- advisor: fallback exact',
  broken: 'DROP INDEX nope;',
  unrestated: `-- advisor: replaces recall\n${RECALL.replace(' AND embedding IS NOT NULL', '')};`,
  'own-column': `ALTER TABLE notes ADD half halfvec(32) GENERATED ALWAYS AS (embedding::halfvec(32)) STORED;
    CREATE INDEX ON notes USING hnsw (half halfvec_cosine_ops);
    -- advisor: replaces recall
    SELECT id, content FROM (SELECT * FROM notes WHERE embedding IS NOT NULL ORDER BY half <=> $1::vector::halfvec(32) LIMIT 50) n WHERE tenant = $2;`,
};
const figuresOf = ({ candidates, findings, recommendation, corpora, caveats }) => ({
  candidates,
  findings,
  recommendation,
  corpora,
  caveats,
});

/** Runs `work` with a cache of its own, and a way to evaluate the project. */
function withCache(engine, project, work) {
  return inFolder(projectFiles(project), (root) => {
    vi.stubEnv('ADVISOR_CACHE_DIR', join(root, 'cache'));
    return work(
      (more) => evaluate({ ...engine, config: join(root, 'advisor.yaml'), builds: 2, jobs: 1, ...more }),
      root,
    );
  });
}

afterEach(() => vi.unstubAllEnvs());

onFastestEngine('--resume', (engine) => {
  test('after Ctrl-C, makes only the builds that were not finished', () =>
    inFolder(projectFiles({ candidates: { fallback: candidates.fallback } }), async (cwd) => {
      const args = ['evaluate', '--jobs', '1', '--format', 'json', ...flagsFor(engine)];
      const first = await advisor([...args, '--builds', '9'], {
        cwd,
        onProgress: interruptAt('build 2 of 9'),
      });
      expect(first.status).toBe(130);

      const { status, stdout, stderr } = await advisor([...args, '--builds', '3', '--resume', '--verbose'], {
        cwd,
      });
      const report = JSON.parse(stdout);
      expect(status).toBe(0);
      expect(report.provenance.resumed).toBeGreaterThan(0);
      expect(stderr).not.toContain('build 1 of 3');
      expect(candidateOf(report, 'fallback').slices[0].builds.map(({ build }) => build)).toEqual([1, 2, 3]);
    }));
});

onFastestEngine('saved builds', (engine) => {
  test('give the very report that they gave when they were made', () =>
    withCache(engine, { candidates }, async (run) => {
      const [fresh, resumed] = [await run(), await run()];
      expect(fresh.findings.map(({ rule }) => rule)).toEqual(
        expect.arrayContaining(['invalid-candidate', 'predicate-not-restated', 'filter-after-limit']),
      );
      expect([fresh, resumed].map(({ provenance }) => provenance.resumed)).toEqual([0, 2]);
      expect(figuresOf(resumed)).toEqual(figuresOf(fresh));
    }));

  test('leave only an edited candidate to be measured, and are marked as reused', () =>
    withCache(engine, { candidates }, async (run, root) => {
      const fresh = await run();
      writeFileSync(join(root, 'candidates/fallback.sql'), 'SET LOCAL hnsw.ef_search = 41;');
      const steps = [];
      const edited = await run({ onProgress: (step) => steps.push(step) });
      // A candidate that cannot be applied is always tried again.
      expect(new Set(steps.flatMap((step) => /measuring (.*)/.exec(step)?.[1] ?? []))).toEqual(
        new Set(['broken', 'fallback']),
      );
      expect([fresh, edited].map((report) => candidateOf(report, 'fallback').verdict)).toEqual([
        'pass',
        'fail',
      ]);
      expect(candidateOf(edited, 'own-column')).toEqual(candidateOf(fresh, 'own-column'));
      expect(fresh.provenance.cached).toEqual([]);
      expect(edited.provenance.cached).toEqual(['baseline', 'own-column', 'unrestated']);
    }));

  test('that are a day old are taken only with --resume', () =>
    withCache(engine, {}, async (run) => {
      await run({ builds: 1 });
      const now = Date.now;
      const clock = vi.spyOn(Date, 'now').mockImplementation(() => now() + 86_400_000);
      const resumed = async (more) => (await run({ builds: 1, ...more })).provenance.resumed;
      try {
        expect([await resumed({ resume: true }), await resumed()]).toEqual([1, 0]);
      } finally {
        clock.mockRestore();
      }
    }));

  test('that judge latency are taken only with --resume', () =>
    withCache(engine, { config: { bars: { p95Ms: 10_000 } } }, async (run) => {
      const resumed = async (more) => (await run({ builds: 1, ...more })).provenance.resumed;
      expect([await resumed(), await resumed(), await resumed({ resume: true })]).toEqual([0, 0, 1]);
    }));

  test('are taken only for the same inputs, and not with --no-cache', () =>
    withCache(engine, {}, async (run, root) => {
      const resumed = async (more) => (await run({ builds: 1, resume: true, ...more })).provenance.resumed;
      await run({ builds: 1 });
      expect(await resumed()).toBe(1);
      expect(await resumed({ cache: false })).toBe(0);
      expect(await resumed({ seed: 2 })).toBe(0);
      expect(await resumed({ profile: 'smoke' })).toBe(0);
      writeFileSync(join(root, 'recall.sql'), RECALL.replace('50', '20'));
      expect(await resumed()).toBe(0);
      writeFileSync(join(root, 'schema.sql'), schemaSql(16));
      expect(await resumed()).toBe(0);
    }));

  test.each([
    ["an index's options", 'ALTER INDEX notes_hnsw SET (m = 4)'],
    ['row-level security', 'ALTER TABLE notes ENABLE ROW LEVEL SECURITY'],
    ['a policy', 'CREATE POLICY every ON notes USING (true)'],
    ['a statistics target', 'ALTER TABLE notes ALTER tenant SET STATISTICS 1'],
    ['rows', `INSERT INTO notes (tenant, content) VALUES ('a', 'b')`],
  ])('are not taken when the same files make a schema that differs in %s', (_, sql) => {
    const files = {
      'migrations/1_a.sql': schemaSql(),
      'migrations/2_b.cjs': 'exports.up = (pgm) => pgm.sql(process.env.MORE_SQL);',
    };
    return withCache(engine, { config: { schema: { migrations: 'migrations' } }, files }, async (run) => {
      const resumed = async () => (await run({ builds: 1, resume: true })).provenance.resumed;
      vi.stubEnv('MORE_SQL', 'SELECT');
      expect([await resumed(), await resumed()]).toEqual([0, 1]);
      vi.stubEnv('MORE_SQL', sql);
      expect(await resumed()).toBe(0);
    });
  });

  test.skipIf(!engine.server)("are taken although another project's role has changed on the server", () =>
    withCache(engine, {}, async (run) => {
      await run({ builds: 1 });
      const admin = await connect(engine.server);
      try {
        await admin.query('CREATE ROLE neighbour; ALTER ROLE neighbour SET hnsw.ef_search = 7');
        expect((await run({ builds: 1, resume: true })).provenance.resumed).toBe(1);
      } finally {
        await admin.query('DROP ROLE neighbour').finally(() => admin.end());
      }
    }),
  );

  test('that are damaged are made again', () =>
    withCache(engine, {}, async (run, root) => {
      await run();
      const folder = join(root, 'cache', 'builds');
      writeFileSync(join(folder, readdirSync(folder)[0]), 'not gzip');
      expect((await run({ resume: true })).provenance.resumed).toBe(1);
    }));

  test('do not hold a full disk against a candidate', () =>
    withCache(engine, { candidates: { big: `DO $$ BEGIN RAISE disk_full; END $$;` } }, async (run) => {
      expect(candidateOf(await run({ builds: 1 }), 'big').verdict).toBe('invalid');
      expect((await run({ builds: 1 })).provenance.cached).toEqual(['baseline']);
    }));

  test('do not hold a timeout against a candidate', () =>
    withCache(engine, { candidates: { slow: 'DO $$ BEGIN PERFORM pg_sleep(4); END $$;' } }, async (run) => {
      expect(candidateOf(await run({ builds: 1, timeoutSeconds: 3 }), 'slow').verdict).toBe('invalid');
      expect(candidateOf(await run({ builds: 1, resume: true }), 'slow').verdict).toBe('fail');
    }));
});

onFastestEngine('a cached build that was timed alone', (engine) => {
  test('gives the latency, when later builds run side by side', () =>
    withCache(engine, {}, async (evaluateWith) => {
      await evaluateWith({ builds: 1 });
      const [{ builds, p95Ms }] = candidateOf(await evaluateWith({ builds: 3, jobs: 2 }), 'baseline').slices;
      expect(builds.map(({ timed }) => timed)).toEqual([true, false, false]);
      expect(p95Ms).toBe(builds[0].chosen.p95Ms);
    }));
});
