// Which scopes --baseline calls worse.
import { expect, test } from 'vitest';
import { compareWithBaseline } from '../../src/commands/audit/compare.js';

const score = (mean, width) => ({ mean, low: Math.max(0, mean - width), high: Math.min(1, mean + width) });

function scope(tenant, verdict, recall, { kind = 'far', rows = 100, plan = 'index', width = 0.03 } = {}) {
  const kinds =
    recall === null ? [] : [{ kind, probes: 32, recall: score(recall, width), fill: score(1, 0.03) }];
  return {
    query: 'search',
    scope: { tenant },
    rows,
    plan,
    probes: 32 * kinds.length,
    recall,
    fill: 1,
    verdict,
    kinds,
  };
}

function isWorse(now, ...earlier) {
  const find = (wanted) => earlier.find((each) => each.scope.tenant === wanted.scope.tenant);
  return compareWithBaseline([now], { report: { scopes: earlier }, find }).worse.length > 0;
}

test.each([
  ['is new', true, scope('a', 'fail', 0.5), []],
  ['passed', true, scope('a', 'fail', 0.8), [scope('a', 'pass', 0.97)]],
  ['passed on other probes', true, scope('a', 'fail', 0.1), [scope('a', 'pass', 0.94, { kind: 'logged' })]],
  [
    'was in doubt on other probes',
    true,
    scope('a', 'fail', 0.1),
    [scope('a', 'unproven', 0.94, { kind: 'logged' })],
  ],
  ['was searched exactly', true, scope('a', 'fail', 0.85), [scope('a', 'pass', null, { plan: 'exact' })]],
  ['stays on the bar', false, scope('a', 'fail', 0.885), [scope('a', 'pass', 0.905)]],
  ['failed about as badly', false, scope('a', 'fail', 0.4), [scope('a', 'fail', 0.5)]],
  ['failed far less badly', true, scope('a', 'fail', 0.2), [scope('a', 'fail', 0.8)]],
  [
    'was not reached, beside one that passed',
    true,
    scope('a', 'fail', 0.2),
    [scope('a', 'unproven', null), scope('b', 'pass', 1)],
  ],
  [
    'was not reached, beside one that failed',
    false,
    scope('a', 'fail', 0.2),
    [scope('a', 'unproven', null), scope('b', 'fail', 0.2)],
  ],
])('a failing scope that %s is worse: %s', (_, expected, now, earlier) => {
  expect(isWorse(now, ...earlier)).toBe(expected);
});
