#!/usr/bin/env node
// The entry point of the command line. It sets up the process, and runs the command that the arguments name.
import { Console } from 'node:console';
import { setFlagsFromString } from 'node:v8';
import { CommanderError } from 'commander';
import { EXIT_CODE } from '../commands/cli/command.js';
import { printFailure } from '../commands/cli/output.js';
import { AdvisorError } from '../core/index.js';
import { watchForInterruption } from './interruption.js';
import { createProgram, loadCommands } from './program.js';

/** The errors of a write to a pipe whose reader, such as head, has exited. Windows can give EOF. */
const CLOSED_PIPE_CODES = ['EPIPE', 'EOF'];

// By default V8 lets its heap grow to four times what is in use, which at a million rows is near 1 GB.
setFlagsFromString('--heap-growing-percent=60');

prepareStreams();
try {
  const interruption = watchForInterruption();
  await createProgram(await loadCommands(process.argv[2]), interruption).parseAsync();
} catch (error) {
  if (!(error instanceof CommanderError)) throw error;
  process.exitCode = error.exitCode === 0 ? EXIT_CODE.yes : EXIT_CODE.couldNotMeasure;
}

/** Reserves stdout for the result, and handles write errors, on which Node would exit with 1 as if for a verdict. */
function prepareStreams(): void {
  // What the user's migrations log must not end up in the middle of the result.
  globalThis.console = new Console(process.stderr);
  // If stderr fails there is nowhere to report that, so the run goes on without showing progress.
  process.stderr.on('error', () => undefined);
  process.stdout.on('error', ({ code = '', message }: NodeJS.ErrnoException) => {
    if (CLOSED_PIPE_CODES.includes(code)) return;
    const help = 'send it to a file on a disk that has room';
    printFailure(new AdvisorError(`the result could not be printed: ${message}`, { help }), 'text');
    // The command sets its own exit code later, so this one is set at the very end.
    process.once('exit', () => (process.exitCode = EXIT_CODE.couldNotMeasure));
  });
}
