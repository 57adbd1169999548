import { expect, test } from 'vitest';
import { rankingWarning } from '../../src/report/describe/suggest.js';

const growthOf = (candidate, work, projectedWork, { miss = null, turns = [] } = {}) => ({
  candidate,
  measured: { rungs: [{ rows: 6000, work, miss }] },
  projected: { rows: 600_000, work: projectedWork, turns },
});
const report = { recommendation: { candidate: 'exact' }, productionRows: null, candidates: [] };
const BREAKS = { turns: [{ breaks: true }] };

test.each([
  [
    'is more work at the largest size',
    growthOf('exact', 900, 90_000),
    'At 6,000 rows, tiered costs less',
    false,
  ],
  [
    'fails at the largest size',
    growthOf('exact', 400, 400, { miss: 'slow' }),
    'tiered passes, unlike exact',
    false,
  ],
  [
    'is projected to be more work',
    growthOf('exact', 450, 45_000),
    'By 600,000 rows, tiered is projected',
    true,
  ],
  [
    'is projected to break',
    growthOf('exact', 400, 400, BREAKS),
    'By 600,000 rows, tiered is projected',
    true,
  ],
])('a winner that %s gets a warning', (_, winner, words, isProjected) => {
  const warning = rankingWarning([winner, growthOf('tiered', 400, 700)], report);
  expect(warning.text).toContain(words);
  expect(warning.isProjected).toBe(isProjected);
});

test('a tie, a rival that breaks and a ranking for productionRows get none', () => {
  const winner = growthOf('exact', 450, 45_000);
  expect(rankingWarning([winner, growthOf('tiered', 400, 40_000)], report)).toBeUndefined();
  expect(rankingWarning([winner, growthOf('tiered', 400, 700, BREAKS)], report)).toBeUndefined();
  expect(
    rankingWarning([winner, growthOf('tiered', 1, 1)], { ...report, productionRows: 6000 }),
  ).toBeUndefined();
});

test('a rival that has to be applied by hand gets none', () => {
  const sweep = [growthOf('exact', 900, 90_000), growthOf('partitions', 400, 700)];
  const candidates = [{ name: 'partitions', unwritable: 'it moves rows' }];
  expect(rankingWarning(sweep, { ...report, candidates })).toBeUndefined();
});
