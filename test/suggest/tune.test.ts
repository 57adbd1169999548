import fc from 'fast-check';
import { expect, test } from 'vitest';
import { tuneScanLevel } from '../../src/commands/suggest/attempt.js';
import { MAX_SCAN_LEVEL } from '../../src/commands/suggest/design.js';

const START = { layout: { kind: 'as-is' }, graph: 'plain', mode: 'relaxed', level: 0 };

async function tried(resultOf) {
  const designs = [];
  const level = await tuneScanLevel(START, MAX_SCAN_LEVEL, (design) =>
    Promise.resolve(resultOf(designs[designs.push(design) - 1])),
  );
  return { level, designs };
}

test('it finds the least level that is enough, and tries each at most once', () =>
  fc.assert(
    fc.asyncProperty(
      fc.integer({ min: 0, max: MAX_SCAN_LEVEL + 1 }),
      fc.constantFrom('passed', 'dearer'),
      fc.constantFrom('missed', 'narrow'),
      async (least, above, below) => {
        const { level, designs } = await tried((design) => ({
          outcome: design.level >= least ? above : below,
        }));
        expect(level).toBe(least > MAX_SCAN_LEVEL ? undefined : least);
        expect(new Set(designs.map((each) => each.level)).size).toBe(designs.length);
        expect(designs.length).toBeLessThanOrEqual(7);
      },
    ),
    { seed: 1, numRuns: 200 },
  ));

test('a scan that runs out gets a larger budget, and not a wider scan', async () => {
  const { designs } = await tried(({ budget = 0 }) =>
    budget >= 100_000 ? { outcome: 'passed' } : { outcome: 'missed', ranOut: true },
  );
  expect(designs.map(({ level, budget }) => [level, budget])).toEqual([
    [0, undefined],
    [0, 50_000],
    [0, 100_000],
  ]);
});

test('what a wider scan cannot mend is tried once', async () => {
  expect(await tried(() => ({ outcome: 'hopeless' }))).toEqual({ level: undefined, designs: [START] });
});
