import { expect, test } from 'vitest';
import { lowRecall } from '../../src/measure/rules/slice/low-recall.js';
import { judge } from '../../src/measure/verdict/judge.js';
import { baseline } from '../../src/project/candidates/candidate.js';

const BARS = { k: 10, recall: 0.9, fill: 0.99, planMargin: 3 };
const SETTING = { ...baseline, name: 'wide', settings: [{ name: 'hnsw.ef_search', value: '99' }] };

/** Real builds are random, so a verdict that depends on how they differ is tested on given scores. */
function verdictOf(builds, { bars = BARS, allow = ['setting'], waivers = [] } = {}) {
  const trials = builds.map((scores, index) => {
    const chosen = { fill: 1, recall: 1, leaks: 0, p95Ms: 1, ...scores };
    const slices = [
      {
        name: 'slice',
        chosen,
        ifFlipped: chosen,
        forced: null,
        worst: {},
        scopes: [{ scope: 'a', ...chosen }],
      },
    ];
    return {
      corpus: 'c',
      build: index + 1,
      ddlRuns: [],
      queries: [
        {
          query: 'q',
          indexes: [],
          invalid: [],
          filterChanges: [],
          lostIndexes: [],
          unindexedPartitions: [],
          exactOnPurpose: true,
          slices,
        },
      ],
    };
  });
  return judge({ candidate: SETTING, trials }, { bars, allow, waivers }).verdict;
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
