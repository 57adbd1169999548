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

/** Signals a process that was started as the leader of a group, and all that it has started. */
export function signalGroup(pid: number, signal: NodeJS.Signals): void {
  try {
    if (HAS_PROCESS_GROUPS) process.kill(-pid, signal);
    else if (isRunning(pid)) spawnSync('taskkill', ['/pid', String(pid), '/t', '/f'], { windowsHide: true });
  } catch {
    // They have all ended.
  }
}

/** Waits for a condition, but no longer than `limitMs`. */
export async function until(condition: () => boolean, limitMs: number): Promise<void> {
  const deadline = performance.now() + limitMs;
  while (!condition() && performance.now() < deadline) await sleep(POLL_MS);
}

/** A container may have no init, and then nothing collects a process that has ended. Only Linux tells. */
function isZombie(pid: number): boolean {
  return /\) Z [^)]*$/.test(attempt(() => readFileSync(`/proc/${pid}/stat`, 'utf8')) ?? '');
}
