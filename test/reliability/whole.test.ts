// @module-tag slow
import fs, { readdirSync, readFileSync, statSync } from 'node:fs';
import { join, sep } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { writeMigration } from '../../src/commands/generate/write.js';
import { writeFileSet } from '../../src/commands/write-files.js';
import { inWorld, soon } from './support.js';

const WRITER = join(import.meta.dirname, 'dying-writer.js');
const textsOf = (word, ...names) => Object.fromEntries(names.map((name) => [name, `${word} ${name}`]));
const REPORT = ['report.json', 'report.md', 'report.html'];

/** `check` gets what a reader finds in the folder right after a kill. `outcomes` is how much can be there. */
const SETS = {
  'a report in a new folder': {
    outcomes: ['none', 'all'],
    old: {},
    files: textsOf('new', ...REPORT),
    check: (found) => expect([0, 3]).toContain(Object.keys(found).length),
  },
  'a report over an older one': {
    outcomes: ['none', 'some', 'all'],
    old: textsOf('old', ...REPORT),
    files: textsOf('new', ...REPORT),
    check(found) {
      const ages = REPORT.map((name) => found[name]?.slice(0, 3));
      if (ages[0]) expect(ages).toEqual([ages[0], ages[0], ages[0]]);
    },
  },
  'a migration of two steps': {
    outcomes: ['none', 'some', 'all'],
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
    outcomes: ['none', 'all'],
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

const temporaryPaths = (world) => [
  ...readdirSync(world.project, { recursive: true }).filter((name) => name.includes('.advisor-draft')),
  ...world.temporary(),
];

/** How much of the set is there. Each file must be whole. */
function progress(found, { old, files }) {
  for (const [name, text] of Object.entries(found)) expect([old[name], files[name]]).toContain(text);
  if (isDeepStrictEqual(found, old)) return 'none';
  return isDeepStrictEqual(found, { ...old, ...files }) ? 'all' : 'some';
}

describe.skipIf(process.platform === 'win32').each(Object.entries(SETS))('%s', (_, set) => {
  test('misleads nobody after a kill at any step, and the next write removes the temporary files', async () => {
    const outcomes = await atEachStep(set, { fault: 'kill' }, async (world, { signal }) => {
      expect(signal).toBe('SIGKILL');
      const out = join(world.project, 'out');
      const found = filesIn(world.project, { hidden: false });
      set.check(found, out);
      if (set.isMigration) {
        expect(found).toMatchObject(set.old);
        expect(readdirSync(out).filter((name) => name.startsWith('.'))).toEqual([]);
      }

      await writeFileSet(out, { next: '' });
      expect(temporaryPaths(world)).toEqual([]);
      return progress(found, set);
    });
    expect([...new Set(outcomes)]).toEqual(set.outcomes);
  });

  test('changes nothing when the disk fills at any step', async () => {
    const outcomes = await atEachStep(set, { fault: 'full' }, (world, { stderr }) => {
      expect(stderr).toMatch(/could not be written: ENOSPC.*make room on its disk, or .* --out/);
      expect(temporaryPaths(world)).toEqual([]);
      return progress(filesIn(world.project, { hidden: true }), set);
    });
    expect([...new Set(outcomes)]).toEqual(['none']);
  });
});

describe.skipIf(process.platform === 'win32')('a migration', () => {
  const set = SETS['a migration of two steps'];
  const write = (world) =>
    writeMigration(
      join(world.project, 'out'),
      Object.entries(set.files).map(([name, text]) => ({ name, text, isSupporting: name.includes('down') })),
    );
  const failWith = (code) => {
    throw Object.assign(new Error(code), { code });
  };
  afterEach(() => vi.restoreAllMocks());

  test('has its temporary files removed after a kill, without a next run', async () => {
    const outcomes = await atEachStep(set, { fault: 'kill', hasCleanupProcess: true }, async (world) => {
      await soon(() => expect(temporaryPaths(world)).toEqual([]));
      return progress(filesIn(world.project, { hidden: true }), set);
    });
    expect([...new Set(outcomes)]).toEqual(set.outcomes);
  });

  test('is taken back if one of its names is taken while it is being written', () =>
    inWorld(inOut(set.old), async (world) => {
      const { linkSync } = fs;
      vi.spyOn(fs, 'linkSync').mockImplementation((from, to) => {
        if (to.endsWith('3.up.sql')) fs.writeFileSync(to, 'mine');
        linkSync(from, to);
      });
      await expect(write(world)).rejects.toThrow('EEXIST');
      expect(filesIn(world.project, { hidden: true })).toEqual({ ...set.old, '3.up.sql': 'mine' });
    }));

  test('is written to a folder that is a mount of its own, and has no hard links', () =>
    inWorld(inOut(set.old), async (world) => {
      const { renameSync } = fs;
      vi.spyOn(fs, 'linkSync').mockImplementation(() => failWith('EPERM'));
      vi.spyOn(fs, 'renameSync').mockImplementation((from, to) =>
        from.startsWith(join(world.project, 'out')) ? renameSync(from, to) : failWith('EXDEV'),
      );
      await write(world);
      expect(filesIn(world.project, { hidden: true })).toEqual({ ...set.old, ...set.files });
    }));
});
