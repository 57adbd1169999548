// Makes a temporary copy of a project, in which some files have another text, for a command to run in.
import { constants, existsSync, type Dirent } from 'node:fs';
import { cp, mkdir, readdir, readFile, readlink, stat, symlink, writeFile } from 'node:fs/promises';
import { dirname, isAbsolute, join, relative, resolve, sep } from 'node:path';
import pLimit from 'p-limit';
import { AdvisorError, messageOf, minBy } from '../../core/index.js';
import { TEMP_FOLDER_HELP } from '../cleanup/temp-files.js';

interface ProjectEntry {
  readonly path: string;
  readonly dirent: Dirent;
  /** Whether it is under the project's top folder. Entries of the folders above that are only linked. */
  readonly isInside: boolean;
}

interface ProjectListing {
  readonly top: string;
  /** The folders that were read. Each becomes a real folder in the copy, and any other becomes a link. */
  readonly folders: Set<string>;
  readonly entries: ProjectEntry[];
}

/** Folders of installed packages and build output, which are linked and not copied. */
const LINKED_FOLDER =
  /^(\.git|node_modules|\.?venv|vendor|\.bundle|deps|_build|target|\.next|\.cache|__pycache__)$/;
/**
 * Folders that list npm packages. The copy has them as real folders with a link for each package. A workspace's
 * package then resolves to the copy and its .env, and an installer that empties the folder removes only links.
 */
const PACKAGE_LIST = /[/\\]node_modules(?:[/\\](?:@[^/\\]+|\.bin))?$/;
/** Larger files are linked and not copied. */
const MAX_FILE_BYTES = 2 ** 20;
/** Once this many entries have been listed, the remaining folders are linked and not copied. */
const MAX_ENTRIES = 20_000;
const FILES_AT_ONCE = 16;

/** Returns the top of the repository, or a folder above it if the command goes there, as with `cd ../api`. */
export function findTopFolder(folder: string, line: string): string {
  const repository = folderAndParents(folder).find((each) => existsSync(join(each, '.git'))) ?? folder;
  const reached = [...line.matchAll(/(?<![\w.])\.\.(?:[/\\]\.\.)*(?![\w.])/g)].map(([path]) =>
    resolve(folder, path),
  );
  return minBy([repository, ...reached], ({ length }) => length);
}

function folderAndParents(folder: string): string[] {
  return folder === dirname(folder) ? [folder] : [folder, ...folderAndParents(dirname(folder))];
}

function isWithin(top: string, path: string): boolean {
  return relative(top, path).split(sep)[0] !== '..';
}

/**
 * Lists the project nearest first, so that `MAX_ENTRIES` cuts off only what is far from the command: `folder` and
 * its parents, then the folders below `folder`, and then the other folders under `top`.
 */
export async function listProject(folder: string, top: string): Promise<ProjectListing> {
  const folders = new Set<string>();
  const entries: ProjectEntry[] = [];
  /** Adds one folder to the listing, and returns its subfolders that are still to be read. */
  const read = async (path: string): Promise<ProjectEntry[]> => {
    const dirents = await readdir(path, { withFileTypes: true }).catch(() => undefined);
    if (!dirents) return [];
    const isInside = isWithin(top, path);
    const found = dirents.map((dirent) => ({ path: join(path, dirent.name), dirent, isInside }));
    folders.add(path);
    for (const entry of found) entries.push(entry);
    const subfolders = found.filter(({ dirent }) => isInside && dirent.isDirectory());
    for (const each of subfolders.filter((entry) => PACKAGE_LIST.test(entry.path))) await read(each.path);
    return PACKAGE_LIST.test(path) ? [] : subfolders.filter(({ dirent }) => !LINKED_FOLDER.test(dirent.name));
  };

  const queues = [];
  for (const path of folderAndParents(folder)) queues.push(await read(path));
  for (const queue of queues) {
    for (const { path } of queue) {
      if (!folders.has(path) && entries.length < MAX_ENTRIES) queue.push(...(await read(path)));
    }
  }
  return { top, folders, entries };
}

/** Makes the copy. `newTexts` has the content of the files that are to differ from their originals. */
export async function copyProject(
  { top, folders, entries }: ProjectListing,
  newTexts: ReadonlyMap<string, string>,
  pathInCopy: (path: string) => string,
): Promise<void> {
  const limit = pLimit(FILES_AT_ONCE);
  const copy = (entry: ProjectEntry) => {
    const text = newTexts.get(entry.path);
    return text === undefined ? copyOrLink(entry, top, pathInCopy) : writeFile(pathInCopy(entry.path), text);
  };
  try {
    for (const folder of folders) await mkdir(pathInCopy(folder), { recursive: true });
    await Promise.all(entries.filter(({ path }) => !folders.has(path)).map((entry) => limit(copy, entry)));
  } catch (error) {
    limit.clearQueue();
    const message = `the project could not be copied for its command: ${messageOf(error)}`;
    throw new AdvisorError(message, { help: TEMP_FOLDER_HELP });
  }
}

async function copyOrLink(
  { path, dirent, isInside }: ProjectEntry,
  top: string,
  pathInCopy: (path: string) => string,
): Promise<void> {
  const stats = await stat(path).catch(() => undefined);
  if (!stats) return;
  const target = pathInCopy(path);
  if (isInside && dirent.isSymbolicLink()) {
    const link = await readlink(path);
    if (!isAbsolute(link)) return symlink(link, target);
    if (isWithin(top, link)) {
      return symlink(pathInCopy(link), target, stats.isDirectory() ? 'junction' : 'file');
    }
  }
  // Small files are copied because a script looks for .env beside its real path, so a link would lead it to the
  // original. On Windows large files are copied too, because linking a file needs a privilege there.
  const isCopied = stats.isFile() && (process.platform === 'win32' || stats.size <= MAX_FILE_BYTES);
  if (isCopied && isInside) {
    const options = { dereference: true, preserveTimestamps: true, mode: constants.COPYFILE_FICLONE };
    await cp(path, target, options).catch(ignoreUnreadable);
  } else if (stats.isDirectory() || process.platform !== 'win32') await symlink(path, target, 'junction');
}

/** A file that cannot be read is left out of the copy, since the command could not have read it either. */
function ignoreUnreadable(error: unknown): void {
  if (!['EACCES', 'ENOENT'].includes((error as NodeJS.ErrnoException).code ?? '')) throw error;
}

/**
 * Returns '' for anything but a small regular file. A .env may also be a Python environment, or a secret
 * manager's pipe.
 */
export async function readSmallFile(path: string): Promise<string> {
  const stats = await stat(path).catch(() => undefined);
  return stats?.isFile() && stats.size <= MAX_FILE_BYTES ? readFile(path, 'utf8').catch(() => '') : '';
}
