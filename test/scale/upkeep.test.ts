import { expect, test } from 'vitest';
import { formatReport } from '../../src/index.js';
import { onEachEngine, onFastestEngine } from '../support/engines.js';
import { candidateOf, containing, RECALL, run, schemaSql } from '../support/project.js';

/** One scope, and a LIMIT that takes every one of a scan's 40 entries. */
function measure(engine, upkeep, { type = 'vector', operator = '<=>', opclass = 'cosine', more = '' } = {}) {
  const schema = schemaSql()
    .replace('vector(32)', `${type}(32)`)
    .replace('vector_cosine', `${type}_${opclass}`);
  return run(
    { ...engine, builds: 2 },
    {
      config: { corpora: { rows: { kind: 'realistic', rows: 600, scopes: 1, ...upkeep } } },
      query: { settings: { enable_sort: 'off' } },
      files: {
        'schema.sql': schema + more,
        'recall.sql': RECALL.replace('<=>', operator).replace('50', '40'),
      },
    },
  );
}

onEachEngine('a corpus', (engine) => {
  test('is built in bulk without dead tuples, unless it says otherwise', async () => {
    const report = await measure(engine, {});
    expect(report.corpora[0]).toMatchObject({ build: 'bulk', churn: 0 });
    expect(candidateOf(report, 'baseline')).toMatchObject({ fill: 1, buildMs: expect.any(Number) });
  });

  test('can be inserted into its live index, and the report says so', async () => {
    const report = await measure(engine, { build: 'incremental' });
    expect(report.corpora[0]).toMatchObject({ build: 'incremental', rows: 600 });
    expect(candidateOf(report, 'baseline')).toMatchObject({ fill: 1, buildMs: null });
    expect(formatReport(report, 'text', { width: 500, verbose: true })).toContain(
      'rows (600 x 32, built by inserts)',
    );
  });

  test('with churn has dead tuples, which use up their share of a scan', async () => {
    const report = await measure(engine, { churn: 0.75 });
    expect(report.corpora[0]).toMatchObject({ churn: 0.75, rows: 600 });
    expect(Math.abs(candidateOf(report, 'baseline').fill - 0.25)).toBeLessThan(0.1);
    expect(formatReport(report, 'text', { width: 500, verbose: true })).toContain('75% dead tuples');
  });
});

onFastestEngine('an aged corpus', (engine) => {
  const aged = (upkeep, project) =>
    run(engine, {
      config: { corpora: { rows: { kind: 'realistic', rows: 600, scopes: 1, ...upkeep } } },
      ...project,
    });

  test('has dead tuples in a binary index too', async () => {
    const bits = 'binary_quantize(embedding)::bit(32)';
    const files = {
      'schema.sql': schemaSql().replace('embedding vector_cosine_ops', `(${bits}) bit_hamming_ops`),
      'recall.sql': RECALL.replace('embedding <=> $1', `${bits} <~> binary_quantize($1::vector)`).replace(
        '50',
        '40',
      ),
    };
    const report = await aged({ churn: 0.8 }, { query: { settings: { enable_sort: 'off' } }, files });
    expect(candidateOf(report, 'baseline').fill).toBeLessThan(0.6);
  });

  test("warns that a candidate's own index is new", async () => {
    const candidates = {
      again: 'DROP INDEX notes_hnsw; CREATE INDEX ON notes USING hnsw (embedding vector_cosine_ops);',
    };
    expect((await aged({ churn: 0.5 }, { candidates })).caveats).toContainEqual(
      containing('The vector indexes of again are new'),
    );
  });

  test('is not called incremental where no index took the inserts', async () => {
    const [table, index] = schemaSql()
      .replace('USING hnsw', 'USING ivfflat')
      .split(/(?=CREATE INDEX)/);
    const report = await run(engine, {
      config: {
        schema: { migrations: 'migrations' },
        corpora: { rows: { kind: 'realistic', rows: 600, build: 'incremental' } },
      },
      files: { 'migrations/1_a.sql': table, 'migrations/2_b.sql': index },
    });
    expect(report.corpora[0].build).toBe('bulk');
    expect(report.caveats).toContainEqual(containing('built after the load: notes_hnsw'));
  });
});

onFastestEngine('churn', (engine) => {
  test.each([
    { type: 'halfvec' },
    { type: 'sparsevec' },
    { type: 'bit', operator: '<~>', opclass: 'hamming' },
    {
      more: `CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE division_by_zero; END';
        CREATE TRIGGER refuse BEFORE UPDATE ON notes FOR EACH ROW EXECUTE FUNCTION refuse();`,
    },
  ])('works with %o', async (shape) => {
    expect(candidateOf(await measure(engine, { churn: 0.5 }, shape), 'baseline').fill).toBeLessThan(0.9);
  });
});

onFastestEngine('odd vectors', (engine) => {
  test('NULL, zero and duplicate vectors are counted, and owed as pgvector owes them', async () => {
    const plain = Array.from({ length: 60 }, (_, n) => `"[${Math.cos(n)},${Math.sin(n)}]"`);
    const vectors = [...plain, ...plain.slice(0, 3), '"[0,0]"', '"[0,0]"', ''];
    const report = await run(engine, {
      config: { corpora: { own: { kind: 'file', path: 'rows.csv' } } },
      query: { settings: { enable_sort: 'off', 'hnsw.ef_search': 200 } },
      files: {
        'schema.sql': schemaSql(2),
        'recall.sql': RECALL.replace('50', '100'),
        'rows.csv': ['tenant,embedding', ...vectors.map((vector) => `a,${vector}`)].join('\n'),
      },
    });
    expect(report.corpora[0]).toMatchObject({ rows: 66, oddVectors: { null: 1, zero: 2, duplicate: 3 } });
    expect(report.caveats).toContainEqual(
      expect.stringMatching(/1 NULL vector.*2 zero vectors.*3 duplicate vectors/),
    );
    expect(candidateOf(report, 'baseline').slices[0].builds[0].chosen.trueRows).toBe(63);
  });
});
