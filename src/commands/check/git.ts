// Finds the merge base in the user's repository, and checks it out into a temporary folder.
import { existsSync } from 'node:fs';
import { constants, cp, realpath, symlink, unlink } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { AdvisorError, shellWord } from '../../core/index.js';
import { makeTempFolder, runProgram } from '../../postgres/index.js';
import { gitErrorMessage, runGit, tryGit } from '../../project/index.js';

/** The commit that the working tree is compared with. */
export interface MergeBase {
  readonly ref: string;
  readonly commit: string;
  /** The working tree's top folder. */
  readonly top: string;
  /** The path from `top` to the config's folder. It is empty, or ends in a slash. */
  readonly prefix: string;
}

const UNSHALLOW = 'git fetch --unshallow';
const SHALLOW_CI_HELP =
  'in GitHub Actions, give actions/checkout fetch-depth: 0; in GitLab, set GIT_DEPTH to 0';

/** @throws AdvisorError if git cannot find the merge base. Its help has the command that fetches what is missing. */
export async function findMergeBase(root: string, ref: string): Promise<MergeBase> {
  const questions = ['--show-toplevel', '--show-prefix', '--is-shallow-repository'];
  const answers = await runGit({ cwd: root }, 'rev-parse', ...questions).catch(throwNoRepository);
  const [top = '', prefix = '', shallow] = answers.split('\n');
  const isShallow = shallow === 'true';

  if (!(await resolveCommit(top, 'HEAD'))) {
    throw new AdvisorError('this branch has no commit yet', {
      help: 'commit the project, or run advisor evaluate',
    });
  }
  const tip = await resolveCommit(top, ref);
  if (!tip) throw await unknownRefError(top, ref, isShallow);

  const commit = await tryGit(top, 'merge-base', tip, 'HEAD');
  if (isShallow && (!commit || (await isHistoryTruncated(top, tip, commit)))) {
    throw new AdvisorError(
      `this clone is shallow, and its history ends before the commit that HEAD and ${ref} have in common`,
      {
        help: `run ${UNSHALLOW}; ${SHALLOW_CI_HELP}`,
      },
    );
  }
  if (!commit) {
    throw new AdvisorError(`HEAD and ${ref} have no commit in common`, {
      help: 'give --base the branch that this one will be merged into',
    });
  }
  return { ref, commit, top, prefix };
}

function resolveCommit(top: string, ref: string): Promise<string | undefined> {
  return tryGit(top, 'rev-parse', '--verify', '--quiet', '--end-of-options', `${ref}^{commit}`);
}

/** Whether a shallow clone's history ends before `commit` on some path. A closer merge base could be in the missing part. */
async function isHistoryTruncated(top: string, tip: string, commit: string): Promise<boolean> {
  return (
    commit !== tip && (await tryGit(top, 'rev-list', '--max-parents=0', tip, 'HEAD', `^${commit}`)) !== ''
  );
}

async function unknownRefError(top: string, ref: string, isShallow: boolean): Promise<AdvisorError> {
  const remotes = (await tryGit(top, 'remote'))?.split('\n').filter(Boolean) ?? [];
  const named = remotes.find((each) => ref.startsWith(`${each}/`));
  const remote = named ?? (remotes.includes('origin') ? 'origin' : remotes[0]);
  const message = `git knows no commit ${ref}${isShallow ? ', and this clone is shallow' : ''}`;
  const refuse = (help: string) => new AdvisorError(message, { help });
  if (remote === undefined || ref === '') {
    return refuse('check the name: git branch --all lists the branches');
  }

  const branch = named ? ref.slice(named.length + 1) : ref;
  const tracking = `${remote}/${branch}`;
  if (await resolveCommit(top, tracking)) return refuse(`use --base ${shellWord(tracking)}`);

  const fetch = `run ${isShallow ? UNSHALLOW : 'git fetch'} ${shellWord(remote)}`;
  const inCi = isShallow ? `; ${SHALLOW_CI_HELP}` : '';
  // Only a full commit id can be fetched by name.
  if (/^[\da-f]{7,}$/.test(ref)) return refuse(`${fetch}${ref.length >= 40 ? ` ${ref}` : ''}${inCi}`);
  if (/[~^@]|^-/.test(ref)) return refuse(isShallow ? `${fetch}${inCi}` : 'check the name with git log');
  // A single-branch clone fetches another branch only if a refspec says where to store it.
  const refspec = shellWord(`+${branch}:refs/remotes/${tracking}`);
  return refuse(`${fetch} ${refspec}${named ? '' : ` and use --base ${shellWord(tracking)}`}${inCi}`);
}

function throwNoRepository(error: unknown): never {
  if ((error as NodeJS.ErrnoException).code === 'ENOENT') {
    throw new AdvisorError('git is not installed', { help: 'install it, and put it on the PATH' });
  }
  const reason = gitErrorMessage(error);
  const foreignOwner = /dubious ownership in repository at '(.*)'/.exec(reason);
  throw new AdvisorError(`the project's history cannot be read: ${reason}`, {
    help: foreignOwner
      ? `run git config --global --add safe.directory ${shellWord(foreignOwner[1] ?? '')}`
      : 'run advisor check in a clone of the repository, with its .git folder',
  });
}

/** The files of the merge base, in a temporary folder. */
export interface Checkout {
  readonly top: string;
  readonly workingTree: string;
  /** Every file of the commit, by its path from the top. */
  readonly files: readonly string[];
  /** Replaces the links to installed dependencies with copies, so that a schema command cannot change the user's own. */
  detach(): Promise<void>;
}

type Git = (cwd: string, ...words: string[]) => Promise<string>;

/** Untracked files that the checkout links to in the working tree. Build output is not linked, since it is the head's code. */
const INSTALLED = ['node_modules', '.venv', 'venv', 'vendor', 'bundle', '.bundle', '.env'];
/** The file mode that git gives to a submodule. */
const SUBMODULE = '160000';

/**
 * Runs `work` on a checkout of the merge base, and removes it afterwards. Every file is checked out, since a JS
 * migration or a runner may read any of them. It uses a git index of its own, because `git worktree` would write to
 * the user's repository.
 */
export async function withCheckout<T>(
  { top, commit }: MergeBase,
  signal: AbortSignal | undefined,
  work: (checkout: Checkout) => Promise<T>,
): Promise<T> {
  const scratch = makeTempFolder();
  try {
    const target = join(scratch.path, 'tree');
    const git = gitWithOwnIndex(join(scratch.path, 'index'), signal);
    const { files, links } = await checkOutTree(top, commit, target, git)
      .catch(throwCheckoutFailed)
      .finally(() => signal?.throwIfAborted());
    const detach = async () => {
      for (const link of links) await replaceWithCopy(link).catch(throwCheckoutFailed);
    };
    return await work({ top: target, workingTree: top, files, detach });
  } finally {
    await scratch.remove();
  }
}

/** A checkout and the filters that it starts can take long, so these git processes are killed if the run is aborted. */
function gitWithOwnIndex(index: string, signal: AbortSignal | undefined): Git {
  const own = {
    GIT_DIR: undefined,
    GIT_WORK_TREE: undefined,
    GIT_INDEX_FILE: index,
    GIT_LFS_SKIP_SMUDGE: '1',
  };
  const plain = ['splitIndex', 'sparseCheckout', 'fsmonitor'].flatMap((key) => ['-c', `core.${key}=false`]);
  return async (cwd, ...words) => {
    const options = { cwd, env: { ...process.env, ...own } };
    const args = [...plain, ...words];
    const { failure, stdout, stderr } = await runProgram({ closed: signal }, 'git', args, options);
    if (failure) throw new Error(stderr.trim() || `git ${failure}`);
    return stdout;
  };
}

async function checkOutTree(
  top: string,
  commit: string,
  target: string,
  git: Git,
): Promise<Record<'files' | 'links', string[]>> {
  await git(top, 'read-tree', commit);
  await git(top, 'checkout-index', '--all', `--prefix=${target}/`);
  const entries = [...(await git(top, 'ls-files', '--stage', '-z')).matchAll(/(\d+) (\w+) \d\t([^\0]+)/g)];
  const files = entries.map(([, , , path = '']) => path);
  const links = await linkInstalled(top, target);

  for (const [, mode, pinnedCommit = '', path = ''] of entries) {
    // A submodule that is not cloned, or lacks that commit, stays empty. If the project needs it, loading the base fails.
    if (mode !== SUBMODULE || !existsSync(join(top, path, '.git'))) continue;
    const inner = await checkOutTree(join(top, path), pinnedCommit, join(target, path), git).catch(
      () => undefined,
    );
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
    const original = join(top, name);
    const link = join(target, name);
    if (!existsSync(original) || !existsSync(dirname(link)) || existsSync(link)) continue;
    // On Windows, a link to a file needs a privilege, so a file is copied. git ends the path of a folder with a slash.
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

function throwCheckoutFailed(error: unknown): never {
  throw new AdvisorError(`the base could not be checked out: ${gitErrorMessage(error)}`, {
    help: 'check that the temporary folder has room, and clone without --filter or a sparse checkout',
  });
}
