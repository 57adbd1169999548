// Ends the process promptly and cleanly on Ctrl-C, SIGTERM or SIGHUP.
import { closeSync } from 'node:fs';
import { constants } from 'node:os';
import { Worker } from 'node:worker_threads';
import { attempt } from '../core/index.js';
import type { WatchdogData } from './watchdog.js';

/** How long a run gets to end by itself. Then the process exits, and its registered cleanup tasks are run for it. */
const GRACE_MS = 300;
/** The event that the watchdog emits on `process` when the grace period after Ctrl-C is over. */
const WATCHDOG_EVENT = 'advisor:stuck';

/** Installs the signal handlers, and returns an AbortSignal that they abort. */
export function watchForInterruption(): AbortSignal {
  const interruption = new AbortController();
  let isExiting = false;

  const exit = (signal: NodeJS.Signals) => {
    if (isExiting) return;
    isExiting = true;
    // Node takes the watchdog for a debugger, and at exit would print that it is waiting for it to disconnect.
    process.on('exit', () => attempt(() => closeSync(process.stderr.fd)));
    process.exit(exitCodeFor(signal));
  };
  // A second signal does not hurry the exit, because npm forwards the one that the terminal has already sent.
  const interrupt = (signal: NodeJS.Signals) => {
    process.exitCode = exitCodeFor(signal);
    interruption.abort();
    setTimeout(exit, GRACE_MS, signal).unref();
  };
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(signal, () => interrupt(signal));

  process.on(WATCHDOG_EVENT, () => exit('SIGINT'));
  const workerData: WatchdogData = { event: WATCHDOG_EVENT, afterMs: GRACE_MS };
  new Worker(new URL('watchdog.js', import.meta.url), { workerData, execArgv: [] })
    .on('message', () => interrupt('SIGINT'))
    // The watchdog fails if Node was built without the inspector. The signal handlers above still work then.
    .on('error', () => undefined)
    .unref();
  return interruption.signal;
}

function exitCodeFor(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}
