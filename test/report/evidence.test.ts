// What a report records for its pictures, against what is known in closed form.
import { expect, test } from 'vitest';
import { onEachEngine, onFastestEngine } from '../support/engines.js';
import { candidateOf, insertRows, RECALL, run, schemaSql, sliceOf } from '../support/project.js';

const from = (first, length) => Array.from({ length }, (_, index) => first + index);
const onIndex = { postgres: { settings: { enable_sort: 'off' } } };

onEachEngine('the picture of starvation', (engine) => {
  test('has every decoy before the first row in scope', async () => {
    const report = await run(engine, { config: onIndex });
    const [picture] = report.starvation;
    expect(picture).toMatchObject({
      slice: 'crowded scope',
      indexes: ['notes_hnsw'],
      forced: false,
      trueRows: 50,
    });
    expect(picture.scannedRows).toBeLessThanOrEqual(40);
    expect(picture.rows).toBeLessThanOrEqual(picture.scannedRows);
    // The 200 decoys are shared among 4 query axes.
    expect(picture.places).toEqual(from(51, 50));
    expect(sliceOf(report, 'baseline', 'crowded scope').scopes).toMatchObject([{ rows: 200 }]);
  });
});

onFastestEngine('the evidence', (engine) => {
  test('rows that the index does not hold are no rivals', async () => {
    const schema = schemaSql().replace('WHERE embedding IS NOT NULL', "WHERE tenant <> 'gone'");
    const report = await run(engine, {
      config: { ...onIndex, corpora: { own: { kind: 'sql', file: 'seed.sql' } } },
      files: {
        'schema.sql': schema,
        'recall.sql': RECALL.replace('tenant = $2', "tenant = 'a'"),
        'seed.sql': insertRows(600, "CASE WHEN g % 2 = 0 THEN 'a' ELSE 'gone' END"),
      },
    });
    expect(report.starvation).toMatchObject([
      { places: from(1, 50), cause: expect.stringContaining('scan ends') },
    ]);
  });

  test('a baseline that will starve is pictured with its index forced, and a healthy one not at all', async () => {
    const latent = { postgres: { settings: { random_page_cost: 1000 } } };
    expect((await run(engine, { config: latent })).starvation).toMatchObject([{ forced: true }]);
    expect((await run(engine, { query: { fallback: 'exact' } })).starvation).toEqual([]);
  });

  test("each condition of a predicate is given the statement's own that prove it", async () => {
    const report = await run(engine, {
      files: {
        'recall.sql': `SELECT id FROM notes WHERE id > 0 AND tenant = :tenant AND length(content) >= 1
          AND embedding IS NOT NULL ORDER BY embedding <=> :query LIMIT 10`,
      },
      candidates: {
        partial: `CREATE INDEX own ON notes USING hnsw (embedding vector_cosine_ops)
          WHERE tenant = 'a' AND length(content) > 0 AND id < 9`,
      },
    });
    expect(report.queries).toMatchObject([
      { name: 'recall', file: 'recall.sql', sql: expect.stringContaining(':tenant') },
    ]);
    expect(candidateOf(report, 'partial').indexes.find(({ index }) => index === 'own').proof).toEqual([
      { condition: "tenant = 'a'::text", implied: 'custom-plan', from: ['tenant = :tenant'] },
      { condition: 'length(content) > 0', implied: 'always', from: ['length(content) >= 1'] },
      { condition: 'id < 9', implied: 'never', from: [] },
    ]);
  });
});
