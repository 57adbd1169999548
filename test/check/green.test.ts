// Changes that must pass, in every run.
// @module-tag integration
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { evaluate } from '../../src/index.js';
import {
  checkChange,
  COLUMN,
  CONCURRENT,
  concurrently,
  findingFor,
  inConfig,
  inStatement,
  migration,
  ONE_GRAPH,
  OWN_GRAPHS,
  project,
  summaryOf,
} from '../support/git.js';
import { FIRST } from '../support/production.js';
import { containing, inFolder, insertRows, RECALL } from '../support/project.js';
import { anyEngine } from '../support/schema.js';

const withFallback = (rest) => project({ ...rest, query: { fallback: 'exact' } });
const REALISTIC = { corpora: { typical: { kind: 'realistic', rows: 500, scopes: 4 } } };

async function passing(...args) {
  const report = await checkChange(...args);
  expect(summaryOf(report)).toEqual([]);
  expect(report.outcome).toBe('pass');
  return report;
}

describe('check is green for', () => {
  it('an unrelated column, and starvation that the fallback handles is no fault', async () => {
    const report = await passing(withFallback(), COLUMN);
    expect(report.findings).toEqual([]);
    expect(report.slices.map(({ base, head }) => [base.fill, head.fill])).toEqual([
      [1, 1],
      [1, 1],
    ]);
  });

  it('a harmless btree, whose new plan is a warning that names it', async () => {
    const files = project({ query: { settings: { enable_seqscan: 'off', enable_indexscan: 'off' } } });
    const report = await passing(
      files,
      concurrently('CREATE INDEX CONCURRENTLY notes_tenant ON notes (tenant)'),
    );
    expect(report.findings).toMatchObject([
      {
        rule: 'plan-changed',
        severity: 'warning',
        file: CONCURRENT,
        line: 3,
        message: containing('notes_tenant is new'),
      },
    ]);
  });

  it('a harmless btree beside a graph', async () => {
    await passing(
      withFallback({ config: REALISTIC }),
      concurrently('CREATE INDEX CONCURRENTLY ON notes (tenant, kind)'),
    );
  });

  it('an existing fault left alone, which is listed', async () => {
    const report = await passing(project(), {
      ...COLUMN,
      ...inStatement('id, content', 'id, kind, content'),
    });
    expect(report.findings).toMatchObject([{ rule: 'starvation', severity: 'note', existing: true }]);
  });

  it('a statement that had lost its index already', async () => {
    const files = project({
      files: { 'recall.sql': 'SELECT id FROM notes WHERE tenant = $2 ORDER BY embedding <=> $1 LIMIT 20' },
    });
    const report = await passing(files, COLUMN);
    expect(report.findings).toMatchObject([{ rule: 'predicate-not-restated', existing: true }]);
  });

  it('the same graph, to the last digit, where only the statement differs', async () => {
    const report = await passing(
      project({ config: REALISTIC }),
      inStatement('SELECT', '-- A comment.\nSELECT'),
    );
    expect(report.slices.length).toBeGreaterThan(1);
    for (const { base, head, builds } of report.slices) {
      expect([head.fill, head.recall, builds]).toEqual([base.fill, base.recall, 1]);
    }
  });

  it('a new filter in an exact search, on the same rows and probes', async () => {
    const edits = { ...COLUMN, ...inStatement('$2', '$2 AND NOT pinned') };
    const exact = { settings: { enable_indexscan: 'off' } };
    const report = await passing(project({ config: REALISTIC, query: exact }), edits);
    expect(report.caveats).toEqual([]);
    expect(report.slices.map(({ standing }) => standing)).toEqual(report.slices.map(() => 'held'));
  });

  it('a renamed index, table, scope column and query', async () => {
    const edits = {
      ...migration(
        'ALTER INDEX notes_hnsw RENAME TO graph; ALTER TABLE notes RENAME tenant TO owner; ALTER TABLE notes RENAME TO memos;',
      ),
      'search.sql': RECALL.replace('50', '20').replace('notes', 'memos').replace('tenant', 'owner'),
      ...inConfig((config, query) => (config.queries = { search: { ...query, sql: 'search.sql' } })),
    };
    const report = await passing(project(), edits);
    expect(report.findings).toMatchObject([{ rule: 'starvation', query: 'search', existing: true }]);
  });

  it('per-scope indexes with an exact remainder', async () => {
    const files = project({
      schema: `${OWN_GRAPHS}CREATE INDEX notes_all ON notes USING hnsw (embedding vector_cosine_ops);`,
      config: REALISTIC,
    });
    await passing(files, migration('DROP INDEX notes_all;'));
  });

  it('an unrelated column beside IVFFlat lists that are drawn at random, anew for each build', async () => {
    const schema = ONE_GRAPH.replace(
      /USING hnsw.*/,
      'USING ivfflat (embedding vector_cosine_ops) WITH (lists = 20);',
    );
    const files = project({ schema, config: REALISTIC });
    await passing(files, COLUMN);
    const { candidates } = await inFolder(files, (root) =>
      evaluate({ ...anyEngine, config: join(root, 'advisor.yaml'), builds: 3 }),
    );
    const scores = [0, 1, 2].map((build) =>
      candidates[0].slices.map(({ builds }) => builds[build].chosen.scannedRows).join(),
    );
    expect(new Set(scores).size).toBeGreaterThan(1);
  });

  it('a wider varchar, which builds nothing, and a concurrent REINDEX', async () => {
    const schema = `${ONE_GRAPH.replace('kind text', 'kind varchar(20)')}CREATE INDEX ON notes (kind);`;
    const edits = concurrently(
      'ALTER TABLE notes ALTER kind TYPE varchar(40)',
      'REINDEX INDEX CONCURRENTLY notes_hnsw',
    );
    expect((await passing(withFallback({ schema }), edits)).findings).toEqual([]);
  });

  it('a tenant filter that can now be switched off', async () => {
    await passing(withFallback(), inStatement('tenant = $2', '($2::text IS NULL OR tenant = $2)'));
  });

  it('a flip of plans that only a cost estimate brings about, which is a warning', async () => {
    const schema = `${ONE_GRAPH}CREATE FUNCTION visible(text) RETURNS boolean LANGUAGE plpgsql STABLE COST 1 AS 'BEGIN RETURN true; END';`;
    const files = project({
      schema,
      query: { settings: {} },
      files: { 'recall.sql': RECALL.replace('50', '20').replace('$2', '$2 AND visible(content)') },
    });
    const report = await passing(files, migration('ALTER FUNCTION visible COST 100000;'));
    expect(report.slices[0]).toMatchObject({ base: { fill: 1, fillIfFlipped: 0 }, head: { fill: 0 } });
    expect(findingFor(report, 'starvation')).toMatchObject({
      severity: 'warning',
      message: containing('the base had the same fault'),
    });
    expect(findingFor(report, 'plan-changed').message).toContain('notes_hnsw is now used');
  });

  it('a search that is made exact on purpose', async () => {
    const report = await passing(project(), inStatement('embedding <=> $1', '(embedding <=> $1) + 0'));
    expect(summaryOf(report, 'warning')).toEqual(['plan-changed recall.sql:4']);
  });

  it('a first vector index, which costs some recall', async () => {
    const table = ONE_GRAPH.replace(/CREATE INDEX.*/, '');
    const files = project({
      schema: table,
      config: {
        corpora: { one: { kind: 'realistic', rows: 1000, scopes: 1 } },
        bars: { recall: 0.05, fill: 0.05 },
      },
      query: { settings: { enable_sort: 'off', 'hnsw.ef_search': 10 } },
      files: { 'recall.sql': 'SELECT id FROM notes ORDER BY embedding <=> $1 LIMIT 10' },
    });
    const sql =
      'CREATE INDEX CONCURRENTLY ON notes USING hnsw (embedding vector_cosine_ops) WITH (m = 3, ef_construction = 6)';
    await passing(files, concurrently(sql));
  });

  it('a wider embedding, whose rows cannot be the same', async () => {
    const exact = { settings: { enable_indexscan: 'off' } };
    const report = await passing(project({ config: REALISTIC, query: exact }), {
      [FIRST]: (text) => text.replace('(32)', '(48)'),
    });
    expect(report.caveats).toEqual([containing('only a drop of 10 percentage points or more counts')]);
  });

  it('a seed script that fills a new column', async () => {
    const seed = insertRows(300, "'tenant-' || g % 3");
    const files = project({
      config: { corpora: { own: { kind: 'sql', file: 'seed.sql' } } },
      query: { settings: { enable_indexscan: 'off' } },
      files: { 'seed.sql': seed },
    });
    const report = await passing(files, {
      ...COLUMN,
      'seed.sql': `${seed}\nUPDATE notes SET pinned = true WHERE false;`,
    });
    expect(report.caveats).toEqual([
      containing('the base was measured on the rows that its own config describes'),
    ]);
    expect(report.slices[0]).toMatchObject({ standing: 'held', base: { recall: 1 } });
  });
});

describe('check calls out', () => {
  it('a rewrite of the table, which rebuilds its graph', async () => {
    const report = await passing(
      withFallback(),
      migration('ALTER TABLE notes ADD luck float8 DEFAULT random();'),
    );
    expect(report.findings).toMatchObject([
      { rule: 'blocking-index-build', message: containing('rewrites notes') },
    ]);
  });

  it('a note of the base that has become a warning', async () => {
    const report = await passing(
      project({ schema: OWN_GRAPHS }),
      inConfig((_, query) => (query.prepared = true)),
    );
    expect(findingFor(report, 'predicate-needs-custom-plan')).toMatchObject({
      severity: 'warning',
      file: 'advisor.yaml',
    });
  });

  it('a new waiver, which does let the fault through', async () => {
    const waive = [{ rule: 'starvation', query: 'recall', reason: 'Short results are fine here.' }];
    const edits = inConfig((config, query) => {
      delete query.fallback;
      config.waive = waive;
    });
    const report = await passing(withFallback(), edits);
    expect(findingFor(report, 'waiver-added')).toMatchObject({
      severity: 'warning',
      message: containing('are fine here'),
    });
    expect(findingFor(report, 'starvation')).toMatchObject({ severity: 'note', waived: waive[0].reason });
  });

  it('loosened bars, a smaller corpus and a statement that is no longer checked, but not stricter ones', async () => {
    const queries = { recall: { sql: 'recall.sql', fallback: 'exact' }, other: { sql: 'recall.sql' } };
    const files = project({ config: { queries, bars: { recall: 0.5, p95Ms: 5000 } } });
    const edits = inConfig((config) => {
      config.bars = { recall: 0.4, fill: 1 };
      config.corpora.tiny.decoys = 100;
      delete config.queries.other;
    });
    const { findings } = await passing(files, edits);
    expect(findings.map(({ rule, message }) => `${rule}: ${message.split(/[.,] /)[0]}`)).toEqual([
      'bar-loosened: bars.recall goes from 0.5 to 0.4',
      'bar-loosened: bars.p95Ms goes from 5000 to none',
      'coverage-reduced: The statement other is taken out of the config',
      'coverage-reduced: The set of test rows named tiny is made smaller or replaced',
    ]);
  });

  it('a merged migration that is renamed, which is still no new one', async () => {
    const [old, now] = ['migrations/1700000000001_kind.sql', 'migrations/1700000000002_kind.sql'];
    const sql = '-- Up Migration\nCREATE INDEX ON notes (kind);';
    const report = await passing(withFallback({ files: { [old]: sql } }), { [old]: null, [now]: sql });
    expect(report.findings).toMatchObject([
      { rule: 'migration-edited', file: now, message: containing('renames it') },
    ]);
  });
});
