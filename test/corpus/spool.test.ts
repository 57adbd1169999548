import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Spool } from '../../src/corpus/spool.js';
import { hashPoint, packPoint, unpackPoint } from '../../src/corpus/vectors/points.js';

const values = fc.float32Array({ noNaN: true, minLength: 1, maxLength: 9 });
const sparse = values.map((each) => ({
  values: each,
  indices: Array.from(each, (_, n) => 3 * n),
  length: 1e9,
}));

test('points come back from a spool as they went in, from memory and from disk alike', () => {
  const survives = (points, memoryBytes) => {
    const spool = new Spool(memoryBytes);
    const positions = points.map((point) => spool.add(packPoint(point)));
    const found = positions.map((position) => unpackPoint(spool.get(position)));
    spool.close();
    expect(found).toEqual(points);
    expect(found.map((point) => point && hashPoint(point))).toEqual(
      points.map((point) => point && hashPoint(point)),
    );
  };
  const points = fc.array(fc.oneof(values, sparse, fc.constant(null)));
  fc.assert(fc.property(points, fc.constantFrom(0, 500, 1e6), survives), { seed: 5, numRuns: 300 });
});
