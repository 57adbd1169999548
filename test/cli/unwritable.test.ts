import { chmodSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { checkWritable } from '../../src/commands/write-files.js';
import { advisor, ROOT } from '../support/cli.js';
import { containing, failureOf, inFolder, projectFiles } from '../support/project.js';

test.each([
  [['evaluate', '--out', 'schema.sql/run'], {}, 'schema.sql is a file'],
  [['evaluate'], { reports: '' }, 'reports is a file'],
  [['evaluate', '--out', 'out'], { 'out/report.html/x': '' }, 'report.html is a folder'],
  [['suggest', '--out', 'schema.sql'], {}, 'schema.sql is a file'],
  [['suggest'], { candidates: '' }, 'candidates is a file'],
  [['suggest', 'recall.sql/fixes'], {}, 'recall.sql is a file'],
  [['check', '--base', 'main', '--out', 'schema.sql'], {}, 'schema.sql is a file'],
  [['report', join(ROOT, 'reports/example'), '--out', 'out'], { 'out/x': '' }, 'out is a folder'],
  [['init', '--config', 'schema.sql/advisor.yaml'], {}, 'schema.sql is a file'],
])('%j stops before its first step where it cannot write', (args, files, cause) =>
  inFolder(projectFiles({ files }), async (cwd) => {
    const { status, stdout, stderr } = await advisor(args, { cwd });
    expect({ status, stdout }).toEqual({ status: 2, stdout: '' });
    expect(stderr).toMatch(/^error .*\n {2}the \w+ could not be written: .*\n {2}help: .*\n$/);
    expect(stderr).toContain(cause);
  }),
);

test('the check leaves nothing behind', () =>
  inFolder({}, (root) => {
    checkWritable(join(root, 'new/deeper'), ['report.json']);
    expect(readdirSync(root)).toEqual([]);
  }));

test.skipIf(process.platform === 'win32').each([
  ['a name that is too long', 'x'.repeat(300), 'ENAMETOOLONG: name too long'],
  ['a link that leads nowhere', 'link/run', 'ENOENT'],
  // Permissions do not bind root.
  ...(process.getuid?.() ? [['a read-only folder', 'closed/run', 'EACCES: permission denied']] : []),
])('%s is refused', (_, out, cause) =>
  inFolder({}, async (root) => {
    symlinkSync('missing', join(root, 'link'));
    mkdirSync(join(root, 'closed'));
    chmodSync(join(root, 'closed'), 0o555);
    const failure = await failureOf(() => checkWritable(join(root, out), ['report.json']));
    expect(failure).toMatchObject({ message: containing(cause), file: join(root, out, 'report.json') });
    expect(failure.message).not.toContain('draft');
  }),
);
