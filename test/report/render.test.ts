import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { withoutPasswords } from '../../src/core/errors.js';
import { formatScore } from '../../src/core/words.js';
import { formatReport } from '../../src/index.js';
import { codeBlock, escapeMarkdown, printMarkdown } from '../../src/report/markdown.js';
import { Terminal } from '../../src/report/terminal.js';
import { ROOT } from '../support/cli.js';

const stored = readFileSync(join(ROOT, 'reports/example/report.json'), 'utf8');
const report = JSON.parse(stored);
const recommending = (candidate) => ({ ...report, recommendation: { ...report.recommendation, candidate } });

test("--verbose shows every verdict, the baseline's finding and the winner's SQL", () => {
  const text = formatReport(recommending('composite-btree'), 'text', { verbose: true });
  for (const { name, verdict } of report.candidates) {
    expect(text).toMatch(new RegExp(`^${name} +${verdict} `, 'm'));
  }
  expect(text).toContain('error  starvation  queries/recall.sql:3:1');
  expect(text).toMatch(/Recommended: composite-btree\n[^]*CREATE INDEX memories_namespace_status/);
});

test('a recommended fallback is spelt out, ready to paste', () => {
  expect(formatReport(recommending('exact-fallback'), 'text', { verbose: true })).toMatch(
    /returns fewer rows than its LIMIT, run:\n +SELECT[^]*OFFSET 0/,
  );
});

test("the user's text stays text", () => {
  const hostile = JSON.stringify('<script>|`[x](y)\n# heading\u001b[2J').slice(1, -1);
  const renamed = JSON.parse(stored.replaceAll('partial-hnsw', hostile).replaceAll('namespace-1', hostile));
  const outsideCode = formatReport(renamed, 'markdown').replace(/^(`{3,})\w+\n[^]*?\n\1$/gm, '');
  expect(outsideCode).toContain('\\<script\\>\\|\\`\\[x\\](y) # heading');
  expect(outsideCode).not.toMatch(/<script>|^# heading/m);
  expect(formatReport(renamed, 'text')).not.toContain('\u001b');
});

test('Markdown escapes only what it must', () => {
  expect(escapeMarkdown('memories_hnsw is 0.75 *or* _so_')).toBe('memories_hnsw is 0.75 \\*or\\* \\_so\\_');
  expect(['\n# name', '     - name'].map(escapeMarkdown)).toEqual(['\\# name', '\\- name']);
  expect(codeBlock('sql', "'```'")).toBe("````sql\n'```'\n````");
});

test('a miss never prints as its bar', () => {
  expect([0.8999, 0.9, 0.29, 1].map(formatScore)).toEqual(['0.89', '0.90', '0.29', '1.00']);
});

test.each([
  ["CREATE ROLE app ENCRYPTED PASSWORD 'it''s'", "CREATE ROLE app ENCRYPTED PASSWORD '*****'"],
  ['postgres://me:p@ss@db/app', 'postgres://me:****@db/app'],
  ["dblink('host=db password=abc user=me')", "dblink('host=db password=*** user=me')"],
])('the password in %s is hidden', (text, hidden) => {
  expect(withoutPasswords(text)).toBe(hidden);
});

test('both printers escape every block, and put the conclusion at opposite ends', () => {
  const hostile = '<b>\u001b[2J';
  const finding = { severity: 'error', rule: hostile, message: hostile, help: hostile, query: hostile };
  const document = {
    conclusion: { type: 'heading', level: 1, text: 'Verdict' },
    body: [
      { type: 'heading', level: 2, text: hostile },
      { type: 'paragraph', text: hostile, isSmall: true },
      { type: 'list', items: [hostile] },
      { type: 'caveats', items: [hostile] },
      { type: 'group', content: { type: 'table', header: [hostile], rows: [[hostile]] } },
      [false, true].map((isExpanded) => ({ type: 'findings', findings: [finding], isExpanded })),
      { type: 'details', title: 'Empty', content: { type: 'code', language: 'sql', text: '' } },
    ],
  };
  const markdown = printMarkdown(document);
  expect(markdown).toMatch(/^# Verdict\n/);
  expect(markdown).not.toMatch(/<b>|Empty/);
  const text = new Terminal({ width: 80, colour: false }).print(document);
  expect(text).toMatch(/\nVerdict\n$/);
  expect(text + markdown).not.toContain('\u001b');
});
