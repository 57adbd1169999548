// Temporary folders. An empty file in each names its owner, since a socket's path has no room for that.
import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { lstat, readdir, readFile, rm } from 'node:fs/promises';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { AdvisorError, messageOf } from '../../core/index.js';
import { registerCleanup } from './claims.js';
import { OWNER_TAG, ownerOf } from './owner.js';
import { isRunning, until } from './processes.js';

export interface TempFolder {
  readonly path: string;
  readonly remove: () => Promise<void>;
}

/** Where a cluster lies in its scratch folder. */
export const CLUSTER_LAYOUT = { data: 'data', port: 5432 };
/** Postgres refuses to run as root, so there it runs as nobody. */
export const CLUSTER_USER = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined;

export const TEMP_FOLDER_HELP = 'make room in the temporary folder, or name another with TMPDIR';

const PREFIX = 'advisor-';
const MARK = '.advisor-owner-';
const CLUSTER_END_MS = 1000;

/** A private folder that goes when this process does, however that ends. */
export function makeTempFolder(): TempFolder {
  const path = resolve(tmpdir(), PREFIX + randomBytes(6).toString('base64url'));
  const release = registerCleanup({ kind: 'scratch', path });
  try {
    mkdirSync(path, { mode: 0o700 });
    writeFileSync(join(path, MARK + OWNER_TAG), '');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).syscall !== 'mkdir') rmSync(path, { recursive: true, force: true });
    release();
    throw new AdvisorError(`a temporary folder could not be made: ${messageOf(error)}`, {
      help: TEMP_FOLDER_HELP,
    });
  }
  return { path, remove: () => removeTempFolder(path).then(release) };
}

export async function removeTempFolder(path: string): Promise<void> {
  await stopClusterIn(path);
  const remove = (each: string) => rm(each, { recursive: true, force: true, maxRetries: 5 });
  // The mark goes last, so that a removal which is cut short is taken up again.
  for (const name of await namesIn(path)) if (!name.startsWith(MARK)) await remove(join(path, name));
  await remove(path);
}

/** Removes the folders of this user's runs that have died. */
export async function sweepScratch(): Promise<void> {
  const sweep = async (path: string) => {
    const stats = await lstat(path);
    const isOwn = [process.getuid?.() ?? stats.uid, CLUSTER_USER?.uid].includes(stats.uid);
    if (!stats.isDirectory() || !isOwn) return;
    if ((await namesIn(path)).some((name) => ownerOf(name, MARK) === 'dead')) await removeTempFolder(path);
  };
  const names = (await namesIn(tmpdir())).filter((name) => name.startsWith(PREFIX));
  await Promise.allSettled(names.map((name) => sweep(join(tmpdir(), name))));
}

async function stopClusterIn(folder: string): Promise<void> {
  const pidFile = join(folder, CLUSTER_LAYOUT.data, 'postmaster.pid');
  const pid = parseInt(await readFile(pidFile, 'utf8').catch(() => ''));
  // After a restart of the machine the pid is another program's, and then nothing answers on the socket.
  if (!(pid > 1) || !(await answers(join(folder, `.s.PGSQL.${CLUSTER_LAYOUT.port}`)))) return;
  // Sent as the cluster's user, so that a file which nobody can write gives it none of root's power.
  spawnSync(`kill -QUIT ${pid}`, { ...CLUSTER_USER, shell: true, cwd: '/' });
  await until(() => !existsSync(pidFile) || !isRunning(pid), CLUSTER_END_MS);
}

async function answers(path: string): Promise<boolean> {
  const socket = connect(path);
  const [outcome] = await Promise.allSettled([once(socket, 'connect')]);
  socket.destroy();
  return outcome.status === 'fulfilled';
}

function namesIn(folder: string): Promise<string[]> {
  return readdir(folder).catch(() => []);
}
