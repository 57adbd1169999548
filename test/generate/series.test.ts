// What a kill can leave of a migration in several parts, and what `generate` then makes of it.
import fs from 'node:fs';
import { join, relative, sep } from 'node:path';
import { afterEach, expect, it, vi } from 'vitest';
import { checkSeriesIsComplete } from '../../src/commands/generate/destination.js';
import { MIGRATION_FORMATS } from '../../src/commands/generate/formats/formats.js';
import { migrationSignature } from '../../src/commands/generate/signature.js';
import { writeMigration } from '../../src/commands/generate/write.js';
import { failureOf, inFolder } from '../support/project.js';

const REPORT = { id: 'run-1' };
const PARTS = ['prepare', 'build', 'confirm', 'drop', 'finish'];
const STEPS = [{ kind: 'changes', sql: 'SELECT 1' }];

const filesFor = (format, names) => {
  const stages = { opening: STEPS, builds: STEPS, handover: STEPS, drops: STEPS, closing: STEPS };
  return MIGRATION_FORMATS[format].write({
    words: ['fix'],
    header: [migrationSignature('The candidate fix', REPORT.id)],
    ...{ declarations: [], summary: [], notes: [] },
    up: stages,
    down: stages,
    neighbours: { names },
    now: new Date(),
  }).files;
};

/** The files and folders that a write moves into an existing folder, in order. */
const movesOf = (files) =>
  inFolder({ 'db/README': '' }, async (root) => {
    const link = vi.spyOn(fs, 'linkSync');
    await writeMigration(join(root, 'db'), files);
    return link.mock.calls.map(([, to]) => relative(join(root, 'db'), to).replaceAll(sep, '/'));
  });

afterEach(() => vi.restoreAllMocks());

it.each([
  ['golang-migrate', ['7_a.up.sql']],
  ['dbmate', []],
  ['prisma', []],
])(
  'after any move, a %s series has its first parts, and is complete only with all',
  async (format, names) => {
    const files = filesFor(format, names);
    const moves = await movesOf(files);
    for (let moved = 1; moved <= moves.length; moved++) {
      const there = files.filter(({ name }) => moves.slice(0, moved).some((to) => name.startsWith(to)));
      const parts = there.flatMap(({ name }) => (name.includes('down') ? [] : /fix_([a-z]+)/.exec(name)[1]));
      expect(parts).toEqual(PARTS.slice(0, parts.length));

      await inFolder(Object.fromEntries(there.map(({ name, text }) => [name, text])), async (root) => {
        await checkSeriesIsComplete(root, { id: 'another' });
        const checked = checkSeriesIsComplete(root, REPORT);
        if ([0, PARTS.length].includes(parts.length)) await checked;
        else expect((await failureOf(checked)).message).toContain('incomplete');
      });
    }
  },
);

it.each(['_down', '.undo'])('a down script that ends in %s.sql is written before its up', async (ending) => {
  const moves = await movesOf(filesFor('sql', ['1_a.sql', `1_a${ending}.sql`]));
  expect(moves).toEqual([`2_fix${ending}.sql`, '2_fix.sql']);
});
