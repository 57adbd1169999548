// @module-tag integration
import { describe, expect, test } from 'vitest';
import { range } from '../../src/core/collections.js';
import { Random } from '../../src/corpus/random.js';
import { formatReport } from '../../src/index.js';
import { sampleOf, useLive, VECTOR } from '../sampling/live.js';
import { pgBin } from '../support/engines.js';
import { checkChange, inConfig, project, summaryOf } from '../support/git.js';
import { evaluateIn, generateIn, migratedProject, PER_SCOPE } from '../support/production.js';
import {
  candidateOf,
  containing,
  failureOf,
  findingOf,
  inFolder,
  run,
  schemaSql,
} from '../support/project.js';
import { anyEngine } from '../support/schema.js';
import { realistic, suggestFor, winnerOf, withRows } from '../support/suggest.js';

const BY_TENANT =
  'SELECT id FROM notes WHERE tenant = $2 AND embedding IS NOT NULL ORDER BY embedding <=> $1 LIMIT 10';
const UNFILTERED = BY_TENANT.replace('tenant = $2 AND ', '');
const RELAXED = 'SET LOCAL hnsw.iterative_scan = relaxed_order;';
const EXACT = 'CREATE INDEX ON notes (tenant); DROP INDEX notes_hnsw;';
const ON_INDEX = { settings: { enable_sort: 'off' } };

describe('generated rows', () => {
  test('are judged at 100,000 rows, where a baseline stands if only its recall is in doubt', async () => {
    const report = await run(anyEngine, {
      config: { corpora: realistic(1500, 1), productionRows: undefined },
      files: { 'schema.sql': schemaSql(128), 'recall.sql': UNFILTERED },
    });
    expect(report).toMatchObject({ evidence: 'generated', judgedRows: 100_000 });
    expect(report.recommendation).toMatchObject({
      candidate: 'baseline',
      proven: false,
      toSettle: containing('your own rows'),
    });
    expect(candidateOf(report, 'baseline')).toMatchObject({
      verdict: 'unproven',
      atSize: { fill: { low: 1 } },
    });
    expect(report.findings).toEqual([]);
    expect(formatReport(report, 'text')).toContain('Recommended, but unproven: no change');
  });

  test('give a proven fix, and name the cheaper one that they cannot prove', async () => {
    const report = await run(anyEngine, {
      config: { corpora: realistic(1000, 4), productionRows: 100_000_000 },
      files: { 'recall.sql': BY_TENANT },
      candidates: { exact: EXACT, tiered: `${PER_SCOPE} SET LOCAL hnsw.ef_search = 100;` },
    });
    expect(report.recommendation).toMatchObject({ candidate: 'exact', proven: true, cheaper: 'tiered' });
    expect(candidateOf(report, 'exact').atSize).toMatchObject({ recall: { low: 1 }, holdsUpTo: null });
  });
});

test('a plan that flips only in the larger table fails there, and its headline shows the worst slice', async () => {
  const sizes = [3000, ...Array(10).fill(30)];
  const files = { 'schema.sql': `${schemaSql()} CREATE INDEX ON notes (tenant);`, 'recall.sql': BY_TENANT };
  const at = (productionRows) =>
    run(anyEngine, withRows(sizes, { config: { productionRows, bars: { recall: 0.5 } }, files }));
  const [today, later] = [await at(undefined), await at(1_000_000)];
  expect(today).toMatchObject({ evidence: 'file', judgedRows: 3300, recommendation: { proven: true } });
  const { fillIfFlipped, slices, atSize } = candidateOf(today, 'baseline');
  expect(fillIfFlipped).toBe(Math.min(...slices.map(({ builds }) => builds[0].forced?.fill ?? 1)));
  expect(fillIfFlipped).toBeLessThan(0.2);
  expect(atSize.holdsUpTo).toBeLessThan(1_000_000);
  expect(findingOf(later, 'baseline', 'latent-starvation').message).toContain('At 1,000,000 rows');
});

test('min-rows counts the rows that a scope has in production, also in the rehearsal', () => {
  const { config, files } = withRows([600, 90, 2], { config: { productionRows: 69_200 } });
  const candidates = {
    tiered: `${PER_SCOPE.replace('min-rows=100', 'min-rows=5000')} SET LOCAL hnsw.ef_search = 20;`,
  };
  return inFolder(
    migratedProject({ config: { ...config, bars: { recall: 0.9 } }, files, candidates }),
    async (root) => {
      const report = await evaluateIn(root);
      const { indexes, verdict } = candidateOf(report, 'tiered');
      expect(indexes.map(({ predicate }) => /'(t\d)'/.exec(predicate)?.[1]).filter(Boolean)).toEqual([
        't0',
        't1',
      ]);
      expect([verdict, report.recommendation.candidate]).toEqual(['unproven', 'tiered']);

      const { proven, rehearsal, migration, notes } = await generateIn(root, { dryRun: true });
      expect([proven, rehearsal.verdict, notes[0]]).toEqual([false, 'unproven', containing('UNPROVEN: ')]);
      expect(migration[0].text).toMatch(
        /^\W*UNPROVEN: it meets every bar on what was measured, but at 69,200 rows/,
      );
    },
  );
});

test('under inner product, queries that are unlike the rows lower the low end', async () => {
  // The rows share a direction and differ in length, so the few longest are the answer to any query that is like a row.
  const random = new Random(1, 'lengths');
  const rows = range(3000).map(() => {
    const length = Math.exp(random.normals(1)[0] / 2);
    return `a,"[${[...random.normals(32)].map((each) => (length * (3 + each)).toFixed(3)).join()}]"`;
  });
  const files = {
    'schema.sql': schemaSql().replace('cosine', 'ip'),
    'recall.sql': UNFILTERED.replace('<=>', '<#>'),
    'rows.csv': `tenant,embedding\n${rows.join('\n')}`,
  };
  const report = await run(anyEngine, {
    config: { corpora: { own: { kind: 'file', path: 'rows.csv' } } },
    files,
    query: ON_INDEX,
  });
  const { verdict, recall, atSize } = candidateOf(report, 'baseline');
  expect(recall).toBeGreaterThan(0.95);
  expect([verdict, atSize.recall.low < 0.85]).toEqual(['unproven', true]);
  expect(report.recommendation).toMatchObject({
    candidate: 'baseline',
    toSettle: expect.stringContaining('real queries'),
  });
});

describe('a search that is full in a small table only', () => {
  const verdictsOf = async (sizes, { files, query }) => {
    const verdictAt = async (productionRows) => {
      const rows = withRows(sizes, { config: { productionRows, bars: { recall: 0.5 } }, files });
      return candidateOf(await run(anyEngine, { ...rows, query: { ...ON_INDEX, ...query } }), 'baseline')
        .verdict;
    };
    return [await verdictAt(undefined), await verdictAt(4000)];
  };

  test('because few rows are inside its similarity floor', async () => {
    const sql = BY_TENANT.replace(' ORDER BY', ' AND embedding <=> $1 < 0.25 ORDER BY');
    const [today, later] = await verdictsOf(Array(10).fill(20), { files: { 'recall.sql': sql } });
    expect([today, later === 'pass']).toEqual(['pass', false]);
  });

  test('because the shortlist of its fallback holds the whole table', async () => {
    const fallback = `SELECT id FROM (SELECT * FROM notes WHERE embedding IS NOT NULL ORDER BY (embedding <=> $1) + 0 LIMIT 200) AS nearest
      WHERE tenant = $2 ORDER BY embedding <=> $1 LIMIT 10`;
    const files = { 'recall.sql': BY_TENANT, 'fallback.sql': fallback };
    const [today, later] = await verdictsOf(Array(20).fill(10), {
      files,
      query: { fallback: 'fallback.sql' },
    });
    expect([today, later === 'pass']).toEqual(['pass', false]);
  });
});

test('check warns of a scan budget that is enough today, and not in production', async () => {
  const { config, files } = withRows([1500, 30], {
    config: { productionRows: 15_000, bars: { recall: 0.5 } },
  });
  const settings = { enable_sort: 'off', 'hnsw.iterative_scan': 'relaxed_order' };
  const lower = inConfig((_, query) => (query.settings['hnsw.max_scan_tuples'] = 1600));
  const report = await checkChange(project({ config, files, query: { settings } }), lower);
  expect(report).toMatchObject({ outcome: 'pass', evidence: 'file', judgedRows: 15_000 });
  expect(summaryOf(report, 'warning')).toEqual([containing('unproven advisor.yaml')]);
});

describe("production's pgvector", () => {
  const old = { postgres: { pgvector: '0.7.4', version: 16 } };

  test('rules out what it lacks, and an upgrade is named if that would win', async () => {
    const report = await run(anyEngine, {
      config: { ...old, bars: { recall: 0.5 } },
      query: ON_INDEX,
      candidates: { iterative: RELAXED },
    });
    expect(candidateOf(report, 'iterative')).toMatchObject({
      verdict: 'ineligible',
      reason: 'hnsw.iterative_scan needs pgvector 0.8, and production has 0.7.4',
    });
    expect(report.recommendation).toMatchObject({
      candidate: null,
      upgrade: { candidate: 'iterative', pgvector: '0.8' },
    });
    expect(findingOf(report, 'baseline', 'starvation').help).not.toContain('SET LOCAL');
    expect(report.caveats).toContainEqual(containing('Production has Postgres 16 and the sandbox'));
  });

  test('is all that suggest recommends', async () => {
    const report = await suggestFor({ config: { ...old, allow: ['setting', 'statement'] } });
    expect(winnerOf(report).sql).not.toContain('iterative_scan');
    const iterating = report.candidates.filter(({ sql }) => sql?.includes('iterative_scan'));
    expect(iterating.map(({ verdict }) => verdict)).toEqual(['ineligible']);
  });

  test('must have the settings that the application makes', async () => {
    const query = { settings: { 'hnsw.iterative_scan': 'strict_order' } };
    const { message } = await failureOf(run(anyEngine, { config: old, query }));
    expect(message).toBe('hnsw.iterative_scan needs pgvector 0.8, and production has 0.7.4');
  });
});

describe.skipIf(!pgBin)('a sample of a live database', () => {
  const live = useLive();

  test('fails for the tenants that starve there, though it sorts them exactly itself', async () => {
    const schema = `${schemaSql(8)} CREATE INDEX ON notes (tenant);`;
    const [table, indexes] = schema
      .replace('CREATE EXTENSION vector;', '')
      .split(/(?=CREATE INDEX notes_hnsw)/);
    const { client } = await live(`${table} INSERT INTO notes (tenant, content, embedding)
      SELECT CASE WHEN g % 40 < 5 THEN 't' || g % 40 ELSE 'whale' END, repeat('x', 200), ${VECTOR} FROM generate_series(1, 20000) g;
      ${indexes}`);
    const starving = [];
    for (const tenant of range(5).map((number) => `t${number}`)) {
      const { rowCount } = await client.query(BY_TENANT, ['[1,2,3,4,5,6,7,8]', tenant]);
      if (rowCount < 10) starving.push(`tenant = ${tenant}`);
    }
    expect(starving).toHaveLength(5);

    const report = await run(
      { ...anyEngine, names: true },
      {
        config: { corpora: sampleOf({ rows: 1000 }) },
        files: { 'schema.sql': schema, 'recall.sql': BY_TENANT },
      },
    );
    expect(report).toMatchObject({
      evidence: 'sample',
      judgedRows: 20_000,
      recommendation: { candidate: null },
    });
    const { message } = findingOf(report, 'baseline', 'starvation');
    expect(starving.filter((name) => message.includes(name))).toEqual(starving);
    expect(report.provenance.production.pgvector).toMatch(/^0\.8/);
  });

  test('does not take a small tenant for larger than it is, though it keeps all of its rows', async () => {
    await live(`${schemaSql(8).replace('CREATE EXTENSION vector;', '')} INSERT INTO notes (tenant, content, embedding)
      SELECT CASE WHEN g <= 20 THEN 't' || g % 2 ELSE 'whale' END, '', ${VECTOR} FROM generate_series(1, 2000) g`);
    const settings = {
      enable_sort: 'off',
      'hnsw.iterative_scan': 'relaxed_order',
      'hnsw.max_scan_tuples': 1000,
    };
    const report = await run(anyEngine, {
      config: { corpora: sampleOf({ rows: 400 }), bars: { recall: 0.5 } },
      files: { 'schema.sql': schemaSql(8), 'recall.sql': BY_TENANT },
      query: { settings },
      candidates: { tiered: PER_SCOPE.replace('min-rows=100', 'min-rows=40') },
    });
    expect(candidateOf(report, 'baseline')).toMatchObject({ verdict: 'unproven', fill: 1 });
    expect(candidateOf(report, 'tiered').indexes).toHaveLength(2);
  });
});
