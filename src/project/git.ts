import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { messageOf } from '../core/index.js';

/** Windows takes a command line of 32,000 characters. */
const FILES_PER_CALL = 100;

export interface GitCall {
  readonly cwd: string;
  readonly env?: Readonly<Record<string, string>>;
  readonly input?: string;
}

/** What git prints. It takes no lock that it can do without, and so leaves the index as it is. */
export async function runGit({ cwd, env, input }: GitCall, ...words: string[]): Promise<string> {
  const running = promisify(execFile)('git', ['--no-optional-locks', '--literal-pathspecs', ...words], {
    cwd,
    // A hook is given these. They would make git take any folder for the top of the tree.
    env: { ...process.env, GIT_DIR: undefined, GIT_WORK_TREE: undefined, GIT_INDEX_FILE: undefined, ...env },
    maxBuffer: 2 ** 28,
  });
  // If git ends without reading, its exit code says why.
  running.child.stdin?.on('error', () => undefined).end(input);
  return (await running).stdout;
}

/** The first line of what a failed call of git had to say. */
export function gitErrorMessage(error: unknown): string {
  const { stderr } = error as { stderr?: string };
  return (stderr?.trim() || messageOf(error)).replace(/^(fatal|error): /, '').replace(/\n.*/s, '');
}

/** What git prints. Undefined where there is no git, no repository or no commit yet. */
export async function tryGit(cwd: string, ...words: string[]): Promise<string | undefined> {
  return (await runGit({ cwd }, ...words).catch(() => undefined))?.trim();
}

/** Those of some files that the last commit does not have. Without one, no file is known to be new. */
export async function findUncommitted(root: string, files: readonly string[]): Promise<Set<string>> {
  const committed = new Set<string>();
  for (let start = 0; start < files.length; start += FILES_PER_CALL) {
    const some = files.slice(start, start + FILES_PER_CALL);
    const listing = await tryGit(root, 'ls-tree', '-z', '--name-only', 'HEAD', '--', ...some);
    for (const file of listing ? listing.split('\0') : []) committed.add(file);
  }
  // With none of them committed, the folder is ignored or belongs to another repository.
  return new Set(committed.size > 0 ? files.filter((file) => !committed.has(file)) : []);
}
