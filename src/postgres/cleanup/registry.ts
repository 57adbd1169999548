// The list of what this process has created and must not leave behind. Normally the creator removes each thing
// and unregisters it. If this process ends first, however it ends, the cleanup process removes what is still listed.
import { spawn, spawnSync, type ChildProcess } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import type pg from 'pg';

/** A process group to signal, a temporary file or folder to remove, or a run whose databases are to be dropped. */
export type CleanupTask =
  | { readonly kind: 'process'; readonly pid: number; readonly signal: NodeJS.Signals }
  | { readonly kind: 'path'; readonly path: string }
  | { readonly kind: 'databases'; readonly address: pg.ClientConfig; readonly run: string };

// A child process needs compiled JavaScript, even when the tests run this file from source.
const SCRIPT = fileURLToPath(new URL('../../../dist/postgres/cleanup/cleanup-process.js', import.meta.url));
const EXIT_TIMEOUT_MS = 10_000;

const tasks = new Set<CleanupTask>();
let cleanupProcess: ChildProcess | undefined;

/** Has the task carried out if this process ends. Returns the function that unregisters it. */
export function registerCleanup(task: CleanupTask): () => void {
  if (tasks.size === 0) process.on('exit', cleanUpAtExit);
  tasks.add(task);
  updateCleanupProcess();
  return () => {
    if (!tasks.delete(task)) return;
    if (tasks.size === 0) process.off('exit', cleanUpAtExit);
    updateCleanupProcess();
  };
}

/**
 * Sends the current tasks to the cleanup process, which runs only while it has any. Databases are left out, so
 * that a background process never holds a server's password. After a kill, the next run drops them.
 */
function updateCleanupProcess(): void {
  const localTasks = [...tasks].filter(({ kind }) => kind !== 'databases');
  if (localTasks.length === 0) {
    stopCleanupProcess();
    return;
  }
  cleanupProcess ??= startCleanupProcess();
  cleanupProcess.stdin?.write(`${JSON.stringify(localTasks)}\n`);
}

function startCleanupProcess(): ChildProcess {
  // It gets its own process group, so that a signal to this process's group does not end it too.
  const child = spawn(process.execPath, [SCRIPT], {
    ...spawnOptions(),
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  // The run can do without a cleanup process: if it is then killed, the next run cleans up.
  for (const emitter of [child, child.stdin]) emitter.on('error', () => undefined);
  child.unref();
  return child;
}

function stopCleanupProcess(): void {
  // A child that failed to start has no pid, and Node would send its signal to this process's whole group.
  if (cleanupProcess?.pid !== undefined) cleanupProcess.kill('SIGKILL');
  cleanupProcess?.ref();
  cleanupProcess = undefined;
}

/** An exit handler cannot await anything, so this blocks while a new cleanup process carries out all the tasks. */
function cleanUpAtExit(): void {
  const { error } = spawnSync(process.execPath, [SCRIPT], {
    ...spawnOptions(),
    input: `${JSON.stringify([...tasks])}\n`,
    stdio: ['pipe', 'ignore', 'inherit'],
    timeout: EXIT_TIMEOUT_MS,
    killSignal: 'SIGKILL',
  });
  if (error) {
    process.stderr.write(
      "advisor could not remove all of this run's temporary files and databases. The next run removes the rest.\n",
    );
  }
  stopCleanupProcess();
}

function spawnOptions() {
  return { env: { ...process.env, NODE_OPTIONS: undefined }, windowsHide: true };
}
