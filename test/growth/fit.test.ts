import { expect, test } from 'vitest';
import { findFirstSize, fitExponent, fitLine } from '../../src/measure/growth/fit.js';

const along = (curve) => [1000, 2000, 4000].map((rows) => [rows, curve(rows)]);

test('a line and a logarithm are carried on as they were', () => {
  expect(fitLine(along((rows) => 7 + rows / 10))(1e6)).toBeCloseTo(100_007);
  expect(
    fitLine(
      along((rows) => 5 * Math.log(rows)),
      Math.log,
    )(1e6),
  ).toBeCloseTo(5 * Math.log(1e6));
  expect(fitLine(along((rows) => 9000 - rows))(1e6)).toBe(5000);
});

test.each([
  [(rows) => 3 * rows ** 0.4, 0.4],
  [(rows) => rows ** 2, 1],
  [(rows) => 1 / rows, 0],
  [() => 0, 0],
])('the power of %s is taken as %s', (curve, power) => {
  expect(fitExponent(along(curve))).toBeCloseTo(power);
});

test('a crossing is given to two digits, and only within the range', () => {
  expect(findFirstSize((rows) => rows >= 123_456, 4000, 400_000)).toBe(120_000);
  expect(findFirstSize((rows) => rows >= 500_000, 4000, 400_000)).toBeUndefined();
  expect(findFirstSize(() => true, 4040, 400_000)).toBe(4040);
});
