import { expect, test } from 'vitest';
import { onFastestEngine } from '../support/engines.js';
import { candidateOf, insertRows, RECALL, run } from '../support/project.js';

const candidates = {
  exact: `-- advisor: replaces recall\n${RECALL.replace('embedding <=> $1', '(embedding <=> $1) + 0')};`,
  fallback: '-- advisor: fallback exact',
};
const buildsOf = (report, name) => candidateOf(report, name).slices[0].builds;
const numbersOf = (report, name) => buildsOf(report, name).map(({ build }) => build);

onFastestEngine('builds', (engine) => {
  test.each([1, 3])(
    'an exact search gets one, and whatever can read a graph gets all, with %i jobs',
    async (jobs) => {
      const report = await run({ ...engine, builds: 3, jobs }, { candidates });
      expect(candidateOf(report, 'exact')).toMatchObject({ verdict: 'pass', recall: 1 });
      expect(['baseline', 'exact', 'fallback'].map((name) => numbersOf(report, name))).toEqual([
        [1, 2, 3],
        [1],
        [1, 2, 3],
      ]);
    },
  );

  test('none is made once no answer can change', async () => {
    const steps = [];
    const files = { 'recall.sql': RECALL.replace('embedding <=> $1', '(embedding <=> $1) + 0') };
    await run({ ...engine, builds: 3, onProgress: (step) => steps.push(step) }, { files });
    expect(steps.filter((step) => step.endsWith('building'))).toEqual(['tiny, build 1 of 3: building']);
  });

  test("the application's own fallback gets them all, even if it is imported from a module", async () => {
    const files = {
      'recall.sql': RECALL.replace('embedding <=> $1', '(embedding <=> $1) + 0'),
      'store.mjs': `export const second = atob('${btoa(RECALL)}');`,
    };
    const query = { fallback: 'store.mjs#second' };
    expect(numbersOf(await run({ ...engine, builds: 2 }, { files, query }), 'baseline')).toEqual([1, 2]);
  });

  test('a script, whose rows may differ each time, gets them all', async () => {
    const config = { corpora: { own: { kind: 'sql', file: 'seed.sql' } } };
    const files = { 'seed.sql': insertRows(200, `'t' || g % 2`) };
    expect(numbersOf(await run({ ...engine, builds: 2 }, { config, files, candidates }), 'exact')).toEqual([
      1, 2,
    ]);
  });

  test.each([
    [1, true],
    [2, false],
  ])('with %i jobs, the report says whether each was timed alone', async (jobs, isTimed) => {
    const report = await run({ ...engine, builds: 2, jobs });
    expect(buildsOf(report, 'baseline').map(({ timed }) => timed)).toEqual([isTimed, isTimed]);
    expect(candidateOf(report, 'baseline').slices[0].p95Ms).toBeGreaterThan(0);
  });

  test('under a latency bar, each is measured and timed', async () => {
    const report = await run(
      { ...engine, builds: 2, jobs: 2 },
      { config: { bars: { p95Ms: 60_000 } }, candidates },
    );
    expect(buildsOf(report, 'exact').map(({ timed }) => timed)).toEqual([true, true]);
  });
});
