// Writes a set of files, such as a report or a migration, so that no reader finds a half-written one.
// Libraries for atomic writes replace one file at a time. They cannot leave a whole set untouched when the disk
// fills, make a folder appear with its files, or refuse to overwrite, so this writes all first and then renames.
import fs from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { at, attempt, messageOf, type AdvisorError } from '../core/index.js';
import { registerCleanup, removeOrphanedPathsIn, temporaryPathIn } from '../postgres/index.js';
import { errorIn } from '../project/index.js';

interface WriteOptions {
  /** What the files are and what to do about a failure, for the error message. */
  readonly what: string;
  readonly help: string;
  /** Fail if one of the files exists already. */
  readonly isNew?: boolean;
  /** The files do not depend on one another, so each old one stays until its new version replaces it. */
  readonly keepsOld?: boolean;
  /** Stage the files in the folder's parent if possible, because a program reads even the hidden folders in it. */
  readonly stagesOutside?: boolean;
  /** The names of files to delete once the new ones are in place. */
  readonly removes?: readonly string[];
}

type FileTexts = Readonly<Record<string, string>>;

const REPORT = { what: 'the report', help: 'name a folder that can be written to, with --out' };
/** The errors that show a folder's parent to be read-only or on another mount. */
const UNUSABLE_PARENT = ['EXDEV', 'EACCES', 'EPERM', 'EROFS'];

/**
 * Writes the files into a folder and returns their paths. If that fails, none of them is left. A new folder appears
 * with all its files. In an existing one they appear in reverse order, so list first the file that readers look for.
 */
export function writeFileSet(
  folder: string,
  files: FileTexts,
  options: WriteOptions = REPORT,
): Promise<string[]> {
  const paths = Object.keys(files).map((name) => join(folder, name));
  try {
    // The writing is synchronous, so that a signal handler runs before it or after it.
    if (paths.length > 0) writeAll(resolve(folder), files, options);
    for (const name of options.removes ?? []) fs.rmSync(join(folder, name), { force: true });
    return Promise.resolve(paths);
  } catch (error) {
    return Promise.reject(writeError(error, paths[0] ?? folder, options));
  }
}

/**
 * Checks before a long run that `writeFileSet` will be able to write these files. It leaves nothing behind.
 *
 * @throws AdvisorError as `writeFileSet` would.
 */
export function checkWritable(
  folder: string,
  names: readonly string[],
  options: WriteOptions = REPORT,
): void {
  const path = resolve(folder);
  const nearest = findNearestExisting(path);
  try {
    if (!fs.statSync(nearest).isDirectory()) throw new Error(`${basename(nearest)} is a file, not a folder`);
    for (const name of names) checkNameIsFree(join(path, name), options);
    // Permissions do not show a full disk or a folder name that is too long, so this tries a write.
    withTemporaryPath(nearest, (temporary) => {
      const file = join(temporary, relative(nearest, path));
      fs.mkdirSync(dirname(file), { recursive: true });
      fs.writeFileSync(file, '\n');
    });
  } catch (error) {
    throw writeError(error, join(folder, names[0] ?? ''), options);
  }
}

function writeAll(folder: string, files: FileTexts, options: WriteOptions): void {
  const parent = dirname(folder);
  fs.mkdirSync(parent, { recursive: true });
  for (const place of [parent, folder]) removeOrphanedPathsIn(place);
  for (const name of Object.keys(files)) checkNameIsFree(join(folder, name), options);

  const writeVia = (place: string) =>
    withTemporaryPath(place, (staging) => stageAndMove(staging, folder, files, options));
  const isNewFolder = !fs.existsSync(folder);
  if (isNewFolder || options.stagesOutside) {
    try {
      writeVia(parent);
      return;
    } catch (error) {
      if (isNewFolder || !UNUSABLE_PARENT.includes((error as NodeJS.ErrnoException).code ?? '')) throw error;
    }
  }
  writeVia(folder);
}

/** Writes every file into `staging`, and only then moves them to `folder`. A new folder is moved as a whole. */
function stageAndMove(
  staging: string,
  folder: string,
  files: FileTexts,
  { isNew, keepsOld }: WriteOptions,
): void {
  for (const [name, text] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(staging, name)), { recursive: true });
    fs.writeFileSync(join(staging, name), text, { flush: true });
  }

  const names = Object.keys(files);
  // Readers look for the first file, so its old version must never be seen beside new versions of the others.
  if (!isNew && !keepsOld && names.length > 1) fs.rmSync(join(folder, at(names, 0)), { force: true });
  const moved: string[] = [];
  try {
    for (const name of names.reverse()) {
      const hasMovedWithItsFolder = !fs.existsSync(join(staging, name));
      if (hasMovedWithItsFolder) continue;
      const to = findOutermostMissing(join(folder, name));
      const from = join(staging, relative(folder, to));
      if (isNew) moveWithoutOverwriting(from, to);
      else fs.renameSync(from, to);
      moved.push(to);
    }
  } catch (error) {
    for (const path of keepsOld ? [] : moved.reverse()) fs.rmSync(path, { recursive: true, force: true });
    throw error;
  }
}

/** Unlike a rename, a hard link fails if the name is taken. Folders and some file systems have no hard links. */
function moveWithoutOverwriting(from: string, to: string): void {
  try {
    fs.linkSync(from, to);
  } catch (error) {
    if (fs.lstatSync(to, { throwIfNoEntry: false })) throw error;
    fs.renameSync(from, to);
  }
}

/** Gives `work` a hidden path in a folder. Whatever it puts there is removed afterwards, or after a kill. */
function withTemporaryPath(folder: string, work: (path: string) => void): void {
  const path = temporaryPathIn(folder);
  const unregister = registerCleanup({ kind: 'path', path });
  try {
    work(path);
  } finally {
    attempt(() => fs.rmSync(path, { recursive: true, force: true }));
    unregister();
  }
}

function checkNameIsFree(path: string, { isNew }: WriteOptions): void {
  const found = fs.lstatSync(path, { throwIfNoEntry: false });
  if (found && isNew) throw new Error(`${basename(path)} already exists`);
  if (found?.isDirectory()) throw new Error(`${basename(path)} is a folder`);
}

/** A broken symbolic link counts as existing, since no folder can be made in its place. */
function findNearestExisting(path: string): string {
  const exists = attempt(() => fs.lstatSync(path)) !== undefined;
  return exists || dirname(path) === path ? path : findNearestExisting(dirname(path));
}

/** Returns the outermost of a file's folders that does not exist yet, or the file itself if they all do. */
function findOutermostMissing(path: string): string {
  return fs.existsSync(dirname(path)) ? path : findOutermostMissing(dirname(path));
}

function writeError(error: unknown, file: string, { what, help }: WriteOptions): AdvisorError {
  const { code } = error as NodeJS.ErrnoException;
  const isDiskFull = code === 'ENOSPC' || code === 'EDQUOT';
  // A system error names the temporary path, which means nothing to the user.
  const cause = messageOf(error).replace(/, \w+ '.*\.advisor-draft-.*/s, '');
  const advice = isDiskFull ? `make room on its disk, or ${help}` : help;
  return errorIn({ file }, `${what} could not be written: ${cause}`, advice);
}
