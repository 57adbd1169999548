import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { listProjectFiles, walkFolder } from '../../src/project/files.js';
import { inFolder } from '../support/project.js';

const empty = (...names) => Object.fromEntries(names.map((name) => [name, '']));

test('files are listed shallowest first, and by name within each folder', () =>
  inFolder(empty('a/b/c.sql', 'a-b/x.sql', 'a/z.sql', 'z.sql', 'B.sql'), async (root) => {
    expect(await listProjectFiles(root)).toEqual(['B.sql', 'z.sql', 'a/z.sql', 'a-b/x.sql', 'a/b/c.sql']);
  }));

test('hidden, ignored and skipped files are left out, and so is a Python environment', () => {
  const files = {
    ...empty('kept.sql', 'old.sql', 'src/kept.gen.sql', 'src/deep/old.sql', 'src/a.gen.sql', 'src/old.sql'),
    ...empty(
      '.hidden/a.sql',
      'data/a.sql',
      'legacy/a.sql',
      'node_modules/a.sql',
      'env/pyvenv.cfg',
      'env/a.py',
    ),
    '.gitignore': 'data/\n*.gen.sql\n!kept.gen.sql\n',
    'src/.gitignore': '/old.sql\n',
  };
  return inFolder(files, async (root) => {
    const listed = await listProjectFiles(root, { skipped: ['legacy'] });
    expect(listed).toEqual(['kept.sql', 'old.sql', 'src/kept.gen.sql', 'src/deep/old.sql']);
  });
});

test.skipIf(process.platform === 'win32')('links are not followed, and the root may have a backslash', () =>
  inFolder(empty('a\\b/src/a.sql'), async (folder) => {
    const root = join(folder, 'a\\b');
    symlinkSync('src', join(root, 'link'));
    symlinkSync('src/a.sql', join(root, 'link.sql'));
    expect(await listProjectFiles(root)).toEqual(['src/a.sql']);
  }),
);

test('a walk stops as soon as it has too many paths', () =>
  inFolder(empty('a', 'b', 'c', 'd/e'), async (root) => {
    expect(await walkFolder(root, 1, {})).toHaveLength(2);
  }));
