// lint starts no database while its inputs stay the same.
// @module-tag integration
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { lint } from '../../src/index.js';
import { inFolder, projectFiles, RECALL, schemaSql } from '../support/project.js';

afterEach(() => vi.unstubAllEnvs());

async function lintIn(root, options) {
  let started = false;
  const report = await lint({
    config: join(root, 'advisor.yaml'),
    onProgress: () => (started = true),
    ...options,
  });
  return { started, report, rules: report.findings.map(({ rule }) => rule) };
}

test('a review is reused until a file changes, or --no-cache is given', () =>
  inFolder(projectFiles(), async (root) => {
    const first = await lintIn(root);
    expect(first.started).toBe(true);
    expect(await lintIn(root)).toEqual({ ...first, started: false });
    expect(await lintIn(root, { cache: false })).toEqual(first);

    writeFileSync(join(root, 'recall.sql'), RECALL.replace(' AND embedding IS NOT NULL', ''));
    expect((await lintIn(root)).rules).toContain('predicate-not-restated');
  }));

test("a goose migration's variables are read every time", () => {
  const sql = `-- +goose Up\n-- +goose ENVSUB ON\n${schemaSql().replace('vector_cosine_ops', '${CLASS}')}`;
  const config = { schema: { migrations: 'migrations' } };
  return inFolder(projectFiles({ config, files: { 'migrations/1_a.sql': sql } }), async (root) => {
    vi.stubEnv('CLASS', 'vector_cosine_ops');
    expect((await lintIn(root)).rules).not.toContain('operator-class-mismatch');
    vi.stubEnv('CLASS', 'vector_l2_ops');
    expect((await lintIn(root)).rules).toContain('operator-class-mismatch');
  });
});

test('a migration that reads the environment is applied every time', () => {
  const files = {
    'migrations/1_a.sql': schemaSql(),
    'migrations/2_b.cjs': 'exports.up = (pgm) => pgm.sql(process.env.MORE_SQL);',
  };
  return inFolder(projectFiles({ config: { schema: { migrations: 'migrations' } }, files }), async (root) => {
    vi.stubEnv('MORE_SQL', 'SELECT');
    expect((await lintIn(root)).rules).not.toContain('index-dropped');
    vi.stubEnv('MORE_SQL', 'DROP INDEX notes_hnsw');
    expect((await lintIn(root)).rules).toContain('index-dropped');
  });
});
