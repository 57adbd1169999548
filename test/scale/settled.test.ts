// Builds are spent only on candidates whose verdict they can still change.
// @module-tag integration
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { evaluate } from '../../src/index.js';
import { candidateOf, inFolder, projectFiles, RECALL, run, TINY } from '../support/project.js';
import { anyEngine } from '../support/schema.js';

const TYPICAL = { typical: { kind: 'realistic', rows: 600, scopes: 3 } };
const FORCED = { settings: { enable_sort: 'off' } };
const FALLBACK = 'SET LOCAL hnsw.ef_search = 200;\n-- advisor: fallback exact';

const buildsOf = (report, name, corpus) => [
  ...new Set(
    candidateOf(report, name)
      .slices.filter((slice) => slice.corpus === corpus)
      .flatMap(({ builds }) => builds.map(({ build }) => build)),
  ),
];

test('a candidate that fails in every build of a small corpus gets one build of a larger one', async () => {
  const candidates = { narrow: 'SET LOCAL hnsw.ef_search = 50;', fallback: FALLBACK };
  const config = { corpora: { ...TYPICAL, ...TINY }, bars: { recall: 0.5 } };
  const report = await run({ ...anyEngine, builds: 2 }, { config, query: FORCED, candidates });
  expect(
    report.candidates.map(({ name, verdict }) => [
      name,
      verdict,
      buildsOf(report, name, 'tiny'),
      buildsOf(report, name, 'typical'),
    ]),
  ).toEqual([
    ['baseline', 'fail', [1, 2], [1]],
    ['fallback', 'pass', [1, 2], [1, 2]],
    ['narrow', 'fail', [1, 2], [1]],
  ]);
});

test('an unproven candidate gets further builds only once nothing else passes', () => {
  const files = projectFiles({
    config: { corpora: TYPICAL, productionRows: 50_000_000, bars: { recall: 0.5 } },
    query: FORCED,
    files: { 'recall.sql': RECALL.replace('LIMIT 50', 'LIMIT 10') },
    candidates: {
      exact: `-- advisor: replaces recall\n${RECALL.replace('embedding <=> $1', '(embedding <=> $1) + 0').replace('LIMIT 50', 'LIMIT 10')};`,
      iterative: 'SET LOCAL hnsw.iterative_scan = strict_order; SET LOCAL hnsw.ef_search = 400;',
    },
  });
  return inFolder(files, async (root) => {
    const evaluateHere = () =>
      evaluate({ ...anyEngine, config: join(root, 'advisor.yaml'), builds: 2, jobs: 1 });
    const beside = await evaluateHere();
    expect(beside.recommendation.candidate).toBe('exact');
    expect([candidateOf(beside, 'iterative').verdict, buildsOf(beside, 'iterative', 'typical')]).toEqual([
      'unproven',
      [1],
    ]);

    rmSync(join(root, 'candidates/exact.sql'));
    expect(buildsOf(await evaluateHere(), 'iterative', 'typical')).toEqual([1, 2]);
  });
});
