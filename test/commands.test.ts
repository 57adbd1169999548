// One project goes through every command, as a user would take it, on the embedded engine.
// The tests run in order, and each starts from the files that the one before has left.
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { advisor } from './support/cli.js';
import { edit, inConfig, inStatement, startRepository } from './support/git.js';
import { candidateOf, containing, makeFolder, RECALL, schemaSql, TINY } from './support/project.js';

const ONE_BUILD = ['--builds', '1'];

describe('a starving project', () => {
  let root;
  beforeAll(() => {
    root = makeFolder({
      'migrations/1700000000000_notes.sql': `-- Up Migration\n${schemaSql()}`,
      'recall.sql': RECALL.replace('LIMIT 50', 'LIMIT 20'),
    });
  });
  afterAll(() => rmSync(root, { recursive: true, force: true }));

  const read = (file) => readFileSync(join(root, file), 'utf8');

  async function resultOf(expectedStatus, ...args) {
    const { status, stdout, stderr } = await advisor([...args, '--format', 'json'], { cwd: root });
    expect(status, `${stderr}${stdout}`).toBe(expectedStatus);
    return JSON.parse(stdout);
  }

  test('init finds its migrations and its statement', async () => {
    expect(await advisor(['init'], { cwd: root })).toMatchObject({ status: 0 });
    expect(read('advisor.yaml')).toMatch(/migrations: migrations[^]*sql: recall\.sql/);
    // No build misses this bar for recall by chance.
    edit(
      root,
      inConfig((config) => Object.assign(config, { corpora: TINY, bars: { recall: 0.5 } })),
    );
  });

  test('lint finds that the statement can use its index', async () => {
    const { queries } = await resultOf(0, 'lint');
    expect(queries).toMatchObject([{ name: 'recall', indexes: ['notes_hnsw'] }]);
  });

  test('evaluate fails the baseline, and recommends the candidate that fills the result', async () => {
    edit(root, { 'candidates/fallback.sql': '-- advisor: fallback exact' });
    const report = await resultOf(0, 'evaluate', ...ONE_BUILD, '--out', 'evaluated');
    expect(report.provenance.engine).toBe('embedded');
    expect(candidateOf(report, 'baseline').verdict).toBe('fail');
    expect(candidateOf(report, 'fallback')).toMatchObject({ verdict: 'pass', fill: 1 });
    expect(report.recommendation.candidate).toBe('fallback');
  });

  test('report renders the stored run as evaluate did', async () => {
    const args = ['report', 'evaluated/report.json', '--format', 'markdown'];
    expect(await advisor(args, { cwd: root })).toMatchObject({
      status: 0,
      stdout: read('evaluated/report.md'),
    });
  });

  test('replay shows a probe that starves under the vector index', async () => {
    const { rows, trueRows } = await resultOf(0, 'replay', '--slice', 'crowded scope', '--forced');
    expect(trueRows).toBe(20);
    expect(rows).toBeLessThan(trueRows);
  });

  test('suggest finds a fix among the changes that are allowed', async () => {
    edit(
      root,
      inConfig((config) => Object.assign(config, { allow: ['setting', 'index'] })),
    );
    const report = await resultOf(0, 'suggest', ...ONE_BUILD, '--profile', 'smoke');
    const winner = candidateOf(report, report.recommendation.candidate);
    expect(winner).toMatchObject({ verdict: 'pass', file: containing('candidates/suggested/') });
    expect(report.files).toContain(winner.file);
  });

  test('generate rehearses that fix, and writes it as the next migration', async () => {
    const { rehearsal, migration } = await resultOf(0, 'generate', '--store');
    expect(rehearsal.verdict).toBe('pass');
    expect(migration.length).toBeGreaterThan(0);
    for (const { file, text } of migration) expect(read(file)).toBe(text);
  });

  test('check fails a change that loses the index', async () => {
    startRepository(root);
    edit(root, inStatement(' AND embedding IS NOT NULL', ''));
    const { outcome, findings } = await resultOf(1, 'check', '--base', 'main', ...ONE_BUILD);
    expect(outcome).toBe('fail');
    expect(findings).toContainEqual(
      expect.objectContaining({ rule: 'predicate-not-restated', severity: 'error', file: 'recall.sql' }),
    );
  });
});
