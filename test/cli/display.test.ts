import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { expect, test } from 'vitest';
import { detectDisplay, formatFailureText } from '../../src/commands/cli/output.js';
import { AdvisorError, formatReport } from '../../src/index.js';
import { tabulate } from '../../src/report/terminal.js';
import { ROOT } from '../support/cli.js';

const [TTY, PIPE] = [{ isTTY: true, columns: 60 }, {}];
const report = JSON.parse(readFileSync(join(ROOT, 'reports/example/report.json'), 'utf8'));

test.each([
  [TTY, {}, true],
  [TTY, { NO_COLOR: '0' }, false],
  [TTY, { NO_COLOR: '' }, true],
  [TTY, { TERM: 'dumb' }, false],
  [TTY, { FORCE_COLOR: '0' }, false],
  [TTY, { FORCE_COLOR: 'false' }, false],
  [PIPE, {}, false],
  [PIPE, { FORCE_COLOR: '' }, false],
  [PIPE, { FORCE_COLOR: '1', TERM: 'dumb' }, true],
  [PIPE, { FORCE_COLOR: '1', NO_COLOR: '1' }, false],
])('%j with %j has colour: %s', (stream, env, colour) => {
  expect(detectDisplay(stream, env).colour).toBe(colour);
});

test.each([
  [TTY, {}, 60],
  [TTY, { COLUMNS: '40' }, 40],
  [TTY, { COLUMNS: 'wide' }, 60],
  [TTY, { COLUMNS: '0' }, 60],
  [{ isTTY: true, columns: 0 }, {}, 80],
  [{ isTTY: true, columns: 3 }, {}, 20],
  [PIPE, {}, Infinity],
  [PIPE, { COLUMNS: '40' }, 40],
])('%j with %j is %d wide', (stream, env, width) => {
  expect(detectDisplay(stream, env).width).toBe(width);
});

test.each([40, 60])('in %i columns a report loses no word, and its SQL is not broken', (width) => {
  const [narrow, wide] = [width, Infinity].map((width) => formatReport(report, 'text', { width }));
  const isCode = (line) => line.startsWith('    ');
  const isOneWord = (line) => !line.trim().includes(' ');
  const lines = narrow.split('\n');
  expect(lines.filter((line) => line.length > width && !isCode(line) && !isOneWord(line))).toEqual([]);
  expect(lines.filter(isCode)).toEqual(wide.split('\n').filter(isCode));
  expect(new Set(narrow.split(/\s+/))).toEqual(new Set(wide.split(/\s+/)));
});

test('colour is what the caller asks for, and moves nothing', () => {
  const [plain, painted] = [false, true].map((colour) =>
    formatReport(report, 'text', { width: 40, colour, verbose: true }),
  );
  expect(painted).toContain('\u001b[32mpass\u001b[39m');
  expect(stripVTControlCharacters(painted)).toBe(plain);
});

test.each([
  [40, ['name     recall  fill  plan', '記憶       0.90  1.00  index', 'longest       -  0.50']],
  [20, ['name     recall', '記憶       0.90', 'longest       -', '', 'name     fill  plan']],
  [11, ['name', '記憶', '  recall: 0.90', '  fill: 1.00', '  plan: index', 'longest', '  recall: -']],
])('a table in %i columns', (width, start) => {
  const rows = [
    ['name', 'recall', 'fill', 'plan'],
    ['記憶', '0.90', '1.00', 'index'],
    ['longest', '-', '0.50', ''],
  ];
  const lines = tabulate(rows, ['left', 'right', 'right', 'left'], width).split('\n');
  expect(lines.slice(0, start.length)).toEqual(start);
});

test("an error's caret stays under its place in a narrow terminal", () => {
  const excerpt = `SELECT ${'a, '.repeat(30)}'記憶' FORM notes WHERE ${'b AND '.repeat(30)}true`;
  const error = new AdvisorError('there is a syntax error in this statement, near FORM', {
    help: 'mend the statement, and then run the command again',
    position: { file: 'recall.sql', line: 1, column: excerpt.indexOf('FORM') + 1 },
    excerpt,
  });
  expect(formatFailureText(error, { width: 40, colour: false }).split('\n')).toEqual([
    'error  recall.sql:1:103',
    '  there is a syntax error in this',
    '  statement, near FORM',
    "    a, a, a, a, '記憶' FORM notes WHERE ",
    '                       ^',
    '  help: mend the statement, and then run',
    '  the command again',
    '',
  ]);
});

test('no control character of an error reaches the terminal', () => {
  const text = 'a\u001b[2J\u009b2J\u0007\rb';
  const error = new AdvisorError(text, { help: text, excerpt: text, position: { file: text } });
  expect(formatFailureText(error, { width: 80, colour: false })).not.toMatch(/[^\P{Cc}\n]/u);
});
