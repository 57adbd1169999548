// A script that sources .env overrides whatever environment it is given. So where a .env file holds a
// Postgres address, the command runs in a copy of the project, in which that file names the sandbox.
import { constants, existsSync, type Dirent } from 'node:fs';
import { cp, mkdir, readdir, readFile, readlink, realpath, stat, symlink, writeFile } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, parse, relative, resolve, sep } from 'node:path';
import pLimit from 'p-limit';
import { AdvisorError, messageOf, minBy } from '../../core/index.js';
import type { BridgeEndpoint } from '../bridge/bridge.js';
import { makeTempFolder, TEMP_FOLDER_HELP } from '../cleanup/temp-files.js';
import { commandEnvironment, redirectEnvFile } from './command-environment.js';

export interface CommandFolder {
  readonly cwd: string;
  readonly env: NodeJS.ProcessEnv;
}

interface Entry {
  readonly path: string;
  readonly dirent: Dirent;
  /** Whether it is in the repository, and not merely in a folder above it. */
  readonly isInside: boolean;
}

const ENV_FILE = /^\.env(rc)?([._-].*)?$|\.env$/i;
/** These are redirected in the copy too, but no runner reads their variables. */
const ENV_TEMPLATE = /[._-](example|sample|template|dist)\b/i;
/** These are linked and not copied, as are large files, and the folders that a very large repository has beyond the limit. */
const INSTALLED =
  /^(\.git|node_modules|\.?venv|vendor|\.bundle|deps|_build|target|\.next|\.cache|__pycache__)$/;
/**
 * These folders are made anew, with a link for each package. A workspace's package then leads to the copy and its
 * .env, and an installer that empties the folder removes only the links.
 */
const PACKAGE_LIST = /[/\\]node_modules(?:[/\\](?:@[^/\\]+|\.bin))?$/;
const MAX_BYTES = 2 ** 20;
const MAX_ENTRIES = 20_000;
const FILES_AT_ONCE = 16;

/** Runs `work` with a folder and an environment in which every Postgres address that can be found is the sandbox's. */
export async function inCommandFolder<T>(
  { folder, line }: { readonly folder: string; readonly line: string },
  endpoint: BridgeEndpoint,
  work: (place: CommandFolder) => Promise<T>,
): Promise<T> {
  const cwd = await realpath(folder);
  const top = findTop(cwd, line);
  const { folders, entries } = await listProject(cwd, top);
  const envFiles = new Map<string, string>();
  for (const { path } of entries.filter(({ dirent }) => ENV_FILE.test(dirent.name))) {
    const text = await readSmallFile(path);
    if (redirectEnvFile(text, endpoint) !== text) envFiles.set(path, text);
  }
  const inUse = [...envFiles].flatMap(([path, text]) => (ENV_TEMPLATE.test(basename(path)) ? [] : text));
  const env = commandEnvironment(inUse, endpoint);
  if (envFiles.size === 0) return work({ cwd: folder, env });

  const scratch = makeTempFolder();
  // The copy repeats the whole path, so that a relative path leads to the same file however far up it goes.
  const copyOf = (path: string) => join(scratch.path, 'copy', relative(parse(path).root, path));
  const limit = pLimit(FILES_AT_ONCE);
  const place = (entry: Entry) => {
    const text = envFiles.get(entry.path);
    return text === undefined
      ? copyEntry(entry, top, copyOf)
      : writeFile(copyOf(entry.path), redirectEnvFile(text, endpoint));
  };
  try {
    try {
      for (const each of folders) await mkdir(copyOf(each), { recursive: true });
      await Promise.all(entries.filter(({ path }) => !folders.has(path)).map((entry) => limit(place, entry)));
    } catch (error) {
      limit.clearQueue();
      throw new AdvisorError(`the project could not be copied for schema.command: ${messageOf(error)}`, {
        help: TEMP_FOLDER_HELP,
      });
    }
    // uv would otherwise point the linked environment's packages at the copy.
    const hasVenv = entries.some(({ dirent, isInside }) => isInside && dirent.name === '.venv');
    return await work({ cwd: copyOf(cwd), env: hasVenv ? { ...env, UV_NO_SYNC: '1' } : env });
  } finally {
    await scratch.remove();
  }
}

/** The top of the repository, or the folder above it that the command climbs to, as with `cd ../api`. */
function findTop(folder: string, line: string): string {
  const repository = ancestorsOf(folder).find((each) => existsSync(join(each, '.git'))) ?? folder;
  const climbed = [...line.matchAll(/(?<![\w.])\.\.(?:[/\\]\.\.)*(?![\w.])/g)].map(([path]) =>
    resolve(folder, path),
  );
  return minBy([repository, ...climbed], ({ length }) => length);
}

/** A folder and each one above it, nearest first. */
function ancestorsOf(folder: string): string[] {
  return folder === dirname(folder) ? [folder] : [folder, ...ancestorsOf(dirname(folder))];
}

function isWithin(top: string, path: string): boolean {
  return relative(top, path).split(sep)[0] !== '..';
}

/** Reads `folder` and those above it, then the folders below it, and then the rest of those under `top`. */
async function listProject(folder: string, top: string): Promise<{ folders: Set<string>; entries: Entry[] }> {
  const [folders, entries] = [new Set<string>(), [] as Entry[]];
  const read = async (path: string): Promise<Entry[]> => {
    const dirents = await readdir(path, { withFileTypes: true }).catch(() => undefined);
    const isInside = isWithin(top, path);
    const found = (dirents ?? []).map((dirent) => ({ path: join(path, dirent.name), dirent, isInside }));
    if (dirents) folders.add(path);
    for (const entry of found) entries.push(entry);
    const below = found.filter(({ dirent }) => isInside && dirent.isDirectory());
    for (const each of below.filter((entry) => PACKAGE_LIST.test(entry.path))) await read(each.path);
    return PACKAGE_LIST.test(path) ? [] : below.filter(({ dirent }) => !INSTALLED.test(dirent.name));
  };

  const levels = [];
  for (const path of ancestorsOf(folder)) levels.push(await read(path));
  for (const waiting of levels) {
    for (const { path } of waiting) {
      if (!folders.has(path) && entries.length < MAX_ENTRIES) waiting.push(...(await read(path)));
    }
  }
  return { folders, entries };
}

async function copyEntry(
  { path, dirent, isInside }: Entry,
  top: string,
  copyOf: (path: string) => string,
): Promise<void> {
  const [stats, target] = [await stat(path).catch(() => undefined), copyOf(path)];
  if (!stats) return;
  if (isInside && dirent.isSymbolicLink()) {
    const link = await readlink(path);
    if (!isAbsolute(link)) return symlink(link, target);
    if (isWithin(top, link)) return symlink(copyOf(link), target, stats.isDirectory() ? 'junction' : 'file');
  }
  // A program finds the .env beside its own real path, so a link to a script would lead it to the original.
  // On Windows, only a link to a folder can be made without a privilege.
  const isCopied = stats.isFile() && (process.platform === 'win32' || stats.size <= MAX_BYTES);
  if (isCopied && isInside) {
    await cp(path, target, {
      dereference: true,
      preserveTimestamps: true,
      mode: constants.COPYFILE_FICLONE,
    }).catch(unlessUnreadable);
  } else if (stats.isDirectory() || process.platform !== 'win32') await symlink(path, target, 'junction');
}

/** The command could not read such a file either. */
function unlessUnreadable(error: unknown): void {
  if (!['EACCES', 'ENOENT'].includes((error as NodeJS.ErrnoException).code ?? '')) throw error;
}

/** A Python environment may be a folder called .env, and a secret manager's .env may be a pipe. */
async function readSmallFile(path: string): Promise<string> {
  const stats = await stat(path).catch(() => undefined);
  return stats?.isFile() && stats.size <= MAX_BYTES ? readFile(path, 'utf8').catch(() => '') : '';
}
