import { expect, test } from 'vitest';
import { lowRecall } from '../../src/measure/rules/slice/low-recall.js';
import { BARS, judgeTrials, trialOf } from '../support/records.js';

/** Real builds are random, so a verdict that depends on how they differ is tested on given scores. */
function verdictOf(builds, criteria) {
  const trials = builds.map((scores, index) => trialOf({ build: index + 1, ...scores }));
  return judgeTrials(trials, criteria).verdict;
}

test('pass means every bar in every build, and a score on the bar meets it', () => {
  expect(
    verdictOf([
      {},
      {
        recall:
          Array(30)
            .fill(0.9)
            .reduce((a, b) => a + b) / 30,
      },
    ]),
  ).toBe('pass');
  expect(verdictOf([{}, { recall: 0.89 }, {}])).toBe('flaky');
  expect(verdictOf([{ recall: 0.8 }, { recall: 0.89 }])).toBe('fail');
});

test('a leak in any build is a failure', () => {
  expect(verdictOf([{}, { leaks: 1 }, {}])).toBe('fail');
});

test('latency is judged only against a bar that was set', () => {
  expect(verdictOf([{ p95Ms: 900 }])).toBe('pass');
  expect(verdictOf([{ p95Ms: 900 }], { bars: { ...BARS, p95Ms: 50 } })).toBe('fail');
});

test('allow rules out only what would have passed', () => {
  expect(verdictOf([{}], { allow: ['index'] })).toBe('ineligible');
  expect(verdictOf([{ recall: 0 }], { allow: ['index'] })).toBe('fail');
});

test.each([
  ['0.7.4', 'ineligible'],
  ['0.8', 'pass'],
  ['0.10.0', 'pass'],
])('an iterative scan for a production on pgvector %s is %s', (pgvector, verdict) => {
  expect(verdictOf([{}], { setting: 'hnsw.iterative_scan', productionVersions: { pgvector } })).toBe(verdict);
});

test('a waived rule has no say in the verdict, and the others keep theirs', () => {
  const waivers = [{ rule: 'low-recall', reason: 'any ten will do' }];
  expect(verdictOf([{ recall: 0.5 }], { waivers })).toBe('pass');
  expect(verdictOf([{ recall: 0.5, leaks: 1 }], { waivers })).toBe('fail');
  expect(verdictOf([{ recall: 0.5 }], { waivers: [{ ...waivers[0], query: 'other' }] })).toBe('fail');
});

test('a few short results do not hide poor recall in the full ones', () => {
  const slice = (recallWhenFull) => ({
    chosen: { fill: 0.97, recall: 0.35 },
    recallWhenFull,
    worst: {},
    scopes: [{ recall: 0.35 }],
  });
  expect(lowRecall(slice(0.36), BARS)).toMatchObject({ rule: 'low-recall', score: 0.36 });
  expect(lowRecall(slice(0.95), BARS)).toBeUndefined();
  expect(lowRecall(slice(undefined), BARS)).toBeUndefined();
});
