// The migrations in version-1/ are as the first release's `advisor generate` wrote them. Users have such files in
// their history for good, so they must never be edited or written again.
// @module-tag integration
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import {
  checkIn,
  commit,
  edit,
  git,
  inConfig,
  inRepository,
  inStatement,
  project,
  summaryOf,
} from '../support/git.js';
import { evaluateIn, FIRST } from '../support/production.js';
import { schemaSql } from '../support/project.js';

const withFiles = (files, config) => project({ config, files: { [FIRST]: undefined, ...files } });
const dbmate = (sql) => `-- migrate:up\n${sql}\n-- migrate:down\n`;
const LOSES_PREDICATE = {
  breaks: inStatement(' AND embedding IS NOT NULL', ''),
  rule: 'predicate-not-restated',
};

/** `before` is the project that the release wrote the migration for, and `scanned` matches the indexes that it builds. */
const CASES = [
  { format: 'node-pg-migrate', before: project(), scanned: /^notes_embedding_/, ...LOSES_PREDICATE },
  {
    format: 'psql',
    before: withFiles({ 'notes.sql': schemaSql() }, { schema: { file: 'notes.sql' } }),
    edits: inConfig(({ schema }) => (schema.after = ['manual-migrations/20270101072913_per_tenant.sql'])),
    scanned: /^notes_embedding_/,
    ...LOSES_PREDICATE,
  },
  {
    format: 'sql',
    before: withFiles(
      { 'migrations/001_notes.sql': schemaSql() },
      { generate: { scopes: { tenant: ['acme', 'globex'] } } },
    ),
    scanned: /^notes_embedding_/,
    ...LOSES_PREDICATE,
  },
  {
    format: 'dbmate',
    before: withFiles({ 'migrations/20240101000000_notes.sql': dbmate(schemaSql()) }),
    scanned: /^notes_wide$/,
    breaks: {
      'migrations/20280101000000_reset.sql': dbmate('ALTER DATABASE production RESET hnsw.iterative_scan;'),
    },
    rule: 'starvation',
  },
];

test.each(CASES)(
  "the first release's $format migration mends the baseline, and check guards it",
  ({ format, before, edits = {}, scanned, breaks, rule }) =>
    inRepository({ ...before, '.gitignore': 'reports\n' }, async (root) => {
      cpSync(join(import.meta.dirname, 'version-1', format), root, { recursive: true });
      edit(root, edits);
      commit(root);

      const { recommendation, candidates, findings } = await evaluateIn(root);
      expect(recommendation.candidate).toBe('baseline');
      expect(findings.map((each) => each.rule)).not.toContain('index-dropped');
      // A plan can scan a scope's own index only if that was built in the corpus.
      const indexes = candidates[0].slices.flatMap(({ plans }) =>
        plans.flatMap((plan) => plan.vectorIndexes),
      );
      expect(indexes).not.toEqual([]);
      for (const index of indexes) expect(index).toMatch(scanned);

      const added = await checkIn(root);
      expect([added.outcome, added.base.compared, summaryOf(added)]).toEqual(['pass', true, []]);
      expect(added.findings.map((each) => each.rule)).not.toContain('index-dropped');

      git(root, 'branch', '--force', 'main');
      edit(root, breaks);
      commit(root);
      const broken = await checkIn(root);
      expect(broken.outcome).toBe('fail');
      expect(broken.findings).toContainEqual(expect.objectContaining({ rule, severity: 'error' }));
    }),
);
