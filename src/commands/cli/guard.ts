import { AdvisorError, messageOf } from '../../core/index.js';
import { removeOrphanedFiles } from '../../postgres/index.js';

/**
 * JS migrations run in this process. One that exits, or throws where nothing awaits it, would end the
 * process with a 0 or a 1 that reads as a verdict. Here it ends the run with an error instead.
 */
export async function guarded<T>(
  interruption: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const crash = new AbortController();
  const onStray = (error: unknown) => {
    const help =
      'look for a promise that a JS migration does not await; without one, this is a fault in advisor';
    crash.abort(
      new AdvisorError(`an error was thrown where nothing could catch it: ${messageOf(error)}`, { help }),
    );
  };
  const exit = process.exit.bind(process);
  process.on('uncaughtException', onStray);
  process.exit = () => {
    throw new Error('it calls process.exit');
  };
  try {
    // Before the project is read, as a killed run may have been moving files into it.
    await removeOrphanedFiles();
    const result = await work(AbortSignal.any([interruption, crash.signal]));
    crash.signal.throwIfAborted();
    return result;
  } finally {
    process.exit = exit;
    // What was cut short may still throw, and must not change the exit code.
    if (!interruption.aborted) process.off('uncaughtException', onStray);
  }
}
