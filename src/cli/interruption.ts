import { constants } from 'node:os';

const CLEAN_UP_MS = 10_000;

/** A signal that aborts on Ctrl-C, or when the process is told to end. */
export function watchForInterruption(): AbortSignal {
  const exit = process.exit.bind(process);
  const interruption = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    // npm passes on a signal that the terminal has already sent here, so a second one must not cut the clean-up short.
    process.on(name, () => {
      process.exitCode = 128 + constants.signals[name];
      interruption.abort();
      // A JS migration can keep the process alive long after the sandbox has gone.
      setTimeout(exit, CLEAN_UP_MS).unref();
    });
  }
  return interruption.signal;
}
