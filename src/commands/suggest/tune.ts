import type { Attempt } from './attempt.js';
import { SCAN_BUDGETS, type Design } from './design.js';

/**
 * Finds the least level of a design that passes, and raises its scan budget only when a scan runs out.
 * Both recall and work rise with the level, so it strides up until one passes or costs too much, and then
 * halves the gap. Returns the level at which it stopped. `attempt` gives nothing for a design that is not to be tried.
 */
export async function tuneScanLevel(
  start: Design,
  topLevel: number,
  attempt: (design: Design) => Promise<Pick<Attempt, 'outcome' | 'ranOut'> | undefined>,
): Promise<number | undefined> {
  let [tooLow, highEnough, design] = [-1, topLevel + 1, start];
  while (highEnough - tooLow > 1) {
    const result = await attempt(design);
    if (result?.outcome === 'hopeless' || result?.outcome === 'capped') return undefined;
    const isEnough = result?.outcome === 'passed' || result?.outcome === 'dearer';
    const budget = SCAN_BUDGETS.find((each) => each > (design.budget ?? 0));
    if (!isEnough && result?.ranOut && budget) {
      design = { ...design, budget };
      continue;
    }
    if (isEnough) highEnough = design.level;
    else tooLow = design.level;
    const stride = Math.min(topLevel, tooLow + Math.max(1, tooLow));
    design = { ...design, level: highEnough > topLevel ? stride : (tooLow + highEnough) >> 1 };
  }
  return highEnough > topLevel ? undefined : highEnough;
}
