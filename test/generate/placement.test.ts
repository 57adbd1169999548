// Where a setting is made: on the function, by the query, for the role, or for the database.
// @module-tag integration
import { describe, expect, it } from 'vitest';
import { server } from '../support/engines.js';
import {
  evaluateIn,
  generateIn,
  ITERATIVE,
  migratedProject,
  nodePgMigrate,
  PER_SCOPE,
  STORED,
  succeeded,
  withProduction,
} from '../support/production.js';
import { candidateOf, containing, failureOf, inFolder, schemaSql } from '../support/project.js';

const evaluated = (project, work) =>
  inFolder(migratedProject(project), async (root) => {
    await evaluateIn(root);
    return work((options) => generateIn(root, options), root);
  });

const LOCAL = { outcome: 'no-migration', files: [], application: [{ kind: 'setting', sql: ITERATIVE }] };

describe('a setting that was measured with SET LOCAL', () => {
  it('stays with its query, unless it is to be stored', () =>
    evaluated({ candidates: { fix: ITERATIVE } }, async (generate) => {
      expect(await generate()).toMatchObject({ ...LOCAL, notes: [containing('--store')] });
      const { application, migration } = await generate({ store: true, dryRun: true });
      expect(application).toEqual([]);
      expect(migration[0].text).toContain('ALTER DATABASE');
    }));

  it('is not stored for the database while a search of the project has not been measured', () => {
    const files = { 'src/other.js': 'db.query(`SELECT id FROM notes ORDER BY embedding <-> $1 LIMIT 5`);' };
    return evaluated({ files, candidates: { fix: ITERATIVE, written: STORED } }, async (generate) => {
      const notes = [containing('1 search that the config does not cover')];
      expect(await generate({ candidate: 'fix', store: true })).toMatchObject({ ...LOCAL, notes });
      expect(await generate({ candidate: 'written' })).toMatchObject({ ...LOCAL, notes });
    });
  });
});

describe('a search inside a function', () => {
  const BODY = `SELECT id FROM notes WHERE tenant = who AND embedding IS NOT NULL ORDER BY embedding <=> target LIMIT 20`;
  const project = {
    schema: `${schemaSql()} CREATE FUNCTION nearest(target vector, who text) RETURNS TABLE (id bigint)
      LANGUAGE sql STABLE SET work_mem = '8MB' AS $$ ${BODY} $$;`,
    files: { 'recall.sql': 'SELECT id FROM nearest($1, $2)' },
    candidates: { fix: ITERATIVE },
  };

  it.skipIf(!server)('gets the setting on that function, and down takes only that away', () =>
    evaluated(project, async (generate, root) => {
      const { application, migration, rehearsal } = await generate();
      expect([application, rehearsal.verdict]).toEqual([[], 'pass']);
      expect(migration[0].text).not.toContain('ORDER BY embedding');
      await withProduction('', async ({ url, column, settings }) => {
        const ofFunction = () => column(`SELECT unnest(proconfig) FROM pg_proc WHERE proname = 'nearest'`);
        succeeded(await nodePgMigrate(url, `${root}/migrations`, 'up'));
        expect(await ofFunction()).toEqual(['work_mem=8MB', 'hnsw.iterative_scan=strict_order']);
        expect(await settings()).toEqual([]);
        succeeded(await nodePgMigrate(url, `${root}/migrations`, 'down'));
        expect(await ofFunction()).toEqual(['work_mem=8MB']);
      });
      expect(candidateOf(await evaluateIn(root), 'baseline').verdict).toBe('pass');
    }),
  );

  it('gets SET LOCAL where allow rules migrations out', () =>
    evaluated({ ...project, config: { allow: ['setting', 'statement'] } }, async (generate) => {
      expect(await generate()).toMatchObject(LOCAL);
    }));

  it('gets SET LOCAL if code that the config does not cover calls the function too', () => {
    const files = { ...project.files, 'src/other.js': 'db.query(`SELECT id FROM nearest($1, $2) LIMIT 5`);' };
    return evaluated({ ...project, files }, async (generate) => {
      expect(await generate()).toMatchObject(LOCAL);
    });
  });

  it('gets SET LOCAL if another caller of the function was not measured under it', () => {
    const queries = { recall: { sql: 'recall.sql' }, other: { sql: 'other.sql' } };
    const files = { ...project.files, 'other.sql': 'SELECT id FROM nearest($1, $2) LIMIT 5' };
    const candidates = { fix: `-- advisor: only recall\n${ITERATIVE}` };
    return evaluated({ ...project, config: { queries }, files, candidates }, async (generate) => {
      expect(await generate({ candidate: 'fix', force: true })).toMatchObject(LOCAL);
    });
  });
});

describe('--no-migration', () => {
  it('takes the best fix that needs none, and stores nothing', () =>
    evaluated({ candidates: { own: PER_SCOPE, scan: STORED } }, async (generate) => {
      expect(await generate({ migration: false })).toMatchObject({ ...LOCAL, candidate: 'scan' });
    }));

  it('says how to look for one if the report has none', () =>
    evaluated({ candidates: { own: PER_SCOPE } }, async (generate) => {
      expect((await failureOf(generate({ migration: false }))).help).toBe(
        'run advisor suggest --no-migration',
      );
    }));
});
