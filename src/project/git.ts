import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

/** What git prints. Undefined where there is no git, no repository or no commit yet. */
export async function git(cwd: string, ...words: string[]): Promise<string | undefined> {
  try {
    return (
      await promisify(execFile)('git', ['--no-optional-locks', ...words], { cwd, maxBuffer: 2 ** 28 })
    ).stdout.trim();
  } catch {
    return undefined;
  }
}

/** Those of some files that the last commit does not have. Without one, no file is known to be new. */
export async function uncommitted(root: string, files: readonly string[]): Promise<Set<string>> {
  const listing =
    files.length > 0
      ? await git(root, '--literal-pathspecs', 'ls-tree', '-z', '--name-only', 'HEAD', '--', ...files)
      : undefined;
  const committed = new Set(listing?.split('\0'));
  // With none of them committed, the folder is ignored or belongs to another repository.
  return new Set(listing ? files.filter((file) => !committed.has(file)) : []);
}
