import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../support/cli.js';
import { PAGES, readPage } from './manual.js';

/** As GitHub makes them from the headings. */
const anchorsOf = (page) =>
  readPage(page)
    .prose.match(/(?<=^#+ ).*/gm)
    .map((heading) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );

function resolves(target) {
  const [path, anchor] = target.split('#');
  return existsSync(join(ROOT, path)) && (!anchor || anchorsOf(path).includes(anchor));
}

/** Its relative links and pictures, from the top of the repository. */
function linksOf({ page, prose }) {
  const links = prose.replace(/`[^`\n]*`/g, '').match(/(?<=\]\(|\b(?:src|srcset|href)=")[^)"]+/g) ?? [];
  return links
    .filter((link) => !/^[a-z]+:/.test(link))
    .map((link) => (link.startsWith('#') ? page + link : posix.join(posix.dirname(page), link)));
}

test.each(PAGES)('each link of $page resolves', (page) => {
  expect(linksOf(page).filter((link) => !resolves(link))).toEqual([]);
});

test('the README links to every page', () => {
  const [readme, ...others] = PAGES;
  expect(linksOf(readme)).toEqual(expect.arrayContaining(others.map(({ page }) => page)));
});

test('each page that a message or a comment names is there', () => {
  const named = readdirSync(join(ROOT, 'src'), { recursive: true })
    .filter((file) => file.endsWith('.ts'))
    .flatMap(
      (file) => readFileSync(join(ROOT, 'src', file), 'utf8').match(/docs\/[\w-]+\.md(#[\w-]+)?/g) ?? [],
    );
  expect(named).toContain('docs/config.md');
  expect(named.filter((link) => !resolves(link))).toEqual([]);
});
