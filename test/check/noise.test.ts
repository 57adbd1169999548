import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { nextCheckpoint, testRegression } from '../../src/commands/check/noise.js';
import { range } from '../../src/core/collections.js';
import { Random } from '../../src/corpus/random.js';

const builds = (...drops) => drops.map((drop) => [drop]);

/** Takes builds as a check does, and says how that ended. */
function outcomeOf(drawDrop, similarity) {
  const drops = [];
  for (let wanted = 3; wanted; wanted = nextCheckpoint(drops.length)) {
    while (drops.length < wanted) drops.push([drawDrop()]);
    const status = testRegression(drops, similarity);
    if (status !== 'open') return status;
  }
  return 'open';
}

const share = (outcome, drawDrop, similarity = 'paired') =>
  range(20_000).filter(() => outcomeOf(drawDrop, similarity) === outcome).length / 20_000;

describe('a drop', () => {
  it('under 0.02 that crosses no bar never counts, however sure it is', () => {
    const small = fc.array(fc.double({ min: -1, max: 0.0199, noNaN: true }), { minLength: 1, maxLength: 15 });
    fc.assert(
      fc.property(
        small,
        fc.constantFrom('shared', 'paired', 'unaffected'),
        (drops, pairing) => testRegression(builds(...drops), pairing) !== 'fell',
      ),
      { seed: 1 },
    );
    expect(testRegression(builds(...range(6).fill(1 - 0.98)), 'paired')).toBe('fell');
  });

  it('of any size counts if it crosses the bar', () => {
    const small = builds(...range(6).fill(0.012));
    expect([0.01, 0.02].map((margin) => testRegression(small, 'paired', margin))).toEqual(['fell', 'held']);
    expect(testRegression(small, 'unpaired', 0.01)).toBe('held');
  });

  it('across the bar on a shared graph is sure once six builds show no probe that rose', () => {
    const rare = range(6).map((build) => [Number(build < 2), ...range(29).fill(0)]);
    expect(testRegression(rare.slice(0, 3), 'shared', 0.01)).toBe('open');
    expect(testRegression(rare, 'shared', 0.01)).toBe('fell');
    expect(testRegression(rare.with(5, [-0.1, ...range(29).fill(0)]), 'shared', 0.01)).toBe('open');
  });

  it('needs six builds, or three that both sides share', () => {
    expect(testRegression(builds(1, 1, 1, 1, 1), 'paired')).toBe('open');
    expect(testRegression(builds(1, 1, 1, 1, 1, 1), 'paired')).toBe('fell');
    expect(testRegression(builds(1, 1), 'shared')).toBe('open');
    expect(testRegression(builds(1, 1, 1), 'shared')).toBe('fell');
  });

  it('that is small needs more proof than a large one', () => {
    const scaled = (scale) => builds(...range(3).flatMap(() => [0.8 * scale, 1.2 * scale]));
    expect([0.2, 0.3].map((scale) => testRegression(scaled(scale), 'paired'))).toEqual(['open', 'fell']);
  });

  it('between sides whose search is unaffected needs twelve builds, and a run of luck is not enough', () => {
    expect(testRegression(builds(...range(9).fill(1)), 'unaffected')).toBe('open');
    expect(testRegression(builds(...range(12).fill(1)), 'unaffected')).toBe('fell');
    const lucky = builds(...range(6).flatMap(() => [0.25, 0.75]));
    expect(['paired', 'unaffected'].map((similarity) => testRegression(lucky, similarity))).toEqual([
      'fell',
      'open',
    ]);
  });

  it('of a few probes on a shared graph waits for more', () => {
    expect(
      testRegression(
        range(3).map(() => [1, ...range(29).fill(0)]),
        'shared',
      ),
    ).toBe('open');
  });

  it('between rows that were drawn apart must be larger', () => {
    expect(testRegression(builds(...range(6).fill(0.09)), 'unpaired')).toBe('held');
    expect(testRegression(builds(...range(6).fill(0.11)), 'unpaired')).toBe('fell');
  });
});

describe('over 20,000 simulated slices', () => {
  const random = new Random(1, 'noise');
  const normal = (mean, deviation) => () => mean + deviation * random.normals(1)[0];
  const wholeOrSplit = () => random.below(2) - random.below(2);

  it.each([0.01, 0.04, 0.09])('noise of %d raises an alarm in at most 1 of 10,000', (deviation) => {
    expect(share('fell', normal(0, deviation))).toBeLessThanOrEqual(0.0001);
  });

  it.each([
    ['heavy', normal(0, 0.2)],
    ['that of graphs which split half of the time', wholeOrSplit],
  ])(
    'noise that is %s raises an alarm in under 1 of 1,000, and none between sides whose search is unaffected',
    (_, draw) => {
      expect(share('fell', draw)).toBeLessThan(0.001);
      expect(share('fell', draw, 'unaffected')).toBe(0);
    },
  );

  it.each([
    [0.05, 0.015],
    [0.1, 0.03],
    [0.5, 0.15],
  ])(
    'a drop of %d under noise of %d is found in over 99 of 100, as it is under a third less noise where the search is unaffected',
    (drop, deviation) => {
      expect(share('fell', normal(drop, deviation))).toBeGreaterThan(0.99);
      expect(share('fell', normal(drop, deviation / 1.5), 'unaffected')).toBeGreaterThan(0.99);
    },
  );
});
