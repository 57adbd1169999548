import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { evaluate, lint } from '../../src/index.js';
import { advisor, flagsFor } from '../support/cli.js';
import { onFastestEngine } from '../support/engines.js';
import { lintFiles, lintOf } from '../support/lint.js';
import { containing, failureOf, inFolder } from '../support/project.js';

const SIMILARITY = { sql: 'SELECT id FROM notes ORDER BY 1 - (embedding <=> $1) DESC LIMIT 5' };
const waiving = (waiver) => ({ ...SIMILARITY, config: { waive: [waiver] } });

onFastestEngine('advisor lint', (engine) => {
  const command = (project, ...args) =>
    inFolder(lintFiles(project), (cwd) => advisor(['lint', ...flagsFor(engine), ...args], { cwd }));

  test('it exits 1 for an error, and prints the place, the consequence and the fix', async () => {
    const { status, stdout } = await command(SIMILARITY);
    expect(status).toBe(1);
    expect(stdout).toContain('error  order-not-indexable  recall.sql:1:22  (recall)');
    expect(stdout).toContain('    SELECT id FROM notes ORDER BY embedding <=> $1 LIMIT 5');
    expect(stdout).toContain('1 error');
  });

  test('a waived finding is a note with its reason, and it exits 0', async () => {
    const { status, stdout } = await command(
      waiving({ rule: 'order-not-indexable', reason: 'a *small* table' }),
      '--format',
      'markdown',
    );
    expect(status).toBe(0);
    expect(stdout).toMatch(/\*\*note order-not-indexable\*\*.* Waived: a \\\*small\\\* table/);
  });

  test.each([
    [{ rule: 'order-not-indexible', reason: 'x' }, 'there is no rule', 'did you mean order-not-indexable?'],
    [{ rule: 'scope-leak', reason: 'x' }, 'can never be waived', 'take this waiver out'],
    [{ rule: 'starvation', query: 'recal', reason: 'x' }, 'no query named recal', 'did you mean recall?'],
    [{ rule: 'starvation' }, 'reason is missing', 'add it'],
  ])('the waiver %j is refused', async (waiver, message, help) => {
    expect(await failureOf(lintOf(engine, waiving(waiver)))).toMatchObject({
      file: 'advisor.yaml',
      message: containing(message),
      help: containing(help),
    });
  });

  test('it reads no corpus', async () => {
    const config = { corpora: { export: { kind: 'file', path: 'not-checked-out.csv' } } };
    expect((await lintOf(engine, { config })).findings).toEqual([]);
  });

  test('evaluate reports the same findings, and fails the baseline for them', async () => {
    await inFolder(lintFiles(SIMILARITY), async (root) => {
      const options = { ...engine, config: join(root, 'advisor.yaml') };
      const report = await evaluate({ ...options, builds: 1 });
      expect(report.findings).toEqual((await lint(options)).findings);
      expect(report.candidates[0]).toMatchObject({ verdict: 'fail', recall: 1 });
    });
  });

  test('a build that blocks writes is an error only in a migration that is not yet committed', async () => {
    await inFolder(lintFiles(), async (cwd) => {
      const findings = async () => (await lint({ ...engine, config: join(cwd, 'advisor.yaml') })).findings;
      const add = (sql) => writeFileSync(join(cwd, 'migrations/003_new.sql'), sql);
      const git = (...words) =>
        execFileSync('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.com', ...words], { cwd });
      git('init', '-q');
      git('add', '.');
      git('commit', '-qm', 'Start');

      add('CREATE TABLE tags (name text UNIQUE);\nCREATE INDEX notes_tenant ON notes (tenant);');
      expect(await findings()).toMatchObject([
        {
          rule: 'blocking-index-build',
          severity: 'error',
          file: 'migrations/003_new.sql',
          line: 2,
          message: containing('notes_tenant'),
        },
      ]);
      add('CREATE INDEX CONCURRENTLY notes_tenant ON notes (tenant);');
      expect(await findings()).toEqual([]);
    });
  });
});
