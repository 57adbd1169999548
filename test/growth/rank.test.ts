import { expect, test } from 'vitest';
import { rankAtSize } from '../../src/measure/growth/rank-at-size.js';
import { containing } from '../support/project.js';

const PROJECT = {
  bars: { recall: 0.9, fill: 0.99 },
  queries: [{ name: 'recall' }],
  traffic: { queries: {} },
};
const MILLION = 1_000_000;

const candidate = (name, verdict = 'pass') => ({
  name,
  verdict,
  reason: 'it starves',
  changes: ['setting'],
  work: 1,
  p50Ms: 1,
  fillIfFlipped: 1,
  recallIfFlipped: 1,
});
const growthOf = (name, work, { miss = null, endsAt, randomPageCost = null } = {}) => ({
  candidate: name,
  query: 'recall',
  randomPageCost,
  measured: { rungs: [{ rows: 8000, miss, work: 1 / work }], turns: [] },
  projected: {
    rows: MILLION,
    work,
    turns: endsAt ? [{ kind: 'budget-runs-out', rows: endsAt, breaks: true }] : [],
  },
});
const rank = (growth, rows = MILLION) =>
  rankAtSize(
    rows,
    { candidates: [candidate('baseline', 'fail'), candidate('a'), candidate('b')] },
    growth,
    PROJECT,
  );
const reasonOf = ({ candidates }, name) => candidates.find((each) => each.name === name).reason;

test('work is taken at that size, and said to be projected', () => {
  const ranking = rank([growthOf('a', 900), growthOf('b', 300)]);
  expect(ranking.recommendation).toMatchObject({
    candidate: 'b',
    reason: containing('projected to be the best choice at 1,000,000 rows'),
  });
  expect(reasonOf(ranking, 'a')).toContain('3.00 times the work of b');
  expect(reasonOf(ranking, 'baseline')).toBe('it starves');
});

test('a size that the size sweep reaches is ranked by what was measured', () => {
  const { recommendation } = rank([growthOf('a', 900), growthOf('b', 300)], 8000);
  expect(recommendation).toMatchObject({ candidate: 'a', reason: containing('measured at 8,000 rows') });
});

test('a limit counts under either page cost, and only short of that size', () => {
  const under = (endsAt) => [
    growthOf('a', 900),
    growthOf('b', 300),
    growthOf('b', 300, { endsAt, randomPageCost: 4 }),
  ];
  expect(rank(under(2 * MILLION)).recommendation.candidate).toBe('b');
  const ranking = rank(under(50_000));
  expect(ranking.recommendation.candidate).toBe('a');
  expect(reasonOf(ranking, 'b')).toContain('about 50,000 rows with random_page_cost 4');
  expect(ranking.candidates.map(({ verdict }) => verdict)).toEqual(['fail', 'pass', 'pass']);
});

test('when all are projected to break, the last to do so is recommended as no more than that', () => {
  const { recommendation } = rank([
    growthOf('a', 900, { endsAt: 90_000 }),
    growthOf('b', 300, { endsAt: 50_000 }),
  ]);
  expect(recommendation).toMatchObject({ candidate: 'a', reason: containing('nothing is expected to hold') });
});

test('what was measured to fail is never recommended', () => {
  const { recommendation } = rank([
    growthOf('a', 900, { miss: 'it is short' }),
    growthOf('b', 300, { miss: 'it is short' }),
  ]);
  expect(recommendation).toMatchObject({
    candidate: null,
    reason: containing('measured at 8,000 rows, it is short'),
  });
});

test('without a size sweep for each, there is no ranking', () => {
  expect(rank([growthOf('a', 900)])).toBeUndefined();
  expect(rank([growthOf('a', 900), { ...growthOf('b', 300), projected: null }])).toBeUndefined();
});
