// @module-tag integration
// If the command fails, or sends no search, capture says what it saw.
import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { advisor, flagsFor } from '../support/cli.js';
import { containing, failureOf, inFolder } from '../support/project.js';
import { anyEngine } from '../support/schema.js';
import { captureIn, COMMAND, readCaptured, script } from './support.js';

test.each([
  [
    'never connects',
    { 'tests/run.cjs': "console.log('3 passed')" },
    /never connected[^]*3 passed/,
    'DATABASE_URL',
  ],
  [
    'only writes',
    script('await db.query(NOTES)'),
    /no vector search[^]*1 time, and ran 3 statements[^]*public\.notes/,
    'tests that search',
  ],
  [
    'lacks its tables',
    script('await search(db)'),
    /status 1[^]*A search failed: relation "notes" does not exist/,
    'migrate first',
  ],
  [
    'has a password of its own',
    script("await connect({ password: 'mine' })"),
    /login was refused/,
    'PGPASSWORD',
  ],
])('a command that %s writes nothing', (_, files, message, help) =>
  inFolder(files, async (root) => {
    expect(await failureOf(captureIn(root))).toMatchObject({
      message: expect.stringMatching(message),
      help: containing(help),
    });
    expect(readdirSync(root)).toEqual(['tests']);
  }),
);

test('a command that fails after a search exits 2, and that search is kept', () =>
  inFolder(
    script(
      `await db.query(NOTES); await search(db); console.error('broke at', process.env.DATABASE_URL); process.exit(3)`,
    ),
    async (cwd) => {
      const { status, stdout } = await advisor(['capture', ...flagsFor(anyEngine), '--', ...COMMAND], {
        cwd,
      });
      expect(status).toBe(2);
      expect(stdout).toMatch(/broke at postgresql:\/\/\w+:\*\*\*@[^]*incomplete[^]*exited with status 3/);
      expect(readCaptured(cwd).queries).toHaveLength(1);
    },
  ));

test("a command's words reach it as they are", () =>
  inFolder(
    script(
      `assert.deepEqual(process.argv.slice(2), ['a b', '$HOME; x', '--format']); await db.query(NOTES); await search(db)`,
    ),
    async (cwd) => {
      const run = (...words) => advisor(['capture', ...flagsFor(anyEngine), ...words], { cwd });
      expect((await run('--', ...COMMAND, 'a b', '$HOME; x', '--format')).status).toBe(0);
      expect((await run()).stdout).toContain('advisor.yaml is up to date');
    },
  ));

test.each([
  ['no command', {}, { command: [] }, 'no command was given'],
  ['a command and a log', {}, { log: 'a.log' }, 'both a command and a log'],
  ['a config with a misspelt key', { 'advisor.yaml': 'querys: {}' }, {}, 'unknown key'],
  ['a config that is a list', { 'advisor.yaml': '- a' }, {}, 'expected object'],
  ['a damaged record', { 'advisor/captured/record.json': '<<<<<<< HEAD' }, {}, 'not a record'],
])('%s is refused before anything runs', (_, files, options, message) =>
  inFolder(files, async (root) => {
    expect((await failureOf(captureIn(root, options))).message).toContain(message);
  }),
);
