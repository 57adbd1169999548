import { describe, expect, test } from 'vitest';
import { groupBy } from '../../src/core/collections.js';
import { generateAdversarial } from '../../src/corpus/generate/adversarial.js';
import { generateRealistic } from '../../src/corpus/generate/realistic.js';
import { Random } from '../../src/corpus/random.js';
import { DISTANCES } from '../../src/corpus/vectors/dense.js';

const cosine = DISTANCES['<=>'];
const VARIETY = {
  dimensions: 64,
  scopes: [
    { values: 99, optional: false },
    { values: 99, optional: true },
  ],
  filters: 1,
};

describe.each(['cone', 'plane'])('the adversarial %s', (shape) => {
  const corpus = generateAdversarial(
    { inScope: 400, decoys: 600, shape, angleScale: 1 },
    VARIETY,
    new Random(1, 'test'),
  );
  const rows = [...corpus.rows];
  const kindOf = ({ scope, fails }) => `${scope} ${fails ?? 'passes'}`;

  test('has decoys for each scope column and each filter', () => {
    const sizes = Object.fromEntries(groupBy(rows, kindOf).map((group) => [kindOf(group[0]), group.length]));
    expect(sizes).toEqual({ '0,0 passes': 400, '1,0 passes': 200, '0,1 passes': 200, '0,0 0': 200 });
  });

  test('puts its rows at their closed-form distances, with the decoys nearer on all 4 axes', () => {
    const [crowded] = corpus.slices;
    expect(crowded.vectors).toHaveLength(4);
    for (const [axis, query] of crowded.vectors.entries()) {
      const ranked = rows
        .map((row) => ({ ...row, distance: cosine(query, row.vector) }))
        .sort((a, b) => a.distance - b.distance);
      expect(ranked.findIndex((row) => kindOf(row) === '0,0 passes')).toBe(150);
      expect(ranked[0].distance).toBeCloseTo(1 - Math.cos(0.05 + (0.45 * axis) / 600), 6);
      expect(ranked[150].distance).toBeCloseTo(1 - Math.cos(0.8 + (0.4 * axis) / 400), 6);
    }
  });
});

describe('the realistic corpus', () => {
  const rowsFor = (seed) => [
    ...generateRealistic({ rows: 2000, scopes: 40 }, VARIETY, new Random(seed, 'test')).rows,
  ];
  const rows = rowsFor(1);
  const scopes = groupBy(rows, ({ scope }) => scope[0]).sort((a, b) => b.length - a.length);

  test('has the rows and scopes asked for, with a long tail', () => {
    expect([rows.length, scopes.length]).toEqual([2000, 40]);
    expect(scopes[0].length).toBeGreaterThan(30 * scopes.at(-1).length);
  });

  test("keeps a scope's rows nearer to each other than to the rest", () => {
    const meanGap = (a, b) =>
      a.slice(0, 100).reduce((total, row, index) => total + cosine(row.vector, b[index + 100].vector), 0) /
      100;
    expect(meanGap(scopes[0], scopes[0])).toBeLessThan(0.95 * meanGap(scopes[0], scopes[1]));
  });

  test('is fixed by its seed', () => {
    expect(rowsFor(1)).toEqual(rows);
    expect(rowsFor(2)[0]).not.toEqual(rows[0]);
  });
});
