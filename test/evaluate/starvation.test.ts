import { beforeAll, describe, expect, test } from 'vitest';
import { onFastestEngine } from '../support/engines.js';
import {
  candidateOf,
  containing,
  findingOf,
  findingsOf,
  insertRows,
  run,
  schemaSql,
  sliceOf,
} from '../support/project.js';

const TEXTBOOK = { textbook: { kind: 'adversarial', inScope: 2000, decoys: 2000 } };
const ITERATIVE = 'SET LOCAL hnsw.iterative_scan = relaxed_order;';

onFastestEngine('starvation', (engine) => {
  describe('on the textbook corpus', () => {
    let report;
    beforeAll(async () => {
      report = await run(
        { ...engine, builds: 2, jobs: 2 },
        {
          config: { corpora: TEXTBOOK, postgres: { settings: { random_page_cost: 1.1 } } },
          files: { 'schema.sql': schemaSql(384) },
          candidates: {
            'default-ef-search': 'SET LOCAL hnsw.ef_search = 40;',
            'small-budget': `${ITERATIVE} SET LOCAL hnsw.max_scan_tuples = 1; SET LOCAL hnsw.ef_search = 1;`,
            fallback: '-- advisor: fallback exact',
          },
        },
      );
    });

    test('HNSW returns 0 of 50 rows', () => {
      const { builds, plans } = sliceOf(report, 'baseline', 'crowded scope');
      expect(builds).toHaveLength(2);
      for (const { chosen } of builds) {
        expect(chosen).toMatchObject({
          probes: 4,
          rows: 0,
          trueRows: 50,
          fill: 0,
          recall: 0,
          scannedRows: 40,
        });
      }
      expect(plans).toMatchObject([
        { kind: 'chosen', vectorIndexes: ['notes_hnsw'], rows: 0, rowsRemovedByFilter: 40 },
      ]);
      expect(candidateOf(report, 'baseline')).toMatchObject({
        verdict: 'fail',
        fill: 0,
        reason: 'the filter discarded the 40 rows that the index found',
      });
      expect(findingOf(report, 'baseline', 'starvation')).toMatchObject({
        severity: 'error',
        query: 'recall',
        file: 'recall.sql',
        line: 3,
        message: containing('0 of 50 rows'),
      });
    });

    test('a healthy scope is 40 of 50, which is not full', () => {
      for (const { chosen, misses } of sliceOf(report, 'baseline', 'healthy scope').builds) {
        expect(chosen).toMatchObject({ rows: 40, trueRows: 50, fill: 0.8, leaks: 0 });
        expect(chosen.recall).toBeGreaterThan(0.8);
        expect(misses).toEqual([
          { rule: 'starvation', cause: 'the index scan ends after 40 rows, and the statement needs more' },
        ]);
      }
    });

    test('ef_search set to its default scores exactly as the baseline does', () => {
      const untimed = (name) =>
        candidateOf(report, name).slices.flatMap(({ builds }) =>
          builds.map(({ chosen, misses }) => ({ ...chosen, misses, p50Ms: 0, p95Ms: 0 })),
        );
      expect(untimed('default-ef-search')).toEqual(untimed('baseline'));
      expect(sliceOf(report, 'default-ef-search', 'healthy scope').change).toMatchObject({
        recall: 0,
        fill: 0,
        work: 0,
      });
    });

    test('a scan that stops at its limit is said to have run out of budget', () => {
      for (const { misses } of sliceOf(report, 'small-budget', 'crowded scope').builds) {
        expect(misses).toEqual([
          { rule: 'starvation', cause: containing('the iterative scan reached its limit') },
        ]);
      }
    });

    test('the exact fallback fires, fills the result and is recommended', () => {
      const { builds, change } = sliceOf(report, 'fallback', 'crowded scope');
      for (const { chosen } of builds) {
        expect(chosen).toMatchObject({
          firstPassRows: 0,
          fallbacksFired: 4,
          rows: 50,
          fill: 1,
          recall: 1,
          precision: 1,
        });
      }
      expect(change).toMatchObject({ fill: 1, recall: 1 });
      expect(report.recommendation).toMatchObject({ candidate: 'fallback', changes: ['statement'] });
      expect(candidateOf(report, 'fallback').fallbacks).toEqual([
        { query: 'recall', sql: containing('OFFSET 0') },
      ]);
    });
  });

  test('at 1,536 dimensions the planner hides it, and the baseline and ef_search = 200 still fail', async () => {
    const report = await run(engine, {
      config: { corpora: TEXTBOOK },
      files: { 'schema.sql': schemaSql(1536) },
      candidates: { wider: 'SET LOCAL hnsw.ef_search = 200;' },
    });
    for (const name of ['baseline', 'wider']) {
      const [{ chosen, forced }] = sliceOf(report, name, 'crowded scope').builds;
      expect(chosen).toMatchObject({ rows: 50, recall: 1, scannedRows: 0 });
      expect(forced).toMatchObject({ rows: 0, nearProbes: 4 });
      expect(candidateOf(report, name)).toMatchObject({
        verdict: 'fail',
        fill: 1,
        fillIfFlipped: 0,
        reason: 'the results are correct only until Postgres starts to use the vector index',
      });
      expect(findingsOf(report, name)[0].rule).toBe('latent-starvation');
    }
    expect(report.recommendation.candidate).toBeNull();
  });

  test('a 12-row scope that returns 12 rows is not called starved', async () => {
    const report = await run(engine, {
      config: { corpora: { own: { kind: 'sql', file: 'seed.sql' } } },
      query: { params: { 2: { value: 'small' } }, settings: { 'hnsw.ef_search': 50 } },
      files: {
        'seed.sql': `${insertRows(2000, "CASE WHEN g <= 12 THEN 'small' ELSE 'big' END")} CREATE INDEX ON notes (tenant);`,
      },
    });
    for (const { builds } of candidateOf(report, 'baseline').slices) {
      expect(builds[0].chosen).toMatchObject({ rows: 12, trueRows: 12, fill: 1, recall: 1 });
      expect(builds[0].forced).toMatchObject({ nearProbes: 0 });
    }
    expect(report.findings).toEqual([]);
    expect(report.recommendation).toMatchObject({ candidate: 'baseline', changes: [] });
  });

  test('rows that no scan can reach are told apart from a budget that ran out', async () => {
    // A partial index's predicate is trusted, so rows that came to meet it behind its back are in no graph.
    const predicate = (body) =>
      `CREATE OR REPLACE FUNCTION indexed(id bigint) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN ${body}; END';`;
    const report = await run(engine, {
      config: { corpora: { own: { kind: 'sql', file: 'seed.sql' } } },
      query: {
        settings: { 'hnsw.iterative_scan': 'relaxed_order', enable_sort: 'off' },
        params: { 2: { value: 'lost' } },
      },
      files: {
        'schema.sql': predicate('id > 100') + schemaSql().replace('embedding IS NOT NULL', 'indexed(id)'),
        'recall.sql':
          'SELECT id FROM notes WHERE tenant = $2 AND indexed(id) ORDER BY embedding <=> $1 LIMIT 10',
        'seed.sql': insertRows(300, "CASE WHEN g <= 100 THEN 'lost' ELSE 'other' END") + predicate('true'),
      },
    });
    expect(candidateOf(report, 'baseline').reason).toBe(
      "the matching rows are unreachable in the index's graph, where even a scan with no limit finds 0 of them",
    );
  });

  test('row-level security is a filter like any other, for the truth too', async () => {
    const policy = `
      DO $$ BEGIN CREATE ROLE notes_reader; EXCEPTION WHEN duplicate_object THEN NULL; END $$;
      GRANT SELECT ON notes TO notes_reader;
      ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
      CREATE POLICY own ON notes USING (tenant = current_setting('app.tenant'));`;
    const report = await run(engine, {
      query: { role: 'notes_reader', settings: { 'app.tenant': { scope: 'tenant' }, enable_sort: 'off' } },
      files: {
        'schema.sql': schemaSql() + policy,
        'recall.sql': 'SELECT id FROM notes WHERE embedding IS NOT NULL ORDER BY embedding <=> $1 LIMIT 10',
      },
    });
    expect(sliceOf(report, 'baseline', 'crowded scope').builds[0].chosen).toMatchObject({
      rows: 0,
      trueRows: 10,
    });
    expect(sliceOf(report, 'baseline', 'healthy scope').builds[0].chosen).toMatchObject({
      rows: 10,
      leaks: 0,
    });
  });
});
