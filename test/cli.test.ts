import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { advisor, flagsFor, interruptAt } from './support/cli.js';
import { onEachEngine, onFastestEngine } from './support/engines.js';
import { containing, inFolder, projectFiles, RECALL, schemaSql } from './support/project.js';

const FALLBACK = { fallback: '-- advisor: fallback exact' };

const evaluateOn =
  (engine) =>
  (cwd, args = [], more = {}) =>
    advisor(['evaluate', '--builds', '1', ...flagsFor(engine), ...args], { cwd, ...more });

onEachEngine('advisor evaluate', (engine) => {
  const evaluate = evaluateOn(engine);

  test('prints one JSON object, writes the same beside the config, and exits 0 when something passes', () => {
    const project = projectFiles({
      config: { schema: { migrations: 'migrations' } },
      candidates: FALLBACK,
      files: {
        'migrations/1_a.sql': schemaSql(),
        'migrations/2_b.cjs': "exports.up = () => console.log('chatter');",
      },
    });
    return inFolder(project, async (root) => {
      // These must never pick the database. The folder has no socket in it.
      const env = { PGHOST: root, DATABASE_URL: `postgres:///x?host=${root}` };
      const { status, stdout, stderr } = await evaluate(
        join(root, 'migrations'),
        ['--config', '../advisor.yaml', '--format', 'json', '--verbose'],
        { env },
      );
      const report = JSON.parse(stdout);
      expect(status).toBe(0);
      expect(stderr).toContain('measuring fallback');
      expect(report).toMatchObject({
        version: 1,
        recommendation: { candidate: 'fallback', changes: ['statement'] },
        candidates: [
          { name: 'baseline', verdict: 'fail' },
          {
            name: 'fallback',
            verdict: 'pass',
            fill: 1,
            p95Ms: expect.any(Number),
            indexBytes: expect.any(Number),
          },
        ],
        timings: { wallMs: expect.any(Number), postgresMs: expect.any(Number) },
        provenance: {
          engine: engine.server ? 'server' : 'embedded',
          seed: 1,
          plannerSettings: { 'hnsw.ef_search': '40' },
        },
      });
      const folder = join(root, 'reports', report.id);
      expect(readdirSync(folder)).toEqual(['report.html', 'report.json', 'report.md']);
      expect(readFileSync(join(folder, 'report.json'), 'utf8')).toBe(stdout);
      expect(stdout).not.toContain(root);
    });
  });

  test('Ctrl-C ends a statement that would never return', () => {
    const endless = `-- advisor: replaces recall\n${RECALL.replace('WHERE', 'WHERE pg_sleep(3600) IS NOT NULL AND')}`;
    return inFolder(projectFiles({ candidates: { endless } }), async (root) => {
      const { status, stdout, stderr } = await evaluate(root, [], {
        onProgress: interruptAt('measuring endless'),
      });
      expect({ status, stdout }).toEqual({ status: 130, stdout: '' });
      expect(stderr).not.toContain('error');
    });
  });
});

onFastestEngine('advisor evaluate', (engine) => {
  const evaluate = evaluateOn(engine);

  test('exits 1 when nothing passes', () =>
    inFolder(projectFiles(), async (root) => {
      const { status, stdout } = await evaluate(root);
      expect(status).toBe(1);
      expect(stdout).toMatch(/gets\s+\d+\s+of\s+\d+\s+rows[^]*No fix was tried[^]*\n {4}advisor suggest\n/);
    }));

  test('exits 2 with the place, the cause and the fix, and no password or stack trace', () =>
    inFolder(
      projectFiles({
        files: { 'schema.sql': "SELECT 1;\nALTER SERVER none_here OPTIONS (PASSWORD 'hunter2');" },
      }),
      async (root) => {
        const { status, stdout, stderr } = await evaluate(root, ['--format', 'json']);
        expect(status).toBe(2);
        expect(stderr.slice(stderr.indexOf('error'))).toMatch(
          /^error {2}schema.sql:2:1\n {2}.+\n {4}ALTER SERVER none_here OPTIONS \(PASSWORD '\*+'\);\n {4}\^\n {2}help: .+\n$/,
        );
        expect(JSON.parse(stdout)).toMatchObject({ version: 1, error: { file: 'schema.sql', line: 2 } });
        expect(existsSync(join(root, 'reports'))).toBe(false);
      },
    ));

  test('a report whose folder is lost during the run is still printed', () =>
    inFolder(projectFiles({ candidates: FALLBACK }), async (cwd) => {
      const run = await evaluate(cwd, ['--out', 'out/run'], {
        onProgress: () => writeFileSync(join(cwd, 'out'), ''),
      });
      expect(run).toMatchObject({
        status: 2,
        stdout: containing('Recommended: fallback'),
        stderr: containing('could not be written'),
      });
    }));
});

test.each([
  [[], 'Usage'],
  [['evalute'], 'Did you mean evaluate?'],
  [['evaluate', '--format', 'xml'], 'text, json, markdown'],
  [['evaluate', '--builds', 'many'], 'whole number'],
  [['evaluate', '--builds', '0'], 'from 1 to'],
  [['evaluate', '--config', 'other.yaml'], 'no such config file'],
  [['evaluate', 'elsewhere'], 'no such file or folder'],
  [['evaluate', '--pg-bin', '.'], 'initdb and postgres are not in this folder'],
  [['evaluate', '--pg-bin', '.', '--server', 'x'], 'keep one of'],
  [['evaluate', '--server', 'postgres:///app'], 'names no host'],
  [['evaluate', '--server', 'mysql://me:hunter2@db/app'], 'cannot be read'],
  [['evaluate', '--sever=postgres://me:hunter2@db/app'], 'unknown option'],
])('advisor %j exits 2', (args, words) =>
  inFolder(projectFiles(), async (cwd) => {
    const { status, stdout, stderr } = await advisor(args, { cwd });
    expect({ status, stdout, stderr }).toEqual({ status: 2, stdout: '', stderr: containing(words) });
    expect(stderr).not.toMatch(/hunter2|\n\s+at /);
  }),
);

test('a server that does not answer is named without its password', () =>
  inFolder(projectFiles(), async (cwd) => {
    const env = { ADVISOR_SERVER_URL: `postgres://me:hunter2@/app?host=${encodeURIComponent(cwd)}` };
    const { status, stderr } = await advisor(['evaluate'], { cwd, env });
    expect({ status, stderr }).toEqual({ status: 2, stderr: containing('cannot connect to the server') });
    expect(stderr).not.toContain('hunter2');
  }));
