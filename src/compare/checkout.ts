// The base is written out whole, since a JS migration or a runner may read any file of it. That goes
// through an index of its own: git worktree would leave its mark in the user's repository.
import { existsSync } from 'node:fs';
import { mkdtemp, rm, symlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { AdvisorError } from '../errors.js';
import { complaintOf, runGit } from '../project/git.js';
import type { MergeBase } from './merge-base.js';

/** What is installed and not committed. Build output is not among them, as it would be the head's code. */
const INSTALLED = ['node_modules', '.venv', 'venv', 'vendor', 'bundle', '.bundle', '.env'];

/** Runs `work` on the files of the merge base, in a folder that is removed afterwards. */
export async function withCheckout<T>(
  { top, commit }: MergeBase,
  work: (top: string) => Promise<T>,
): Promise<T> {
  const scratch = await mkdtemp(join(tmpdir(), 'advisor-base-'));
  try {
    const target = join(scratch, 'tree');
    await writeOut(top, commit, target, join(scratch, 'index')).catch((error: unknown) => {
      throw new AdvisorError(`the base could not be checked out: ${complaintOf(error)}`, {
        help: 'check that the clone has all of its objects, and that the temporary folder has room',
      });
    });
    return await work(target);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

async function writeOut(top: string, commit: string, target: string, index: string): Promise<void> {
  const own = { cwd: top, env: { GIT_INDEX_FILE: index, GIT_LFS_SKIP_SMUDGE: '1' } };
  const plain = ['splitIndex', 'sparseCheckout', 'fsmonitor'].flatMap((key) => ['-c', `core.${key}=false`]);
  await runGit(own, ...plain, 'read-tree', commit);
  await runGit(own, ...plain, 'checkout-index', '--all', `--prefix=${target}/`);
  const entries = await runGit(own, ...plain, 'ls-files', '--stage', '-z');
  await linkInstalled(top, target);

  for (const [, pinned = '', path = ''] of entries.matchAll(/(?:^|\0)160000 (\w+) 0\t([^\0]+)/g)) {
    // A submodule that is not there, or lacks that commit, stays empty. If it matters, reading it fails.
    if (!existsSync(join(top, path, '.git'))) continue;
    await writeOut(join(top, path), pinned, join(target, path), index).catch(() => undefined);
  }
}

async function linkInstalled(top: string, target: string): Promise<void> {
  const untracked = await runGit({ cwd: top }, 'ls-files', '--others', '--directory', '-z');
  for (const path of untracked.split('\0').filter((each) => INSTALLED.includes(basename(each)))) {
    const name = path.replace(/\/$/, '');
    const link = join(target, name);
    if (existsSync(dirname(link)) && !existsSync(link)) {
      await symlink(join(top, name), link, name === path ? 'file' : 'junction');
    }
  }
}
