// The base is written out whole, since a JS migration or a runner may read any file of it. That goes
// through an index of its own: git worktree would leave its mark in the user's repository.
import { existsSync } from 'node:fs';
import { constants, cp, realpath, symlink, unlink } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { AdvisorError } from '../../core/index.js';
import { makeTempFolder, runProgram } from '../../postgres/index.js';
import { gitErrorMessage, runGit } from '../../project/index.js';
import type { MergeBase } from './merge-base.js';

export interface Checkout {
  readonly top: string;
  readonly workingTree: string;
  /** Every file of the commit, by its path from the top. */
  readonly files: readonly string[];
  /** Puts a copy in place of each link to what is installed, for a command that may install again. */
  detach(): Promise<void>;
}

type Git = (cwd: string, ...words: string[]) => Promise<string>;

/** What is installed and not committed. Build output is not among them, as it would be the head's code. */
const INSTALLED = ['node_modules', '.venv', 'venv', 'vendor', 'bundle', '.bundle', '.env'];
const SUBMODULE = '160000';

/** Runs `work` on the files of the merge base, in a folder that is removed afterwards. */
export async function withCheckout<T>(
  { top, commit }: MergeBase,
  work: (checkout: Checkout) => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  const scratch = makeTempFolder();
  try {
    const target = join(scratch.path, 'tree');
    const git = gitWith(join(scratch.path, 'index'), signal);
    const { files, links } = await writeOut(top, commit, target, git)
      .catch(cannotWrite)
      .finally(() => signal?.throwIfAborted());
    const detach = async () => {
      for (const link of links) await replaceWithCopy(link).catch(cannotWrite);
    };
    return await work({ top: target, workingTree: top, files, detach });
  } finally {
    await scratch.remove();
  }
}

/** A checkout can take long, and so can the filters that it starts, so these calls end with the run. */
function gitWith(index: string, signal: AbortSignal | undefined): Git {
  const own = {
    GIT_DIR: undefined,
    GIT_WORK_TREE: undefined,
    GIT_INDEX_FILE: index,
    GIT_LFS_SKIP_SMUDGE: '1',
  };
  const plain = ['splitIndex', 'sparseCheckout', 'fsmonitor'].flatMap((key) => ['-c', `core.${key}=false`]);
  return async (cwd, ...words) => {
    const options = { cwd, env: { ...process.env, ...own } };
    const { failure, stdout, stderr } = await runProgram(
      { closed: signal },
      'git',
      [...plain, ...words],
      options,
    );
    if (failure) throw new Error(stderr.trim() || `git ${failure}`);
    return stdout;
  };
}

async function writeOut(
  top: string,
  commit: string,
  target: string,
  git: Git,
): Promise<Record<'files' | 'links', string[]>> {
  await git(top, 'read-tree', commit);
  await git(top, 'checkout-index', '--all', `--prefix=${target}/`);
  const entries = [...(await git(top, 'ls-files', '--stage', '-z')).matchAll(/(\d+) (\w+) \d\t([^\0]+)/g)];
  const [files, links] = [entries.map(([, , , path = '']) => path), await linkInstalled(top, target)];

  for (const [, mode, pinned = '', path = ''] of entries) {
    // A submodule that is not there, or lacks that commit, stays empty. If it matters, reading it fails.
    if (mode !== SUBMODULE || !existsSync(join(top, path, '.git'))) continue;
    const inner = await writeOut(join(top, path), pinned, join(target, path), git).catch(() => undefined);
    for (const file of inner?.files ?? []) files.push(`${path}/${file}`);
    links.push(...(inner?.links ?? []));
  }
  return { files, links };
}

async function linkInstalled(top: string, target: string): Promise<string[]> {
  const untracked = await runGit({ cwd: top }, 'ls-files', '--others', '--directory', '-z');
  const links = [];
  for (const path of untracked.split('\0').filter((each) => INSTALLED.includes(basename(each)))) {
    const name = path.replace(/\/$/, '');
    const [original, link] = [join(top, name), join(target, name)];
    if (!existsSync(original) || !existsSync(dirname(link)) || existsSync(link)) continue;
    // On Windows, only a link to a folder can be made without a privilege.
    if (name === path && process.platform === 'win32') await cp(original, link);
    else {
      await symlink(original, link, 'junction');
      links.push(link);
    }
  }
  return links;
}

async function replaceWithCopy(link: string): Promise<void> {
  const original = await realpath(link);
  await unlink(link);
  await cp(original, link, { recursive: true, verbatimSymlinks: true, mode: constants.COPYFILE_FICLONE });
}

function cannotWrite(error: unknown): never {
  throw new AdvisorError(`the base could not be checked out: ${gitErrorMessage(error)}`, {
    help: 'check that the temporary folder has room, and clone without --filter or a sparse checkout',
  });
}
