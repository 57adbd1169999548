// Checking on, signalling and waiting for other processes of this machine.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { attempt } from '../../core/index.js';

export const HAS_PROCESS_GROUPS = process.platform !== 'win32';

const POLL_MS = 10;

export function isRunning(pid: number): boolean {
  try {
    process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'ESRCH';
  }
  return !isZombie(pid);
}

/** Signals a process that was started as the leader of a process group, and all its descendants. */
export function signalGroup(pid: number, signal: NodeJS.Signals): void {
  try {
    if (HAS_PROCESS_GROUPS) process.kill(-pid, signal);
    else if (isRunning(pid)) spawnSync('taskkill', ['/pid', String(pid), '/t', '/f'], { windowsHide: true });
  } catch {
    // Every process of the group has already ended.
  }
}

/** Polls until the condition holds or the time is up. Running out of time is not an error. */
export async function waitUntil(condition: () => boolean, timeoutMs: number): Promise<void> {
  const deadline = performance.now() + timeoutMs;
  while (!condition() && performance.now() < deadline) await sleep(POLL_MS);
}

/** In a container without an init, a process that has ended keeps its pid as a zombie. Only Linux shows that. */
function isZombie(pid: number): boolean {
  return /\) Z [^)]*$/.test(attempt(() => readFileSync(`/proc/${pid}/stat`, 'utf8')) ?? '');
}
