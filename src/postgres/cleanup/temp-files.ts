// Temporary files and folders. Each carries a tag that names the process that owns it, so that a later run
// can remove those whose owner has died.
import { spawnSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import { lstat, readdir, readFile, rm } from 'node:fs/promises';
import { connect } from 'node:net';
import { hostname, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { AdvisorError, attempt, messageOf } from '../../core/index.js';
import { isRunning, waitUntil } from './processes.js';
import { registerCleanup } from './registry.js';

export interface TempFolder {
  readonly path: string;
  readonly remove: () => Promise<void>;
}

/** The data directory of a cluster inside its temporary folder, and the port in the name of its socket. */
export const CLUSTER_LAYOUT = { data: 'data', port: 5432 };
/** Postgres refuses to run as root, so root runs a cluster as the user nobody. */
export const CLUSTER_USER = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined;

export const TEMP_FOLDER_HELP = 'make room in the temporary folder, or name another with TMPDIR';

/** Identifies this machine and pid namespace, since a pid has no meaning outside them. */
const MACHINE_ID = createHash('sha256')
  .update(hostname())
  .update(attempt(() => fs.readFileSync('/etc/machine-id', 'utf8')) ?? '')
  .update(attempt(() => fs.readlinkSync('/proc/self/ns/pid')) ?? '')
  .digest('hex')
  .slice(0, 12);

export const OWNER_TAG = `${MACHINE_ID}-${process.pid}`;

const FOLDER_PREFIX = 'advisor-';
/** A folder's tag is the name of an empty file in it. In its own name, a tag would make socket paths too long. */
const OWNER_FILE_PREFIX = '.advisor-owner-';
const HIDDEN_PATH_PREFIX = '.advisor-draft-';
/** A hidden path is in use only for a moment. After a day it is an orphan, whichever machine made it. */
const HIDDEN_PATH_MAX_AGE_MS = 86_400_000;
const CLUSTER_STOP_TIMEOUT_MS = 1000;

/** Makes a private folder in the system's temporary folder. It is removed when this process ends, at the latest. */
export function makeTempFolder(): TempFolder {
  const path = resolve(tmpdir(), FOLDER_PREFIX + randomBytes(6).toString('base64url'));
  const unregister = registerCleanup({ kind: 'path', path });
  try {
    fs.mkdirSync(path, { mode: 0o700 });
    fs.writeFileSync(join(path, OWNER_FILE_PREFIX + OWNER_TAG), '');
  } catch (error) {
    const wasMade = (error as NodeJS.ErrnoException).syscall !== 'mkdir';
    if (wasMade) fs.rmSync(path, { recursive: true, force: true });
    unregister();
    throw new AdvisorError(`a temporary folder could not be made: ${messageOf(error)}`, {
      help: TEMP_FOLDER_HELP,
    });
  }
  return { path, remove: () => removeTempFolder(path).then(unregister) };
}

/** Stops any cluster that runs in the folder, and removes the folder. */
export async function removeTempFolder(path: string): Promise<void> {
  await stopClusterIn(path);
  const remove = (target: string) => rm(target, { recursive: true, force: true, maxRetries: 5 });
  // The owner file is removed last, so that a later run can finish a removal that was interrupted.
  for (const name of await listNames(path)) {
    if (!name.startsWith(OWNER_FILE_PREFIX)) await remove(join(path, name));
  }
  await remove(path);
}

/** Returns an unused hidden path in any folder, for a file or folder that is needed only for a moment. */
export function temporaryPathIn(folder: string): string {
  return resolve(folder, `${HIDDEN_PATH_PREFIX}${OWNER_TAG}-${randomBytes(4).toString('hex')}`);
}

/** Removes what this user's dead runs left in a folder at paths from `temporaryPathIn`. It never throws. */
export function removeOrphanedPathsIn(folder: string): void {
  for (const name of attempt(() => fs.readdirSync(folder)) ?? []) {
    const owner = checkOwner(name, HIDDEN_PATH_PREFIX);
    if (owner === undefined || owner === 'alive') continue;
    attempt(() => {
      const { uid, mtimeMs } = fs.lstatSync(join(folder, name));
      const isOwnUser = uid === (process.getuid?.() ?? uid);
      const isOrphan = owner === 'dead' || Date.now() - mtimeMs > HIDDEN_PATH_MAX_AGE_MS;
      if (isOwnUser && isOrphan) fs.rmSync(join(folder, name), { recursive: true, force: true });
    });
  }
}

/** Removes what this user's dead runs left in the system's temporary folder, clusters included. It never throws. */
export async function removeOrphanedFiles(): Promise<void> {
  removeOrphanedPathsIn(tmpdir());
  const names = (await listNames(tmpdir())).filter((name) => name.startsWith(FOLDER_PREFIX));
  await Promise.allSettled(names.map((name) => removeIfOrphaned(join(tmpdir(), name))));
}

async function removeIfOrphaned(path: string): Promise<void> {
  const stats = await lstat(path);
  const isOwnUser = [process.getuid?.() ?? stats.uid, CLUSTER_USER?.uid].includes(stats.uid);
  if (!stats.isDirectory() || !isOwnUser) return;
  const names = await listNames(path);
  if (names.some((name) => checkOwner(name, OWNER_FILE_PREFIX) === 'dead')) await removeTempFolder(path);
}

/** Checks the process whose tag follows `prefix` in a file name. Returns undefined if the name has no such tag. */
function checkOwner(name: string, prefix: string): 'alive' | 'dead' | 'other-machine' | undefined {
  if (!name.startsWith(prefix)) return undefined;
  const [, machineId, pid] = /^([\da-f]{12})-([1-9]\d{0,9})(?:-|$)/.exec(name.slice(prefix.length)) ?? [];
  if (machineId === undefined) return undefined;
  if (machineId !== MACHINE_ID) return 'other-machine';
  return isRunning(Number(pid)) ? 'alive' : 'dead';
}

async function stopClusterIn(folder: string): Promise<void> {
  const pidFile = join(folder, CLUSTER_LAYOUT.data, 'postmaster.pid');
  const pid = parseInt(await readFile(pidFile, 'utf8').catch(() => ''));
  // After a reboot the pid may be another program's, so it is trusted only if the cluster's socket still answers.
  if (!(pid > 1) || !(await canConnect(join(folder, `.s.PGSQL.${CLUSTER_LAYOUT.port}`)))) return;
  // The cluster's user can write the pid file. Signalling as that user stops it from having root kill any process.
  spawnSync(`kill -QUIT ${pid}`, { ...CLUSTER_USER, shell: true, cwd: '/' });
  await waitUntil(() => !fs.existsSync(pidFile) || !isRunning(pid), CLUSTER_STOP_TIMEOUT_MS);
}

async function canConnect(socketPath: string): Promise<boolean> {
  const socket = connect(socketPath);
  const [outcome] = await Promise.allSettled([once(socket, 'connect')]);
  socket.destroy();
  return outcome.status === 'fulfilled';
}

function listNames(folder: string): Promise<string[]> {
  return readdir(folder).catch(() => []);
}
