// Changes that must fail, each on the line that is to blame.
// @module-tag integration
import { describe, expect, it } from 'vitest';
import {
  checkChange,
  COLUMN,
  CONCURRENT,
  concurrently,
  findingFor,
  inConfig,
  inStatement,
  migration,
  NEXT,
  ONE_GRAPH,
  OWN_GRAPHS,
  project,
  summaryOf,
} from '../support/git.js';
import { FIRST } from '../support/production.js';
import { containing, projectFiles, RECALL } from '../support/project.js';

const withFallback = (rest) => project({ ...rest, query: { fallback: 'exact', ...rest?.query } });
const ownGraphs = (rest) => project({ schema: OWN_GRAPHS, ...rest });

async function failing(...args) {
  const report = await checkChange(...args);
  expect(report.outcome).toBe('fail');
  return report;
}

describe('check is red for', () => {
  it('a lost predicate, although recall rises', async () => {
    const report = await failing(project(), inStatement(' AND embedding IS NOT NULL', ''));
    expect(summaryOf(report)).toEqual(['predicate-not-restated recall.sql:3']);
    expect(report.findings[0].message).toContain('This change takes out "AND embedding IS NOT NULL".');
    expect(report.findings[0].fix.statement).toContain('embedding IS NOT NULL');
    expect(report.slices[0]).toMatchObject({
      name: 'crowded scope',
      base: { recall: 0 },
      head: { recall: 1 },
    });
    expect(findingFor(report, 'plan-changed')).toMatchObject({
      severity: 'warning',
      message: containing('notes_hnsw is no longer used'),
    });
  });

  it('a new filter on a new column that starves', async () => {
    const edits = {
      ...migration('ALTER TABLE notes ADD COLUMN archived boolean NOT NULL DEFAULT false;'),
      ...inStatement('\nORDER BY', '\n  AND NOT archived\nORDER BY'),
    };
    const corpora = { tiny: { kind: 'adversarial', inScope: 200, decoys: 400 } };
    const report = await failing(ownGraphs({ config: { corpora } }), edits);
    expect(summaryOf(report)).toEqual(['starvation recall.sql:4']);
    expect(report.findings[0].message).toMatch(
      /expected rows that come back falls from 100% to \d\d?(\.\d)?%.*adds "AND NOT archived"/,
    );
    expect(report.slices[0]).toMatchObject({ standing: 'fell', base: { fill: 1 } });
    expect(report.slices[0].builds).toBeGreaterThanOrEqual(6);
  });

  it('a dropped index', async () => {
    const report = await failing(project(), migration('-- notes_hnsw looks unused.\nDROP INDEX notes_hnsw;'));
    expect(summaryOf(report)).toEqual([`index-dropped ${NEXT}:3`]);
    expect(findingFor(report, 'plan-changed')).toMatchObject({
      message: containing('notes_hnsw is gone'),
      line: 3,
    });
  });

  it('an index deleted from a schema file, which lint cannot see', async () => {
    const files = projectFiles({ files: { 'schema.sql': `${ONE_GRAPH}COMMENT ON TABLE notes IS 'x';\n` } });
    const report = await failing(files, { 'schema.sql': (text) => text.replace(/CREATE INDEX.*\n/, '') });
    expect(summaryOf(report)).toEqual(['index-dropped schema.sql:9']);
  });

  it('a lost predicate, where the index still serves another statement', async () => {
    const queries = { recall: { sql: 'recall.sql' }, other: { sql: 'other.sql' } };
    const files = project({ config: { queries }, files: { 'other.sql': RECALL } });
    const report = await failing(files, inStatement(' AND embedding IS NOT NULL', ''));
    expect(summaryOf(report)).toEqual(['predicate-not-restated recall.sql:3']);
    expect(report.slices.map(({ query }) => query)).not.toContain('other');
    expect(report.caveats).toContainEqual(containing('cannot affect other'));
  });

  it('a changed operator class', async () => {
    const swap = concurrently(
      'DROP INDEX CONCURRENTLY notes_hnsw',
      'CREATE INDEX CONCURRENTLY notes_hnsw ON notes USING hnsw (embedding vector_l2_ops) WHERE embedding IS NOT NULL',
    );
    const report = await failing(project(), swap);
    expect(summaryOf(report)).toEqual([
      `index-dropped ${CONCURRENT}:3`,
      `operator-class-mismatch ${CONCURRENT}:4`,
    ]);
  });

  it('a blocking build on a table that the base has', async () => {
    const sql =
      'CREATE TABLE tags (name text);\nCREATE INDEX ON tags (name);\nCREATE INDEX notes_kind ON notes (kind);';
    expect(summaryOf(await failing(withFallback(), migration(sql)))).toEqual([
      `blocking-index-build ${NEXT}:4`,
    ]);
  });

  it('a blocking build, on its own line and not that of the drop before it', async () => {
    const report = await failing(
      withFallback(),
      migration(`DROP INDEX notes_hnsw;\n${ONE_GRAPH.split('\n').at(-2)}`),
    );
    expect(summaryOf(report)).toEqual([`blocking-index-build ${NEXT}:3`]);
  });

  it('a blocking REINDEX', async () => {
    const report = await failing(withFallback(), migration('SELECT 1;\nREINDEX INDEX notes_hnsw;'));
    expect(summaryOf(report)).toEqual([`blocking-index-build ${NEXT}:3`]);
  });

  it("a cast that loses every scope's own index, with no advice to fix the scope", async () => {
    const report = await failing(ownGraphs(), inStatement('tenant = $2', 'tenant::varchar(20) = $2'));
    expect(summaryOf(report)).toEqual(['predicate-not-restated recall.sql:3']);
    expect(report.findings[0].help).toContain('compare tenant directly with its parameter');
    expect(report.findings[0].fix).toBeUndefined();
  });

  it('a function that is replaced without its setting', async () => {
    const create = (
      setting,
    ) => `CREATE OR REPLACE FUNCTION nearest(q vector, t text) RETURNS SETOF notes LANGUAGE sql STABLE ${setting}
      AS 'SELECT * FROM notes WHERE tenant = t AND embedding IS NOT NULL ORDER BY embedding <=> q LIMIT 20';`;
    const schema = `${ONE_GRAPH}SELECT '[1]'::vector;${create('SET hnsw.iterative_scan = strict_order')}`;
    const report = await failing(
      project({ schema, files: { 'recall.sql': 'SELECT id FROM nearest($1, $2)' } }),
      migration(create('')),
    );
    expect(summaryOf(report)).toEqual([`starvation ${NEXT}:2`]);
    expect(report.findings[0].message).toMatch(
      /This change no longer sets hnsw.iterative_scan( and redefines nearest)?\.$/,
    );
  });

  it('a raised LIMIT', async () => {
    const report = await failing(ownGraphs(), inStatement('LIMIT 20', 'LIMIT 80'), { builds: 3 });
    expect(summaryOf(report)).toEqual(['limit-exceeds-ef-search recall.sql:5', 'starvation recall.sql:5']);
    // Both sides ran on one graph, so there was no noise to wait out.
    expect(report.slices[0]).toMatchObject({
      builds: 3,
      standing: 'fell',
      base: { fill: 1 },
      head: { fill: 0.5 },
    });
  });

  it('a LIMIT raised in the config, where it was too high already', async () => {
    const files = ownGraphs({
      query: { params: { 3: { value: 50 } } },
      files: { 'recall.sql': RECALL.replace('50', '$3') },
    });
    const report = await failing(
      files,
      inConfig((_, query) => (query.params[3].value = 100)),
    );
    expect(summaryOf(report)).toEqual([expect.stringMatching(/^starvation advisor\.yaml:\d+$/)]);
    expect(report.findings[0].message).toMatch(/from 80% to 40%.*sets \$3 to 100, from 50/);
    expect(findingFor(report, 'limit-exceeds-ef-search')).toMatchObject({ severity: 'note', existing: true });
  });

  it('a new starving filter', async () => {
    const corpora = { tiny: { kind: 'adversarial', inScope: 200, decoys: 400 } };
    const report = await failing(
      ownGraphs({ config: { corpora } }),
      inStatement('$2', "$2 AND kind = 'fact'"),
    );
    expect(summaryOf(report)).toEqual(['starvation recall.sql:3']);
  });

  it('a removed fallback', async () => {
    const report = await failing(
      withFallback(),
      inConfig((_, query) => delete query.fallback),
    );
    expect(summaryOf(report)).toEqual([expect.stringMatching(/^starvation advisor\.yaml:\d+$/)]);
    expect(report.findings[0].message).toContain('This change removes the fallback of recall.');
  });

  it('a stored setting that is taken back', async () => {
    const schema = `${ONE_GRAPH}SELECT '[1]'::vector;\nALTER ROLE CURRENT_USER SET hnsw.iterative_scan = relaxed_order;`;
    const report = await failing(
      project({ schema }),
      migration('ALTER ROLE CURRENT_USER RESET hnsw.iterative_scan;'),
    );
    expect(summaryOf(report)).toEqual([`starvation ${NEXT}:2`]);
  });

  it('one tenant of several losing its own index', async () => {
    const third =
      "CREATE INDEX notes_c ON notes USING hnsw (embedding vector_cosine_ops) WHERE tenant = 'c';";
    const all = 'CREATE INDEX notes_all ON notes USING hnsw (embedding vector_cosine_ops) WITH (m = 32);';
    const report = await failing(
      project({ schema: `${OWN_GRAPHS}${third}\n${all}` }),
      migration('DROP INDEX notes_c;'),
    );
    expect(summaryOf(report)).toEqual([`starvation ${NEXT}:2`]);
    expect(report.findings[0].message).toContain('for tenant = c');
  });

  it('an edit to the function that holds the search', async () => {
    const create = (
      limit,
    ) => `CREATE OR REPLACE FUNCTION nearest(q vector, t text) RETURNS SETOF notes LANGUAGE sql STABLE AS $$
  SELECT * FROM notes WHERE tenant = t
  ORDER BY embedding <=> q
  LIMIT ${limit}
$$;`;
    const files = project({
      schema: OWN_GRAPHS + create(20),
      files: { 'recall.sql': 'SELECT id FROM nearest($1, $2)' },
    });
    expect(summaryOf(await failing(files, migration(create(80))))).toContain(`starvation ${NEXT}:5`);
  });

  it('a fall below a bar that the same change loosens', async () => {
    const edits = inConfig((config, query) => {
      config.bars = { fill: 0.1, recall: 0.1 };
      query.settings['hnsw.ef_search'] = 10;
    });
    const report = await failing(ownGraphs(), edits);
    expect(findingFor(report, 'quality-fell')).toMatchObject({
      severity: 'error',
      message: containing('sets hnsw.ef_search to 10'),
    });
    expect(summaryOf(report, 'warning').filter((each) => each.startsWith('bar-loosened'))).toHaveLength(2);
  });

  it.each([
    ['a setting', inConfig((_, query) => (query.settings['hnsw.ef_search'] = 10))],
    ['a LIMIT', inStatement('LIMIT 20', 'LIMIT 80')],
  ])('%s beside a new column, in under twelve builds', async (_, edits) => {
    const report = await failing(ownGraphs(), { ...COLUMN, ...edits });
    expect(report.slices[0].standing).toBe('fell');
    expect(report.slices[0].builds).toBeLessThan(12);
  });

  it('a fall with no cause in sight, in twelve builds', async () => {
    const exact = RECALL.replace('50', '20').replace('embedding <=> $1', '(embedding <=> $1) + 0');
    const report = await failing(project({ files: { 'recall.sql': exact } }), {
      ...COLUMN,
      ...inStatement('(embedding <=> $1) + 0', 'embedding <=> $1'),
    });
    expect(report.slices[0]).toMatchObject({ standing: 'fell', builds: 12 });
  });

  it('a new statement that starves', async () => {
    const edits = {
      'other.sql': RECALL.replace('50', '20'),
      ...inConfig((config, query) => (config.queries.other = { sql: 'other.sql', settings: query.settings })),
    };
    const report = await failing(withFallback(), edits);
    expect(summaryOf(report)).toEqual(['starvation other.sql:3']);
    expect(report.caveats).toContainEqual(containing('The base lacks other'));
  });
});

describe('check is red for a leak', () => {
  const FALLBACK =
    'SELECT id, content FROM notes\nWHERE tenant = $2\nORDER BY (embedding <=> $1) + 0 LIMIT 20';
  const POLICY = `CREATE ROLE check_reader; GRANT SELECT ON notes TO check_reader;
    ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON notes USING (tenant = current_setting('app.tenant'));`;
  const secured = (filter) =>
    project({
      schema: ONE_GRAPH + POLICY,
      query: { role: 'check_reader', settings: { 'app.tenant': { scope: 'tenant' } } },
      files: { 'recall.sql': `SELECT id FROM notes WHERE ${filter} ORDER BY embedding <=> $1 LIMIT 20` },
    });

  it('in the fallback', async () => {
    const files = project({ query: { fallback: 'fallback.sql' }, files: { 'fallback.sql': FALLBACK } });
    const report = await failing(files, {
      'fallback.sql': FALLBACK.replace('tenant = $2', '$2::text IS NOT NULL'),
    });
    expect(summaryOf(report)).toContain('scope-leak fallback.sql:2');
  });

  it.each(['embedding IS NOT NULL', "embedding IS NOT NULL AND kind = 'note'"])(
    'where a policy is turned off, under %s',
    async (filter) => {
      const report = await failing(
        secured(filter),
        migration('ALTER TABLE notes DISABLE ROW LEVEL SECURITY;'),
      );
      expect(summaryOf(report)).toContain(`scope-leak ${NEXT}:2`);
    },
  );

  it.each([
    ['taken out', 'tenant = $2 AND ', ''],
    ['swapped for another', 'tenant = $2', 'kind = $2'],
    [
      'got around by an OR',
      'NOT NULL',
      "NOT NULL AND kind = 'note' OR kind = 'faq' AND embedding IS NOT NULL",
    ],
  ])('where the tenant filter is %s', async (_, before, after) => {
    const params = before.includes('$2') ? {} : { 2: { scope: 'tenant' } };
    const report = await failing(withFallback({ query: { params } }), inStatement(before, after));
    expect(summaryOf(report)).toEqual(['scope-removed recall.sql:3']);
  });

  it('where a function comes to run as its owner', async () => {
    const search = `CREATE FUNCTION nearest(q vector) RETURNS SETOF notes LANGUAGE sql STABLE
      AS 'SELECT * FROM notes WHERE embedding IS NOT NULL ORDER BY embedding <=> q LIMIT 20';`;
    const files = { ...secured(), ...migration(search), 'recall.sql': 'SELECT id FROM nearest($1)' };
    const last = 'migrations/1700000000002_last.sql';
    const report = await failing(files, {
      [last]: '-- Up Migration\nALTER FUNCTION nearest SECURITY DEFINER;',
    });
    expect(summaryOf(report)).toEqual([`scope-leak ${last}:2`]);
  });
});

it('an edit to a merged migration is measured, and called out', async () => {
  const report = await failing(project(), { [FIRST]: (text) => text.replace(/CREATE INDEX.*\n/, '') });
  expect(summaryOf(report)).toEqual([`index-dropped ${FIRST}:9`]);
  expect(summaryOf(report, 'warning')).toContain(`migration-edited ${FIRST}:9`);
});
