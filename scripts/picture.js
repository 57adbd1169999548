// Takes the README's picture from the example's committed report.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';

const root = join(import.meta.dirname, '..');
const executablePath = process.env.ADVISOR_TEST_CHROMIUM;
if (!executablePath) throw new Error('Set ADVISOR_TEST_CHROMIUM to the path of a Chromium.');

const browser = await chromium.launch({ executablePath, args: ['--disable-background-networking'] });
const page = await browser.newPage({ viewport: { width: 860, height: 800 } });
await page.goto(pathToFileURL(join(root, 'reports/example/report.html')).href);
const { y, height } = await page.locator('#starvation .key').first().boundingBox();
await page.screenshot({
  path: join(root, 'docs/report.png'),
  fullPage: true,
  clip: { x: 0, y: 0, width: 860, height: y + height + 8 },
});
await browser.close();
