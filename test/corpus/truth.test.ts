import fc from 'fast-check';
import { expect, test } from 'vitest';
import { rankRows } from '../../src/corpus/truth/ranking.js';
import { gradeResult } from '../../src/measure/probe/observe.js';
import { onEachEngine, useDatabase } from '../support/engines.js';

function truthOf(vectors, asked) {
  const rows = vectors.map((vector, index) => ({
    key: `${index}`,
    point: vector && Float32Array.from(vector),
  }));
  const [answer] = rankRows([asked], rows, ({ point }) => point);
  return { ...answer, eligible: new Set(rows.map(({ key }) => key)) };
}
const question = (more) => ({
  operator: '<->',
  vector: Float32Array.of(0),
  limit: 3,
  offset: 0,
  k: 2,
  ...more,
});

onEachEngine('the truth against a brute-force ranking', (engine) => {
  const database = useDatabase(engine, 'CREATE EXTENSION vector');
  // Small whole numbers give many ties, zero vectors and duplicates.
  const vector = fc.array(fc.integer({ min: -3, max: 3 }), { minLength: 3, maxLength: 3 });
  const scenario = fc.record({
    rows: fc.array(fc.option(vector, { freq: 10 }), { maxLength: 40, size: 'max' }),
    query: vector,
    operator: fc.constantFrom('<->', '<=>', '<#>', '<+>'),
    limit: fc.integer({ min: 1, max: 20 }),
    offset: fc.constantFrom(0, 0, 3),
    k: fc.integer({ min: 1, max: 10 }),
  });

  test('it holds exactly the rows that a full sort in Postgres puts there, ties included', async () => {
    const agrees = async ({ rows, query, operator, limit, offset, k }) => {
      const ranked = await database().query(
        `SELECT (n - 1)::text AS key, distance FROM unnest($1::text[]) WITH ORDINALITY AS row (v, n),
           LATERAL (SELECT v::vector ${operator} $2::vector AS distance) AS measured
         WHERE distance <> 'NaN' ORDER BY distance`,
        [rows.map((row) => row && JSON.stringify(row)), JSON.stringify(query)],
      );
      const window = ranked.slice(offset, offset + limit);
      const tiedWith = (some) =>
        new Set(
          ranked
            .filter(({ distance }) => some.some((row) => Math.abs(row.distance - distance) < 1e-6))
            .map(({ key }) => key),
        );

      const truth = truthOf(rows, {
        operator,
        vector: Float32Array.from(query),
        limit,
        offset,
        k,
      });
      expect(truth).toMatchObject({ rows: window.length, k: Math.min(k, window.length) });
      expect(truth.answer).toEqual(tiedWith(window));
      expect(truth.nearest).toEqual(tiedWith(window.slice(0, k)));
      if (window.length > 0) {
        expect(
          gradeResult(
            window.map(({ key }) => key),
            truth,
          ),
        ).toMatchObject({ fill: 1, recall: 1, precision: 1, leaks: 0 });
      }
    };
    await fc.assert(fc.asyncProperty(scenario, agrees), { seed: 7, numRuns: 500 });
  });
});

const LINE = [[1], [2], [3], [4], [5]];

test.each([
  ['a short result of the nearest rows', ['0', '1'], { fill: 2 / 3, recall: 1, precision: 1, leaks: 0 }],
  ['a full result of farther rows', ['1', '3', '4'], { fill: 1, recall: 0.5, precision: 1 / 3, leaks: 0 }],
  ['a row returned three times', ['0', '0', '0'], { fill: 1 / 3, recall: 0.5 }],
  ['a row from outside the scope', ['0', '1', 'other'], { fill: 2 / 3, leaks: 1 }],
  ['nothing', [], { fill: 0, recall: 0, leaks: 0 }],
])('the grade of %s', (_, keys, expected) => {
  expect(gradeResult(keys, truthOf(LINE, question()))).toMatchObject(expected);
});

test("a query's own row is no hit", () => {
  const truth = truthOf(LINE, question({ own: '0' }));
  expect(gradeResult(['0', '3', '4'], truth).recall).toBe(0);
  expect(gradeResult(['0', '1', '2'], truth).recall).toBe(1);
});
