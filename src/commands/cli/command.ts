// What a command of the command line consists of, and the steps that every command runs around its job.
import type { Command } from 'commander';
import type { AdvisorError } from '../../core/index.js';
import { removeOrphanedFiles } from '../../postgres/index.js';
import {
  formatReport,
  printable,
  type AnyReport,
  type FormatOptions,
  type Invocation,
  type ReportFormat,
} from '../../report/index.js';
import type { RunOptions } from '../run.js';
import type { SharedFlags } from './options.js';
import { detectDisplay, printFailure, toAdvisorError } from './output.js';
import { startProgress } from './progress.js';

/** To add a command, export one of these beside its job, and list it in src/cli/program.ts. */
export interface CliCommand {
  readonly name: string;
  readonly description: string;
  /** The command's own help shows all of them, and the program's help shows the first. */
  readonly examples: readonly HelpExample[];
  /** Adds the arguments, the flags and an action that calls `runCliCommand`. Ctrl-C aborts the signal. */
  configure(command: Command, signal: AbortSignal): void;
}

export interface HelpExample {
  readonly purpose: string;
  /** The command line, without the leading `advisor`. */
  readonly line: string;
}

export const EXIT_CODE = {
  /** The command did its job, and found nothing wrong. */
  yes: 0,
  /** The command measured, and the answer is no, as when no candidate passes. */
  no: 1,
  couldNotMeasure: 2,
} as const;

interface CommandSteps<Flags, Result> {
  /** Does the job. It is given the flags as the library's options. */
  readonly work: (options: Flags & RunOptions) => Promise<Result>;
  /** What the next command has to repeat of this one, besides `--config` and `--no-migration`. */
  readonly invocation?: () => Invocation;
  /** Returns what to print on stdout. Default: the report, as `--format` asks. */
  readonly render?: (result: Result, options: FormatOptions) => string | Promise<string>;
  /** Writes any files and returns the exit code. The result is printed first, so a failed write does not lose it. */
  readonly finish: (result: Result) => number | Promise<number>;
  /** Runs when there is no result, after the error has been printed. */
  readonly onFailure?: (error: AdvisorError) => Promise<void>;
}

/** Runs a command's steps: shows progress on stderr, prints the result on stdout, and sets the exit code. */
export async function runCliCommand<Flags extends SharedFlags<string>, Result extends AnyReport>(
  flags: Flags,
  interruption: AbortSignal,
  steps: CommandSteps<Flags, Result>,
): Promise<void> {
  const { format, verbose = false } = flags;
  const render = steps.render ?? ((result, text) => formatReport(result, format as ReportFormat, text));
  const progress = startProgress({ verbose, signal: interruption });
  let isPrinted = false;
  try {
    await removeOrphanedFiles();
    const result = await abortOnUncaughtError(interruption, (signal) =>
      steps.work({
        ...flags,
        server: serverUrls(flags),
        timeoutSeconds: flags.timeout,
        signal,
        onProgress: progress.showStep,
        onNotice: progress.showNotice,
      }),
    ).finally(progress.stop);
    const invocation = { ...invocationFrom(flags), ...steps.invocation?.() };
    const text = await render(result, { ...detectDisplay(process.stdout), verbose, invocation });
    // Only the text format escapes control characters in the user's SQL. On a terminal, the others need that too.
    process.stdout.write(format !== 'text' && process.stdout.isTTY ? printable(text) : text);
    isPrinted = true;
    process.exitCode = await steps.finish(result);
  } catch (error) {
    if (interruption.aborted) return;
    printFailure(error, isPrinted ? 'text' : format);
    process.exitCode = EXIT_CODE.couldNotMeasure;
    if (!isPrinted) {
      await steps.onFailure?.(toAdvisorError(error)).catch((later: unknown) => printFailure(later, 'text'));
    }
  }
}

/** Where a command has `--out`, it is the folder of its report, unless the command says otherwise. */
export function invocationFrom(flags: { config: string; migration?: boolean; out?: string }): Invocation {
  return { config: flags.config, migration: flags.migration, report: flags.out };
}

/** A flag overrides the environment, and an empty variable counts as unset. */
function serverUrls({ server, pgBin }: SharedFlags<string>): RunOptions['server'] {
  return server ?? (pgBin === undefined ? process.env.ADVISOR_SERVER_URL || undefined : undefined);
}

/** Node exits with 1 on an uncaught error, which a script would take for a verdict. This fails the run instead. */
async function abortOnUncaughtError<T>(
  interruption: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const crash = new AbortController();
  const onUncaught = (error: unknown) => crash.abort(error);
  process.on('uncaughtException', onUncaught);
  try {
    const result = await work(AbortSignal.any([interruption, crash.signal]));
    crash.signal.throwIfAborted();
    return result;
  } finally {
    // After Ctrl-C the handler stays, because abandoned work may still throw and must not change the exit code.
    if (!interruption.aborted) process.off('uncaughtException', onUncaught);
  }
}
