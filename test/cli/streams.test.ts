// The command in a shell's pipes and in a real pseudo-terminal.
// @module-tag integration
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ROOT } from '../support/cli.js';
import { server } from '../support/engines.js';
import { inFolder, projectFiles, RECALL } from '../support/project.js';

const ESCAPE = '\u001b';
const ADVISOR = '"$NODE" "$MAIN"';
const UNINDEXED = RECALL.replace(' AND embedding IS NOT NULL', '');

function shell(script, { files = projectFiles(), env = {} } = {}) {
  return inFolder(files, (cwd) =>
    spawnSync('bash', ['-o', 'pipefail', '-c', script], {
      cwd,
      encoding: 'utf8',
      env: {
        ...process.env,
        ...{ NODE: process.execPath, MAIN: join(ROOT, 'dist/cli/main.js'), ADVISOR_SERVER_URL: server ?? '' },
        ...{ TERM: 'xterm', NO_COLOR: undefined, FORCE_COLOR: undefined, COLUMNS: undefined, ...env },
      },
    }),
  );
}

describe.skipIf(process.platform === 'win32')('in a pipe', () => {
  test('a reader that leaves at once changes no verdict', async () => {
    const files = projectFiles({ files: { 'recall.sql': RECALL.replace('LIMIT 50', 'LIMIT 10') } });
    expect(await shell(`${ADVISOR} lint 2>&1 | true`, { files })).toMatchObject({ status: 0 });
  });

  test('a slow reader gets all of a result that is larger than the pipe', async () => {
    const names = Array.from({ length: 100 }, (_, n) => `recall${n}`);
    const queries = Object.fromEntries(names.map((name) => [name, { sql: 'recall.sql' }]));
    const files = projectFiles({ config: { queries }, files: { 'recall.sql': UNINDEXED } });
    const slowly = '{ IFS= read -r first; sleep 1; echo "$first"; cat; }';
    const { status, stdout, stderr } = await shell(`${ADVISOR} lint --format json | ${slowly}`, { files });
    expect(stdout.length).toBeGreaterThan(2 ** 16);
    expect(JSON.parse(stdout).queries.map(({ name }) => name)).toEqual(names);
    expect(stderr).not.toContain(ESCAPE);
    expect(status).toBe(1);
  });
});

// These need /dev/full, and the script of util-linux.
describe.runIf(process.platform === 'linux')('on Linux', () => {
  const inTerminal = async (line, { env, ...project } = {}) =>
    (await shell('script -qec "$LINE" /dev/null', { ...project, env: { LINE: line, ...env } })).stdout;

  test('a result that the disk has no room for is no verdict', async () => {
    const { status, stderr } = await shell(`${ADVISOR} lint > /dev/full`);
    expect(status).toBe(2);
    expect(stderr).toMatch(/error {2}the result could not be printed: ENOSPC.*\n {2}help: .*\n$/);
  });

  test.each([
    ['> /dev/null', {}, true],
    ['2>&1 | cat', {}, false],
    ['', { NO_COLOR: '1' }, false],
    ['2>&1 | cat', { FORCE_COLOR: '1' }, true],
  ])('an error, given "%s" and %j, is red: %s', async (redirection, env, isRed) => {
    const shown = await inTerminal(`${ADVISOR} lint --config none.yaml ${redirection}`, { env });
    expect(shown).toContain('no such config file');
    expect(shown.includes(`${ESCAPE}[31merror`)).toBe(isRed);
  });

  test.each(['text', 'markdown'])(
    "a dumb terminal gets no escape code in %s, not even the user's",
    async (format) => {
      const config = { queries: { [`re${ESCAPE}[2Jcall`]: { sql: 'recall.sql' } } };
      const files = projectFiles({ config, files: { 'recall.sql': `${UNINDEXED} -- ${ESCAPE}[2J` } });
      const shown = await inTerminal(`${ADVISOR} lint --format ${format}`, { files, env: { TERM: 'dumb' } });
      expect(shown).toContain('predicate-not-restated');
      expect(shown).not.toContain(ESCAPE);
    },
  );
});
