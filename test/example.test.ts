import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { evaluate, formatHtml, formatReport } from '../src/index.js';
import { loadProject } from '../src/project/project.js';
import { ROOT } from './support/cli.js';
import { candidateOf, findingOf } from './support/project.js';

const config = join(ROOT, 'advisor.yaml');
const read = (path) => readFileSync(join(ROOT, path), 'utf8');

// On the embedded engine, as npm start runs it.
test('the example tells its story', { tags: 'integration' }, async () => {
  const report = await evaluate({ config, builds: 1 });
  const verdicts = Object.fromEntries(report.candidates.map(({ name, verdict }) => [name, verdict]));
  expect(verdicts).toMatchObject({
    baseline: 'fail',
    'ef-search-200': 'fail',
    'composite-btree': 'fail',
    'exact-fallback': 'pass',
    'unrestated-predicate': 'invalid',
  });
  // Whether a graph's recall clears the bar is up to each build. That these two cure the starvation is not.
  for (const name of ['iterative-scan', 'partial-hnsw']) {
    expect(candidateOf(report, name).fill).toBeGreaterThan(0.9);
  }
  expect(verdicts[report.recommendation.candidate]).toBe('pass');
  expect(findingOf(report, 'unrestated-predicate', 'predicate-not-restated').help).toContain(
    'add AND created_at >=',
  );
});

test('the committed run is of the example as it stands', async () => {
  const report = JSON.parse(read('reports/example/report.json'));
  expect(report.provenance.inputs).toEqual((await loadProject(config)).inputs);
  expect(formatReport(report, 'markdown')).toBe(read('reports/example/report.md'));
  expect(await formatHtml(report)).toBe(read('reports/example/report.html'));
});
