import { expect, test } from 'vitest';
import { recommend } from '../../src/measure/verdict/recommend.js';

const BARS = { recall: 0.9, fill: 0.99 };
const entry = (name, verdict, work, changes = [], { fill = 1, recall = 1, ...more } = {}) => ({
  name,
  verdict,
  changes,
  p50Ms: work / 100,
  reason: `${name} starves`,
  atSize: {
    work,
    fill: { low: fill, high: 1 },
    recall: { low: recall, high: 1 },
    doubts: Object.entries({ fill, recall }).flatMap(([score, low]) => (low < BARS[score] ? { score } : [])),
  },
  ...more,
});
const STARVED = entry('baseline', 'fail', 10, [], { fill: 0 });
const winnerOf = (...candidates) => recommend(candidates, BARS).recommendation.candidate;

test('the least work wins, and the loser is told by how much', () => {
  const { recommendation, reasons } = recommend(
    [STARVED, entry('set', 'pass', 126, ['setting']), entry('many', 'pass', 100, ['per-scope-index'])],
    BARS,
  );
  expect(recommendation).toMatchObject({ candidate: 'many', changes: ['per-scope-index'] });
  expect(reasons.get('set')).toBe('a search costs 1.26 times as much as with many');
});

test('within 25%, the simpler change wins', () => {
  const ladder = ['partition', 'per-scope-index', 'index', 'statement', 'setting'].map((change, rung) =>
    entry(change, 'pass', 100 + 6 * rung, [change]),
  );
  for (const [rung, { name }] of ladder.entries()) {
    expect(winnerOf(STARVED, ...ladder.slice(0, rung + 1))).toBe(name);
  }
  expect(
    winnerOf(STARVED, entry('both', 'pass', 100, ['setting', 'index']), entry('one', 'pass', 120, ['index'])),
  ).toBe('one');
});

test('a passing baseline stands unless something halves both its work and its latency', () => {
  const baseline = entry('baseline', 'pass', 100);
  expect(winnerOf(baseline, entry('less', 'pass', 51, ['index']))).toBe('baseline');
  expect(winnerOf(baseline, entry('no faster', 'pass', 10, ['index'], { p50Ms: 0.9 }))).toBe('baseline');
  expect(winnerOf(baseline, entry('half', 'pass', 50, ['index']))).toBe('half');
});

test.each(['flaky', 'ineligible', 'fail'])(
  'a candidate that is %s is never recommended, but can be the closest',
  (verdict) => {
    const candidates = [STARVED, entry('broken', 'invalid', null), entry('near', verdict, 1, ['setting'])];
    expect(recommend(candidates, BARS).recommendation).toMatchObject({
      candidate: null,
      changes: [],
      closest: 'near',
    });
  },
);

test('a pass that rests on a waiver says so', () => {
  const waived = entry('baseline', 'pass', 10, [], { fill: 0.48 });
  expect(recommend([waived], BARS).recommendation.reason).toBe('it passes, apart from what is waived');
});

test('a pass wins over an unproven candidate, which is named if it would be cheaper', () => {
  const choose = (work) =>
    recommend(
      [
        STARVED,
        entry('sure', 'pass', 100, ['index']),
        entry('maybe', 'unproven', work, ['setting'], { recall: 0.8 }),
      ],
      BARS,
    ).recommendation;
  expect(choose(10)).toMatchObject({ candidate: 'sure', proven: true, cheaper: 'maybe' });
  expect(choose(90).cheaper).toBeUndefined();
});

test('if nothing passes, the unproven candidate that is nearest to the bars is recommended, and that is said first', () => {
  const unproven = (name, work, recall) => entry(name, 'unproven', work, ['setting'], { recall });
  const candidates = [
    STARVED,
    unproven('cheap', 1, 0.5),
    unproven('near', 500, 0.885),
    unproven('as near', 100, 0.88),
  ];
  expect(recommend(candidates, BARS).recommendation).toMatchObject({
    candidate: 'as near',
    proven: false,
    reason: expect.stringMatching(/^nothing is proven/),
  });
});

test('an unproven baseline stands if its fill holds, and not otherwise', () => {
  const exact = entry('exact', 'pass', 900, ['index']);
  const { recommendation } = recommend(
    [entry('baseline', 'unproven', 100, [], { recall: 0.8 }), exact],
    BARS,
  );
  expect(recommendation).toMatchObject({
    candidate: 'baseline',
    proven: false,
    reason: expect.stringContaining('take exact'),
  });
  expect(winnerOf(entry('baseline', 'unproven', 100, [], { recall: 0.8, fill: 0.9 }), exact)).toBe('exact');
  expect(winnerOf(entry('baseline', 'unproven', 100, [], { fill: 0.9 }))).toBeNull();
});

const BY_HAND = { unwritable: 'it moves rows' };
const PARTITIONS = entry('partitions', 'pass', 100, ['partition'], BY_HAND);

test('a change that generate can write beats a cheaper one that it cannot, which is the alternative', () => {
  const { recommendation, reasons } = recommend(
    [STARVED, PARTITIONS, entry('exact', 'pass', 400, ['index'])],
    BARS,
  );
  expect(recommendation).toMatchObject({
    candidate: 'exact',
    reason: 'leaving aside what advisor generate cannot write, it passes, at the lowest cost for a search',
    alternative: { candidate: 'partitions', unwritable: 'it moves rows', workRatio: 0.25 },
  });
  expect(reasons.get('partitions')).toBe('advisor generate cannot write it, since it moves rows');
});

test.each([
  ['a baseline that passes', [entry('baseline', 'pass', 400)], 'baseline', 'partitions'],
  ['a baseline whose work it does not halve', [entry('baseline', 'pass', 150)], 'baseline', undefined],
  ['a change with less work', [STARVED, entry('exact', 'pass', 90, ['index'])], 'exact', undefined],
  ['nothing that passes', [STARVED], 'partitions', undefined],
  [
    'an unproven change',
    [STARVED, entry('scan', 'unproven', 400, ['setting'], { recall: 0.8 })],
    'partitions',
    undefined,
  ],
])('a change that generate cannot write, beside %s', (_, others, winner, alternative) => {
  const { recommendation } = recommend([...others, PARTITIONS], BARS);
  expect([recommendation.candidate, recommendation.alternative?.candidate]).toEqual([winner, alternative]);
});

test('among unproven changes, one that generate can write is preferred', () => {
  const near = entry('partitions', 'unproven', 100, ['partition'], { ...BY_HAND, recall: 0.89 });
  expect(winnerOf(STARVED, near, entry('scan', 'unproven', 400, ['setting'], { recall: 0.8 }))).toBe('scan');
});
