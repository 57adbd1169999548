// What the page says, for outcomes that need no browser.
import { expect, test } from 'vitest';
import { formatHtml } from '../../src/index.js';
import { placeLabels } from '../../src/report/html/trade-off.js';
import { expectPresentable } from '../support/project.js';
import { storedReport } from '../support/reports.js';

const stored = storedReport('evaluate');
const [baseline, fallback] = stored.candidates;
const textOf = async (report) =>
  (await formatHtml(report))
    .replace(/<style>.*?<\/style>/gs, '')
    .replace(/<[^>]*>/g, ' ')
    .replace(/\s+/g, ' ');

const alone = (figures, more = {}) => ({
  ...stored,
  findings: [],
  recommendation: {
    candidate: figures.verdict === 'pass' ? 'baseline' : null,
    changes: [],
    reason: 'so',
    closest: null,
  },
  candidates: [{ ...baseline, fill: 1, recall: 1, fillIfFlipped: 1, recallIfFlipped: 1, ...figures }],
  ...more,
});

test.each([
  [{ fill: 0 }, 'no candidate files Today, on rows placed to defeat the index, a search returns none'],
  [{ fill: 0.9899 }, 'returns on average only 98% of the rows'],
  [{ recall: 0.62 }, 'finds on average only 62% of the 10 nearest rows'],
  [{ fillIfFlipped: 0.1 }, 'only because Postgres avoids the vector index'],
  [{ reason: 'p95 is too slow' }, 'searches do not pass: p95 is too slow'],
  [{ verdict: 'pass' }, 'Recommended: no change Today, every kind of search'],
  [{ verdict: 'pass', fill: 0.5 }, 'The config waives that'],
])('a baseline with %o is told as it is', async (figures, sentence) => {
  expect(await textOf(alone(figures))).toContain(sentence);
});

test('the figure on lifelike rows stands beside that on contrived ones', async () => {
  const lead = (fill) =>
    textOf(alone({ fill: 0.2, slices: [{ ...baseline.slices[0], corpus: 'own', fill }] }));
  expect(await lead(0.6)).toContain('On lifelike rows, the worst kind gets 60%');
  expect(await lead(0.2)).toContain('Today, the worst kind of search returns on average only 20%');
});

test('a miss that is waived is not drawn as met', async () => {
  const slices = [{ ...fallback.slices[0], fill: 0.48 }];
  expect(await textOf(alone({ verdict: 'pass', fill: 0.48, slices }))).toContain('48% waived');

  const latent = baseline.slices.map((slice) => ({
    ...slice,
    builds: slice.builds.map((build) => ({ ...build, misses: [] })),
  }));
  const findings = [{ ...stored.findings[0], rule: 'latent-starvation', waived: 'known' }];
  expect(await textOf(alone({ verdict: 'pass', slices: latent }, { findings }))).toContain(
    '100% ◇ 0% waived',
  );
});

test('under a bar for latency, the figure shown is the one that was judged', async () => {
  const [slice] = fallback.slices;
  const slow = {
    ...slice.builds[0],
    misses: [{ rule: 'slow-query', cause: '' }],
    chosen: { ...slice.builds[0].chosen, p95Ms: 99 },
  };
  const text = await textOf(
    alone({ p95Ms: 8, slices: [{ ...slice, builds: [slow] }] }, { bars: { ...stored.bars, p95Ms: 9 } }),
  );
  expect(text).toContain('must stay within 9 ms ✕ 99.0 ms');
  expect(text).toContain('100% slow');
});

test('a second statement is no second build', async () => {
  const slices = ['a', 'b'].map((query) => ({ ...fallback.slices[0], query }));
  expect(await textOf(alone({ slices }))).toContain('baseline: 2 of 2 builds pass');
});

test('a leak is told before a shortfall', async () => {
  const findings = [{ ...stored.findings[0], rule: 'scope-leak' }];
  expect(await textOf(alone({ fill: 0 }, { findings }))).toContain(
    'rows that its own filter should keep out',
  );
});

test('what came closest is not shown as the change to make', async () => {
  const recommendation = { candidate: null, changes: [], reason: 'so', closest: fallback.name };
  const text = await textOf({ ...stored, recommendation });
  expect(text).toContain(`Today Closest ${fallback.name}`);
  expect(text).not.toMatch(/With this change|The change /);
});

test('of many candidates, all are plotted and the best are charted', async () => {
  const many = Array.from({ length: 200 }, (_, index) => ({
    ...fallback,
    name: `c${index}`,
    work: 1000 - index,
  }));
  const report = { ...stored, candidates: [...stored.candidates, ...many] };
  const page = await formatHtml(report);
  expect(page).toContain('<title>c0: pass');
  expect(page).toContain('<span>c199</span>');
  expect(page).not.toContain('<span>c0</span>');
  expect(page).toContain('the best 12 of 202 candidates');
  await expectPresentable(report);
});

const STARVED = {
  ...{ query: 'recall', corpus: 'tiny', slice: 's', scope: '', indexes: ['i'], forced: false },
  ...{ kind: 'filter', cause: 'so', scannedRows: 40, rows: 0, trueRows: 2, offset: 0, places: [50, 60] },
};

test.each([
  [{}, 'after 40 rows', 'approximate'],
  [{ scannedRows: 0 }, 'after 0 rows', 'approximate'],
  [{ scannedRows: 20_000, places: [90_000, 500_000] }, 'Each dot is 100 rows', 'approximate'],
  [
    { places: [50, 500_000] },
    '1 row in scope lies past the picture, as far out as row 500,000',
    'approximate',
  ],
  [{ places: [3, 60] }, 'with 1 in scope before the stop. The index is approximate', 'OFFSET skips'],
  [{ places: [3, 50, 60], offset: 1 }, 'OFFSET skips the first 1 in scope', 'approximate'],
  [{ indexes: ['a', 'b'] }, 'the scans of 2 indexes, added up', 'approximate'],
  [{ kind: 'scan-too-short' }, 'fewer than the statement asks for', 'filter throw'],
  [{ kind: 'dead-rows' }, 'deleted rows count', 'The scan stopped here'],
])('starvation with %o is explained as it happened', async (facts, said, unsaid) => {
  const report = { ...stored, starvation: [{ ...STARVED, ...facts }] };
  expect(await textOf(report)).toContain(said);
  expect(await textOf(report)).not.toContain(unsaid);
  await expectPresentable(report);
});

test('labels of points that lie together do not cover each other', () => {
  const points = Array.from({ length: 10 }, (_, index) => ({
    x: 200 + index,
    y: 50,
    text: `candidate-${index}`,
  }));
  const labels = placeLabels(points, { x: 165, y: 160, width: 280, height: 300 }, []).map(
    ({ label }) => label,
  );
  const covers = (a, b) => Math.abs(a.x - b.x) < (a.width + b.width) / 2 && Math.abs(a.y - b.y) < a.height;
  expect(labels.filter((a) => labels.some((b) => a !== b && covers(a, b)))).toEqual([]);
});
