import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { TimeBudget } from '../../src/commands/suggest/budget.js';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

function afterSetup(setupSeconds, budgetSeconds?) {
  const budget = new TimeBudget(budgetSeconds, undefined);
  vi.advanceTimersByTime(1000 * setupSeconds);
  budget.noteSetupDone();
  return budget;
}

test.each([
  [1, 21],
  [100, 315],
])('after a setup of %d s, the default search ends at %d s', (setup, end) => {
  const budget = afterSetup(setup);
  vi.advanceTimersByTime(1000 * (end - setup));
  expect(budget.searchUsed).toBeCloseTo(1);
});

test('the default never ends the run, and can be lifted', () => {
  const budget = afterSetup(10);
  vi.advanceTimersByTime(3_600_000);
  expect([budget.isSpent, budget.signal, budget.hasTimeForFullSweep]).toEqual([false, undefined, false]);
  expect(budget.lift()).toBe(true);
  expect([budget.searchUsed, budget.hasTimeForFullSweep]).toEqual([0, true]);
});

test("the user's budget ends the run, and cannot be lifted", () => {
  const budget = afterSetup(10, 20);
  vi.advanceTimersByTime(10_000);
  expect([budget.isSpent, budget.signal.aborted]).toEqual([true, true]);
  expect(budget.lift()).toBe(false);
});
