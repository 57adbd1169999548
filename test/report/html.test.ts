// The page, in a real browser.
// @module-tag slow
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { formatHtml, writeReport } from '../../src/index.js';
import { diffReports } from '../../src/report/diff.js';
import { renderDiffHtml } from '../../src/report/html/page.js';
import { candidateOf, insertRows, makeFolder, run } from '../support/project.js';
import { storedReport } from '../support/reports.js';
import { anyEngine } from '../support/schema.js';

const executablePath = process.env.ADVISOR_TEST_CHROMIUM;
const QUIET = ['--disable-background-networking', '--disable-component-update', '--disable-sync'];
const HOSTILE = `</title></style></svg><script>console.error(1)</script><img src="x.png" onerror='console.error(2)'>`;
/** The fields whose values are the tool's own words. */
const OURS = /^(verdict|severity|kind|implied|planner|changes|allow|engine|profile|outcome|limitedBy|build)$/;

test.runIf(process.env.CI)('in CI there is a browser', () => expect(executablePath).toBeTruthy());

describe.skipIf(!executablePath)('report.html', () => {
  let browser, folder, report, file;

  beforeAll(async () => {
    report = await run(
      { ...anyEngine, builds: 2 },
      {
        config: {
          corpora: { own: { kind: 'sql', file: 'seed.sql' } },
          postgres: { settings: { enable_sort: 'off' } },
        },
        files: { 'seed.sql': insertRows(900, `CASE WHEN g % 9 = 0 THEN '<script>' ELSE 'other' END`) },
        candidates: {
          fallback: '-- advisor: fallback exact',
          'own-graph': `-- advisor: for-each tenant
            CREATE INDEX ON notes USING hnsw (embedding vector_cosine_ops) WHERE tenant = :'tenant';`,
        },
      },
    );
    folder = makeFolder({});
    file = (await writeReport(report, folder)).find((path) => path.endsWith('report.html'));
    browser = await chromium.launch({ executablePath, args: QUIET });
  });
  afterAll(async () => {
    await browser?.close();
    if (folder) rmSync(folder, { recursive: true });
  });

  /** Opens a page with everything unfolded, and holds it to what every page promises. */
  async function open(path, options = {}) {
    const page = await browser.newPage(options);
    const [complaints, requests] = [[], []];
    page.on('console', (message) => complaints.push(message.text()));
    page.on('pageerror', (error) => complaints.push(error.message));
    page.on('request', (request) => requests.push(request.url()));
    const url = pathToFileURL(path).href;
    await page.goto(url);
    await page.evaluate(`for (const details of document.querySelectorAll('details')) details.open = true`);
    expect(await page.locator('script, img, iframe, [onerror], [src], a').count()).toBe(0);
    expect(await page.evaluate('document.documentElement.scrollWidth - innerWidth')).toBeLessThanOrEqual(0);
    expect({ complaints, requests }).toEqual({ complaints: [], requests: [url] });
    return page;
  }

  function saved(name, text) {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  }

  test('opens with the recommendation, before and after, and the SQL', async () => {
    const page = await open(file);
    const winner = candidateOf(report, report.recommendation.candidate);
    const top = await page.innerText('main > :first-child');
    expect(await page.innerText('h1')).toBe(`Recommended: ${winner.name}`);
    expect(top).toMatch(/Rows returned[^]*?✕ \d+%\s+● (99|100)%/);
    expect(top).toContain(winner.sql.trim());
  });

  test('a namespace named <script> stays text', async () => {
    const page = await open(file);
    expect(await page.innerText('#starvation')).toContain('A search for tenant = <script> returned');
    expect(await page.innerText('#evidence')).toContain("(tenant = '<script>'::text)");
    expect(await page.textContent('#scope-sizes')).toContain('tenant = <script>: 100 rows');
  });

  test('draws each candidate, slice and build, and the rows that the scan missed', async () => {
    const page = await open(file);
    const { candidates, starvation } = report;
    const tips = await page.locator('#trade-off .wide title').allTextContents();
    for (const { name, verdict } of candidates) {
      expect(tips).toContainEqual(expect.stringMatching(`^${name}: ${verdict}, recall`));
      expect(
        await page.locator('#builds title', { hasText: new RegExp(`^${name},.*build \\d:`) }).count(),
      ).toBe(4);
    }
    expect(await page.locator('.heat td.met, .heat td.missed').count()).toBe(
      candidates.flatMap(({ slices }) => slices).length,
    );
    expect(await page.locator('#starvation .wide g[fill="var(--good)"] circle').count()).toBe(50);
    expect(await page.locator('#starvation .wide circle').count()).toBe(starvation[0].places.at(-1));
    expect(await page.innerText('#proofs')).toMatch(
      /tenant = '[^']+'::text\s+tenant = \$2\s+▲ given the value/,
    );
  });

  test.each([
    ['light', 'screen', 'rgb(255, 255, 255)'],
    ['dark', 'screen', 'rgb(20, 24, 29)'],
    ['dark', 'print', 'rgb(255, 255, 255)'],
  ])('under a %s theme on %s, its text stands out', async (colorScheme, media, paper) => {
    const page = await open(file, { colorScheme });
    await page.emulateMedia({ media });
    expect(await page.evaluate('getComputedStyle(document.body).backgroundColor')).toBe(paper);
    const colour = (name) => page.evaluate(`getComputedStyle(document.body).getPropertyValue('--${name}')`);
    const pairs = [
      ...['ink', 'soft', 'good', 'bad', 'doubt'].flatMap((ink) => [
        [ink, 'page'],
        [ink, 'panel'],
      ]),
      ['ink', 'good-tint'],
      ['ink', 'bad-tint'],
    ];
    for (const [ink, ground] of pairs) {
      expect(contrast(await colour(ink), await colour(ground)), `${ink} on ${ground}`).toBeGreaterThan(4.5);
    }
  });

  test('fits a phone, with charts that are drawn for one', async () => {
    const page = await open(file, { viewport: { width: 320, height: 640 } });
    const scales = await page.evaluate(`[...document.querySelectorAll('svg')]
      .map((svg) => svg.getBoundingClientRect().width / svg.viewBox.baseVal.width).filter(Boolean)`);
    expect(scales.length).toBeGreaterThan(5);
    expect(Math.min(...scales)).toBeGreaterThan(0.8);
  });

  test('a report of advisor suggest charts the growth of the table', async () => {
    const suggested = storedReport('suggest');
    const page = await open(saved('suggest.html', await formatHtml(suggested)));
    expect(await page.locator('#ladder figcaption').allInnerTexts()).toEqual(
      suggested.growth.map(({ candidate }) => candidate),
    );
  });

  test('no text of a report can become markup', async () => {
    const spoil = (key, value) =>
      typeof value === 'string' && !OURS.test(key) && !/^\d/.test(key) ? value + HOSTILE : value;
    const [own, suggested] = [report, storedReport('suggest')].map((each) =>
      JSON.parse(JSON.stringify(each), spoil),
    );
    const pages = [
      await formatHtml(own),
      await formatHtml(suggested),
      renderDiffHtml(diffReports(own, suggested)),
    ];
    for (const [index, text] of pages.entries()) {
      const page = await open(saved(`${index}.html`, text), { viewport: { width: 1000, height: 800 } });
      expect(await page.innerText('h1')).toContain(HOSTILE);
      expect(await page.title()).toContain(HOSTILE);
    }
  });
});

/** WCAG's ratio, for colours written in hexadecimal. */
function contrast(...colours) {
  const [dark, light] = colours.map(luminance).sort((a, b) => a - b);
  return (light + 0.05) / (dark + 0.05);
}

function luminance(colour) {
  const digits = colour.length === 4 ? colour.replace(/\w/g, '$&$&') : colour;
  const [red, green, blue] = digits.match(/\w\w/g).map((pair) => {
    const level = parseInt(pair, 16) / 255;
    return level <= 0.04045 ? level / 12.92 : ((level + 0.055) / 1.055) ** 2.4;
  });
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}
