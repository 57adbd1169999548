// Each kind of winner, from the report to node-pg-migrate's own command line, and back to a passing baseline.
// @module-tag integration
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { lint } from '../../src/index.js';
import { onFastestEngine, server } from '../support/engines.js';
import { checkIn, startRepository } from '../support/git.js';
import {
  evaluateIn,
  generateIn,
  STORED,
  migratedProject,
  nodePgMigrate,
  PER_SCOPE,
  succeeded,
  withProduction,
} from '../support/production.js';
import { candidateOf, inFolder, insertRows, schemaSql } from '../support/project.js';

const UNFILTERED = 'SELECT id FROM notes ORDER BY embedding <=> $1 LIMIT 10';
const SMALL = { corpora: { small: { kind: 'realistic', rows: 400, scopes: 1 } } };
const hashed = (stem, suffix = '') => expect.stringMatching(new RegExp(`^${stem}_[0-9a-f]{8}${suffix}$`));
const perScope = hashed('notes_embedding', '_real_[01]_[0-9a-f]{12}');

const WINNERS = {
  'a global index': {
    project: { config: SMALL, files: { 'recall.sql': UNFILTERED } },
    sql: 'CREATE INDEX ON notes USING hnsw (embedding vector_cosine_ops) WITH (m = 20);',
    indexes: [hashed('notes_embedding'), 'notes_hnsw'],
  },
  'per-scope indexes': { sql: PER_SCOPE, indexes: [perScope, perScope, 'notes_tenant'] },
  'a composite index': {
    sql: `CREATE INDEX notes_tenant_id ON notes (tenant, id);
      -- advisor: replaces recall
      SELECT id, content FROM notes WHERE tenant = $2 ORDER BY (embedding <=> $1) + 0 LIMIT 20;`,
    indexes: ['notes_hnsw', 'notes_tenant_id'],
  },
  'a composite index in place of the graph': {
    sql: 'CREATE INDEX notes_tenant_id ON notes (tenant, id); DROP INDEX notes_hnsw;',
    indexes: ['notes_tenant_id'],
  },
  settings: { sql: STORED, indexes: ['notes_hnsw'], settings: ['hnsw.iterative_scan=strict_order'] },
  'an index swap': {
    project: {
      config: SMALL,
      schema: `${schemaSql().replace(/cosine_ops.*;/, 'l2_ops);')} COMMENT ON INDEX notes_hnsw IS 'It''s old';`,
      files: { 'recall.sql': UNFILTERED },
    },
    sql: 'DROP INDEX notes_hnsw; CREATE INDEX notes_hnsw ON notes USING hnsw (embedding vector_cosine_ops);',
    indexes: [hashed('notes_hnsw')],
  },
};

const CATALOG = `SELECT concat_ws(' ', indexdef, obj_description(indexname::regclass)) FROM pg_indexes WHERE tablename = 'notes' ORDER BY 1`;

describe.skipIf(!server)('the migration for', () => {
  it.each(Object.entries(WINNERS))(
    '%s applies, can be undone, mends the baseline and passes the check',
    (_, winner) =>
      inFolder(migratedProject({ ...winner.project, candidates: { fix: winner.sql } }), async (root) => {
        startRepository(root);
        const before = await evaluateIn(root);
        expect(candidateOf(before, 'baseline').verdict).toBe('fail');
        const result = await generateIn(root);
        const folder = join(root, 'migrations');
        expect(result).toMatchObject({
          outcome: 'written',
          candidate: 'fix',
          rehearsal: { verdict: 'pass' },
        });
        expect(result.files).toEqual([join(folder, readdirSync(folder).at(-1))]);
        expect(result.migration[0].text).toContain(before.id);

        await withProduction('', async ({ url, client, column, indexes, settings }) => {
          succeeded(await nodePgMigrate(url, folder, 'up', '1'));
          await client.query(insertRows(330, `CASE WHEN g <= 30 THEN 'small' ELSE 'real-' || g % 2 END`));
          const start = await column(CATALOG);

          succeeded(await nodePgMigrate(url, folder, 'up'));
          expect(await indexes()).toEqual(winner.indexes);
          expect(await settings()).toEqual(winner.settings ?? []);

          succeeded(await nodePgMigrate(url, folder, 'down'));
          expect(await column(CATALOG)).toEqual(start);
          expect(await settings()).toEqual([]);
        });

        expect(await checkIn(root)).toMatchObject({ outcome: 'pass' });
        for (const { file, sql } of result.application) writeFileSync(join(root, file), sql);
        if (result.application.length > 0) expect(await checkIn(root)).toMatchObject({ outcome: 'pass' });
        expect(candidateOf(await evaluateIn(root), 'baseline').verdict).toBe('pass');
        const { findings } = await lint({ server, config: join(root, 'advisor.yaml') });
        expect(findings.filter(({ severity }) => severity !== 'note')).toEqual([]);
      }),
  );
});

onFastestEngine('a dry run', (engine) => {
  it('rehearses with the real runner, and writes nothing', () =>
    inFolder(migratedProject({ candidates: { fix: `${PER_SCOPE}\n${STORED}` } }), async (root) => {
      await evaluateIn(root, engine);
      const result = await generateIn(root, { dryRun: true }, engine);
      expect(result).toMatchObject({
        outcome: 'dry-run',
        files: [],
        rehearsal: { verdict: 'pass', fill: 1 },
      });
      expect(readdirSync(join(root, 'migrations'))).toHaveLength(1);

      const [{ text }] = result.migration;
      expect(text).toMatch(/gets as few as\s+(\/\/ )?0 of its/);
      expect(text).toContain('Locks: SHARE UPDATE EXCLUSIVE on public.notes');
      expect(text).toMatch(/Build: .* measured on 400 rows/);
      // Four scopes of 100 rows at most, and the btree.
      expect(text.replaceAll('\n//', '')).toContain('up to 10 scans of the whole table');
      expect(text).not.toMatch(/tenant-\d/);
    }));
});
