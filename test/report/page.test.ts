// What the page says, for outcomes that need no browser.
import { expect, test } from 'vitest';
import { formatHtml } from '../../src/index.js';
import { placeLabels } from '../../src/report/html/labels.js';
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
  [{ fill: 0 }, 'Nothing passes Today, the worst kind of search returns none of the rows'],
  [{ fill: 0.9899 }, 'returns on average only 98% of the rows'],
  [{ recall: 0.62 }, 'finds on average only 62% of the 10 nearest rows'],
  [{ fillIfFlipped: 0.1 }, 'only because Postgres avoids the vector index'],
  [{ reason: 'p95 is too slow' }, 'searches do not pass: p95 is too slow'],
  [{ verdict: 'pass' }, 'Recommended: no change Today, every kind of search'],
  [{ verdict: 'pass', fill: 0.5 }, 'The config waives that'],
])('a baseline with %o is told as it is', async (figures, sentence) => {
  expect(await textOf(alone(figures))).toContain(sentence);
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

test.each([
  [
    20_000,
    [90_000, 500_000],
    'Each dot is 100 rows',
    '1 row in scope lies past the picture, as far out as row 500,000',
  ],
  [0, [1, 2], 'Each dot is a row', 'after 0 rows'],
])('a scan of %i rows has its stop in the picture', async (scannedRows, places, ...sentences) => {
  const where = {
    query: 'recall',
    corpus: 'tiny',
    slice: 's',
    scope: '',
    index: 'i',
    cause: 'so',
    forced: false,
  };
  const report = { ...stored, starvation: [{ ...where, scannedRows, places, rows: 0, trueRows: 2 }] };
  for (const sentence of sentences) expect(await textOf(report)).toContain(sentence);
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
