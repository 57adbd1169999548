// @module-tag slow
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join, sep } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { removeOrphanedFiles } from '../../src/postgres/cleanup/sweep.js';
import { inWorld, soon } from './support.js';

const WRITER = join(import.meta.dirname, 'dying-writer.js');
const textsOf = (word, ...names) => Object.fromEntries(names.map((name) => [name, `${word} ${name}`]));
const REPORT = ['report.json', 'report.md', 'report.html'];

/** `check` gets what a reader finds in the folder right after a kill. */
const SETS = {
  'a report in a new folder': {
    old: {},
    files: textsOf('new', ...REPORT),
    check: (found) => expect([0, 3]).toContain(Object.keys(found).length),
  },
  'a report over an older one': {
    old: textsOf('old', ...REPORT),
    files: textsOf('new', ...REPORT),
    check(found) {
      const ages = REPORT.map((name) => found[name]?.slice(0, 3));
      if (ages[0]) expect(ages).toEqual([ages[0], ages[0], ages[0]]);
    },
  },
  'a migration of two steps': {
    isMigration: true,
    old: textsOf('old', '1.up.sql'),
    files: textsOf('new', '2.up.sql', '2.down.sql', '3.up.sql', '3.down.sql'),
    check(found) {
      if (found['2.up.sql']) {
        expect(Object.keys(found)).toEqual(expect.arrayContaining(['2.down.sql', '3.down.sql']));
      }
      if (found['3.up.sql']) expect(Object.keys(found)).toContain('2.up.sql');
    },
  },
  "Prisma's folders": {
    isMigration: true,
    old: textsOf('old', '1/migration.sql'),
    files: textsOf('new', '2/migration.sql', '2/down.sql'),
    check(found, folder) {
      const folders = readdirSync(folder, { withFileTypes: true }).filter((each) => each.isDirectory());
      for (const { name } of folders) expect(Object.keys(found)).toContain(`${name}/migration.sql`);
      expect('2/down.sql' in found).toBe('2/migration.sql' in found);
    },
  },
};

const inOut = (files) =>
  Object.fromEntries(Object.entries(files).map(([name, text]) => [`out/${name}`, text]));

function filesIn(folder, { hidden }) {
  const names = readdirSync(folder, { recursive: true }).filter((name) =>
    statSync(join(folder, name)).isFile(),
  );
  return Object.fromEntries(
    names
      .filter((name) => hidden || !name.includes('.advisor-draft'))
      .map((name) => [
        name.replaceAll(sep, '/').replace(/^out\//, ''),
        readFileSync(join(folder, name), 'utf8'),
      ]),
  );
}

/** Has the fault strike at each step in turn, until the write gets through. Returns what each `after` gave. */
async function atEachStep({ old, files, isMigration }, trouble, after) {
  const outcomes = [];
  for (let step = 1, isDone = false; !isDone; step++) {
    await inWorld(inOut(old), async (world) => {
      const ended = await world.node([
        WRITER,
        JSON.stringify({ folder: 'out', files, isMigration, step, ...trouble }),
      ]).ended;
      isDone = ended.status === 0;
      if (isDone) expect(filesIn(world.project, { hidden: true })).toEqual({ ...old, ...files });
      else outcomes.push(await after(world, ended));
    });
  }
  return outcomes;
}

/** All or none, and no draft anywhere. */
function settled(world, { old, files }) {
  expect(readdirSync(world.project, { recursive: true }).filter((name) => name.includes('draft'))).toEqual(
    [],
  );
  expect(world.temporary()).toEqual([]);
  const found = filesIn(world.project, { hidden: true });
  expect([old, { ...old, ...files }]).toContainEqual(found);
  return isDeepStrictEqual(found, old) ? 'none' : 'all';
}

afterEach(() => vi.unstubAllEnvs());

describe.skipIf(process.platform === 'win32').each(Object.entries(SETS))('%s', (_, set) => {
  test('misleads nobody after a kill at any step, and the next run makes it all or none', async () => {
    const outcomes = await atEachStep(set, { fault: 'kill' }, async (world, { signal }) => {
      expect(signal).toBe('SIGKILL');
      const found = filesIn(world.project, { hidden: false });
      for (const [name, text] of Object.entries(found)) {
        expect([set.old[name], set.files[name]]).toContain(text);
      }
      set.check(found, join(world.project, 'out'));

      vi.stubEnv('TMPDIR', world.temp);
      await removeOrphanedFiles();
      vi.unstubAllEnvs();
      return settled(world, set);
    });
    expect([...new Set(outcomes)]).toEqual(['none', 'all']);
  });

  test('changes nothing when the disk fills at any step', async () => {
    const outcomes = await atEachStep(set, { fault: 'full' }, (world, { stderr }) => {
      expect(stderr).toMatch(/could not be written: ENOSPC.*make room on its disk, or .* --out/);
      return settled(world, set);
    });
    expect([...new Set(outcomes)]).toEqual(['none']);
  });
});

test.skipIf(process.platform === 'win32')('the keeper makes it all or none without a next run', async () => {
  const set = SETS['a migration of two steps'];
  const outcomes = await atEachStep(set, { fault: 'kill', hasKeeper: true }, (world) =>
    soon(() => settled(world, set)),
  );
  expect([...new Set(outcomes)]).toEqual(['none', 'all']);
});
