import type { AdvisorError } from '../../core/index.js';
import { printable, type TextOptions } from '../../report/index.js';
import type { RunOptions } from '../run.js';
import { detectDisplay } from './display.js';
import { EXIT } from './exit-code.js';
import { asFailure, printFailure } from './failure.js';
import { guarded } from './guard.js';
import { serverUrls, type SharedOptions } from './options.js';
import { startProgress } from './progress.js';

type EffortOptions = Pick<SharedOptions, 'profile' | 'builds' | 'jobs' | 'seed'>;

interface Action<Result> {
  readonly work: (options: RunOptions & EffortOptions) => Promise<Result>;
  readonly render: (result: Result, options: TextOptions) => string | Promise<string>;
  /** Runs once the result is printed, so that a failure here loses nothing. Gives the exit code. */
  readonly finish: (result: Result) => number | Promise<number>;
  /** Runs once it has been said why there is no result. */
  readonly fail?: (error: AdvisorError) => Promise<void>;
}

/** What every command does around its work: progress on stderr, the result on stdout, and an exit code. */
export async function runCliCommand<Result>(
  options: SharedOptions<string>,
  signal: AbortSignal,
  action: Action<Result>,
): Promise<void> {
  const { config, format, pgBin, timeout, profile, builds, jobs, seed, names } = options;
  const progress = startProgress();
  let printed = false;
  try {
    const result = await guarded(signal, (signal) =>
      action.work({
        ...{ config, profile, builds, jobs, seed, names },
        server: serverUrls(options),
        pgBin,
        timeoutSeconds: timeout,
        signal,
        onProgress: progress.show,
        onNotice: progress.tell,
      }),
    ).finally(progress.clear);
    const text = await action.render(result, detectDisplay(process.stdout));
    // The other formats are made for files, and keep the user's SQL as it is.
    process.stdout.write(format !== 'text' && process.stdout.isTTY ? printable(text) : text);
    printed = true;
    process.exitCode = await action.finish(result);
  } catch (error) {
    if (signal.aborted) return;
    printFailure(error, printed ? 'text' : format);
    process.exitCode = EXIT.couldNotMeasure;
    if (!printed) {
      await action.fail?.(asFailure(error)).catch((later: unknown) => printFailure(later, 'text'));
    }
  }
}
