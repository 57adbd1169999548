// The rule that decides when a scope's probes settle its verdict, on simulated scopes whose true figures are known.
import { expect, test } from 'vitest';
import { Random } from '../../src/corpus/random.js';
import { ScopeTally, STANDARDS } from '../../src/measure/live/tally.js';

const BARS = { k: 10, recall: 0.9, fill: 0.99, planMargin: 3 };
const ONE_KIND = new Map([['near', 600]]);
const grade = (recall, fill = 1) => ({ rows: 10 * fill, trueRows: 10, recall, fill, precision: 1, leaks: 0 });

/** Probes in growing rounds until the verdict is settled or the probes run out, for 300 scopes. */
function simulate(draw, standard = STANDARDS.today) {
  const random = new Random(1, 'tally');
  const counts = { pass: 0, fail: 0, unproven: 0 };
  for (let scope = 0; scope < 300; scope++) {
    const tally = new ScopeTally(ONE_KIND, BARS, standard);
    for (let [open] = tally.inDoubt; open; [open] = tally.inDoubt) {
      const length = Math.min(open.left, 64, Math.max(8, 3 * open.done));
      tally.addGrades(
        'near',
        Array.from({ length }, () => draw(random)),
      );
    }
    counts[tally.verdict]++;
  }
  return counts;
}

/** Each of the ten rows is found by itself, with a chance that is lower for one query in five. */
const withRecall = (mean) => (random) => {
  const missing = (1 - mean) * (random.fraction() < 0.2 ? 3 : 0.5);
  return grade(Array.from({ length: 10 }).filter(() => random.fraction() >= missing).length / 10);
};

test('a scope that is 0.03 over the bar of recall never fails', () => {
  expect(simulate(withRecall(0.93))).toEqual({ pass: 300, fail: 0, unproven: 0 });
});

test('a scope that is 0.03 under it fails, all but once in twenty', () => {
  expect(simulate(withRecall(0.87)).fail).toBeGreaterThanOrEqual(285);
});

test('a scope of which one search in five is short by a fifth fails', () => {
  const counts = simulate((random) => (random.fraction() < 0.2 ? grade(0.8, 0.8) : grade(1)));
  expect(counts.fail).toBeGreaterThanOrEqual(295);
});

test('a fix that is just under the bar is rarely proven', () => {
  expect(simulate(withRecall(0.88), STANDARDS.fix).pass).toBeLessThanOrEqual(6);
});

test('perfect probes prove a scope only once there are 32, and starved ones fail it at 8', () => {
  const after = (count, each) => {
    const tally = new ScopeTally(ONE_KIND, BARS, STANDARDS.today);
    tally.addGrades('near', new Array(count).fill(each));
    return tally.verdict;
  };
  expect([after(0, grade(1)), after(31, grade(1)), after(32, grade(1))]).toEqual([
    'unproven',
    'unproven',
    'pass',
  ]);
  expect(after(8, grade(0.4, 0.4))).toBe('fail');
});

test('the worst kind of probe decides, and gives the figures', () => {
  const tally = new ScopeTally(new Map([...ONE_KIND, ['far', 600]]), BARS, STANDARDS.today);
  tally.addGrades('near', new Array(40).fill(grade(1)));
  expect(tally.verdict).toBe('unproven');
  tally.addGrades('far', new Array(8).fill(grade(0.25, 0.5)));
  expect(tally.verdict).toBe('fail');
  expect(tally.summarise()).toMatchObject({ probes: 48, recall: 0.25, fill: 0.5, returnedRows: 5 });
});
