// A migration that `schema.command` or `capture` applies is code, which the config does not name. So the comments that
// advisor generate leaves in it are looked for in the files that the pull request adds.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { isSqlOrSourceFile, readMatchingFiles, runGit, type ConfiguredProject } from '../../project/index.js';
import type { Checkout } from './git.js';
import { changedFiles, type ChangedFile } from './text-diff.js';

const MENTIONS_ADVISOR = /\badvisor\b/;

/** Reads the added files that mention advisor, committed or not. Their paths are from the top of the repository. */
export async function readAddedCode(
  { schema, config }: ConfiguredProject,
  { top, workingTree, files }: Checkout,
): Promise<ChangedFile[]> {
  if (!schema.command && config.capture === undefined) return [];
  const listing = await runGit(
    { cwd: workingTree },
    'ls-files',
    '--cached',
    '--others',
    '--exclude-standard',
    '-z',
  );
  const inBase = new Set(files);
  const added = listing.split('\0').filter((file) => isSqlOrSourceFile(file) && !inBase.has(file));
  // A file that was only moved is not new, so it is compared with those that have gone.
  const gone = files.filter((file) => isSqlOrSourceFile(file) && !existsSync(join(workingTree, file)));
  return changedFiles(
    await readMatchingFiles(top, gone, MENTIONS_ADVISOR),
    await readMatchingFiles(workingTree, added, MENTIONS_ADVISOR),
  ).filter(({ isNew }) => isNew);
}
