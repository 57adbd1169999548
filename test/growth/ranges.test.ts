import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { findLastSize } from '../../src/measure/growth/fit.js';
import {
  BARS,
  EXACT_RUN,
  exactProbes,
  indexProbes,
  judgeTrials,
  TABLE_ROWS,
  trialOf,
} from '../support/records.js';

const scaleFor = (growth, more) => ({ evidence: 'sample', judgedRows: growth * TABLE_ROWS, growth, ...more });
const judgeAt = (growth, records, criteria) =>
  judgeTrials([trialOf({ records, scale: scaleFor(growth) })], criteria);

test('an exact search passes at any size, and its work grows with the table', () => {
  const { verdict, atSize } = judgeAt(1000, exactProbes(30));
  expect([verdict, atSize.recall, atSize.work]).toEqual(['pass', { low: 1, high: 1 }, 100_000]);
  expect(atSize.findLimit()).toBeNull();
});

test('a recall that is enough in the sample is unproven in a larger graph', () => {
  const records = indexProbes(120, { missing: 36 });
  expect(judgeAt(1, records).verdict).toBe('pass');
  const { verdict, reason, atSize } = judgeAt(10, records);
  expect([verdict, reason]).toEqual([
    'unproven',
    expect.stringMatching(
      /^at 100,000 rows, a search may get only [78]\d% of the 10 nearest rows \(a pass needs 90%\)/,
    ),
  ]);
  expect(atSize.recall.high).toBeGreaterThan(0.97);
});

test('the size that it holds up to is where its verdict turns', () => {
  const records = indexProbes(120, { missing: 6 });
  const limit = judgeAt(2, records).atSize.findLimit();
  expect(judgeAt(1000, records).atSize.findLimit()).toBeCloseTo(limit, -4.5);
  expect([1, 1.15].map((factor) => judgeAt((factor * limit) / TABLE_ROWS, records).verdict)).toEqual([
    'pass',
    'unproven',
  ]);
});

test('the low end is never above the high end, and never rises as the table grows', () =>
  fc.assert(
    fc.property(
      fc.record({
        count: fc.integer({ min: 1, max: 120 }),
        missing: fc.nat(120),
        scopeRows: fc.integer({ min: 1, max: TABLE_ROWS }),
        scan: fc.record({
          scannedRows: fc.integer({ min: 10, max: TABLE_ROWS }),
          budget: fc.option(fc.integer({ min: 100, max: 1e6 }), { nil: undefined }),
          fallback: fc.constantFrom(undefined, 'idle', 'ran'),
          isGraph: fc.boolean(),
        }),
      }),
      fc.integer({ min: 2, max: 1000 }),
      ({ count, ...probe }, growth) => {
        const [smaller, larger] = [growth, 3 * growth].map(
          (each) => judgeAt(each, indexProbes(count, probe)).atSize,
        );
        for (const score of ['fill', 'recall']) {
          expect(smaller[score].low).toBeLessThanOrEqual(smaller[score].high);
          expect(larger[score].low).toBeLessThanOrEqual(smaller[score].low + 1e-12);
          expect(larger[score].low).toBeGreaterThanOrEqual(0);
        }
      },
    ),
    { seed: 1, numRuns: 200 },
  ));

test('a few perfect probes prove less than many', () => {
  expect([4, 120].map((count) => judgeAt(20, indexProbes(count)).verdict)).toEqual(['unproven', 'pass']);
});

test('one poor scope is not hidden by the others of its size', () => {
  const healthy = ['b', 'c', 'd', 'e', 'f', 'g', 'h', 'i'].flatMap((scope) => indexProbes(120, { scope }));
  expect(judgeAt(10, healthy).verdict).toBe('pass');
  expect(judgeAt(10, [...healthy, ...indexProbes(30, { missing: 24 })]).verdict).toBe('unproven');
});

describe('the budget of an iterative scan', () => {
  const scanning = (scopeRows, scannedRows, budget) =>
    indexProbes(120, { scopeRows, scan: { scannedRows, budget } });

  test('is no doubt for a scope that is spread evenly', () => {
    expect(judgeAt(10, scanning(500, 200, 20_000)).verdict).toBe('pass');
  });

  test('is in doubt for a scope that lies behind many nearer rows, until it is raised', () => {
    const { verdict, reason } = judgeAt(10, scanning(500, 4000, 20_000));
    expect([verdict, reason]).toEqual(['unproven', expect.stringContaining('can stop at its limit')]);
    expect(judgeAt(10, scanning(500, 4000, 500_000)).verdict).toBe('pass');
  });

  test('fails a scope that is too small to be found within it, however it is spread', () => {
    const records = indexProbes(30, {
      scopeRows: 1,
      scan: { scannedRows: TABLE_ROWS, keptRows: 1, budget: 20_000 },
    });
    const { verdict, findings } = judgeAt(100, records);
    expect([verdict, findings.map(({ rule }) => rule)]).toEqual(['fail', ['starvation']]);
    expect(
      judgeAt(100, records, { waivers: [{ rule: 'starvation', reason: 'a few will do' }] }).verdict,
    ).toBe('pass');
  });
});

test('a plan counts from the size at which it comes near to flipping', () => {
  const costs = {
    exact: 100,
    index: 3000,
    startup: 3000,
    fullScan: 0,
    neededShare: 0.1,
    inflation: 1,
    correction: 1,
  };
  const records = indexProbes(120, { missing: 120, exact: EXACT_RUN, costs });
  expect([5, 11].map((growth) => judgeAt(growth, records).verdict)).toEqual(['pass', 'unproven']);
  const waivers = [{ rule: 'latent-starvation', reason: 'the plan is pinned' }];
  const { verdict, atSize } = judgeAt(11, records, { waivers });
  const unwaived = judgeAt(11, records).atSize;
  expect([verdict, atSize.recall, atSize.findLimit()]).toEqual([
    'pass',
    unwaived.recall,
    unwaived.findLimit(),
  ]);
});

test('generated rows prove a recall only on hard vectors', () => {
  const generated = (difficulty, missing) =>
    trialOf({
      records: indexProbes(120, { missing }),
      scale: scaleFor(10, { evidence: 'generated', difficulty }),
    });
  const verdictWith = (lowTrials) => judgeTrials([generated('easy', 0)], { lowTrials }).verdict;
  expect([[], [generated('hard', 60)], [generated('hard', 0)]].map(verdictWith)).toEqual([
    'unproven',
    'unproven',
    'pass',
  ]);
});

test('a latency that is met today is unproven if the search slows with the table', () => {
  const bars = { ...BARS, p95Ms: 50 };
  expect([10, 1000].map((growth) => judgeAt(growth, exactProbes(30), { bars }).verdict)).toEqual([
    'pass',
    'unproven',
  ]);
});

test('a turning point is rounded down to two digits, and lies within the range', () => {
  expect(findLastSize((rows) => rows < 128_456, 4000, 400_000)).toBe(120_000);
  expect(findLastSize((rows) => rows < 500_000, 4000, 400_000)).toBeUndefined();
  expect(findLastSize(() => false, 4040, 400_000)).toBe(4040);
});
