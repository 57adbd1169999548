// A fix that has both a migration and a change to the application.
// @module-tag integration
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { server } from '../support/engines.js';
import { checkIn, startRepository } from '../support/git.js';
import {
  evaluateIn,
  FIRST,
  generateIn,
  ITERATIVE,
  migratedProject,
  nodePgMigrate,
  psql,
  succeeded,
  SWAP,
  withProduction,
} from '../support/production.js';
import { candidateOf, containing, failureOf, inFolder, schemaSql } from '../support/project.js';

const WIDE = 'CREATE INDEX notes_wide ON notes USING hnsw (embedding vector_cosine_ops) WITH (m = 24);';
const SWAP_AND_SET = `${WIDE} DROP INDEX notes_hnsw; ${ITERATIVE}`;

const statesOf = ({ rehearsal }) =>
  Object.fromEntries(rehearsal.states.map(({ state, isWorse }) => [state, isWorse]));

/** Puts the candidate's setting into the config, as a team does once its application makes it. */
function ship(root, project = {}) {
  const query = { settings: { 'hnsw.iterative_scan': 'strict_order' } };
  writeFileSync(join(root, 'advisor.yaml'), migratedProject({ ...project, query })['advisor.yaml']);
}

describe.skipIf(!server)('the old index', () => {
  it('stays until the application has changed, and a later migration drops it', () =>
    inFolder(migratedProject({ candidates: { fix: SWAP_AND_SET } }), async (root) => {
      const folder = join(root, 'migrations');
      startRepository(root);
      await evaluateIn(root);
      const first = await generateIn(root);
      expect(first.later).toEqual({
        drops: ['notes_hnsw'],
        command: containing('advisor generate --drop-old'),
      });
      expect(statesOf(first)).toEqual({
        'application-only': false,
        'migration-only': false,
        'old-index-kept': false,
      });
      expect(first.notes[0]).toContain('Apply this migration first');

      await withProduction('', async ({ url, indexes }) => {
        succeeded(await nodePgMigrate(url, folder, 'up'));
        expect(await indexes()).toEqual(['notes_hnsw', 'notes_wide']);

        const early = await generateIn(root, { dropOld: true, builds: 1 });
        expect(early).toMatchObject({ outcome: 'failed', notes: [containing('has shipped')] });
        expect(readdirSync(folder)).toHaveLength(2);

        ship(root);
        expect(await generateIn(root, { dropOld: true, builds: 1 })).toMatchObject({ outcome: 'written' });
        succeeded(await nodePgMigrate(url, folder, 'up'));
        expect(await indexes()).toEqual(['notes_wide']);
        succeeded(await nodePgMigrate(url, folder, 'down'));
        expect(await indexes()).toEqual(['notes_hnsw', 'notes_wide']);
      });
      expect(candidateOf(await evaluateIn(root), 'baseline').verdict).toBe('pass');
      expect(await checkIn(root)).toMatchObject({ outcome: 'pass' });
    }));

  it('is dropped by a series of its own, numbered after whatever came in between', () => {
    const files = { [FIRST]: undefined, 'migrations/001_notes.up.sql': schemaSql() };
    return inFolder(migratedProject({ files, candidates: { fix: SWAP_AND_SET } }), async (root) => {
      await evaluateIn(root);
      const first = await generateIn(root);
      expect(
        first.migration.filter(({ file }) => file.endsWith('.up.sql')).map(({ text }) => text),
      ).not.toContainEqual(expect.stringMatching(/^DROP INDEX/m));
      writeFileSync(join(root, 'migrations/020_other.up.sql'), 'SELECT 1');
      ship(root);
      const { files: later } = await generateIn(root, { dropOld: true, builds: 1 });
      expect(later[0]).toMatch(/021_drop_old_indexes_prepare\.up\.sql$/);
    });
  });

  it('is not dropped without its replacement, nor silently against the measurements', () => {
    const project = { config: { schema: { file: 'schema.sql' } }, candidates: { fix: SWAP_AND_SET } };
    const files = {
      ...migratedProject({ ...project, files: { [FIRST]: undefined } }),
      'schema.sql': schemaSql(),
    };
    return inFolder(files, (root) =>
      withProduction(schemaSql(), async ({ url, indexes }) => {
        const dropOld = (options) => generateIn(root, { dropOld: true, builds: 1, ...options });
        await evaluateIn(root);
        await generateIn(root);
        expect((await failureOf(dropOld())).message).toContain('the schema lacks public.notes_wide');
        writeFileSync(join(root, 'schema.sql'), schemaSql() + WIDE);
        expect((await failureOf(dropOld({ url }))).message).toContain(
          'the live database lacks public.notes_wide',
        );

        const { files: written, migration } = await dropOld({ force: true });
        expect(migration[0].text).toMatch(/^-- FORCED: its verdict was fail/);
        expect((await psql(url, written[0])).output).toContain('notes_wide is missing or INVALID');
        expect(await indexes()).toEqual(['notes_hnsw']);
      }),
    );
  });

  it('is dropped by the printed command when there is no migration before that', () => {
    const exact = 'SELECT id, content FROM notes WHERE tenant = $2 ORDER BY (embedding <=> $1) + 0 LIMIT 20';
    const candidates = { fix: `DROP INDEX notes_hnsw;\n-- advisor: replaces recall\n${exact};` };
    return inFolder(migratedProject({ candidates }), async (root) => {
      await evaluateIn(root);
      const { outcome, later, notes } = await generateIn(root);
      expect([outcome, later.command]).toEqual([
        'no-migration',
        containing('advisor generate fix --drop-old'),
      ]);
      expect(notes).toContainEqual(containing('run advisor evaluate again, and then'));
      writeFileSync(join(root, 'recall.sql'), exact);
      await evaluateIn(root);
      expect(await generateIn(root, { candidate: 'fix', dropOld: true })).toMatchObject({
        outcome: 'written',
      });
    });
  });

  it('is said to come back if the application builds it', () => {
    const files = { 'src/start.js': '\ndb.query(`CREATE INDEX IF NOT EXISTS notes_hnsw ON notes (id)`);' };
    return inFolder(migratedProject({ files, candidates: { fix: SWAP } }), async (root) => {
      await evaluateIn(root);
      expect((await generateIn(root, { dryRun: true })).notes).toContainEqual(
        containing('still named at src/start.js:2'),
      );
    });
  });

  it('goes at once if the application has changed already', () =>
    inFolder(migratedProject({ candidates: { fix: SWAP_AND_SET } }), async (root) => {
      await evaluateIn(root);
      const { later, migration } = await generateIn(root, { dropOld: true, dryRun: true });
      expect(later).toBeNull();
      expect(migration[0].text).toMatch(
        /exports\.up[^]*DROP INDEX CONCURRENTLY IF EXISTS public\.notes_hnsw/,
      );
    }));
});

it('the application goes first where a new index would starve its old statement', () => {
  const project = {
    schema: schemaSql().replace(/CREATE INDEX.*/, ''),
    candidates: { fix: `${WIDE} ${ITERATIVE}` },
  };
  return inFolder(migratedProject(project), async (root) => {
    await evaluateIn(root);
    const result = await generateIn(root, { candidate: 'fix', dryRun: true });
    expect(statesOf(result)).toEqual({ 'application-only': false, 'migration-only': true });
    expect(result.migration[0].text.split('\n').slice(0, 30).join(' ')).toMatch(/SHIP\W+THAT\W+FIRST/);
  });
});
