// Runs git in the user's repository.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { messageOf } from '../core/index.js';

/** Files are named to git in batches, because Windows limits a command line to about 32,000 characters. */
const FILES_PER_CALL = 100;

interface GitCall {
  readonly cwd: string;
  readonly env?: Readonly<Record<string, string>>;
  readonly input?: string;
}

/** Runs git and returns its output. Optional locks are off, so that reading never rewrites the index. */
export async function runGit({ cwd, env, input }: GitCall, ...args: string[]): Promise<string> {
  const running = promisify(execFile)('git', ['--no-optional-locks', '--literal-pathspecs', ...args], {
    cwd,
    // Git sets these variables for its hooks. With them, it would take `cwd` for the top of the work tree.
    env: { ...process.env, GIT_DIR: undefined, GIT_WORK_TREE: undefined, GIT_INDEX_FILE: undefined, ...env },
    maxBuffer: 2 ** 28,
  });
  // A broken pipe is ignored, because git's exit code already says why it stopped reading.
  running.child.stdin?.on('error', () => undefined).end(input);
  return (await running).stdout;
}

/** The first line of the message of a failed git command. */
export function gitErrorMessage(error: unknown): string {
  const { stderr } = error as { stderr?: string };
  return (stderr?.trim() || messageOf(error)).replace(/^(fatal|error): /, '').replace(/\n.*/s, '');
}

/** Runs git and returns its trimmed output, or undefined if it fails, as without git, a repository or a commit. */
export async function tryGit(cwd: string, ...args: string[]): Promise<string | undefined> {
  return (await runGit({ cwd }, ...args).catch(() => undefined))?.trim();
}

/** The given files that are not in the last commit. If there is no commit, the set is empty. */
export async function findUncommitted(root: string, files: readonly string[]): Promise<Set<string>> {
  const committed = new Set<string>();
  for (let start = 0; start < files.length; start += FILES_PER_CALL) {
    const batch = files.slice(start, start + FILES_PER_CALL);
    const listing = await tryGit(root, 'ls-tree', '-z', '--name-only', 'HEAD', '--', ...batch);
    for (const file of listing ? listing.split('\0') : []) committed.add(file);
  }
  // If none is committed, the folder is probably ignored or in another repository, so none counts as new.
  return new Set(committed.size > 0 ? files.filter((file) => !committed.has(file)) : []);
}
