#!/usr/bin/env node
import { setFlagsFromString } from 'node:v8';
import { CommanderError } from 'commander';
import { EXIT } from '../commands/cli/exit-code.js';
import { watchForInterruption } from '../commands/cli/interruption.js';
import { createProgram } from '../commands/cli/program.js';
import { prepareStreams } from '../commands/cli/streams.js';

// Left alone, V8 lets its heap grow to four times what is in use, which at a million rows is near 1 GB.
setFlagsFromString('--heap-growing-percent=60');

prepareStreams();
try {
  await createProgram(watchForInterruption()).parseAsync();
} catch (error) {
  if (!(error instanceof CommanderError)) throw error;
  process.exitCode = error.exitCode === 0 ? EXIT.fine : EXIT.couldNotMeasure;
}
