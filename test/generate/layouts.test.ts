// Each layout gets its own files, which our loader reads back and squawk finds no fault in.
// @module-tag integration
import { join, relative } from 'node:path';
import { describe, expect, it } from 'vitest';
import { lint } from '../../src/index.js';
import { checkIn, startRepository } from '../support/git.js';
import { evaluateIn, FIRST, generateIn, migratedProject, squawk, SWAP } from '../support/production.js';
import { candidateOf, inFolder, schemaSql } from '../support/project.js';
import { anyEngine } from '../support/schema.js';

const SQL = schemaSql();
const PARTS = ['prepare', 'build', 'confirm', 'drop', 'finish'];
const TIME = String.raw`20\d{12}`;

/** `written` has a pattern for each file. */
const LAYOUTS = {
  'plain SQL': {
    files: { 'migrations/009-notes.sql': SQL, 'migrations/009-notes.down.sql': 'DROP TABLE notes' },
    written: ['migrations/010-fix.sql', 'migrations/010-fix.down.sql'],
  },
  'golang-migrate': {
    files: { 'migrations/000001_notes.up.sql': SQL },
    written: PARTS.flatMap((part, index) =>
      ['up', 'down'].map((half) => `migrations/00000${index + 2}_fix_${part}.${half}.sql`),
    ),
  },
  dbmate: {
    files: { 'migrations/20240101000000_notes.sql': `-- migrate:up\n${SQL}\n-- migrate:down\n` },
    written: PARTS.map((part) => `migrations/${TIME}_fix_${part}.sql`),
  },
  goose: {
    files: { 'migrations/00001_notes.sql': `-- +goose Up\n${SQL}` },
    written: ['migrations/00002_fix.sql'],
  },
  Flyway: {
    files: { 'migrations/V1_9__extension.sql': 'SELECT 1', 'migrations/more/V1_10__notes.sql': SQL },
    written: ['V', 'U'].flatMap((kind) => [
      `migrations/more/${kind}1_11__fix.sql`,
      `migrations/more/${kind}1_11__fix.sql.conf`,
    ]),
  },
  Prisma: {
    files: { 'migrations/0_init/migration.sql': SQL },
    written: PARTS.flatMap((part) =>
      ['migration', 'down'].map((half) => `migrations/${TIME}_fix_${part}/${half}.sql`),
    ),
  },
  Supabase: {
    schema: { migrations: 'supabase/migrations' },
    files: { 'supabase/migrations/20240101000000_notes.sql': SQL },
    written: [`supabase/migrations/${TIME}_fix.sql`, `supabase/migrations/down/${TIME}_fix.sql`],
  },
  Drizzle: {
    files: {
      'migrations/0000_notes.sql': SQL,
      'migrations/meta/_journal.json': '{ "entries": [{ "tag": "0000_notes" }] }',
    },
    written: ['migrations/0001_fix.sql', 'migrations/down/0001_fix.sql', 'migrations/meta/_journal.json'],
  },
};

describe('in a project under', () => {
  it.each(Object.entries(LAYOUTS))(
    '%s, the migration is read back, mends the baseline and passes the check',
    (_, layout) => {
      const { schema = { migrations: 'migrations' }, files, written } = layout;
      const project = migratedProject({
        config: { schema },
        files: { ...files, [FIRST]: undefined },
        candidates: { fix: SWAP },
      });
      return inFolder(project, async (root) => {
        const config = join(root, 'advisor.yaml');
        startRepository(root);
        await evaluateIn(root);
        const result = await generateIn(root);
        const names = result.files.map((file) => relative(root, file));
        expect(names).toEqual(written.map((pattern) => expect.stringMatching(new RegExp(`^${pattern}$`))));

        expect(await squawk(result.files.filter((file) => file.endsWith('.sql')))).toEqual([]);
        for (const { text } of result.migration) expect(text).not.toMatch(/squawk-ignore(?!.* -- \w)/);

        expect(candidateOf(await evaluateIn(root), 'baseline').verdict).toBe('pass');
        expect(
          (await lint({ ...anyEngine, config })).findings.filter(({ severity }) => severity !== 'note'),
        ).toEqual([]);
        expect(await checkIn(root)).toMatchObject({ outcome: 'pass' });
      });
    },
  );
});
