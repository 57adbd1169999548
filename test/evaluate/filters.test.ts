// A filter that rules out no row starves nothing, and would measure as healthy.
import { expect, test } from 'vitest';
import { onFastestEngine } from '../support/engines.js';
import {
  candidateOf,
  containing,
  failureOf,
  insertRows,
  run,
  schemaSql,
  sliceOf,
} from '../support/project.js';

const SCHEMA = `${schemaSql().replace(' WHERE embedding IS NOT NULL', '')}
  ALTER TABLE notes ADD status text NOT NULL DEFAULT 'active', ADD meta jsonb, ADD slug text UNIQUE CHECK (slug <> '');
  DO $$ BEGIN CREATE ROLE filter_reader; EXCEPTION WHEN duplicate_object THEN NULL; END $$;
  GRANT SELECT ON notes TO filter_reader;`;
const nearest = (where = 'true', cut = 'LIMIT 10') =>
  `SELECT id, status AS state, embedding <=> $1 AS distance FROM notes WHERE ${where} ORDER BY distance ${cut}`;
const policy = (condition) =>
  `ALTER TABLE notes ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON notes USING (${condition});`;
const OWN = { corpora: { own: { kind: 'sql', file: 'seed.sql' } } };

const project = (sql, { schema = '', query = {}, config = {}, files = {} } = {}) => ({
  config,
  query: { ...query, settings: { enable_sort: 'off', ...query.settings } },
  files: { 'schema.sql': SCHEMA + schema, 'recall.sql': sql, ...files },
});

onFastestEngine('filters', (engine) => {
  test.each([
    [
      'in an outer query',
      project(`SELECT * FROM (${nearest()}) n WHERE n.state IN ('active') AND distance < 0.25`),
    ],
    ['on JSON', project(nearest("meta ->> 'archived' IS DISTINCT FROM 'true'"))],
    [
      'in a policy',
      project(nearest(), { schema: policy("status = 'active'"), query: { role: 'filter_reader' } }),
    ],
  ])('a filter %s gets decoys', async (_, files) => {
    const report = await run(engine, files);
    expect(sliceOf(report, 'baseline', 'crowded scope').builds[0].chosen).toMatchObject({
      rows: 0,
      trueRows: 10,
    });
    expect(report.caveats).toEqual([]);
  });

  test('a filter that gets no decoys is named, and refused if it is the only one', async () => {
    const { caveats } = await run(engine, project(nearest('tenant = $2 AND id <> 0')));
    expect(caveats).toEqual([containing('could not generate a test row that fails id <> 0')]);
    expect(await failureOf(run(engine, project(nearest('id <> 0'))))).toMatchObject({
      message: containing('nothing would be filtered out'),
    });
  });

  test('a filter on a column that a CSV file lacks is named', async () => {
    const rows = [1, 2, 3].map((n) => `"[${Array.from({ length: 32 }, (_, index) => (n * index) % 7)}]"`);
    const config = { corpora: { own: { kind: 'file', path: 'rows.csv' } } };
    const report = await run(
      engine,
      project(nearest("status = 'active'"), {
        config,
        files: { 'rows.csv': ['embedding', ...rows].join('\n') },
      }),
    );
    expect(report.caveats).toEqual([containing("rows.csv lacks the columns that status = 'active' reads")]);
  });

  test('a scope that only a bypassed policy reads is refused', async () => {
    const schema = policy("tenant = current_setting('app.tenant')");
    const query = { bypassRls: true, settings: { 'app.tenant': { scope: 'tenant' } } };
    expect(await failureOf(run(engine, project(nearest(), { schema, query })))).toMatchObject({
      message: "the statement's filters let every row through, whatever the value of tenant",
    });
  });

  test('rows that an OFFSET skips are not blamed on a filter', async () => {
    const report = await run(engine, project(nearest('true', 'LIMIT 10 OFFSET 35')));
    expect(candidateOf(report, 'baseline')).toMatchObject({
      fill: 0.5,
      reason: containing('the index scan ends after 40 rows'),
    });
  });

  test('a fallback that uses the index is not taken for an exact search', async () => {
    const report = await run(engine, project(nearest('tenant = $2'), { query: { fallback: 'recall.sql' } }));
    expect(candidateOf(report, 'baseline').reason).toBe(
      'the filter discarded the 40 rows that the index found',
    );
  });

  test('a slice with too little to find is left out, and said to be', async () => {
    const files = { 'seed.sql': insertRows(500, "CASE WHEN g <= 20 THEN 'small' ELSE 'big' END") };
    const report = await run(
      engine,
      project(nearest('tenant = $2', 'LIMIT 5 OFFSET 25'), { config: OWN, files }),
    );
    expect(candidateOf(report, 'baseline').slices.map(({ name }) => name)).toEqual([
      'large scopes, near',
      'large scopes, far',
    ]);
    expect(report.caveats).toEqual([
      containing('medium tenants (query vectors near'),
      containing('medium tenants (query vectors far'),
    ]);
  });

  test("a floor that only each query's own row meets gives no score", async () => {
    const files = { 'seed.sql': insertRows(100, "'a'") };
    const failure = await failureOf(
      run(engine, project(nearest('embedding <=> $1 < 0.3'), { config: OWN, files })),
    );
    expect(failure.message).toContain('self-check true-answers failed');
  });
});
