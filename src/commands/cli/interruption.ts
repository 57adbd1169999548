import { closeSync } from 'node:fs';
import { constants } from 'node:os';
import { Worker } from 'node:worker_threads';
import { attempt } from '../../core/index.js';
import type { WatchdogStart } from './watchdog.js';

/** How long a run gets to end by itself. Then the process exits, and what it still claims is undone for it. */
const GRACE_MS = 300;
const STUCK = 'advisor:stuck';

/** A signal that aborts on Ctrl-C, or when the process is told to end. The process then ends, whatever it is doing. */
export function watchForInterruption(): AbortSignal {
  const exit = process.exit.bind(process);
  const interruption = new AbortController();
  let isLeaving = false;

  const leave = (name: NodeJS.Signals) => {
    if (isLeaving) return;
    isLeaving = true;
    // Node would take the watchdog for a debugger, and say that it waits for it.
    process.on('exit', () => attempt(() => closeSync(process.stderr.fd)));
    exit(statusFor(name));
  };
  // npm passes on a signal that the terminal has already sent here, so a second one must not cut the clean-up short.
  const interrupt = (name: NodeJS.Signals) => {
    process.exitCode = statusFor(name);
    interruption.abort();
    setTimeout(leave, GRACE_MS, name).unref();
  };
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(name, () => interrupt(name));

  process.on(STUCK, () => leave('SIGINT'));
  const workerData: WatchdogStart = { event: STUCK, afterMs: GRACE_MS };
  new Worker(new URL('watchdog.js', import.meta.url), { workerData, execArgv: [] })
    .on('message', () => interrupt('SIGINT'))
    // Node may be built without an inspector. The handlers above then serve.
    .on('error', () => undefined)
    .unref();
  return interruption.signal;
}

function statusFor(name: NodeJS.Signals): number {
  return 128 + constants.signals[name];
}
